//! Commands that run in the background, from a `start` step to a `stop` step or the end of the run.

mod output;
mod ready;
mod watch;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use futures::future::join_all;
use parking_lot::Mutex;
use soakloop_reports::model::{Finding, FindingType, Phase};

use self::output::ServiceLog;
pub use self::ready::Check;
use self::watch::Watch;
use crate::journal::{Alarms, Journal, Progress};
use crate::keeper::{self, Launch, StateDir};
use crate::logs::{Origin, Rules, service_id};
use crate::process::{GRACE, Process, Signaller};
use crate::redact::Redactor;
use crate::settings::Service;

/// A run's services. Clones share them.
#[derive(Clone)]
pub struct Services {
    run: Arc<Run>,
    started: Arc<Mutex<BTreeMap<String, Started>>>,
    /// Held by whatever starts or stops one, so that a step never meets a restart half done.
    pub start_stop_lock: Arc<tokio::sync::Mutex<()>>,
}

/// What every service needs of its run.
struct Run {
    journal: Journal,
    redactor: Redactor,
    alarms: Alarms,
    rules: Rules,
    signaller: Signaller,
    /// Holds an empty file for each service that has been started and not stopped.
    started_folder: PathBuf,
    /// The latest phase that runs commands, and the folder of its logs.
    phase: Mutex<(Phase, PathBuf)>,
}

/// The latest start of one name.
#[derive(Clone)]
struct Started {
    watch: Arc<Watch>,
    command: Option<Process>,
    /// With those of earlier starts whose children outlived them.
    keepers: Vec<Process>,
}

impl Started {
    /// If the process is gone, waits for its keeper to report that, which comes a moment later.
    async fn catch_up(&self) {
        if !self.command.is_some_and(Process::is_alive) {
            self.watch.await_exit().await;
        }
    }
}

impl Services {
    pub fn new(
        journal: &Journal,
        redactor: &Redactor,
        alarms: &Alarms,
        rules: &Rules,
        state: &StateDir,
        sudo: bool,
    ) -> Self {
        let run = Run {
            journal: journal.clone(),
            redactor: redactor.clone(),
            alarms: alarms.clone(),
            rules: rules.clone(),
            signaller: Signaller { sudo },
            started_folder: state.path().join("services"),
            phase: Mutex::new((Phase::Setup, journal.dir().to_owned())),
        };
        Self { run: Arc::new(run), started: Arc::default(), start_stop_lock: Arc::default() }
    }

    /// Says that a phase begins, and where output goes from now on.
    pub fn enter(&self, phase: Phase, folder: &Path) {
        *self.run.phase.lock() = (phase, folder.to_owned());
    }

    /// Returns when the service is ready. If it never is, it is left running, as evidence.
    pub async fn start(
        &self,
        service: &Service,
        launch: Launch<'_>,
        check: Check<'_>,
        progress: &Progress,
    ) -> anyhow::Result<()> {
        let name = &service.name;
        let mut keepers = Vec::new();
        if let Some(earlier) = self.find(name) {
            earlier.catch_up().await;
            if earlier.watch.exit().is_none() {
                bail!("service {name} is running already; end it first with stop = \"{name}\"");
            }
            keepers.extend(earlier.keepers.into_iter().filter(|keeper| keeper.is_alive()));
        }
        ready::refuse_taken_port(service).await?;
        std::fs::create_dir_all(&self.run.started_folder)?;
        std::fs::write(self.run.started_folder.join(name), "")?;
        let watch = Arc::new(Watch::new(name, &self.run));
        let scanner = self.run.rules.scanner(Origin::Service(name.clone()));
        let output = (scanner, ServiceLog::new(service, &watch));
        let kept = keeper::spawn(launch, output)
            .with_context(|| format!("cannot start service {name}"))?;
        keepers.extend(kept.keeper);
        let started = Started { watch: Arc::clone(&watch), command: kept.command, keepers };
        self.started.lock().insert(name.clone(), started);
        ready::wait(service, &watch, check, progress).await?;
        watch.expect_to_live();
        Ok(())
    }

    /// Ends a service with all that it started.
    pub async fn stop(&self, name: &str, progress: &Progress) -> anyhow::Result<()> {
        let Some(started) = self.find(name) else { return Ok(()) };
        progress.set(format!("waiting for service {name} to end"));
        started.catch_up().await;
        started.watch.expect_to_end();
        let (signaller, keepers) = (self.run.signaller, started.keepers);
        // The grace period is awaited here, so that a hold can drop this future and prevent the kill.
        let asked = keepers.clone();
        tokio::task::spawn_blocking(move || signaller.ask_to_end(&asked)).await?;
        wait_until_gone(&keepers).await;
        tokio::task::spawn_blocking(move || signaller.end(&keepers, Duration::ZERO))
            .await?
            .with_context(|| format!("cannot stop service {name}"))?;
        started.watch.await_exit().await;
        let _ = std::fs::remove_file(self.run.started_folder.join(name));
        Ok(())
    }

    /// Ends the services that are left at the end of the run.
    pub async fn stop_all(&self) {
        let names: Vec<String> = self.started.lock().keys().cloned().collect();
        let progress = Progress::default();
        for stopped in join_all(names.iter().map(|name| self.stop(name, &progress))).await {
            if let Err(error) = stopped {
                self.run.journal.note(format!("{error:#}"));
            }
        }
    }

    /// Returns when every death so far has been judged, so that it falls in the right phase.
    pub async fn catch_up(&self) {
        let started: Vec<Started> = self.started.lock().values().cloned().collect();
        join_all(started.iter().map(Started::catch_up)).await;
    }

    /// Whether the run, before it was resumed, had started this service and not stopped it.
    pub fn was_left_running(&self, name: &str) -> bool {
        self.run.started_folder.join(name).exists()
    }

    pub fn is_ready(&self, name: &str) -> bool {
        self.find(name).is_some_and(|started| started.watch.is_expected_to_live())
    }

    /// The roots of a service's processes.
    pub fn keepers(&self, name: &str) -> Vec<Process> {
        self.find(name).map(|started| started.keepers).unwrap_or_default()
    }

    /// Suspends a service, and returns what [`Self::unpause`] takes.
    pub fn pause(&self, name: &str) -> anyhow::Result<Vec<Process>> {
        let keepers = self.keepers(name);
        Ok(self.run.signaller.suspend(&keepers).map(|()| keepers)?)
    }

    pub fn unpause(&self, keepers: &[Process]) -> anyhow::Result<()> {
        Ok(self.run.signaller.resume(keepers)?)
    }

    /// Ends a service with no warning. That is no finding.
    pub fn kill(&self, name: &str) -> anyhow::Result<()> {
        let Some(started) = self.find(name) else { return Ok(()) };
        started.watch.expect_to_end();
        Ok(self.run.signaller.kill_below(&started.keepers)?)
    }

    /// Raises `failed` about a service.
    pub fn raise_failure(&self, name: &str, message: String) {
        let phase = self.run.phase.lock().0;
        self.run
            .alarms
            .raise(Finding::new(FindingType::Failed, phase, message).about(&service_id(name)));
    }

    /// The services that are alive, each with the roots of its processes.
    pub fn running(&self) -> Vec<(String, Vec<Process>)> {
        self.those(|started| started.watch.exit().is_none())
    }

    /// The others that have been started.
    pub fn ended(&self) -> Vec<(String, Vec<Process>)> {
        self.those(|started| started.watch.exit().is_some())
    }

    fn those(&self, fit: impl Fn(&Started) -> bool) -> Vec<(String, Vec<Process>)> {
        let started = self.started.lock();
        let chosen = started.iter().filter(|(_, started)| fit(started));
        chosen.map(|(name, started)| (name.clone(), started.keepers.clone())).collect()
    }

    fn find(&self, name: &str) -> Option<Started> {
        self.started.lock().get(name).cloned()
    }
}

/// Waits for at most the grace period. A keeper exits when the last of its processes has.
async fn wait_until_gone(keepers: &[Process]) {
    let gone = async {
        while keepers.iter().any(|keeper| keeper.is_alive()) {
            tokio::time::sleep(ready::POLL).await;
        }
    };
    let _ = tokio::time::timeout(GRACE, gone).await;
}
