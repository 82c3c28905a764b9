//! Carries out what the state machine asks for, and tells it what happened.

mod budget;
mod capture;
mod clusters;
mod director;
mod host;
mod jobs;
mod machine;
mod measure;
mod notify;
mod own_clusters;
mod phase;
mod precedent;
mod provoking;
mod proxies;
mod publisher;
mod recover;
mod respond;
mod resume;
mod session;
mod settle;
mod signals;
mod start;
mod steps;
mod transient;
mod vet;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use soakloop_reports::model::{Event, IterationOutcome, Phase};
use soakloop_reports::slow::Learner;

pub use self::director::{Director, Review};
use self::machine::{Input, Machine, Plan, Task};
pub use self::own_clusters::CLUSTER_ARGUMENT;
pub use self::precedent::{Known, Proof};
pub use self::publisher::Publisher;
pub use self::resume::{Changes, Origin};
pub use self::session::Session;
use self::signals::Interrupt;
pub use self::start::Options;
pub use self::vet::Refusal;
use crate::journal::{Alarms, Journal};
use crate::judge::Judge;
use crate::keeper::{RunRecord, StateDir};
use crate::logs::{PodLogs, Rules, Saved};
use crate::observe::World;
use crate::provoke::proxy::Proxy;
use crate::record::{Recorder, Report};
use crate::redact::Redactor;
use crate::scenario::Scenario;
use crate::services::Services;

/// One loop of a run.
struct Runner {
    session: Arc<Session>,
    /// Its number from 1, if the run has several.
    worker: Option<usize>,
    scenario: Arc<Scenario>,
    record: RunRecord,
    state: StateDir,
    journal: Journal,
    redactor: Redactor,
    interrupt: Interrupt,
    alarms: Alarms,
    services: Services,
    log_rules: Rules,
    pod_logs: PodLogs,
    machine: Machine,
    world: World,
    judge: Judge,
    /// In the scenario's order. One that `setup` makes is absent until then.
    clusters: Vec<Option<Arc<clusters::Cluster>>>,
    transients: Vec<Arc<transient::Transient>>,
    recorder: Recorder,
    /// What every command gets beyond soakloop's own environment.
    env: BTreeMap<String, OsString>,
    /// What the run's processes were waiting on when the hold suspended them.
    held_processes: Option<String>,
    last_passing: Option<u64>,
    learners: BTreeMap<Phase, Learner>,
    climbs: measure::Climbs,
    director: Option<Box<dyn Director>>,
    provoking: provoking::Provoking,
    /// By the positions of their clusters.
    proxies: BTreeMap<usize, Proxy>,
    /// Of the iteration under way.
    review: Review,
    /// Whether the world no longer is as `setup` left it.
    is_soiled: bool,
    /// The unfinished iteration, while a resumed loop uninstalls it.
    recovering: Option<u64>,
    was_frozen: bool,
    /// For how long controllers may still be backing off from a lock.
    backoff: Duration,
    /// When the latest iteration began, or else the loop.
    began: Instant,
}

impl Runner {
    fn new(session: &Arc<Session>, position: usize, director: Option<Box<dyn Director>>) -> Self {
        let Session { scenario, journal, redactor, .. } = &**session;
        let state = session.states[position].clone();
        let (world, alarms) = (World::default(), Alarms::default());
        let log_rules = Rules::new(&scenario.log, &alarms, redactor);
        let (raised, log) = (alarms.clone(), journal.clone());
        let recorder =
            Recorder::start(world.feed(), redactor.clone(), move |report| match report {
                Report::Found(finding) => raised.raise(*finding),
                Report::CannotWrite(what) => log.cannot_write(&what),
            });
        let saved = scenario
            .follow_pods
            .then(|| Saved::new(state.path().join("pod-logs"), redactor.clone()));
        let mut env: BTreeMap<_, _> =
            scenario.env.iter().map(|(name, value)| (name.clone(), value.into())).collect();
        env.insert("SOAKLOOP_SEED".into(), session.seed.to_string().into());
        env.insert("SOAKLOOP_WORKER".into(), (position + 1).to_string().into());
        env.extend(session.shard.iter().map(|shard| ("SOAKLOOP_SHARD".into(), shard.into())));
        let plan = Plan {
            is_resumed: recover::has_baseline(&state),
            until_anomaly: session.proof.is_some(),
            phases: scenario.phases.keys().copied().collect(),
        };
        let backoff = session.past.as_ref().and_then(|past| past.backoffs[position]);
        Self {
            services: Services::new(journal, redactor, &alarms, &log_rules, &state, scenario.sudo),
            recovering: None,
            was_frozen: backoff.is_some(),
            backoff: backoff.unwrap_or_default(),
            session: Arc::clone(session),
            worker: (session.states.len() > 1).then_some(position + 1),
            scenario: Arc::clone(scenario),
            record: session.record(),
            state,
            journal: journal.clone(),
            redactor: redactor.clone(),
            interrupt: session.interrupt.clone(),
            pod_logs: PodLogs::new(&log_rules, journal, saved),
            log_rules,
            alarms,
            machine: Machine::new(plan),
            world,
            judge: Judge::new(&scenario.allow),
            clusters: scenario.clusters.iter().map(|_| None).collect(),
            transients: Vec::new(),
            recorder,
            env,
            held_processes: None,
            last_passing: None,
            learners: BTreeMap::new(),
            climbs: Default::default(),
            director,
            provoking: Default::default(),
            proxies: BTreeMap::new(),
            review: Review::default(),
            is_soiled: false,
            began: Instant::now(),
        }
    }

    /// Runs the loop to its end. Whatever goes wrong is in the journal.
    async fn run(&mut self) {
        if self.start_clusters().await {
            while self.step().await {}
        } else {
            self.session.budget().is_closed = true;
            // A resume that could not begin leaves all that another attempt needs.
            if recover::has_baseline(&self.state) {
                let _ = self.state.hold();
            }
            self.finish().await;
        }
    }

    /// Does one task, and says whether more follow.
    async fn step(&mut self) -> bool {
        self.interrupt.stay_if_stopped().await;
        if self.interrupt.has_come() {
            self.machine.hear(Input::Interrupt);
        }
        if self.journal.is_broken() {
            self.machine.hear(Input::Halt);
        }
        self.session.budget().is_closed |= self.machine.is_stopping();
        let is_wanted =
            self.director.as_ref().is_none_or(|director| director.wants_more() && !self.is_soiled);
        let session = &self.session;
        let task = self
            .machine
            .next(|| is_wanted.then(|| session.budget().take(session.born.elapsed()))?);
        tracing::debug!("{task:?}");
        match task {
            Task::Run(Phase::Reset) => self.reset().await,
            Task::Run(phase) => self.run_phase(phase).await,
            Task::Baseline => self.take_baseline().await,
            Task::Recover => self.recover().await,
            Task::Begin(number) => self.begin(number),
            Task::Settle(patience) => self.settle(patience).await,
            Task::End(number, outcome) => self.end(number, outcome),
            Task::Freeze => self.freeze().await,
            Task::Finish => self.finish().await,
        }
        !matches!(task, Task::Freeze | Task::Finish)
    }

    fn begin(&mut self, number: u64) {
        (self.began, self.review) = (Instant::now(), Review::default());
        self.journal.emit(Event::IterationStarted { number, worker: self.worker });
        self.plan_provocations(number);
        self.log_rules.enter(Some(number));
        self.pod_logs.forget_ended();
        for cluster in self.clusters.iter().flatten() {
            self.pod_logs.follow(
                &cluster.name,
                &cluster.connection.api,
                &cluster.source,
                &self.world,
            );
        }
        if !self.clusters.is_empty() {
            self.recorder.begin(self.log_folder(Some(number)));
        }
    }

    fn end(&mut self, number: u64, outcome: IterationOutcome) {
        let seconds = self.began.elapsed().as_secs_f64();
        self.journal.emit(Event::IterationEnded { number, seconds, outcome });
        if outcome == IterationOutcome::Ok {
            self.last_passing = Some(number);
        }
        if self.machine.is_freezing() {
            return;
        }
        self.provoking = Default::default();
        self.recorder.end(!self.review.findings.is_empty());
        if let Some(director) = &mut self.director {
            director.review(
                number,
                Review { outcome: Some(outcome), ..std::mem::take(&mut self.review) },
            );
        }
        let is_outdated = self.journal.scrub_recent(&folder_name(number));
        let _ = std::fs::remove_dir_all(self.artifacts(Some(number)));
        self.session.publisher.publish_if_due(is_outdated);
    }

    /// Where an iteration's logs go, or those of `setup` and `teardown`.
    fn log_folder(&self, iteration: Option<u64>) -> PathBuf {
        let own = self.worker.map(|worker| format!("workers/{worker}").into());
        self.journal.dir().join(iteration.map(folder_name).or(own).unwrap_or_default())
    }

    /// Where commands put files for the bundle. It is private, because nothing in it is redacted yet.
    fn artifacts(&self, iteration: Option<u64>) -> PathBuf {
        self.state
            .path()
            .join("artifacts")
            .join(iteration.map_or("setup".to_owned(), |number| number.to_string()))
    }

    /// Records that soakloop cannot do its part, and ends the loop.
    fn halt(&mut self, error: &anyhow::Error) {
        self.journal.emit(Event::Trouble { text: format!("{error:#}") });
        self.machine.hear(Input::Halt);
    }
}

/// The folder of an iteration's logs, from the run directory.
fn folder_name(iteration: u64) -> PathBuf {
    format!("iterations/{iteration}").into()
}
