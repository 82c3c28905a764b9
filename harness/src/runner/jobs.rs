//! Whether several loops of a scenario can run side by side.

use super::Refusal;
use crate::scenario::{Access, Ready, Scenario};

/// Refuses a scenario whose loops would take each other's doings for faults.
pub fn vet(scenario: &Scenario) -> Result<(), Refusal> {
    let host = &scenario.host;
    let clusters = scenario
        .clusters
        .iter()
        .filter(|cluster| !matches!(cluster.access, Access::Embedded { .. }));
    let observed = [
        (!host.files.is_empty(), "files"),
        (host.containers.is_some(), "containers"),
        (host.mounts, "mounts"),
        (host.links, "links"),
        (host.ports, "ports"),
        (host.firewall, "firewall"),
        (host.units, "units"),
    ];
    let ports = scenario.services().filter_map(|(_, service)| match service.ready {
        Some(Ready::Port(port)) => Some(format!("port {port} of service {}", service.name)),
        _ => None,
    });
    let shared: Vec<String> = (clusters
        .map(|cluster| format!("cluster {}, which is not embedded", cluster.name)))
    .chain(
        observed.iter().filter(|(is, _)| *is).map(|(_, key)| format!("the observed [host] {key}")),
    )
    .chain(host.probes.iter().map(|probe| format!("what probe {} observes", probe.name)))
    .chain(ports)
    .collect();
    if shared.is_empty() {
        return Ok(());
    }
    Err(Refusal(format!(
        "--jobs is refused: the loops would share {}, and blame each other's changes. \
         Give each a machine of its own with --shard",
        shared.join("; ")
    )))
}
