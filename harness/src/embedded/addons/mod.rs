//! What a cluster's provider adds to Kubernetes, on either kind of node.

mod claims;
mod collector;
mod load_balancers;
mod schedule;
mod volumes;

use std::path::PathBuf;

pub use collector::Collector;
pub use volumes::claims_bound;

use super::real::layout::VOLUMES;
use crate::cluster::Api;

/// The writer that findings and histories name.
const MANAGER: &str = "soakloop-addons";

/// Runs the add-ons of the cluster in `dir` for ever, through refusals and outages.
pub async fn run(api: Api, dir: PathBuf, has_real_nodes: bool, collector: Collector) {
    let folders = has_real_nodes.then(|| dir.join(VOLUMES));
    tokio::join!(
        volumes::run(&api, folders.as_deref()),
        load_balancers::run(&api, has_real_nodes),
        collector.run(&api, &dir),
    );
}
