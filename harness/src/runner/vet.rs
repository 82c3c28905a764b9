//! What must hold of a scenario before anything runs.

use std::path::Path;

use anyhow::bail;
use soakloop_reports::model::{Phase, State};
use soakloop_reports::tally::Tally;

use crate::attach::{answering, claimant};
use crate::cluster::kubeconfig::{self, Connection};
use crate::cluster::{in_use, lock, safety};
use crate::drivers;
use crate::keeper::{ClusterRecord, StateDir};
use crate::private_file::write_private;
use crate::scenario::Scenario;
use crate::settings::Ready;
use crate::steps::{self, Work};

/// A reason not to start that the user can put right. Nothing has run.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

/// Pins the contexts and applies the safety rules, before anything runs.
pub async fn clusters(
    scenario: &Scenario,
    state: &StateDir,
    fresh_release: bool,
) -> anyhow::Result<()> {
    for cluster in &scenario.clusters {
        let driver = drivers::of(cluster);
        let dir = state.folder(drivers::folder(state, cluster))?;
        let checked = driver.check(&dir, &scenario.shell()).await;
        checked.map_err(|error| Refusal(format!("{error:#}")))?;
        if driver.capabilities().is_private {
            continue;
        }
        let pinned = drivers::kubeconfig(&dir);
        let may_come_later = driver.creators_kubeconfig(&dir).is_some()
            && (driver.capabilities().comes_and_goes
                || scenario.phases.contains_key(&Phase::Setup));
        match driver.find(&dir).and_then(|found| write_private(&pinned, &found)) {
            Err(_) if may_come_later => continue,
            pinning => pinning.map_err(|error| Refusal(format!("{error:#}")))?,
        }
        // A cluster that does not answer is reported as `blind`, in a run directory.
        let Ok(connection) = answering(&pinned).await else { continue };
        let context = &connection.context;
        if !driver.is_named() && !safety::is_disposable(&connection).await {
            bail!(Refusal(format!(
                "the current context, {context}, is not a local kind, k3d or minikube cluster, so it must be named: \
                 pass `--context {context}`, or set `context` under [cluster]. To use no cluster, pass --no-cluster; \
                 for one of soakloop's own, --embedded"
            )));
        }
        refuse_if_taken(&connection, "").await?;
        let steps = scenario.phases.values().flat_map(|phase| &phase.steps);
        for step in steps.filter(|_| fresh_release) {
            if let Work::Helm(helm) = &step.work
                && let Some(release) = helm.existing_release(&connection.api).await?
            {
                bail!(Refusal(format!(
                    "the release {release} exists already in {context}, and the loop would uninstall it; choose another name with --release"
                )));
            }
        }
    }
    Ok(())
}

/// Refuses a cluster that a run other than `run` has locked, has frozen or is using.
pub async fn refuse_if_taken(connection: &Connection, run: &str) -> Result<(), Refusal> {
    let context = &connection.context;
    let holder = lock::holder(&connection.api).await.ok().flatten();
    if let Some(holder) = holder.filter(|holder| holder.run != run) {
        return Err(Refusal(format!(
            "{context} has been frozen by run {} since {}; release it with `soakloop thaw --context {context}`",
            holder.run, holder.since
        )));
    }
    let frozen = frozen_on(&connection.server, run).map_err(|why| Refusal(format!("{why:#}")))?;
    if let Some(id) = frozen {
        return Err(Refusal(format!(
            "{context} holds the evidence of the frozen run {id}; go on with `soakloop resume {id}`, or end it with `soakloop stop {id}`"
        )));
    }
    let unused = in_use::check(&connection.api, &claimant(run, Path::new(""))).await;
    unused.map_err(|error| Refusal(format!("{context}: {error}")))
}

/// Another of this user's runs that is frozen there. Without a lock, the cluster shows no sign of it.
fn frozen_on(server: &str, run: &str) -> anyhow::Result<Option<String>> {
    let is_there = |cluster: &ClusterRecord| {
        !cluster.is_private
            && kubeconfig::server(&cluster.kubeconfig).is_ok_and(|its| its == server)
    };
    for state in StateDir::all()?.into_iter().filter(StateDir::is_held) {
        let Some(record) = state.record()? else { continue };
        let is_frozen = |tally: Tally| tally.run_id == record.id && tally.state() == State::Frozen;
        if record.id != run
            && record.clusters.iter().any(is_there)
            && Tally::load(&record.run_dir).is_ok_and(is_frozen)
        {
            return Ok(Some(record.id));
        }
    }
    Ok(None)
}

/// Refuses a scenario whose loops would take each other's doings for faults.
pub fn side_by_side(scenario: &Scenario) -> Result<(), Refusal> {
    let host = &scenario.host;
    let observed = [
        (!host.files.is_empty(), "files"),
        (host.containers.is_some(), "containers"),
        (host.mounts, "mounts"),
        (host.links, "links"),
        (host.ports, "ports"),
        (host.firewall, "firewall"),
        (host.units, "units"),
    ];
    let clusters = scenario.clusters.iter().filter(|it| !drivers::of(it).capabilities().is_private);
    let mut shared =
        Vec::from_iter(clusters.map(|it| format!("cluster {}, which is not embedded", it.name)));
    shared.extend(
        observed.iter().filter(|it| it.0).map(|it| format!("the observed [host] {}", it.1)),
    );
    shared.extend(host.probes.iter().map(|probe| format!("what probe {} observes", probe.name)));
    for (.., service) in scenario.all_phases().flat_map(|phases| steps::services(phases)) {
        if let Some(Ready::Port(port)) = service.ready {
            shared.push(format!("port {port} of service {}", service.name));
        }
    }
    shared.dedup();
    if shared.is_empty() {
        return Ok(());
    }
    Err(Refusal(format!(
        "--jobs is refused: the loops would share {}, and blame each other's changes. \
         Give each a machine of its own with --shard",
        shared.join("; ")
    )))
}
