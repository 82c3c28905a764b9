//! One run of one phase: what its steps and provocations work with, and where it stands.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use futures::FutureExt;
use parking_lot::Mutex;
use soakloop_reports::model::{Event, Outcome, Phase};

use super::prepared::Charts;
use crate::attach::Cluster;
use crate::journal::{Journal, Progress};
use crate::keeper::{self, Exit, Launch, Output, Role, StateDir};
use crate::logs::{Origin, Rules, RunLog, tail_from, text_from};
use crate::process::{Process, Shell};
use crate::redact::Redactor;
use crate::services::Services;
use crate::settings::Service;

pub struct Job {
    pub phase: Phase,
    pub iteration: Option<u64>,
    /// The phase's own, without what provocations add.
    pub timeout: Duration,
    pub shell: Shell,
    pub sudo: bool,
    /// In the scenario's order.
    pub clusters: Vec<Arc<Cluster>>,
    pub log: PathBuf,
    pub state: StateDir,
    pub journal: Journal,
    pub services: Services,
    pub log_rules: Rules,
    pub redactor: Redactor,
    pub charts: Arc<Charts>,
    /// A restart of an API server waits for `apply` and `delete`, and they for it.
    pub api_turn: tokio::sync::RwLock<()>,
    pub status: Mutex<Status>,
}

/// Where a job stands.
#[derive(Default)]
pub struct Status {
    /// The named step under way, and when it began.
    pub step: Option<(String, Instant)>,
    /// The named steps that have ended, with their times.
    pub times: Vec<(String, Duration)>,
    pub progress: Progress,
    /// The lengths of the log when this attempt at the phase began, and when the step did.
    pub attempt_from: u64,
    pub step_from: u64,
    /// The roots of all that the phase has started.
    pub keepers: Vec<Process>,
    /// The services that it has started.
    pub services: Vec<String>,
}

impl Job {
    /// Records the end of the named step under way, if there is one.
    pub fn end_step(&self, outcome: Outcome, at: Instant) {
        let mut status = self.status.lock();
        if let Some((step, began)) = status.step.take() {
            let seconds = at.duration_since(began).as_secs_f64();
            status.times.push((step.clone(), at.duration_since(began)));
            self.journal.emit(Event::StepEnded {
                iteration: self.iteration,
                phase: self.phase,
                step,
                seconds,
                outcome,
            });
        }
    }

    /// Runs a step's command, and returns the moment at which it succeeded.
    pub async fn run_command(&self, argv: Vec<String>, cluster: usize) -> anyhow::Result<Instant> {
        let scanner = self.log_rules.scanner(Origin::Phase(self.phase));
        let exit = self.execute(argv, cluster, (self.open_log(), scanner)).await?;
        if exit.success() { Ok(exit.at) } else { Err(anyhow!("{exit}")) }
    }

    /// Returns when the service is ready.
    pub async fn start(
        &self,
        service: &Service,
        cluster: usize,
        progress: &Progress,
    ) -> anyhow::Result<()> {
        let mut shell = self.shell.clone();
        self.clusters.iter().try_for_each(|it| it.identify(&service.name, &mut shell))?;
        self.clusters.get(cluster).inspect(|cluster| cluster.make_current(&mut shell));
        let launch = self.launch(service.argv.clone(), Role::Service, &shell);
        // A readiness check is expected to complain at first, so log rules do not read it.
        let check = |argv| self.execute(argv, cluster, self.open_log()).boxed();
        self.services.start(service, launch, &check, progress).await
    }

    /// Runs a command as one of the phase's own processes.
    async fn execute(
        &self,
        argv: Vec<String>,
        cluster: usize,
        output: impl Output,
    ) -> anyhow::Result<Exit> {
        let kept = keeper::spawn(self.launch(argv, Role::Step, &self.shell_for(cluster)), output)?;
        self.status.lock().keepers.extend(kept.keeper);
        Ok(kept.exit().await)
    }

    fn launch<'a>(&'a self, argv: Vec<String>, role: Role, shell: &'a Shell) -> Launch<'a> {
        let Shell { folder, env } = shell;
        Launch { argv, role, folder, env, state: &self.state, sudo: self.sudo }
    }

    /// With `KUBECONFIG` naming this cluster.
    fn shell_for(&self, cluster: usize) -> Shell {
        let mut shell = self.shell.clone();
        self.clusters.get(cluster).inspect(|cluster| cluster.make_current(&mut shell));
        shell
    }

    pub fn log_length(&self) -> u64 {
        self.log.metadata().map_or(0, |it| it.len())
    }

    /// The end of what this attempt at the phase has printed, as a finding quotes it.
    pub fn last_lines(&self) -> Vec<String> {
        tail_from(&self.log, self.status.lock().attempt_from).unwrap_or_default()
    }

    /// At most `limit` bytes from the end of what the latest step has printed.
    pub fn output_of_step(&self, limit: u64) -> String {
        text_from(&self.log, self.status.lock().step_from, limit).unwrap_or_default()
    }

    pub fn open_log(&self) -> RunLog {
        RunLog::open(&self.log, &self.redactor, &self.journal)
    }
}
