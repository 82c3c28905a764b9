//! Begins and ends an iteration's provocations along with its phases.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use soakloop_reports::model::Phase;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::proxies::{Lull, Proxies};
use super::task::{Shared, Task};
use super::worker::Worker;
use crate::attach::Cluster;
use crate::keeper::Role;
use crate::process::GRACE;
use crate::provoke::proxy::Order;
use crate::provoke::traffic::{Message, What};
use crate::provoke::{self, Call, Effect, LONGEST, Provocation, Site, load};
use crate::steps::{Job, Phases};

/// How often to ask the proxies whether anything is still under way.
const POLL: Duration = Duration::from_millis(25);

/// A client that sends nothing for this long has reacted.
const SILENCE: Duration = Duration::from_millis(150);

/// How long to wait for that, since some never fall silent.
const LONGEST_REACTION: Duration = Duration::from_secs(2);

/// How long a phase's own rules stay in force while their effects keep coming.
const LONGEST_OVERTIME: Duration = Duration::from_secs(10);

pub struct Provoker {
    worker: Worker,
    proxies_every_cluster: bool,
    pub proxies: Proxies,
    iteration: Provoked,
}

/// The provocations of the iteration under way.
#[derive(Default)]
struct Provoked {
    all: Vec<Provocation>,
    /// The positions of those whose phase has not begun.
    due: Vec<usize>,
    /// The tasks that end with their phase, and those that wait for a request beyond it.
    of_phase: Tasks,
    lasting: Tasks,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Tasks {
    running: JoinSet<()>,
    is_over: watch::Sender<bool>,
}

impl Tasks {
    /// Waits for what they have set in motion.
    async fn end(&mut self, worker: &Worker) {
        self.is_over.send_replace(true);
        tokio::select! {
            () = async { while self.running.join_next().await.is_some() {} } => {}
            () = async { worker.interrupt.comes().await; sleep(GRACE).await } => self.running.abort_all(),
        }
        self.is_over = Default::default();
    }
}

impl Provoker {
    pub fn new(worker: &Worker, proxies_every_cluster: bool) -> Self {
        let (proxies, iteration) = Default::default();
        Self { worker: worker.clone(), proxies_every_cluster, proxies, iteration }
    }

    fn tables_for(&self, cluster: usize) -> impl Iterator<Item = &Provocation> {
        let scenario = &self.worker.scenario;
        let all = scenario.provoke.iter().map(|table| &table.least);
        all.filter(move |it| it.cluster_in(&scenario.clusters) == cluster)
    }

    pub fn needs_proxy(&self, cluster: usize) -> bool {
        self.proxies_every_cluster || self.tables_for(cluster).any(Provocation::needs_proxy)
    }

    /// Whether requests may have a cluster's containers killed, as they then are again and again.
    pub fn aims_at_requests(&self, cluster: usize) -> bool {
        self.proxies_every_cluster || self.tables_for(cluster).any(|it| it.on.is_some())
    }

    /// The kubeconfig that phases and services get for a cluster that exists.
    pub async fn kubeconfig_for_commands(
        &mut self,
        position: usize,
        cluster: &Cluster,
    ) -> anyhow::Result<PathBuf> {
        if self.needs_proxy(position) && !self.proxies.has(position) {
            self.proxies.start(position, cluster, &self.worker).await?;
        }
        self.proxies.kubeconfig(position, cluster)
    }

    pub async fn begin(&mut self, provocations: &[Provocation]) -> anyhow::Result<()> {
        let (all, due) = (provocations.to_vec(), (0..provocations.len()).collect());
        self.iteration = Provoked { all, due, ..Provoked::default() };
        let rules = |cluster| {
            let own = provocations.iter().cloned().enumerate().filter(|(_, it)| {
                it.needs_proxy() && it.cluster_in(&self.worker.scenario.clusters) == cluster
            });
            Order::Begin(own.collect())
        };
        self.proxies.tell_each(rules).await.map(drop)
    }

    /// Returns the iteration's traffic.
    pub async fn end(&mut self) -> Vec<Message> {
        // A proxy that has gone has halted the loop already.
        let _ = self.proxies.tell_each(|_| Order::Leave).await;
        self.iteration = Provoked::default();
        let traffic = self.proxies.traffic();
        self.proxies.forget_iteration();
        traffic
    }

    pub fn is_provoked(&self) -> bool {
        !self.iteration.all.is_empty()
    }

    /// A phase's timeout, with all the delay that this iteration's provocations may add.
    pub fn extended(&self, phase: Phase, timeout: Duration) -> Duration {
        self.extended_by_some(phase, timeout, |_| true)
    }

    pub fn extended_by_some(
        &self,
        phase: Phase,
        timeout: Duration,
        counts: fn(&Provocation) -> bool,
    ) -> Duration {
        let begun = self.iteration.all.iter().filter(|it| it.phase <= phase && counts(it));
        begun.fold(timeout, |sum, it| sum.saturating_add(it.act.allowance(it.after, timeout)))
    }

    /// Arms a phase's provocations before its first step.
    pub async fn arm(
        &mut self,
        job: &Arc<Job>,
        phases: &Arc<Phases>,
        limit: Duration,
    ) -> anyhow::Result<()> {
        if self.worker.interrupt.has_come() {
            self.iteration.due.clear();
            self.calm_proxies().await?;
        }
        self.enter(job.phase).await?;
        let Provoked { all, due, .. } = &mut self.iteration;
        let due = Vec::from_iter(due.extract_if(.., |at| all[*at].phase == job.phase));
        for position in due {
            let provocation = self.iteration.all[position].clone();
            if matches!(provocation.act.effect(), Effect::Task(_) | Effect::StartOver) {
                let cluster = provocation.cluster_in(&self.worker.scenario.clusters);
                self.spawn((position, provocation), (job, phases, limit), cluster, None);
            }
        }
        Ok(())
    }

    /// Starts a task. Its `cause` is given if it is not to wait for one.
    pub fn spawn(
        &mut self,
        (position, provocation): (usize, Provocation),
        (job, phases, limit): (&Arc<Job>, &Arc<Phases>, Duration),
        cluster: usize,
        cause: Option<Call>,
    ) {
        let Provoked { of_phase, lasting, shared, .. } = &mut self.iteration;
        let (tasks, (deeds, told)) =
            (if provocation.lasts() { lasting } else { of_phase }, mpsc::unbounded_channel());
        let seed = provoke::derive(self.worker.seed, &format!("{:?}", job.iteration));
        let (job, phases, is_over) =
            (Arc::clone(job), Arc::clone(phases), tasks.is_over.subscribe());
        let site = Site { job, phases, cluster, limit, seed, is_over, cause, deeds };
        let task = Task {
            position,
            provocation,
            proxies: self.proxies.clone(),
            shared: Arc::clone(shared),
        };
        tasks.running.spawn(task.run(site, told));
    }

    pub async fn enter(&mut self, phase: Phase) -> anyhow::Result<()> {
        *self.iteration.shared.phase.lock() = Some(phase);
        // A request to start over that came as the phase before ended is not for this one.
        let _ = futures::FutureExt::now_or_never(self.iteration.shared.start_over.notified());
        self.proxies.tell_each(|_| Order::Enter(phase)).await.map(drop)
    }

    /// Resolves when a provocation has the phase start over.
    pub async fn starts_over(&self) {
        self.iteration.shared.start_over.notified().await;
    }

    /// Records that the runner installs again, for those that ask for it.
    pub fn reinstalls(&self) {
        let all = self.iteration.all.iter().enumerate();
        for (position, _) in all.filter(|(_, it)| matches!(it.act.effect(), Effect::Reinstall)) {
            let what = What::Provoked { position, words: "installed again at once".into() };
            let (at, call) = (Utc::now(), Call::default());
            self.proxies.record(Message { at, phase: Phase::Down, cluster: 0, call, what });
        }
    }

    /// Ends a phase's tasks, and waits for those that a request has set off.
    pub async fn disarm(&mut self) {
        self.iteration.of_phase.end(&self.worker).await;
        self.end_load();
        while self.iteration.shared.motion.still_for().is_zero()
            && !self.worker.interrupt.has_come()
        {
            sleep(POLL).await;
        }
    }

    /// Lets the tasks that wait for no request run to their end.
    pub async fn await_tasks(&mut self) {
        while self.iteration.of_phase.running.join_next().await.is_some() {}
    }

    /// For how long no provocation has been under way.
    pub async fn still_for(&self) -> anyhow::Result<Duration> {
        Ok(self.lull().await?.still_for)
    }

    pub async fn lull(&self) -> anyhow::Result<Lull> {
        let lull = self.proxies.tell_each(|_| Order::Look).await?;
        Ok(Lull { still_for: lull.still_for.min(self.iteration.shared.motion.still_for()), ..lull })
    }

    /// Waits until no provocation is under way and the clients have reacted, or for `limit`.
    pub async fn rest(&self, limit: Duration) -> anyhow::Result<()> {
        let began = Instant::now();
        while began.elapsed() < limit && !self.worker.interrupt.has_come() {
            let Lull { still_for, silent_for } = self.lull().await?;
            if still_for.min(silent_for) >= SILENCE || still_for >= LONGEST_REACTION {
                break;
            }
            sleep(POLL).await;
        }
        Ok(())
    }

    /// Ends the rules of the phase that is over, once they have had their effect, and enters `next` if there is one.
    ///
    /// A write or an event that is still on its way belongs in this iteration's verdict.
    pub async fn conclude_phase(&mut self, next: Option<Phase>) -> anyhow::Result<()> {
        if self.is_provoked() {
            self.rest(LONGEST_OVERTIME).await?;
        }
        self.proxies.tell_each(|_| Order::EndPhase).await?;
        if let Some(next) = next {
            self.enter(next).await?;
        }
        if self.is_provoked() { self.rest(2 * LONGEST).await } else { Ok(()) }
    }

    /// Ends all that is left of the iteration's provocations.
    pub async fn wind_down(&mut self) -> anyhow::Result<()> {
        self.calm_proxies().await?;
        self.iteration.lasting.end(&self.worker).await;
        self.disarm().await;
        self.rest(2 * LONGEST).await
    }

    /// Stops the tasks where they are, for a freeze: a paused service stays paused.
    pub fn abandon(&mut self) {
        self.iteration.of_phase.running.abort_all();
        self.iteration.lasting.running.abort_all();
    }

    pub fn end_load(&self) {
        if self.is_provoked() {
            let state = &self.worker.state;
            self.worker.end_processes(state, |role| role == Role::Load, Duration::ZERO);
            let _ = std::fs::remove_dir_all(state.path().join(load::FOLDER));
        }
    }

    /// Takes the proxies' rules back.
    pub async fn calm_proxies(&self) -> anyhow::Result<()> {
        self.proxies.tell_each(|_| Order::Calm).await.map(drop)
    }
}
