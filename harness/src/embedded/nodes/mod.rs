//! Nodes that tell the API server what a kubelet would, and run nothing.

mod heartbeat;
mod kubelet;
mod lifecycle;
mod obstacles;
mod pods;
mod status;
mod workloads;

use std::path::PathBuf;

pub use heartbeat::is_healthy;
pub use kubelet::answer_as_kubelet;
pub use workloads::{PROBE, take_simulated};

use crate::cluster::Api;

/// Every node's address.
const ADDRESS: &str = "127.0.0.1";
/// This kind of patch merges conditions by type, and so keeps those of other writers.
const STRATEGIC: &str = "application/strategic-merge-patch+json";

/// Runs `node-1` to `node-<count>` and their pods for ever, through refusals and outages.
/// `dir` is the cluster's folder.
pub async fn simulate(api: Api, dir: PathBuf, count: u32, kubelet_port: u16) {
    let names: Vec<_> = (1..=count).map(|number| format!("node-{number}")).collect();
    tokio::join!(heartbeat::run(&api, &names, kubelet_port), pods::run(&api, &dir, &names));
}
