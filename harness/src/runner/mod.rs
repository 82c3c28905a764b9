//! The loop. A [`Runner`] carries out what its state machine asks for, through parts that own
//! their state, and tells it what happened.

mod budget;
mod capture;
mod caveats;
mod checkpoint;
mod clusters;
mod commands;
mod diagnosis;
mod fresh;
mod interrupt;
mod known;
mod machine;
mod observer;
mod phase;
mod planner;
mod proof;
mod provoker;
mod proxies;
mod publisher;
mod pulls;
mod recover;
mod references;
mod reported;
mod respond;
mod resume;
mod session;
mod settle;
mod settling;
mod signals;
mod standing;
mod start;
mod subject;
mod supervisor;
mod task;
mod timeout;
mod timings;
mod vet;
mod worker;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use soakloop_reports::model::{Event, Finding, Id, IterationOutcome, Phase};

use self::caveats::SimulatedWorkloads;
use self::checkpoint::Checkpoint;
use self::clusters::Clusters;
use self::commands::Commands;
pub use self::known::KnownFaults;
use self::machine::{Input, Machine, Task};
use self::observer::Observer;
pub use self::planner::{Confirmed, Plan, Planner, Policy, Review, Role, Then};
pub use self::proof::Proof;
use self::provoker::Provoker;
pub use self::resume::Changes;
pub use self::session::{Origin, Session};
use self::standing::StandingFaults;
pub use self::start::Options;
use self::timings::VariantTimings;
pub use self::vet::Refusal;
use self::worker::{Worker, folder_name};
use crate::judge::IterationHistory;
use crate::provoke::traffic::Message;
use crate::provoke::{Effect, Provocation};

/// Runs each of a session's loops to its end, under a planner of its own. Whatever goes wrong is
/// in the journal.
pub async fn run<P: Planner + 'static>(session: &Arc<Session>, planner: impl Fn() -> P) {
    let shared = Arc::clone(session);
    let _scrubber = session.journal.keep_scrubbed(move || shared.publisher.publish_if_due(true));
    let has_more = session.has_iterations_left();
    let has_work =
        |position: &usize| has_more || Checkpoint(&session.states[*position]).has_baseline();
    // A loop writes files and compares large snapshots, so each has a thread.
    let start = |position| {
        let (session, mut planner) = (Arc::clone(session), planner());
        let runtime = tokio::runtime::Handle::current();
        tokio::task::spawn_blocking(move || {
            while runtime.block_on(Runner::new(&session, position, &mut planner).run()) {}
        })
    };
    let loops = (0..session.states.len()).filter(has_work).map(start);
    for error in futures::future::join_all(loops).await.into_iter().filter_map(Result::err) {
        session.journal.emit(Event::Trouble { text: format!("soakloop itself failed: {error}") });
    }
}

/// One loop, from its clusters' start to its `teardown` or its freeze.
struct Runner<'a> {
    worker: Worker,
    machine: Machine,
    planner: &'a mut dyn Planner,
    clusters: Clusters,
    observer: Observer,
    commands: Commands,
    provoker: Provoker,
    timings: VariantTimings,
    standing: StandingFaults,
    iteration: Iteration,
    /// The latest of each variant.
    last_passing: HashMap<Option<String>, u64>,
    /// Tells it from every other loop, each of which has private clusters of its own.
    life: u64,
    /// What the planner asked for after the latest iteration.
    then: Then,
}

/// The iteration under way. Between two, and around them, it has an empty plan.
struct Iteration {
    plan: Plan,
    began: Instant,
    review: Review,
    simulated: SimulatedWorkloads,
    container_gauges: BTreeMap<String, f64>,
    /// The number of the unfinished iteration, while a resumed loop uninstalls it.
    recovering: Option<u64>,
    /// Whether the operators were killed just before it, which their pods may show only now.
    follows_restart: bool,
    /// What the run's processes were waiting on when the hold suspended them.
    held_processes: Option<String>,
    /// What a phase was waiting for when it failed or timed out.
    awaited: HashMap<Id, Phase>,
    /// Those that earlier phases wrote, each with the time at which it was written.
    junit_files: HashSet<(PathBuf, Option<SystemTime>)>,
}

impl Iteration {
    fn new(plan: Plan) -> Self {
        Self {
            plan,
            began: Instant::now(),
            review: Review::default(),
            simulated: SimulatedWorkloads::default(),
            container_gauges: BTreeMap::new(),
            recovering: None,
            follows_restart: false,
            held_processes: None,
            awaited: HashMap::new(),
            junit_files: HashSet::new(),
        }
    }

    fn has_failed(&self, phase: Phase) -> bool {
        self.review.findings.iter().any(|it| it.phase == phase && it.ended_its_phase())
    }

    /// A failure's own finding says what crashed, and a provocation may well kill or starve a container.
    fn counts_crashes(&self) -> bool {
        let is_attack = |it: &Provocation| matches!(it.act.effect(), Effect::Task(_));
        !self.has_failed(Phase::Up)
            && !self.has_failed(Phase::Test)
            && !self.follows_restart
            && !self.plan.provocations.iter().any(is_attack)
    }
}

impl<'a> Runner<'a> {
    fn new(session: &Arc<Session>, position: usize, planner: &'a mut dyn Planner) -> Self {
        let worker = Worker::new(session, position);
        let commands = Commands::new(&worker);
        let observer = Observer::new(&worker, &commands.log_rules);
        Self {
            machine: Machine::new(machine::Course {
                is_resumed: worker.checkpoint().has_baseline(),
                until_anomaly: session.proof.is_some(),
                phases: session.scenario.phases.keys().copied().collect(),
            }),
            clusters: Clusters::new(&worker, &observer),
            provoker: Provoker::new(&worker, planner.policy().reviews_requests),
            timings: VariantTimings::default(),
            standing: StandingFaults::default(),
            iteration: Iteration::new(Plan::default()),
            last_passing: HashMap::new(),
            life: rand::random(),
            then: Then::GoOn,
            worker,
            planner,
            observer,
            commands,
        }
    }

    /// Runs the loop to its end, and says whether a fresh one is to follow.
    async fn run(mut self) -> bool {
        let started = self.worker.interrupt.unless(self.clusters.start(&mut self.provoker)).await;
        if started.and_then(|started| self.or_halt(started)).is_some()
            && self.attach(Phase::Setup).await
        {
            while self.step().await {}
        } else {
            self.worker.budget().is_closed = true;
            // A resume that could not begin leaves all that another attempt needs.
            if self.worker.checkpoint().has_baseline() {
                let _ = self.worker.state.hold();
            }
            self.finish().await;
        }
        self.then == Then::StartAfresh && self.is_another_iteration_due()
    }

    fn is_another_iteration_due(&self) -> bool {
        !self.machine.is_stopping()
            && self.worker.has_iterations_left()
            && self.planner.wants_more()
    }

    /// Does one task, and says whether more follow.
    async fn step(&mut self) -> bool {
        let worker = &self.worker;
        worker.interrupt.stay_if_stopped().await;
        if worker.interrupt.has_come() {
            self.machine.hear(Input::Interrupt);
        }
        if worker.journal.is_broken() {
            self.machine.hear(Input::Halt);
        }
        worker.budget().is_closed |= self.machine.is_stopping();
        let is_wanted = self.then != Then::StartAfresh && self.planner.wants_more();
        let task =
            self.machine.next(|| is_wanted.then(|| worker.budget().take(worker.born.elapsed()))?);
        tracing::debug!("{task:?}");
        match task {
            Task::Run(Phase::Reset) => self.reset().await,
            Task::Run(phase) => self.run_phase(phase).await,
            Task::Baseline => self.take_baseline().await,
            Task::Recover => self.recover().await,
            Task::Begin(number) => self.begin(number).await,
            Task::Settle(patience) => self.settle(patience).await,
            Task::Compare => self.compare().await,
            Task::End(number, outcome) => {
                self.end(number, outcome).await;
                if self.is_another_iteration_due() {
                    self.prepare_next().await;
                } else {
                    self.prepare_teardown().await;
                }
            }
            Task::Freeze => self.freeze().await,
            Task::Finish => self.finish().await,
        }
        !matches!(task, Task::Freeze | Task::Finish)
    }

    async fn begin(&mut self, number: u64) {
        let follows_restart = self.iteration.follows_restart;
        self.iteration = Iteration { follows_restart, ..Iteration::new(self.planner.plan(number)) };
        let (journal, provocations) = (&self.worker.journal, &self.iteration.plan.provocations);
        self.standing.record(&self.worker, &self.observer.judge);
        let variant = self.iteration.plan.variant_name().map(str::to_owned);
        journal.emit(Event::IterationStarted { number, worker: self.worker.number(), variant });
        if !provocations.is_empty() {
            let provocations = provocations.iter().map(ToString::to_string).collect();
            journal.emit(Event::Provoked { iteration: number, provocations });
        }
        if provocations.iter().any(|it| matches!(it.act.effect(), Effect::Reinstall)) {
            self.machine.hear(Input::Reinstall);
        }
        if self.iteration.plan.role.is_some() {
            self.machine.hear(Input::Compare);
        }
        if self.phases().contains_key(&Phase::Rollback) {
            self.machine.hear(Input::RollBack);
        }
        let begun = self.provoker.begin(provocations).await;
        self.or_halt(begun);
        self.commands.log_rules.enter(Some(number));
        self.observer.begin(number, self.clusters.lasting().map(|(_, attached)| attached));
    }

    async fn end(&mut self, number: u64, outcome: IterationOutcome) {
        let (worker, seconds) = (&self.worker, self.iteration.began.elapsed().as_secs_f64());
        let traffic = self.provoker.end().await;
        let planned = &self.iteration.plan.provocations;
        let acted: HashSet<_> = traffic.iter().filter_map(Message::provocation).collect();
        let missed = Vec::from_iter((0..planned.len()).filter(|at| !acted.contains(at)));
        if !missed.is_empty() {
            let provocations = missed.iter().map(|at| planned[*at].to_string()).collect();
            worker.journal.emit(Event::Missed { iteration: number, provocations });
        }
        worker.journal.emit(Event::IterationEnded { number, seconds, outcome });
        let variant = self.iteration.plan.variant_name().map(str::to_owned);
        if outcome == IterationOutcome::Ok {
            self.last_passing.insert(variant.clone(), number);
        }
        if self.machine.is_freezing() {
            return;
        }
        let Iteration { review, plan, .. } = &self.iteration;
        if outcome == IterationOutcome::Ok
            && plan.provocations.is_empty()
            && !review.findings.iter().any(Finding::is_failure)
        {
            self.observer.recorder.peek(IterationHistory::learn_pace);
        }
        let review = std::mem::replace(&mut self.iteration, Iteration::new(Plan::default())).review;
        let review = Review { outcome: Some(outcome), traffic, missed, ..review };
        self.observer.recorder.end(variant, !review.findings.is_empty());
        self.then = self.planner.review(number, review);
        let are_pages_outdated = worker.journal.scrub_recent(&folder_name(number));
        let _ = std::fs::remove_dir_all(worker.artifacts(Some(number)));
        worker.publisher.publish_if_due(are_pages_outdated);
    }

    /// Records that soakloop cannot do its part, and ends the loop.
    fn halt(&mut self, text: String) {
        self.worker.journal.emit(Event::Trouble { text });
        self.machine.hear(Input::Halt);
    }

    fn or_halt<T>(&mut self, result: anyhow::Result<T>) -> Option<T> {
        result.map_err(|error| self.halt(format!("{error:#}"))).ok()
    }
}
