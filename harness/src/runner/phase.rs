//! Runs one of the scenario's phases, and does what its [`Supervisor`] decides.

use std::sync::Arc;
use std::time::{Duration, Instant};

use soakloop_reports::model::text::seconds;
use soakloop_reports::model::{Action, Event, Finding, FindingType, Outcome, Phase};
use tokio::task::JoinHandle;

use super::proxies::Lull;
use super::supervisor::{Decision, Happening, Supervisor};
use super::timeout::Timeout;
use super::{Input, Runner};
use crate::judge::cause;
use crate::keeper::Output;
use crate::process::awake::Stopwatch;
use crate::process::{GRACE, Process};
use crate::settings::Slow;
use crate::steps::{Ended, Fault, Job, Phases};

/// A phase's steps, on a task of their own so that they go on during a capture.
struct Running {
    job: Arc<Job>,
    task: JoinHandle<Ended>,
}

impl Running {
    fn start(job: &Arc<Job>, phases: &Arc<Phases>) -> Self {
        let (own, phases) = (Arc::clone(job), Arc::clone(phases));
        let task = tokio::spawn(async move { phases[&own.phase].run(&own).await });
        Self { job: Arc::clone(job), task }
    }

    async fn ended(&mut self) -> Ended {
        (&mut self.task).await.unwrap_or_else(|error| {
            let why = format!("soakloop itself failed: {error}");
            Ended { at: Instant::now(), fault: Some(Fault { is_timeout: false, step: None, why }) }
        })
    }

    /// Makes sure that no further step starts, and returns the roots of the phase's processes.
    async fn stop_steps(&mut self) -> Vec<Process> {
        if !self.task.is_finished() {
            self.task.abort();
            let _ = (&mut self.task).await;
        }
        self.job.status.lock().keepers.clone()
    }
}

impl Runner<'_> {
    pub(super) async fn run_phase(&mut self, phase: Phase) {
        let phases = Arc::clone(self.phases());
        let Some(spec) = phases.get(&phase) else { return };
        let iteration = self.machine.iteration();
        if let Some(number) = iteration.filter(|_| phase == Phase::Up) {
            self.worker.check_saved(self.worker.checkpoint().mark_installed(number));
        }
        if iteration.is_some() && phase == Phase::Down {
            self.measure_containers().await;
        }
        if iteration.is_some() && phase != Phase::Up {
            self.new_junit_files();
        }
        let slow = self.begin_phase(phase, spec.slow);
        let (job, longest) = (self.job(phase), self.provoker.extended(phase, spec.timeout));
        if iteration.is_some() {
            let armed = self.provoker.arm(&job, &phases, longest).await;
            self.or_halt(armed);
        }
        if phase == Phase::Up && !self.iteration.review.times.is_empty() {
            self.provoker.reinstalls();
        }
        let stopwatch = Stopwatch::start();
        let began = stopwatch.began.into_std();
        let full = self.provoker.extended_by_some(phase, spec.timeout, |it| !it.lasts());
        let timeout = Timeout::new(full, longest, self.iteration.plan.brief(phase, None).is_some());
        let mut supervisor = Supervisor { phase, stopwatch, timeout, slow };
        let (outcome, ended) = self.supervise(Running::start(&job, &phases), &mut supervisor).await;
        job.end_step(outcome, ended);
        if matches!(phase, Phase::Up | Phase::Test) {
            self.worker.interrupt.unless(self.clusters.attach_new()).await;
        }
        if iteration.is_some() && !self.machine.is_freezing() {
            self.provoker.disarm().await;
        }
        if (phase, outcome) == (Phase::Down, Outcome::Ok) {
            self.worker.checkpoint().mark_uninstalled();
        }
        let (review, steps) = (&mut self.iteration.review, job.status.lock().times.clone());
        review.times.push((phase, ended - began));
        review.step_times.extend(steps.into_iter().map(|(step, time)| ((phase, step), time)));
        self.end_phase(phase, outcome, ended - began, supervisor.slow != slow);
    }

    /// Those of the iteration under way.
    pub(super) fn phases(&self) -> &Arc<Phases> {
        self.iteration.plan.phases(&self.worker.scenario)
    }

    pub(super) fn job(&self, phase: Phase) -> Arc<Job> {
        let iteration = self.machine.iteration();
        let numbers = (iteration, iteration.or(self.iteration.recovering));
        self.commands.job(phase, numbers, &self.iteration.plan, &self.clusters)
    }

    /// Records that a phase begins, and returns its slow limit. A provoked phase is meant to be slow.
    pub(super) fn begin_phase(&mut self, phase: Phase, setting: Slow) -> Option<Duration> {
        self.observer.recorder.enter(phase);
        let (iteration, learner) =
            (self.machine.iteration(), self.timings.of(&self.iteration.plan).learner(phase));
        let (slow, learning) = match setting {
            Slow::After(limit) if !self.provoker.is_provoked() => (Some(limit), None),
            Slow::Learned if !self.provoker.is_provoked() && iteration.is_some() => {
                (learner.limit(), learner.limit().is_none().then(|| learner.samples_needed()))
            }
            Slow::After(_) | Slow::Learned | Slow::Off => (None, None),
        };
        let [usual_s, slow_s] = [learner.usual(), slow].map(|time| Some(time?.as_secs_f64()));
        let started = Event::PhaseStarted { iteration, phase, usual_s, slow_s, learning };
        self.worker.journal.emit(started);
        slow
    }

    /// Records how a phase or `settle` went.
    pub(super) fn end_phase(
        &mut self,
        phase: Phase,
        outcome: Outcome,
        took: Duration,
        was_slow: bool,
    ) {
        let (iteration, seconds) = (self.machine.iteration(), took.as_secs_f64());
        if outcome == Outcome::Ok && iteration.is_some() && !self.provoker.is_provoked() {
            self.timings.of(&self.iteration.plan).time(phase, took, was_slow);
        }
        self.iteration.simulated.record(&self.clusters, &self.worker.journal);
        self.worker.journal.emit(Event::PhaseEnded { iteration, phase, seconds, outcome });
        self.machine.hear(Input::Ended(outcome));
    }

    /// Returns how and when the phase ended.
    async fn supervise(
        &mut self,
        mut running: Running,
        supervisor: &mut Supervisor,
    ) -> (Outcome, Instant) {
        loop {
            let (interrupt, phase) = (self.worker.interrupt.comes(), running.job.phase);
            let alarm = async {
                tokio::select! {
                    () = self.alarm() => {}
                    () = self.show_waiting(phase) => {}
                }
            };
            let happening = supervisor
                .next(running.ended(), interrupt, self.provoker.starts_over(), alarm)
                .await;
            self.worker.interrupt.stay_if_stopped().await;
            let at =
                if let Happening::Ended(ended) = &happening { ended.at } else { Instant::now() };
            let is_due = matches!(happening, Happening::Timeout);
            if is_due && self.put_off(&mut supervisor.timeout, &running.job).await {
                continue;
            }
            let mut action = Action::Warn;
            if !matches!(happening, Happening::Interrupt | Happening::StartOver) {
                let mut finding = self.finding(&happening, &running.job, supervisor.timeout.due);
                let is_judged = self.machine.iteration().is_some() && phase != Phase::Reset;
                if let Some(finding) = finding.as_mut().filter(|_| is_judged) {
                    self.diagnose(finding, &running.job).await;
                }
                if is_due && supervisor.timeout.is_early() {
                    if !finding.as_mut().is_some_and(|it| self.is_confirmed(it)) {
                        supervisor.timeout.wait_in_full();
                        continue;
                    }
                    self.iteration.review.was_hurried = true;
                }
                action = self.respond(finding, &mut running).await;
            }
            match supervisor.decide(&happening, action) {
                Decision::GoOn => {}
                Decision::StartOver => running = self.start_over(running).await,
                Decision::Leave(outcome) => return (outcome, at),
                Decision::End(outcome) => {
                    self.end_processes(&mut running).await;
                    return (outcome, at);
                }
            }
        }
    }

    async fn put_off(&self, timeout: &mut Timeout, job: &Job) -> bool {
        let lull = self.provoker.lull().await.unwrap_or(Lull::ENDLESS);
        let step = job.status.lock().step.clone();
        let taken = step.as_ref().map_or(timeout.due, |(_, began)| began.elapsed());
        let brief = self.iteration.plan.brief(job.phase, step.as_ref().map(|(name, _)| &**name));
        timeout.put_off(lull, taken, brief.unwrap_or_default())
    }

    fn is_confirmed(&self, finding: &mut Finding) -> bool {
        crate::judge::sign(finding);
        self.iteration.plan.confirmed.has(&self.worker.redactor.finding(finding.clone()))
    }

    /// The phase's own fault, if `happening` is one.
    fn finding(&mut self, happening: &Happening, job: &Job, timeout: Duration) -> Option<Finding> {
        let mut step = job.status.lock().step.as_ref().map(|(name, _)| name.clone());
        let doing = String::from_iter(job.status.lock().progress.get().map(|it| format!(", {it}")));
        let words = |time: Duration| seconds(time.as_secs_f64());
        let (type_, message) = match happening {
            Happening::Ended(Ended { fault, .. }) => {
                let Fault { is_timeout, step: failed, why } = fault.as_ref()?;
                step.clone_from(failed);
                (if *is_timeout { FindingType::Timeout } else { FindingType::Failed }, why.clone())
            }
            Happening::Timeout => {
                (FindingType::Timeout, format!("did not finish in {}{doing}", words(timeout)))
            }
            Happening::Slow(limit) => {
                let kind = if self.is_learned(job.phase) { "learned " } else { "" };
                let mut text =
                    format!("is still running after its {kind}limit of {}", words(*limit));
                let usual = self.timings.of(&self.iteration.plan).learner(job.phase).usual();
                text.extend(usual.map(|usual| format!("; it usually takes {}", words(usual))));
                (FindingType::Slow, text + &doing)
            }
            Happening::Interrupt | Happening::StartOver | Happening::Alarm => return None,
        };
        Some(Finding { step, details: job.last_lines(), ..Finding::new(type_, job.phase, message) })
    }

    fn is_learned(&self, phase: Phase) -> bool {
        self.phases()[&phase].slow == Slow::Learned
    }

    /// Raises the alarms and the phase's own finding, then holds or captures as they ask.
    async fn respond(&mut self, finding: Option<Finding>, running: &mut Running) -> Action {
        let phase = running.job.phase;
        // The story of a finding needs the requests up to now.
        let _ = self.provoker.still_for().await;
        if finding.is_some() {
            self.observer.catch_up();
        }
        let action = self.raise_alarms(phase);
        let action = finding.map_or(action, |finding| action.max(self.raise_in_phase(finding)));
        let action = self.capture_for(action).await;
        if action == Action::Freeze {
            self.hold(&running.stop_steps().await);
            // No `settle` follows these phases, so the history's last findings are raised now.
            if matches!(phase, Phase::Up | Phase::Test | Phase::Rollback) {
                let findings =
                    self.observer.recorder.with_history(|history| history.final_findings(&[]));
                self.raise(findings, false);
            }
        }
        action
    }

    /// Only an iteration's own phases can show a fault of the software under test.
    fn raise_in_phase(&mut self, finding: Finding) -> Action {
        let said = format!("{} {}", finding.subject(), finding.message);
        if matches!(finding.phase, Phase::Setup | Phase::Teardown | Phase::Reset)
            && finding.type_ != FindingType::Slow
        {
            let lines: Vec<String> = [said].into_iter().chain(finding.details).collect();
            self.halt(lines.join("\n"));
            return if self.worker.interrupt.has_come() { Action::Warn } else { Action::Capture };
        }
        // Uninstalling half an installation may well fail.
        if self.worker.interrupt.has_come() || self.machine.iteration().is_none() {
            self.worker.journal.note(said);
            return Action::Warn;
        }
        if let Some(iteration) = self.machine.iteration().filter(|_| self.follows_from_up(&finding))
        {
            self.worker.journal.emit(Event::Folded { iteration, finding: Box::new(finding) });
            return Action::Warn;
        }
        let is_learned = self.is_learned(finding.phase);
        self.raise(vec![finding], is_learned)
    }

    /// Whether `down` has failed for lack of what a failed `up` did not install.
    fn follows_from_up(&self, finding: &Finding) -> bool {
        (finding.type_, finding.phase) == (FindingType::Failed, Phase::Down)
            && self.iteration.has_failed(Phase::Up)
            && cause::is_only_about_absence(
                finding
                    .details
                    .iter()
                    .filter_map(|line| line.strip_prefix("| "))
                    .chain([&*finding.message]),
            )
    }

    /// Ends the phase midway, with the services that it has started, and runs it again.
    async fn start_over(&self, mut running: Running) -> Running {
        self.end_processes(&mut running).await;
        let job = running.job;
        job.end_step(Outcome::Interrupted, Instant::now());
        let started = std::mem::take(&mut job.status.lock().services);
        for name in started {
            let _turn = job.services.start_stop_lock.lock().await;
            if let Err(error) = job.services.stop(&name, &Default::default()).await {
                job.journal.note(format!("{error:#}"));
            }
        }
        job.open_log().write(b"soakloop: interrupted this phase on purpose, and runs it again\n");
        Running::start(&job, self.phases())
    }

    async fn end_processes(&self, running: &mut Running) {
        let keepers = running.stop_steps().await;
        self.worker.note_unreached(self.worker.signaller().end(&keepers, GRACE));
    }
}
