//! Supervises one phase: its slow limit, its timeout, and what ends or holds it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use soakloop_reports::model::text::seconds;
use soakloop_reports::model::{Action, Event, Finding, FindingType, Outcome, Phase};
use tokio::task::JoinHandle;
use tokio::time::sleep_until;

use super::Runner;
use super::machine::Input;
use super::steps::{Ended, Job};
use crate::keeper::Output;
use crate::logs::tail;
use crate::process::{GRACE, Process};
use crate::scenario::{PhaseSpec, Slow};

/// A phase under way.
struct Running {
    job: Arc<Job>,
    task: JoinHandle<Ended>,
    began: Instant,
    timeout: Duration,
    /// The slow limit, until it is passed.
    slow: Option<Duration>,
    learned: bool,
    /// When a provocation interrupts it, until that has happened.
    interruption: Option<Duration>,
}

/// Whatever makes the supervisor look up.
enum Wake {
    Ended(Ended),
    Slow(Duration),
    Timeout,
    Interrupt,
    Provoked,
    Alarm,
}

impl Runner {
    pub(super) async fn run_phase(&mut self, phase: Phase) {
        let scenario = Arc::clone(&self.scenario);
        let Some(spec) = scenario.phases.get(&phase) else { return };
        if phase == Phase::Up {
            self.mark_installed(self.machine.iteration());
        }
        let mut running = self.start_phase(phase, spec).await;
        let had_limit = running.slow.is_some();
        let (outcome, ended) = self.supervise(&mut running).await;
        running.job.end_step(outcome, ended);
        let took = ended.duration_since(running.began);
        self.calm_down(phase).await;
        if (phase, outcome) == (Phase::Down, Outcome::Ok) {
            self.mark_installed(None);
        }
        self.review.times.push((phase, took));
        if outcome == Outcome::Ok
            && running.job.iteration.is_some()
            && !self.provoking.is_provoked()
        {
            if running.slow.is_some() == had_limit {
                self.learners.entry(phase).or_default().record(took);
            }
            self.climbs.time(phase, took);
        }
        self.journal.emit(Event::PhaseEnded {
            iteration: running.job.iteration,
            phase,
            seconds: took.as_secs_f64(),
            outcome,
        });
        self.machine.hear(Input::Ended(outcome));
    }

    async fn start_phase(&mut self, phase: Phase, spec: &PhaseSpec) -> Running {
        let iteration = self.machine.iteration();
        self.recorder.enter(phase);
        let learner = self.learners.entry(phase).or_default();
        let is_provoked = self.provoking.is_provoked();
        let learned = spec.slow == Slow::Learned && iteration.is_some() && !is_provoked;
        let slow = match spec.slow {
            _ if is_provoked => None,
            Slow::After(limit) => Some(limit),
            _ => learner.limit().filter(|_| learned),
        };
        self.journal.emit(Event::PhaseStarted {
            iteration,
            phase,
            usual_s: learner.usual().map(|usual| usual.as_secs_f64()),
            slow_s: slow.map(|limit| limit.as_secs_f64()),
            learning: (learned && slow.is_none()).then(|| learner.samples_needed()),
        });
        let job = self.job(phase);
        let timeout = self.provoking.extended(phase, spec.timeout);
        let interruption = self.provoking.interruption(phase);
        self.provoke(&job, timeout).await;
        Running {
            began: Instant::now(),
            task: tokio::spawn(Arc::clone(&job).run()),
            job,
            timeout,
            interruption,
            slow,
            learned,
        }
    }

    /// Makes the phase's folders, and all that its steps need.
    pub(super) fn job(&self, phase: Phase) -> Arc<Job> {
        let iteration = self.machine.iteration();
        let number = iteration.or(self.recovering);
        let (logs, artifacts) = (self.log_folder(number), self.artifacts(number));
        for folder in [&logs, &artifacts] {
            if let Err(error) = std::fs::create_dir_all(folder) {
                self.journal.cannot_write(&format!("cannot create {}: {error}", folder.display()));
            }
        }
        self.services.enter(phase, &logs);
        self.log_rules.enter(iteration);
        let mut env = self.env.clone();
        env.insert("SOAKLOOP_ITERATION".into(), number.unwrap_or(0).to_string().into());
        env.insert("SOAKLOOP_PHASE".into(), phase.name().into());
        env.insert("SOAKLOOP_ARTIFACTS".into(), artifacts.into());
        Arc::new(Job {
            scenario: Arc::clone(&self.scenario),
            phase,
            iteration,
            env,
            apis: self
                .clusters
                .iter()
                .map(|cluster| Some(cluster.as_ref()?.connection.api.clone()))
                .collect(),
            transients: self.transients.clone(),
            log: logs.join(format!("{phase}.log")),
            state: self.state.clone(),
            journal: self.journal.clone(),
            services: self.services.clone(),
            log_rules: self.log_rules.clone(),
            redactor: self.redactor.clone(),
            api_turn: Default::default(),
            status: Default::default(),
        })
    }

    /// Returns how and when the phase ended.
    async fn supervise(&mut self, running: &mut Running) -> (Outcome, Instant) {
        loop {
            let wake = self.next_wake(running).await;
            let now = Instant::now();
            let job = Arc::clone(&running.job);
            let step = job.status().step.as_ref().map(|(name, _)| name.clone());
            let doing =
                job.status().progress.get().map(|doing| format!(", {doing}")).unwrap_or_default();
            let (outcome, at, finding) = match wake {
                Wake::Ended(Ended { at, fault: None }) => {
                    let action = self.raise_alarms(job.phase);
                    self.respond_in_phase(running, action).await;
                    return (Outcome::Ok, at);
                }
                Wake::Ended(Ended { at, fault: Some((Outcome::Timeout, step, why)) }) => {
                    (Outcome::Timeout, at, fault(&job, FindingType::Timeout, step, why))
                }
                Wake::Ended(Ended { at, fault: Some((outcome, step, why)) }) => {
                    (outcome, at, fault(&job, FindingType::Failed, step, why))
                }
                Wake::Timeout => {
                    let limit = seconds(running.timeout.as_secs_f64());
                    let why = format!("did not finish in {limit}{doing}");
                    (Outcome::Timeout, now, fault(&job, FindingType::Timeout, step, why))
                }
                Wake::Slow(limit) => {
                    running.slow = None;
                    let why = self.slow_message(running, limit) + &doing;
                    (Outcome::Interrupted, now, fault(&job, FindingType::Slow, step, why))
                }
                Wake::Alarm => {
                    let action = self.raise_alarms(job.phase);
                    match self.respond_in_phase(running, action).await {
                        Action::Freeze => return (Outcome::Held, now),
                        // An abort ends in `down`, so it does not cut one short.
                        Action::Abort if !matches!(job.phase, Phase::Down | Phase::Teardown) => {
                            self.end_phase(running).await;
                            return (Outcome::Interrupted, now);
                        }
                        _ => continue,
                    }
                }
                Wake::Provoked => {
                    self.start_over(running).await;
                    continue;
                }
                Wake::Interrupt => {
                    self.end_phase(running).await;
                    return (Outcome::Interrupted, now);
                }
            };
            let is_slow = finding.type_ == FindingType::Slow;
            self.recorder.with_past(|_| ());
            let action =
                self.raise_alarms(job.phase).max(self.raise_in_phase(finding, running.learned));
            if self.respond_in_phase(running, action).await == Action::Freeze {
                return (if is_slow { Outcome::Held } else { outcome }, at);
            }
            if is_slow && action != Action::Abort {
                continue;
            }
            // What a failed command left running is for `down` to stop, and for `settle` to find.
            if outcome != Outcome::Failed {
                self.end_phase(running).await;
            }
            return (outcome, at);
        }
    }

    async fn next_wake(&self, running: &mut Running) -> Wake {
        let after = |time: Duration| sleep_until((running.began + time).into());
        // A signal asks for uninstalling and tearing down, so it does not end those.
        let interruptible = !matches!(running.job.phase, Phase::Down | Phase::Teardown);
        tokio::select! {
            biased;
            ended = &mut running.task => Wake::Ended(ended.unwrap_or_else(|error| {
                Ended { at: Instant::now(), fault: Some((Outcome::Failed, None, format!("soakloop itself failed: {error}"))) }
            })),
            () = self.interrupt.clone().comes(), if interruptible => Wake::Interrupt,
            () = after(running.timeout) => Wake::Timeout,
            () = after(running.interruption.unwrap_or_default()), if running.interruption.is_some() => Wake::Provoked,
            () = self.alarms.ring() => Wake::Alarm,
            () = after(running.slow.unwrap_or_default()), if running.slow.is_some() => Wake::Slow(running.slow.unwrap_or_default()),
        }
    }

    fn slow_message(&self, running: &Running, limit: Duration) -> String {
        let usual = self.learners.get(&running.job.phase).and_then(|learner| learner.usual());
        let usual = usual
            .map(|usual| format!("; it usually takes {}", seconds(usual.as_secs_f64())))
            .unwrap_or_default();
        format!(
            "is still running after its {}limit of {}{usual}",
            if running.learned { "learned " } else { "" },
            seconds(limit.as_secs_f64())
        )
    }

    /// Only an iteration's own phases can show a fault of the software under test.
    fn raise_in_phase(&mut self, finding: Finding, learned: bool) -> Action {
        let said = format!("{} {}", finding.subject(), finding.message);
        if matches!(finding.phase, Phase::Setup | Phase::Teardown | Phase::Reset)
            && finding.type_ != FindingType::Slow
        {
            let lines: Vec<String> = [said].into_iter().chain(finding.details).collect();
            self.halt(&anyhow::anyhow!(lines.join("\n")));
            return if self.interrupt.has_come() { Action::Warn } else { Action::Capture };
        }
        // Uninstalling half an installation may well fail.
        if self.interrupt.has_come() || self.machine.iteration().is_none() {
            self.journal.note(said);
            return Action::Warn;
        }
        self.raise(vec![finding], learned)
    }

    /// Holds the phase or captures, as `action` asks, and passes the action on.
    async fn respond_in_phase(&mut self, running: &mut Running, action: Action) -> Action {
        match action {
            Action::Freeze => {
                self.hold(&running.stop_steps().await);
                // No `settle` follows these, which is where the history has its last word.
                if matches!(running.job.phase, Phase::Up | Phase::Test) {
                    let findings = self.recorder.with_past(|past| past.final_findings(&[]));
                    self.raise(findings, false);
                }
            }
            Action::Abort | Action::Capture => self.capture().await,
            Action::Warn => {}
        }
        action
    }

    /// Ends the phase midway, with the services that it has started, and runs it again.
    async fn start_over(&mut self, running: &mut Running) {
        running.interruption = None;
        self.end_phase(running).await;
        let job = Arc::clone(&running.job);
        job.end_step(Outcome::Interrupted, Instant::now());
        let started = std::mem::take(&mut job.status().services);
        for name in started {
            let _turn = job.services.turn.lock().await;
            if let Err(error) = job.services.stop(&name, &Default::default()).await {
                self.journal.note(format!("{error:#}"));
            }
        }
        job.open_log().write(b"soakloop: interrupted this phase on purpose, and runs it again\n");
        running.task = tokio::spawn(job.run());
    }

    async fn end_phase(&mut self, running: &mut Running) {
        let keepers = running.stop_steps().await;
        if let Err(unreached) = self.signaller().end(&keepers, GRACE) {
            self.journal.note(unreached.to_string());
        }
    }
}

impl Running {
    /// Makes sure that no further step starts, and returns the roots of the phase's processes.
    async fn stop_steps(&mut self) -> Vec<Process> {
        if !self.task.is_finished() {
            self.task.abort();
            let _ = (&mut self.task).await;
        }
        self.job.status().keepers.clone()
    }
}

fn fault(job: &Job, type_: FindingType, step: Option<String>, message: String) -> Finding {
    Finding {
        step,
        details: tail(&job.log).unwrap_or_default(),
        ..Finding::new(type_, job.phase, message)
    }
}
