//! Begins and ends an iteration's provocations along with its phases.

use std::sync::Arc;
use std::time::Duration;

use soakloop_reports::model::{Event, Phase};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::Runner;
use super::machine::Input;
use super::steps::Job;
use crate::keeper::Role;
use crate::process::GRACE;
use crate::provoke::proxy::Order;
use crate::provoke::{self, load, pods};
use crate::scenario::{Act, Provocation};
use crate::{embedded, freeze};

/// How often to look for a service that has not started yet, or at a proxy that still holds requests.
const POLL: Duration = Duration::from_millis(20);

/// The provocations of the iteration under way.
#[derive(Default)]
pub struct Provoking {
    all: Vec<Provocation>,
    /// Those whose phase has not begun.
    due: Vec<Provocation>,
    tasks: JoinSet<()>,
    /// Tells the tasks that their phase is over.
    over: watch::Sender<bool>,
    /// The phase in which the proxies got their latest order.
    ordered_in: Option<Phase>,
}

impl Provoking {
    pub fn is_provoked(&self) -> bool {
        !self.all.is_empty()
    }

    /// A phase's timeout, with all the delay that this iteration's provocations may add.
    pub fn extended(&self, phase: Phase, timeout: Duration) -> Duration {
        let begun = self.all.iter().filter(|provocation| provocation.phase <= phase);
        begun.fold(timeout, |sum, provocation| {
            sum.saturating_add(provoke::allowance(provocation, timeout))
        })
    }

    /// When the phase that is about to begin is to be interrupted.
    pub fn interruption(&self, phase: Phase) -> Option<Duration> {
        let is_it = |provocation: &&Provocation| {
            (provocation.act, provocation.phase) == (Act::Interrupt, phase)
        };
        self.due.iter().find(is_it).map(|provocation| provocation.after)
    }

    /// Leaves everything as it is, for a freeze.
    pub fn abandon(&mut self) {
        self.tasks.abort_all();
    }
}

impl Runner {
    pub(super) fn plan_provocations(&mut self, iteration: u64) {
        let all = match &mut self.director {
            Some(director) => director.plan(iteration),
            None => provoke::choose(&self.scenario.provoke, self.session.seed, iteration),
        };
        if !all.is_empty() {
            let provocations = all.iter().map(ToString::to_string).collect();
            self.journal.emit(Event::Provoked { iteration, provocations });
        }
        if all.iter().any(|provocation| provocation.act == Act::Reinstall) {
            self.machine.hear(Input::Reinstall);
        }
        self.provoking = Provoking { due: all.clone(), all, ..Provoking::default() };
    }

    /// Arms the phase's provocations, before its first step starts.
    pub(super) async fn provoke(&mut self, job: &Arc<Job>, limit: Duration) {
        if job.iteration.is_none() {
            return;
        }
        let due = self.provoking.due.extract_if(.., |provocation| provocation.phase == job.phase);
        let due = due.filter(|_| !self.interrupt.has_come());
        let (mut rules, others): (Vec<_>, Vec<_>) =
            due.partition(|provocation| provocation.act.is_by_proxy());
        // A hold from `up` stays in force until teardown.
        let lasting = self
            .provoking
            .all
            .iter()
            .filter(|it| (it.act, it.phase, job.phase) == (Act::Hold, Phase::Up, Phase::Test));
        rules.extend(lasting.map(|hold| Provocation { after: Duration::ZERO, ..hold.clone() }));
        self.order(job.phase, &rules).await;
        self.provoking.over.send_replace(false);
        for provocation in others {
            let seed = provoke::derive(self.session.seed, &format!("{:?}", job.iteration));
            let (job, over) = (Arc::clone(job), self.provoking.over.subscribe());
            self.provoking.tasks.spawn(async move {
                if let Err(error) = carry_out(&job, &provocation, Over(over), limit, seed).await {
                    job.journal.note(format!("{provocation} failed: {error:#}"));
                }
            });
        }
    }

    /// Ends the phase's provocations, and waits for what they have set in motion.
    pub(super) async fn calm_down(&mut self, phase: Phase) {
        if self.machine.is_freezing() || self.machine.iteration().is_none() {
            return;
        }
        self.provoking.over.send_replace(true);
        let patience = async {
            self.interrupt.clone().comes().await;
            sleep(GRACE).await;
        };
        let tasks = &mut self.provoking.tasks;
        tokio::select! {
            () = async { while tasks.join_next().await.is_some() {} } => {}
            () = patience => self.provoking.abandon(),
        }
        self.end_load();
        // A write that is still on its way belongs in this iteration's verdict.
        while phase == Phase::Down
            && self.order(Phase::Settle, &[]).await > 0
            && !self.interrupt.has_come()
        {
            sleep(POLL).await;
        }
    }

    pub(super) fn end_load(&self) {
        if self.provoking.is_provoked() {
            let _ = freeze::end_processes(
                &self.state,
                |role| role == Role::Load,
                self.signaller(),
                Duration::ZERO,
            );
            let _ = std::fs::remove_dir_all(self.state.path().join("load"));
        }
    }

    /// Gives each proxy its share of `rules`, and returns how many requests are waiting in all.
    pub(super) async fn order(&mut self, phase: Phase, rules: &[Provocation]) -> usize {
        let (before, mut waiting) = (self.provoking.ordered_in.replace(phase), 0);
        let mut failure = None;
        for (&position, proxy) in &self.proxies {
            let is_its = |rule: &&Provocation| {
                self.scenario.cluster_position(rule.cluster.as_deref()) == Some(position)
            };
            let order = Order {
                rules: rules.iter().filter(is_its).cloned().collect(),
                teardown: phase >= Phase::Down,
            };
            match proxy.order(&order).await {
                Ok(report) => {
                    waiting += report.waiting;
                    // Of what came before the iteration, only who watches is of interest.
                    let calls = report
                        .calls
                        .into_iter()
                        .filter(|call| before.is_some() || call.verb == "watch");
                    self.review
                        .calls
                        .extend(calls.map(|call| (before.unwrap_or(Phase::Setup), position, call)));
                }
                Err(error) => failure = Some(error),
            }
        }
        failure.iter().for_each(|error| self.halt(error));
        waiting
    }
}

/// Tells when a provocation's phase is over.
struct Over(watch::Receiver<bool>);

impl Over {
    /// The result of `work`, unless the phase is over first.
    async fn unless<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            _ = self.0.wait_for(|over| *over) => None,
            value = work => Some(value),
        }
    }
}

async fn carry_out(
    job: &Job,
    provocation: &Provocation,
    mut over: Over,
    limit: Duration,
    seed: u64,
) -> anyhow::Result<()> {
    let service = provocation.service.as_deref().unwrap_or_default();
    let is_time = async {
        sleep(provocation.after).await;
        while !service.is_empty() && !job.services.is_ready(service) {
            sleep(POLL).await;
        }
    };
    if over.unless(is_time).await.is_none() {
        return Ok(());
    }
    let cluster = job.scenario.cluster_position(provocation.cluster.as_deref()).unwrap_or(0);
    match provocation.act {
        Act::Cpu | Act::Memory | Act::Disk => load::start(provocation, limit, &job.state, &job.env),
        Act::Pause => {
            let paused = job.services.pause(service)?;
            over.unless(sleep(provocation.time)).await;
            job.services.unpause(&paused)
        }
        Act::Kill | Act::Restart => {
            job.restart_service(service, provocation.act == Act::Kill, limit).await
        }
        Act::DeletePods => {
            let api = job.api(cluster).await?;
            Ok(over.unless(pods::delete(&api, provocation, seed)).await.transpose().map(drop)?)
        }
        Act::RestartApiServer => {
            let Some(_alone) = over.unless(job.api_turn.write()).await else { return Ok(()) };
            let dir =
                job.state.path().join(super::clusters::folder(&job.scenario.clusters[cluster]));
            embedded::restart_api_server(&dir, &job.api(cluster).await?).await
        }
        _ => Ok(()),
    }
}
