//! Runs a phase's steps in order, on a task of its own, so that they go on during a capture.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use futures::FutureExt;
use parking_lot::{Mutex, MutexGuard};
use soakloop_reports::model::{Event, Outcome, Phase};

use super::Journal;
use super::transient::Transient;
use crate::cluster::Api;
use crate::journal::{Progress, TimedOut};
use crate::keeper::{self, Exit, Launch, Output, Role, StateDir};
use crate::logs::{Origin, Rules, RunLog};
use crate::process::Process;
use crate::redact::Redactor;
use crate::scenario::{Scenario, Service, Step, Work};
use crate::services::Services;
use crate::steps;

/// One run of one phase.
pub struct Job {
    pub scenario: Arc<Scenario>,
    pub phase: Phase,
    pub iteration: Option<u64>,
    pub env: BTreeMap<String, OsString>,
    /// In the order of the scenario's clusters.
    pub apis: Vec<Option<Api>>,
    pub transients: Vec<Arc<Transient>>,
    pub log: PathBuf,
    pub state: StateDir,
    pub journal: Journal,
    pub services: Services,
    pub log_rules: Rules,
    pub redactor: Redactor,
    /// A restart of an API server waits for `apply` and `delete`, and they for it.
    pub api_turn: tokio::sync::RwLock<()>,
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
    /// The services that it has started.
    pub services: Vec<String>,
}

/// How a job ended by itself.
pub struct Ended {
    pub at: Instant,
    /// For a job that did not succeed: the outcome, the step and the reason.
    pub fault: Option<(Outcome, Option<String>, String)>,
}

impl Job {
    pub fn status(&self) -> MutexGuard<'_, Status> {
        self.status.lock()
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
            self.services.catch_up().await;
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
        let api = self.api(step.cluster);
        let log = |line: &str| self.open_log().write(format!("{line}\n").as_bytes());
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
            Work::Start(service) => {
                let _turn = self.services.turn.lock().await;
                self.status().services.push(service.name.clone());
                self.start(service, step.cluster, progress).await?
            }
            Work::Stop(name) => {
                let _turn = self.services.turn.lock().await;
                self.services.stop(name, progress).await?
            }
            Work::Apply(manifests) => {
                let _turn = self.api_turn.read().await;
                steps::apply(&api.await?, manifests, progress, &log).await?
            }
            Work::Delete(manifests) => {
                let _turn = self.api_turn.read().await;
                steps::delete(&api.await?, manifests, progress, &log).await?
            }
            Work::Wait(wait) => steps::wait(&api.await?, wait, progress, &log).await?,
        }
        Ok(Instant::now())
    }

    async fn run_command(&self, argv: Vec<String>, cluster: usize) -> anyhow::Result<Instant> {
        let scanner = self.log_rules.scanner(Origin::Phase(self.phase));
        let exit = self.execute(argv, cluster, (self.open_log(), scanner)).await?;
        if exit.success() { Ok(exit.at) } else { Err(anyhow!("{exit}")) }
    }

    /// Ends a service and starts it again, as its supervisor would. If it does not come back, that is its fault.
    pub async fn restart_service(
        &self,
        name: &str,
        is_killed: bool,
        limit: Duration,
    ) -> anyhow::Result<()> {
        let _turn = self.services.turn.lock().await;
        let spec = self.scenario.services().find(|(_, service)| service.name == name);
        let Some((step, service)) = spec.filter(|_| self.services.is_ready(name)) else {
            return Ok(());
        };
        let is_excused =
            self.services.keepers(name).iter().any(|keeper| self.state.is_excused(*keeper));
        if is_killed {
            self.services.kill(name)?;
        }
        let progress = Progress::default();
        self.services.stop(name, &progress).await?;
        let started =
            tokio::time::timeout(limit, self.start(service, step.cluster, &progress)).await;
        if let Err(error) = started.context("it never became ready").flatten() {
            self.services
                .blame(name, format!("did not come back from a provoked restart: {error:#}"));
        }
        let mut inherited = self.services.keepers(name).into_iter().filter(|_| is_excused);
        Ok(inherited.try_for_each(|keeper| self.state.excuse(keeper))?)
    }

    pub async fn api(&self, cluster: usize) -> anyhow::Result<Api> {
        let name = self.scenario.clusters.get(cluster).map_or("", |cluster| &cluster.name);
        let api = match self.transients.iter().find(|transient| transient.name() == name) {
            Some(transient) => transient
                .check()
                .await
                .map_err(|why| anyhow!(why))?
                .map(|cluster| cluster.connection.api.clone()),
            None => self.apis.get(cluster).cloned().flatten(),
        };
        api.with_context(|| format!("the cluster {name} does not exist yet"))
    }

    pub async fn start(
        &self,
        service: &Service,
        cluster: usize,
        progress: &Progress,
    ) -> anyhow::Result<()> {
        let env = self.env_for(cluster);
        let launch = self.launch(service.argv.clone(), Role::Service, &env);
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
        let kept = keeper::spawn(self.launch(argv, Role::Step, &self.env_for(cluster)), output)?;
        self.status().keepers.extend(kept.keeper);
        Ok(kept.exit().await)
    }

    fn launch<'a>(
        &'a self,
        argv: Vec<String>,
        role: Role,
        env: &'a BTreeMap<String, OsString>,
    ) -> Launch<'a> {
        let Scenario { folder, sudo, .. } = &*self.scenario;
        Launch { argv, role, folder, env, state: &self.state, sudo: *sudo }
    }

    fn env_for(&self, cluster: usize) -> BTreeMap<String, OsString> {
        let mut env = self.env.clone();
        let own = self
            .scenario
            .clusters
            .get(cluster)
            .and_then(|cluster| env.get(&super::clusters::variable(cluster)).cloned());
        env.extend(own.map(|kubeconfig| ("KUBECONFIG".to_owned(), kubeconfig)));
        env
    }

    pub fn open_log(&self) -> RunLog {
        RunLog::open(&self.log, &self.redactor, &self.journal)
    }
}
