//! What must hold of a scenario's clusters before anything runs.

use std::path::Path;

use anyhow::bail;
use soakloop_reports::model::State;
use soakloop_reports::tally::Tally;

use super::clusters::{answering, claimant, folder, is_named, may_come_with_setup};
use crate::cluster::kubeconfig::{self, Connection};
use crate::cluster::{in_use, lock, safety};
use crate::keeper::{ClusterRecord, RunRecord, StateDir};
use crate::scenario::{Access, HelmVerb, Scenario, Work};
use crate::{embedded, steps};

/// A reason not to start that the user can put right. Nothing has run.
#[derive(Debug)]
pub struct Refusal(pub String);

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Refusal {}

/// Pins the contexts and applies the safety rules, before anything runs.
pub async fn vet(scenario: &Scenario, state: &StateDir, fresh_release: bool) -> anyhow::Result<()> {
    for cluster in &scenario.clusters {
        let Access::Kubeconfig { file, context } = &cluster.access else { continue };
        let pinned = embedded::kubeconfig(&state.folder(folder(cluster))?);
        let refuse = |error: anyhow::Error| Refusal(format!("{error:#}"));
        match kubeconfig::pin(file.as_deref(), context.as_deref(), &pinned) {
            Err(_) if may_come_with_setup(scenario, cluster) => continue,
            other => other.map_err(refuse)?,
        }
        // A cluster that does not answer is reported as `blind`, in a run directory.
        let Ok(connection) = answering(&pinned).await else { continue };
        let context = &connection.context;
        if !is_named(cluster) && !safety::is_disposable(&connection).await {
            bail!(Refusal(format!(
                "the current context, {context}, is not a local kind, k3d or minikube cluster, so it must be named: \
                 pass `--context {context}`, or set `context` under [cluster]. To use no cluster, pass --no-cluster; \
                 for one of soakloop's own, --embedded"
            )));
        }
        refuse_if_taken(&connection, "").await?;
        for step in
            scenario.phases.values().flat_map(|phase| &phase.steps).filter(|_| fresh_release)
        {
            if let Work::Helm(helm) = &step.work
                && helm.verb == HelmVerb::Install
                && steps::release_exists(&connection.api, &helm.release, helm.namespace.as_deref())
                    .await?
            {
                bail!(Refusal(format!(
                    "the release {} exists already in {context}, and the loop would uninstall it; choose another name with --release",
                    helm.release
                )));
            }
        }
    }
    Ok(())
}

/// Refuses a cluster that a run other than `run` has locked, has frozen or is using.
pub async fn refuse_if_taken(connection: &Connection, run: &str) -> Result<(), Refusal> {
    let context = &connection.context;
    if let Some(holder) =
        lock::holder(&connection.api).await.ok().flatten().filter(|holder| holder.run != run)
    {
        return Err(Refusal(format!(
            "{context} has been frozen by run {} since {}; release it with `soakloop thaw --context {context}`",
            holder.run, holder.since
        )));
    }
    if let Some(RunRecord { id, .. }) = frozen_on(&connection.server, run) {
        return Err(Refusal(format!(
            "{context} holds the evidence of the frozen run {id}; go on with `soakloop resume {id}`, or end it with `soakloop stop {id}`"
        )));
    }
    let claimant = claimant(run, Path::new(""));
    in_use::check(&connection.api, &claimant)
        .await
        .map_err(|error| Refusal(format!("{context}: {error}")))
}

/// Another of this user's runs that is frozen there. Without a lock, the cluster shows no sign of it.
fn frozen_on(server: &str, run: &str) -> Option<RunRecord> {
    let is_there = |cluster: &ClusterRecord| {
        !cluster.embedded && kubeconfig::server(&cluster.kubeconfig).is_ok_and(|its| its == server)
    };
    let held = StateDir::all().ok()?.into_iter().filter(|(state, _)| state.is_held());
    held.map(|(_, record)| record).find(|record| {
        let is_frozen =
            |tally: Tally| tally.run_id() == record.id && tally.state() == State::Frozen;
        record.id != run
            && record.clusters.iter().any(is_there)
            && Tally::load(&record.run_dir).is_ok_and(is_frozen)
    })
}
