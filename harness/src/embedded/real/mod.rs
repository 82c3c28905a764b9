//! Nodes that run their pods, each in namespaces and a root of its own.
//!
//! The control plane stays on the machine's loopback. It starts one process in a new network, which
//! starts the nodes, so that killing it ends them all. Connections cross through a [`tunnel`].

pub mod credentials;
mod files;
mod from_outside;
#[cfg(target_os = "linux")]
mod inside;
pub mod layout;
pub mod outward;
pub mod own_files;
pub mod readiness;
pub mod sandbox_image;
pub mod system;
mod tunnel;

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use self::credentials::{FRONT_PROXY, FRONT_PROXY_CLIENT, KUBELET_CLIENT};
pub use self::from_outside::{RealNode, nodes};
#[cfg(target_os = "linux")]
pub use self::inside::serve;
use self::layout::{INWARD_SOCKET, Node, SANDBOX_ARCHIVE, VOLUMES};
use super::component::{Component, death_mark, marked_dead, recorded_pid};
use super::folder::Spec;
use crate::net::tls::CA_CERT;
use crate::process::{Process, as_namespace_root, control_groups, remove_tree};

/// The hidden subcommand that runs a [`Part`].
pub const ARGUMENT: &str = "__node";
/// The component that holds the nodes and their network.
pub const NETWORK: &str = "network";
const LONGEST_STOP: Duration = Duration::from_secs(60);
const EGRESS_SETTINGS: &str = "egress.json";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Part {
    Network,
    /// A node, before it is in its control groups.
    Join,
    Node,
    /// The hook that runs before each container.
    Container,
}

#[cfg(not(target_os = "linux"))]
pub async fn serve(_: Part, _: u8) -> Result<()> {
    system::check()
}

/// Starts the nodes' network and the nodes in it.
pub fn start(dir: &Path, spec: &Spec, is_new: bool) -> Result<Component> {
    let groups = control_groups::create(dir).context("cannot make the nodes' control groups")?;
    if is_new {
        create_files(dir, spec, !groups.is_empty()).context("cannot write the nodes' files")?;
    }
    remove_tree(&dir.join(INWARD_SOCKET))?;
    let mut command = as_namespace_root("unshare");
    // As a slave it does not keep what the machine unmounts busy.
    command.args(["--net", "--pid", "--kill-child", "--mount-proc", "--propagation=slave"]);
    command.arg(std::env::current_exe()?).args([ARGUMENT, "network"]);
    Component::start(dir, NETWORK, command)
}

/// Ends the network, and returns when every process of the nodes has gone with it.
pub fn stop(dir: &Path, components: &mut Vec<Component>) -> Result<()> {
    let network = Vec::from_iter(recorded_pid(dir, NETWORK).and_then(Process::find));
    let (all, began) = (Process::descendants(&network), Instant::now());
    components.retain(|component| component.name != NETWORK);
    while all.iter().any(|it| it.process.is_alive()) {
        ensure!(began.elapsed() < LONGEST_STOP, "the processes of its nodes do not end");
        std::thread::sleep(Duration::from_millis(10));
    }
    // One may have seen another die first.
    Ok(marked_dead(dir)?.iter().try_for_each(|name| fs::remove_file(death_mark(dir, name)))?)
}

fn create_files(dir: &Path, spec: &Spec, has_limits: bool) -> Result<()> {
    fs::create_dir_all(dir.join(VOLUMES))?;
    sandbox_image::write(&dir.join(SANDBOX_ARCHIVE))?;
    let tunnel =
        json!({"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": INWARD_SOCKET}}});
    let egress = json!({
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": [{"name": "cluster", "connection": tunnel}],
    });
    fs::write(dir.join(EGRESS_SETTINGS), egress.to_string())?;
    let restarts_quickly = spec.real.as_ref().is_some_and(|pods| pods.restarts_quickly);
    let abilities = files::Abilities { has_limits, restarts_quickly };
    Node::all(spec.nodes).try_for_each(|node| files::create(dir, node, abilities))
}

/// What the API server needs to reach kubelets, webhooks and aggregated APIs.
pub fn api_server_args() -> Vec<String> {
    vec![
        format!("--service-cluster-ip-range={}", layout::SERVICE_RANGE),
        format!("--egress-selector-config-file={EGRESS_SETTINGS}"),
        format!("--kubelet-client-certificate={KUBELET_CLIENT}.crt"),
        format!("--kubelet-client-key={KUBELET_CLIENT}.key"),
        format!("--proxy-client-cert-file={FRONT_PROXY_CLIENT}.crt"),
        format!("--proxy-client-key-file={FRONT_PROXY_CLIENT}.key"),
        format!("--requestheader-client-ca-file={FRONT_PROXY}/{CA_CERT}"),
        format!("--requestheader-allowed-names={FRONT_PROXY_CLIENT}"),
        "--requestheader-username-headers=X-Remote-User".into(),
        "--requestheader-group-headers=X-Remote-Group".into(),
        "--requestheader-extra-headers-prefix=X-Remote-Extra-".into(),
    ]
}
