//! Carries out what the state machine asks for, and tells it what happened.

mod alarms;
mod capture;
mod clusters;
mod host;
mod journal;
mod machine;
mod measure;
mod notify;
mod phase;
mod precedent;
mod respond;
mod settle;
mod signals;
mod start;
mod steps;
mod transient;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use soakloop_reports::model::{Event, IterationOutcome, Phase};
use soakloop_reports::slow::Learner;

pub use self::alarms::Alarms;
pub use self::clusters::{CLUSTER_ARGUMENT, Refusal};
pub use self::journal::Journal;
use self::machine::{Input, Machine, Task};
pub use self::precedent::{Known, Proof};
use self::signals::Interrupt;
pub use self::start::Options;
use crate::judge::Judge;
use crate::keeper::{RunRecord, StateDir};
use crate::observe::World;
use crate::record::Recorder;
use crate::redact::Redactor;
use crate::scenario::Scenario;

/// One run of one scenario.
pub struct Runner {
    scenario: Arc<Scenario>,
    record: RunRecord,
    state: StateDir,
    journal: Journal,
    redactor: Redactor,
    interrupt: Interrupt,
    alarms: Alarms,
    services: crate::services::Services,
    log_rules: crate::logs::Rules,
    pod_logs: crate::logs::PodLogs,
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
    seed: u64,
    last_passing: Option<u64>,
    learners: BTreeMap<Phase, Learner>,
    climbs: measure::Climbs,
    known: Known,
    proof: Option<Proof>,
    /// When the first iteration, and the latest, began.
    began: Option<(Instant, Instant)>,
}

impl Runner {
    /// Runs the loop to its end. Whatever goes wrong is in the journal.
    pub async fn run(mut self) -> Journal {
        if self.start_clusters().await {
            while self.step().await {}
        } else {
            self.finish().await;
        }
        self.notify().await;
        self.journal
    }

    /// Does one task, and says whether more follow.
    async fn step(&mut self) -> bool {
        if self.interrupt.has_come() {
            self.machine.hear(Input::Interrupt);
        }
        if self.journal.is_broken() {
            self.machine.hear(Input::Halt);
        }
        let task =
            self.machine.next(self.began.map(|(first, _)| first.elapsed()).unwrap_or_default());
        tracing::debug!("{task:?}");
        if let (Task::Freeze | Task::Finish, Some(proof)) = (task, self.proof) {
            let now = self.journal.read(|tally| tally.failure_rate());
            self.journal.emit(proof.conclusion(now, self.interrupt.has_come()));
        }
        match task {
            Task::Run(phase) => self.run_phase(phase).await,
            Task::Baseline => self.take_baseline().await,
            Task::Begin(number) => {
                let now = Instant::now();
                self.began = Some((self.began.map_or(now, |(first, _)| first), now));
                self.journal.emit(Event::IterationStarted { number });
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
                    self.recorder.begin(self.journal.dir().join(folder_name(Some(number))));
                }
            }
            Task::Settle(patience) => self.settle(patience).await,
            Task::End(number, outcome) => {
                let seconds = self.began.map_or(0.0, |(_, latest)| latest.elapsed().as_secs_f64());
                self.journal.emit(Event::IterationEnded { number, seconds, outcome });
                if outcome == IterationOutcome::Ok {
                    self.last_passing = Some(number);
                }
                if !self.machine.is_freezing() {
                    self.recorder.end(self.journal.read(|tally| {
                        tally.findings().last().is_some_and(|last| last.iteration == Some(number))
                    }));
                    self.journal.scrub_recent(&folder_name(Some(number)));
                    let _ = std::fs::remove_dir_all(self.artifacts(Some(number)));
                    self.journal.publish_now_and_then();
                }
            }
            Task::Freeze => self.freeze().await,
            Task::Finish => self.finish().await,
        }
        !matches!(task, Task::Freeze | Task::Finish)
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

/// The folder of an iteration's logs, from the run directory. Those of `setup` and `teardown` lie at its top.
fn folder_name(iteration: Option<u64>) -> PathBuf {
    iteration.map(|number| format!("iterations/{number}").into()).unwrap_or_default()
}
