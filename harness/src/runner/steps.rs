//! Runs a phase's steps in order, on a task of its own, so that they go on during a capture.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use anyhow::{Context, anyhow};
use soakloop_reports::model::{Event, Outcome, Phase};

use super::Journal;
use crate::cluster::Api;
use crate::keeper::{self, Launch, Output, Role, StateDir};
use crate::process::Process;
use crate::redact::{LogFile, Redactor};
use crate::scenario::{Scenario, Step, Work};
use crate::steps::{self, Progress, TimedOut};

/// One run of one phase.
pub struct Job {
    pub scenario: Arc<Scenario>,
    pub phase: Phase,
    pub iteration: Option<u64>,
    pub env: BTreeMap<String, OsString>,
    /// In the order of the scenario's clusters.
    pub apis: Vec<Option<Api>>,
    pub log: PathBuf,
    pub state: StateDir,
    pub journal: Journal,
    pub alarms: super::Alarms,
    pub redactor: Redactor,
    pub status: Mutex<Status>,
}

/// Where a job stands.
#[derive(Default)]
pub struct Status {
    /// The named step under way, and when it began.
    pub step: Option<(String, Instant)>,
    pub progress: Progress,
    /// The roots of all that the phase has started.
    pub keepers: Vec<Process>,
}

/// How a job ended by itself.
pub struct Ended {
    pub at: Instant,
    /// For a job that did not succeed: the outcome, the step and the reason.
    pub fault: Option<(Outcome, Option<String>, String)>,
}

impl Job {
    pub fn status(&self) -> MutexGuard<'_, Status> {
        self.status.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn run(self: Arc<Self>) -> Ended {
        let mut at = Instant::now();
        for step in self.scenario.phases.get(&self.phase).into_iter().flat_map(|spec| &spec.steps) {
            let progress = Progress::default();
            {
                let mut status = self.status();
                (status.step, status.progress) =
                    (step.name.clone().map(|name| (name, Instant::now())), progress.clone());
            }
            let result = self.run_step(step, &progress).await;
            at = result.as_ref().map_or_else(|_| Instant::now(), |at| *at);
            let outcome = match &result {
                Ok(_) => Outcome::Ok,
                Err(error) if error.is::<TimedOut>() => Outcome::Timeout,
                Err(_) => Outcome::Failed,
            };
            self.end_step(outcome, at);
            if let Err(error) = result {
                return Ended {
                    at,
                    fault: Some((outcome, step.name.clone(), format!("{error:#}"))),
                };
            }
        }
        Ended { at, fault: None }
    }

    /// Records the end of the named step under way, if there is one.
    pub fn end_step(&self, outcome: Outcome, at: Instant) {
        if let Some((step, began)) = self.status().step.take() {
            let seconds = at.duration_since(began).as_secs_f64();
            self.journal.emit(Event::StepEnded {
                iteration: self.iteration,
                phase: self.phase,
                step,
                seconds,
                outcome,
            });
        }
    }

    /// Returns the moment at which the step succeeded.
    async fn run_step(&self, step: &Step, progress: &Progress) -> anyhow::Result<Instant> {
        let api = || {
            self.apis
                .get(step.cluster)
                .and_then(Option::as_ref)
                .context("its cluster does not exist yet")
        };
        let log =
            |line: &str| PhaseLog::open(&self.log, self).write(format!("{line}\n").as_bytes());
        match &step.work {
            Work::Run(argv) => return self.run_command(argv.clone(), step.cluster).await,
            Work::Helm(helm) => {
                let timeout = self
                    .scenario
                    .phases
                    .get(&self.phase)
                    .map(|spec| spec.timeout)
                    .unwrap_or_default();
                return self.run_command(steps::helm_argv(helm, timeout), step.cluster).await;
            }
            Work::Apply(manifests) => steps::apply(api()?, manifests, progress, &log).await?,
            Work::Delete(manifests) => steps::delete(api()?, manifests, progress, &log).await?,
            Work::Wait(wait) => steps::wait(api()?, wait, progress, &log).await?,
        }
        Ok(Instant::now())
    }

    async fn run_command(&self, argv: Vec<String>, cluster: usize) -> anyhow::Result<Instant> {
        let mut env = self.env.clone();
        let own = self
            .scenario
            .clusters
            .get(cluster)
            .and_then(|cluster| env.get(&super::clusters::variable(cluster)).cloned());
        env.extend(own.map(|kubeconfig| ("KUBECONFIG".to_owned(), kubeconfig)));
        let launch = Launch {
            argv,
            role: Role::Step,
            folder: &self.scenario.folder,
            env: &env,
            state: &self.state,
            sudo: self.scenario.sudo,
        };
        let kept = keeper::spawn(launch, PhaseLog::open(&self.log, self))?;
        self.status().keepers.extend(kept.keeper);
        let exit = kept.exit().await;
        if exit.success() { Ok(exit.at) } else { Err(anyhow!("{exit}")) }
    }
}

/// A log whose failure to write is soakloop's trouble, not the phase's.
struct PhaseLog {
    file: std::io::Result<LogFile>,
    path: PathBuf,
    journal: Journal,
}

impl PhaseLog {
    fn open(path: &Path, job: &Job) -> Self {
        let mut log = Self {
            file: LogFile::open(path, &job.redactor),
            path: path.to_owned(),
            journal: job.journal.clone(),
        };
        log.attempt(|_| Ok(()));
        log
    }

    fn attempt(&mut self, work: impl FnOnce(&mut LogFile) -> std::io::Result<()>) {
        if let Ok(Err(error)) = self.file.as_mut().map(work) {
            self.file = Err(error);
        }
        if let Err(error) = &self.file {
            self.journal.cannot_write(&format!("cannot write {}: {error}", self.path.display()));
        }
    }
}

impl Output for PhaseLog {
    fn write(&mut self, bytes: &[u8]) {
        self.attempt(|file| file.write_all(bytes));
    }

    fn flush(&mut self) {
        self.attempt(Write::flush);
    }
}
