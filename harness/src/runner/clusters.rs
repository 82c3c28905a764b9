//! A loop's clusters together: starting, attaching, locking and releasing them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use futures::future::{join_all, try_join_all};
use soakloop_reports::model::{Gap, Phase};

use super::provoker::Provoker;
use super::pulls::Pulls;
use super::{Observer, Worker};
use crate::attach::{Attached, Cluster};
use crate::cluster::lock;
use crate::cluster::stand_in::PROXY;
use crate::drivers::{self, Start};
use crate::freeze;
use crate::keeper::RunRecord;
use crate::private_file::write_private;
use crate::scenario::Settle;

pub struct Clusters {
    worker: Worker,
    /// In the scenario's order.
    all: Vec<Arc<Cluster>>,
    record: RunRecord,
    /// What commands get for them: a kubeconfig each, and their tools on `PATH`.
    env: BTreeMap<String, OsString>,
    pulls: Vec<Pulls>,
}

impl Clusters {
    pub fn new(worker: &Worker, observer: &Observer) -> Self {
        let attacher = Arc::new(observer.attacher());
        let new = |spec| Arc::new(Cluster::new(spec, &worker.state, &attacher));
        let all = worker.scenario.clusters.iter().map(new).collect();
        Self {
            all,
            record: worker.record(),
            env: BTreeMap::new(),
            pulls: Vec::new(),
            worker: worker.clone(),
        }
    }

    pub fn all(&self) -> &[Arc<Cluster>] {
        &self.all
    }

    pub fn env(&self) -> &BTreeMap<String, OsString> {
        &self.env
    }

    /// The clusters that are attached for the whole loop.
    pub fn lasting(&self) -> impl Iterator<Item = (&Cluster, Arc<Attached>)> {
        self.all
            .iter()
            .filter(|it| !it.comes_and_goes())
            .filter_map(|it| Some((&**it, it.attached()?)))
    }

    /// The clusters that exist now, the lasting ones first.
    pub fn present(&self) -> Vec<Arc<Attached>> {
        let mut present = Vec::from_iter(self.all.iter().filter_map(|cluster| cluster.attached()));
        present.sort_by_key(|cluster| cluster.record.comes_and_goes);
        present
    }

    /// The first gap that is all of a cluster which should be there.
    pub fn lost<'a>(&self, gaps: &'a [Gap]) -> Option<&'a Gap> {
        let lasts =
            |name: &str| self.all.iter().any(|it| it.spec.name == name && !it.comes_and_goes());
        gaps.iter().find(|gap| gap.group.is_none() && lasts(&gap.source))
    }

    /// Starts those that soakloop runs itself, side by side.
    pub async fn start(&mut self, provoker: &mut Provoker) -> anyhow::Result<()> {
        // An earlier loop, or a start that was killed, may have left a cluster's folder.
        let is_fresh = !self.worker.checkpoint().has_baseline();
        let mut tools = Vec::new();
        for (position, cluster) in self.all.iter().enumerate() {
            let is_proxied = cluster.spec.proxy_controllers && provoker.needs_proxy(position);
            let controllers_in = Path::new(if is_proxied { PROXY } else { "" });
            let (name, shell) = (&cluster.spec.name, &self.worker.scenario.shell());
            let restarts_quickly = provoker.aims_at_requests(position);
            let start = Start {
                name,
                dir: &cluster.dir,
                is_fresh,
                controllers_in,
                shell,
                restarts_quickly,
            };
            tools.extend(cluster.driver().prepare(start).await?);
            if is_proxied {
                provoker.proxies.start(position, cluster, &self.worker).await?;
            }
        }
        self.add_to_path(tools)?;
        for cluster in self.all.iter().filter(|it| it.driver().capabilities().runs_pods_here) {
            self.pulls.push(Pulls::follow(&cluster.dir, &self.worker.journal));
        }
        let starting = self.all.iter().map(|it| it.driver().start(&it.dir, &self.worker.state));
        try_join_all(starting).await.map(drop)
    }

    /// The user's own kubectl and helm come first: they are what the scenario was written for.
    fn add_to_path(&mut self, tools: Vec<PathBuf>) -> anyhow::Result<()> {
        let given = self.worker.scenario.env.get("PATH").map(OsString::from);
        let path = given.or_else(|| std::env::var_os("PATH")).unwrap_or_default();
        let mut folders = Vec::from_iter(std::env::split_paths(&path));
        for folder in tools {
            if !folders.contains(&folder) {
                folders.push(folder);
                self.env.insert("PATH".into(), std::env::join_paths(&folders)?);
            }
        }
        Ok(())
    }

    /// Connects to those that are still missing. Returns a gap for each that `before` cannot do without.
    pub async fn attach(
        &mut self,
        before: Phase,
        observer: &mut Observer,
        provoker: &mut Provoker,
    ) -> Vec<Gap> {
        let (mut gaps, is_first) = (Vec::new(), before == Phase::Setup);
        let may_be_created = is_first && self.worker.scenario.phases.contains_key(&Phase::Setup);
        for (position, cluster) in self.all.clone().into_iter().enumerate() {
            let (pinned, variable) = (drivers::kubeconfig(&cluster.dir), cluster.variable());
            let creators = cluster.driver().creators_kubeconfig(&cluster.dir);
            if cluster.comes_and_goes() && is_first {
                self.env.extend(creators.map(|file| (variable, file.into())));
                tokio::spawn(Cluster::keep_checking(Arc::downgrade(&cluster)));
                observer.add(cluster);
            } else if !cluster.comes_and_goes() && cluster.attached().is_none() {
                let for_commands = async {
                    if !is_first {
                        write_private(&pinned, &cluster.driver().find(&cluster.dir)?)?;
                    }
                    let attached = cluster.attach().await?;
                    observer.add(attached.source.clone());
                    self.record.clusters.push(attached.record.clone());
                    self.worker.state.save(&self.record)?;
                    provoker.kubeconfig_for_commands(position, &cluster).await
                };
                let file = match (for_commands.await, creators.filter(|_| may_be_created)) {
                    (Ok(file), _) | (Err(_), Some(file)) => file,
                    (Err(error), None) => {
                        gaps.push(Gap::whole(&cluster.spec.name, format!("{error:#}")));
                        pinned
                    }
                };
                self.env.insert(variable, file.into());
            }
        }
        gaps
    }

    /// Locks those that may be locked, and records how it went.
    pub async fn lock(&mut self) {
        let (clusters, Worker { session, state, .. }) = (self.present(), self.worker.clone());
        self.release().await;
        freeze::set_locks(&clusters, &state, &mut self.record, &session.journal).await;
    }

    /// Fails if a cluster that soakloop runs itself has lost a part.
    pub fn check_running(&self) -> anyhow::Result<()> {
        self.lasting().try_for_each(|(cluster, _)| cluster.driver().check_running(&cluster.dir))
    }

    /// Waits for what the clusters themselves still owe to the phase that has ended.
    pub async fn catch_up(&self) {
        for (cluster, attached) in self.lasting() {
            cluster.driver().catch_up(&attached.connection.api).await;
        }
    }

    /// Adds to the timeout what is left of the time in which controllers may be backing off.
    pub fn with_back_off(&self, settle: Settle) -> Settle {
        let left = self.all.iter().map(|it| it.back_off_left()).max().unwrap_or_default();
        Settle { timeout: settle.timeout.saturating_add(left), ..settle }
    }

    /// Those that are put back after an iteration that left anything in them.
    pub fn fresh(&self) -> impl Iterator<Item = &Arc<Cluster>> {
        self.all.iter().filter(|it| self.worker.scenario.starts_fresh(&it.spec))
    }

    /// Those that are put back when a planner asks for it. `fresh = false` rules that out.
    pub fn restorable(&self) -> impl Iterator<Item = &Arc<Cluster>> {
        let can = |it: &&Arc<Cluster>| it.driver().capabilities().can_be_put_back;
        self.all.iter().filter(can).filter(|it| it.spec.fresh != Some(false))
    }

    pub async fn save_baselines(&self, is_for_planner: bool) -> anyhow::Result<()> {
        for cluster in self
            .restorable()
            .filter(|it| is_for_planner || self.worker.scenario.starts_fresh(&it.spec))
        {
            let saved = cluster.driver().save_baseline(&cluster.dir).await;
            saved.with_context(|| {
                format!("cannot save the baseline of cluster {}", cluster.spec.name)
            })?;
        }
        Ok(())
    }

    /// Attaches the clusters that a phase has just created, before the next can hide them.
    pub async fn attach_new(&self) {
        let absent = self.all.iter().filter(|it| it.comes_and_goes() && it.attached().is_none());
        join_all(absent.map(|cluster| cluster.check())).await;
    }

    /// Lifts a lock that a private cluster has kept over its restart. Returns whether any had one.
    pub async fn unlock_private(&self) -> anyhow::Result<bool> {
        let mut was_locked = false;
        for (_, cluster) in self.lasting().filter(|(_, cluster)| cluster.record.is_private) {
            was_locked |= lock::unlock(&cluster.connection.api, Some(&self.record.id)).await?;
        }
        Ok(was_locked)
    }

    /// Gives back the Leases that mark the clusters as in use.
    async fn release(&self) {
        for (_, cluster) in self.lasting() {
            if let Some(lease) = &cluster.in_use {
                lease.release(&cluster.connection.api, &self.record.id).await;
            }
        }
    }

    /// Lets go of the clusters, which ends their watches.
    pub async fn close(&mut self) {
        self.release().await;
        self.pulls.clear();
        self.all.clear();
    }
}
