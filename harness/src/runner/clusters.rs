//! Gets the scenario's clusters: vets and pins those that exist, starts the embedded ones.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use serde_json::Value;
use soakloop_reports::model::{Gap, Phase, Snapshot};

use super::proxies::PROXY;
use super::transient::Transient;
use super::{Journal, Runner};
use crate::cluster::in_use::{self, Claimant, InUse};
use crate::cluster::kubeconfig::{self, Connection};
use crate::cluster::{lock, safety};
use crate::keeper::{self, ClusterRecord, StateDir};
use crate::observe::Feed;
use crate::observe::kubernetes::Kubernetes;
use crate::record::Recorder;
use crate::redact::Redactor;
use crate::scenario::{self, Access, HelmVerb, Scenario, Work};
use crate::{embedded, steps};

/// The hidden subcommand that runs an embedded cluster.
pub const CLUSTER_ARGUMENT: &str = "__cluster";

/// A reason not to start that the user can put right. Nothing has run.
#[derive(Debug)]
pub struct Refusal(pub String);

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Refusal {}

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

/// Refuses a cluster that a run other than `run` has locked or is using.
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
    let claimant =
        Claimant { run: run.to_owned(), place: String::new(), is_dead: StateDir::is_dead };
    in_use::check(&connection.api, &claimant)
        .await
        .map_err(|error| Refusal(format!("{context}: {error}")))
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
            match in_use::take(&connection.api, &self.claimant).await? {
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
            claimant: Claimant {
                run: self.record.id.clone(),
                place: format!(
                    "{}:{}",
                    rustix::system::uname().nodename().to_string_lossy(),
                    self.record.run_dir.display()
                ),
                is_dead: StateDir::is_dead,
            },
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

    async fn start_embedded(&mut self) -> anyhow::Result<()> {
        let mut starting = Vec::new();
        let scenario = Arc::clone(&self.scenario);
        for (position, cluster) in scenario.clusters.iter().enumerate() {
            let Access::Embedded { nodes, assets } = cluster.access.clone() else { continue };
            let assets =
                tokio::task::spawn_blocking(move || embedded::provide(assets.as_deref())).await??;
            let is_new = !super::recover::has_baseline(&self.state);
            if is_new {
                // An earlier loop of a hunt, or a start that was killed, may have left one.
                let _ = std::fs::remove_dir_all(self.state.path().join(folder(cluster)));
            }
            let dir = self.state.folder(folder(cluster))?;
            if cluster.proxy_controllers {
                self.start_proxy(position, &embedded::kubeconfig(&dir)).await?;
            }
            let controllers_in =
                Path::new(if self.proxies.contains_key(&position) { PROXY } else { "" });
            if is_new {
                embedded::prepare(
                    &dir,
                    &format!("soakloop-{}", cluster.name),
                    &assets,
                    nodes,
                    controllers_in,
                )?;
            }
            // The user's own kubectl and helm come first: they are what the scenario was written for.
            let path = self
                .env
                .get("PATH")
                .cloned()
                .or_else(|| std::env::var_os("PATH"))
                .unwrap_or_default();
            let mut folders: Vec<PathBuf> = std::env::split_paths(&path).collect();
            folders.extend(
                assets
                    .tool_dirs()
                    .into_iter()
                    .filter(|tools| !std::env::split_paths(&path).any(|known| known == *tools)),
            );
            self.env.insert("PATH".into(), std::env::join_paths(folders)?);

            starting
                .push((&cluster.name, keeper::start_helper(CLUSTER_ARGUMENT, &dir, &self.state)?));
        }
        for (name, ready) in starting {
            ready.await.with_context(|| format!("the embedded cluster {name} did not start"))?;
        }
        Ok(())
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

fn is_named(cluster: &scenario::Cluster) -> bool {
    !matches!(cluster.access, Access::Kubeconfig { file: None, context: None })
}

fn may_come_with_setup(scenario: &Scenario, cluster: &scenario::Cluster) -> bool {
    cluster.transient || (is_named(cluster) && scenario.phases.contains_key(&Phase::Setup))
}
