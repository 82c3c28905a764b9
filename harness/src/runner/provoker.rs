//! Begins and ends an iteration's provocations along with its phases, and owns the API proxies.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use soakloop_reports::model::Phase;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::worker::Worker;
use crate::attach::Cluster;
use crate::drivers;
use crate::keeper::Role;
use crate::process::GRACE;
use crate::provoke::proxy::{Order, Proxy};
use crate::provoke::{self, Call, Effect, Provocation, Site, load};
use crate::steps::{Job, Phases};

/// A proxy's folder, in that of its cluster.
pub const PROXY: &str = "proxy";

/// How often to ask a proxy that still holds requests.
const POLL: Duration = Duration::from_millis(20);

pub struct Provoker {
    worker: Worker,
    proxies_every_cluster: bool,
    /// By the positions of their clusters.
    proxies: BTreeMap<usize, Proxy>,
    iteration: Provoked,
}

/// The provocations of the iteration under way.
#[derive(Default)]
struct Provoked {
    all: Vec<Provocation>,
    /// Those whose phase has not begun.
    due: Vec<Provocation>,
    tasks: JoinSet<()>,
    /// Tells the tasks that their phase is over.
    is_over: watch::Sender<bool>,
    /// The phase in which the proxies got their latest order.
    ordered_in: Option<Phase>,
    calls: Vec<(Phase, usize, Call)>,
}

impl Provoker {
    pub fn new(worker: &Worker, proxies_every_cluster: bool) -> Self {
        Self {
            worker: worker.clone(),
            proxies_every_cluster,
            proxies: BTreeMap::new(),
            iteration: Provoked::default(),
        }
    }

    pub fn needs_proxy(&self, cluster: usize) -> bool {
        let scenario = &self.worker.scenario;
        let mut provocations = scenario.provoke.iter().map(|table| &table.least);
        self.proxies_every_cluster
            || provocations
                .any(|it| it.needs_proxy() && it.cluster_in(&scenario.clusters) == cluster)
    }

    /// The cluster's kubeconfigs need not exist yet.
    pub async fn start_proxy(&mut self, position: usize, cluster: &Cluster) -> anyhow::Result<()> {
        let (state, redactor) = (&self.worker.state, &self.worker.redactor);
        let mut controllers = cluster.driver().controller_kubeconfigs(&cluster.dir);
        controllers.retain(|_| cluster.spec.proxy_controllers);
        let routes = [&controllers[..], &[drivers::kubeconfig(&cluster.dir)]].concat();
        let pods_of = cluster.driver().capabilities().runs_pods_here.then_some(&*cluster.dir);
        let proxy = Proxy::start(
            &state.folder(cluster.dir.join(PROXY))?,
            &routes,
            pods_of,
            state,
            redactor,
        )
        .await?;
        controllers.iter().try_for_each(|real| proxy.stand_in_for(real).map(drop))?;
        self.proxies.insert(position, proxy);
        Ok(())
    }

    /// The kubeconfig that phases and services get for a cluster that exists.
    pub async fn kubeconfig_for_commands(
        &mut self,
        position: usize,
        cluster: &Cluster,
    ) -> anyhow::Result<PathBuf> {
        if self.needs_proxy(position) && !self.proxies.contains_key(&position) {
            self.start_proxy(position, cluster).await?;
        }
        let pinned = drivers::kubeconfig(&cluster.dir);
        self.proxies.get(&position).map_or(Ok(pinned.clone()), |proxy| proxy.stand_in_for(&pinned))
    }

    pub fn begin(&mut self, provocations: &[Provocation]) {
        self.iteration.all = provocations.to_vec();
        self.iteration.due = provocations.to_vec();
    }

    /// Returns the requests that passed the proxies in the iteration.
    pub fn end(&mut self) -> Vec<(Phase, usize, Call)> {
        std::mem::take(&mut self.iteration).calls
    }

    pub fn is_provoked(&self) -> bool {
        !self.iteration.all.is_empty()
    }

    /// A phase's timeout, with all the delay that this iteration's provocations may add.
    pub fn extended(&self, phase: Phase, timeout: Duration) -> Duration {
        let begun = self.iteration.all.iter().filter(|provocation| provocation.phase <= phase);
        begun.fold(timeout, |sum, it| sum.saturating_add(it.act.allowance(it.after, timeout)))
    }

    /// Arms a phase's provocations before its first step. Returns when it is to start over, if it is.
    pub async fn arm(
        &mut self,
        job: &Arc<Job>,
        phases: &Arc<Phases>,
        limit: Duration,
    ) -> anyhow::Result<Option<Duration>> {
        let Provoked { all, due, .. } = &mut self.iteration;
        let mut due = Vec::from_iter(due.extract_if(.., |it| it.phase == job.phase));
        due.retain(|_| !self.worker.interrupt.has_come());
        let lasting = all
            .iter()
            .filter(|it| it.lasts_until_down() && it.phase < job.phase && job.phase < Phase::Down);
        due.extend(lasting.map(|it| Provocation { after: Duration::ZERO, ..it.clone() }));
        self.order(job.phase, &due).await?;
        self.iteration.is_over.send_replace(false);
        let start_over =
            due.iter().find(|it| matches!(it.act.effect(), Effect::StartOver)).map(|it| it.after);
        for provocation in due {
            let site = Site {
                job: Arc::clone(job),
                phases: Arc::clone(phases),
                cluster: provocation.cluster_in(&self.worker.scenario.clusters),
                limit,
                seed: provoke::derive(self.worker.seed, &format!("{:?}", job.iteration)),
                is_over: self.iteration.is_over.subscribe(),
            };
            let journal = job.journal.clone();
            self.iteration.tasks.spawn(async move {
                let Effect::Task(task) = provocation.act.effect() else { return };
                if site.in_phase(sleep(provocation.after)).await.is_some()
                    && let Err(error) = task(site).await
                {
                    journal.note(format!("{provocation} failed: {error:#}"));
                }
            });
        }
        Ok(start_over)
    }

    /// Ends a phase's provocations, and waits for what they have set in motion.
    pub async fn disarm(&mut self, phase: Phase) -> anyhow::Result<()> {
        let (Provoked { tasks, is_over, .. }, interrupt) =
            (&mut self.iteration, self.worker.interrupt.clone());
        is_over.send_replace(true);
        tokio::select! {
            () = async { while tasks.join_next().await.is_some() {} } => {}
            () = async { interrupt.comes().await; sleep(GRACE).await } => tasks.abort_all(),
        }
        self.end_load();
        // A write that is still on its way belongs in this iteration's verdict.
        while phase == Phase::Down && self.calm_proxies().await? > 0 && !interrupt.has_come() {
            sleep(POLL).await;
        }
        Ok(())
    }

    /// Stops the tasks where they are, for a freeze: a paused service stays paused.
    pub fn abandon(&mut self) {
        self.iteration.tasks.abort_all();
    }

    pub fn end_load(&self) {
        if self.is_provoked() {
            let state = &self.worker.state;
            self.worker.end_processes(state, |role| role == Role::Load, Duration::ZERO);
            let _ = std::fs::remove_dir_all(state.path().join(load::FOLDER));
        }
    }

    /// Takes the proxies' rules back, and returns how many requests are still waiting.
    pub async fn calm_proxies(&mut self) -> anyhow::Result<usize> {
        self.order(Phase::Settle, &[]).await
    }

    /// Gives each proxy its share of `rules`, and returns how many requests are waiting in all.
    async fn order(&mut self, phase: Phase, rules: &[Provocation]) -> anyhow::Result<usize> {
        let (before, mut waiting) = (self.iteration.ordered_in.replace(phase), 0);
        let orders = self.proxies.iter().map(async |(&position, proxy)| {
            let is_its = |it: &&Provocation| {
                it.needs_proxy() && it.cluster_in(&self.worker.scenario.clusters) == position
            };
            let rules = rules.iter().filter(is_its).cloned().collect();
            (position, proxy.order(&Order { rules, down_has_begun: phase >= Phase::Down }).await)
        });
        for (position, report) in join_all(orders).await {
            let report = report?;
            waiting += report.waiting;
            // Of what came before the iteration, only who watches is of interest.
            let calls =
                report.calls.into_iter().filter(|call| before.is_some() || call.verb == "watch");
            let made_in = before.unwrap_or(Phase::Setup);
            self.iteration.calls.extend(calls.map(|call| (made_in, position, call)));
        }
        Ok(waiting)
    }
}
