//! Connects to the scenario's clusters, and begins to observe them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use serde_json::Value;
use soakloop_reports::model::{Gap, Phase, Snapshot};

use super::transient::Transient;
use super::{Journal, Runner};
use crate::cluster::in_use::{self, Claimant, InUse};
use crate::cluster::kubeconfig::{self, Connection};
use crate::cluster::safety;
use crate::embedded;
use crate::keeper::ClusterRecord;
use crate::observe::Feed;
use crate::observe::kubernetes::Kubernetes;
use crate::process::Process;
use crate::record::Recorder;
use crate::redact::Redactor;
use crate::scenario::{self, Access, Scenario};

/// A cluster that is being observed.
pub struct Cluster {
    pub name: String,
    pub record: ClusterRecord,
    pub connection: Connection,
    pub source: Arc<Kubernetes>,
    /// Why a freeze may not lock it, if it may not.
    pub no_lock: Option<&'static str>,
    in_use: Option<InUse>,
}

pub fn claimant(run: &str, dir: &Path) -> Claimant {
    let place =
        format!("{}:{}", rustix::system::uname().nodename().to_string_lossy(), dir.display());
    Claimant {
        run: run.to_owned(),
        place,
        process: Process::own_name(),
        is_dead: Process::has_ended,
    }
}

/// What it takes to begin observing a cluster.
pub struct Attacher {
    pub feed: Feed,
    redactor: Redactor,
    recorder: Recorder,
    journal: Journal,
    claimant: Claimant,
}

impl Attacher {
    pub async fn attach(
        &self,
        spec: &scenario::Cluster,
        pinned: &Path,
    ) -> anyhow::Result<Arc<Cluster>> {
        let connection = answering(pinned).await?;
        connection.credentials.iter().for_each(|secret| self.redactor.learn(secret.as_bytes()));
        let embedded = matches!(spec.access, Access::Embedded { .. });
        let disposable = embedded || safety::is_disposable(&connection).await;
        if !disposable && !is_named(spec) {
            bail!(
                "the current context, {}, is not disposable and was not named",
                connection.context
            );
        }
        let no_lock = match spec.lock {
            Some(false) => Some("the scenario says `lock = false`"),
            None if !disposable => {
                Some("it is not a disposable cluster, and the scenario does not say `lock = true`")
            }
            _ => None,
        };
        let mut in_use = None;
        if !embedded && !spec.transient {
            let journal = self.journal.clone();
            let lost = move |why: String| journal.cannot_write(&why);
            match in_use::take(&connection.api, &self.claimant, lost).await? {
                Ok(lease) => in_use = Some(lease),
                Err(error) => self.journal.note(format!(
                    "cannot mark {} as in use, so a second run there would not be refused: {error}",
                    connection.context
                )),
            }
        }
        let own_log = pinned.parent().filter(|_| embedded).map(embedded::audit_log);
        if let Some(log) = own_log.or_else(|| spec.audit_log.clone())
            && let Err(error) = self.recorder.follow_audit_log(&spec.name, &log)
        {
            self.journal.note(format!(
                "cannot read the audit log {} ({error}), so writers come from managedFields",
                log.display()
            ));
        }
        let source = Kubernetes::follow(
            &spec.name,
            connection.api.clone(),
            spec.namespaces.clone(),
            self.redactor.clone(),
            self.feed.clone(),
        );
        let record = ClusterRecord {
            name: spec.name.clone(),
            kubeconfig: pinned.to_owned(),
            embedded,
            transient: spec.transient,
            locked: false,
            was_locked: false,
        };
        Ok(Arc::new(Cluster {
            name: spec.name.clone(),
            record,
            connection,
            source,
            no_lock,
            in_use,
        }))
    }
}

impl Runner {
    /// Starts or connects to every cluster that exists before `setup`, and says whether that worked.
    pub(super) async fn start_clusters(&mut self) -> bool {
        let interrupt = self.interrupt.clone();
        let started = tokio::select! {
            started = self.start_embedded() => started,
            () = interrupt.comes() => return false,
        };
        if let Err(error) = started {
            self.halt(&error);
            return false;
        }
        self.attach_all(Phase::Setup).await
    }

    /// Connects to the clusters that are still missing, and says whether the run can go on into `before`.
    pub(super) async fn attach_all(&mut self, before: Phase) -> bool {
        let scenario = Arc::clone(&self.scenario);
        let mut gaps = Vec::new();
        for (position, cluster) in scenario.clusters.iter().enumerate() {
            if self.clusters[position].is_some() {
                continue;
            }
            let pinned = embedded::kubeconfig(&self.state.path().join(folder(cluster)));
            if let (true, Access::Kubeconfig { file: Some(file), .. }) =
                (cluster.transient, &cluster.access)
            {
                if before == Phase::Setup {
                    self.env.insert(variable(cluster), file.into());
                    let transient = Transient::watch(cluster.clone(), pinned, self.attacher());
                    self.world.add(transient.clone());
                    self.transients.push(transient);
                }
                continue;
            }
            let mut file = pinned.clone();
            let attached = async {
                if before != Phase::Setup {
                    pin_after_setup(cluster, &pinned)?;
                }
                self.attach(position, &pinned).await?;
                self.kubeconfig_for_commands(position, &pinned).await
            };
            match (attached.await, &cluster.access) {
                (Ok(given), _) => file = given,
                // With only a context named, `setup` gets the private file, so it cannot reach another cluster.
                (Err(_), Access::Kubeconfig { file: named, .. })
                    if before == Phase::Setup && may_come_with_setup(&scenario, cluster) =>
                {
                    file = named.clone().unwrap_or(file);
                }
                (Err(error), _) => gaps.push(Gap::whole(&cluster.name, format!("{error:#}"))),
            }
            self.env.insert(variable(cluster), file.into());
        }
        let reachable = gaps.is_empty();
        if !reachable {
            self.give_up_on(Snapshot { gaps, ..Snapshot::default() });
        }
        reachable
    }

    async fn attach(&mut self, position: usize, pinned: &Path) -> anyhow::Result<()> {
        let cluster = self.attacher().attach(&self.scenario.clusters[position], pinned).await?;
        self.world.add(cluster.source.clone());
        self.record.clusters.push(cluster.record.clone());
        self.state.save(&self.record)?;
        self.clusters[position] = Some(cluster);
        Ok(())
    }

    fn attacher(&self) -> Attacher {
        Attacher {
            feed: self.world.feed(),
            redactor: self.redactor.clone(),
            recorder: self.recorder.clone(),
            journal: self.journal.clone(),
            claimant: claimant(&self.record.id, &self.record.run_dir),
        }
    }

    /// Gives back the Leases that mark the clusters as in use.
    pub(super) async fn release_clusters(&self) {
        for cluster in self.clusters.iter().flatten() {
            if let Some(lease) = &cluster.in_use {
                lease.release(&cluster.connection.api, &self.record.id).await;
            }
        }
    }

    /// The clusters that exist now.
    pub(super) fn live_clusters(&self) -> Vec<Arc<Cluster>> {
        let passing = self.transients.iter().filter_map(|transient| transient.current());
        self.clusters.iter().flatten().cloned().chain(passing).collect()
    }
}

pub async fn answering(pinned: &Path) -> anyhow::Result<Connection> {
    let connection = kubeconfig::connect(pinned).await?;
    connection
        .api
        .get::<Value>("/api")
        .await
        .with_context(|| format!("context {} at {}", connection.context, connection.server))?;
    Ok(connection)
}

/// Tools such as kind write to whichever file `KUBECONFIG` names, others to the usual one.
fn pin_after_setup(cluster: &scenario::Cluster, pinned: &Path) -> anyhow::Result<()> {
    let Access::Kubeconfig { file, context } = &cluster.access else { return Ok(()) };
    let pin = |from: Option<&Path>| kubeconfig::pin(from, context.as_deref(), pinned);
    if file.is_none() && pin(Some(pinned)).is_ok() {
        return Ok(());
    }
    pin(file.as_deref())
}

/// The variable that names a cluster's kubeconfig.
pub fn variable(cluster: &scenario::Cluster) -> String {
    let name = cluster.name.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    format!("SOAKLOOP_KUBECONFIG_{name}")
}

pub fn folder(cluster: &scenario::Cluster) -> PathBuf {
    Path::new("clusters").join(&cluster.name)
}

pub fn is_named(cluster: &scenario::Cluster) -> bool {
    !matches!(cluster.access, Access::Kubeconfig { file: None, context: None })
}

pub fn may_come_with_setup(scenario: &Scenario, cluster: &scenario::Cluster) -> bool {
    cluster.transient || (is_named(cluster) && scenario.phases.contains_key(&Phase::Setup))
}
