//! What a finding leads to, and the two ways in which a loop ends.

use soakloop_reports::model::{Action, Event, Finding, FindingType, Phase};
use soakloop_reports::render;

use super::{Input, Iteration, Runner};
use crate::keeper::Role;
use crate::process::{GRACE, Process, own_trouble};
use crate::{judge, provoke};

impl Runner<'_> {
    /// Records findings, and returns the strongest of their actions.
    pub(super) fn raise(&mut self, findings: Vec<Finding>, learned: bool) -> Action {
        let mut strongest = Action::Warn;
        for mut finding in findings {
            if finding.type_ != FindingType::Blind && self.observer.judge.allows(&finding) {
                continue;
            }
            if finding.type_ != FindingType::Blind && self.machine.is_abandoned() {
                self.worker.journal.note(format!("not judged: {}", render::finding_line(&finding)));
                continue;
            }
            finding.action = self.worker.scenario.on_anomaly.action(finding.type_, learned);
            if self.planner.policy().never_stops {
                finding.action = finding.action.min(Action::Capture);
            }
            if finding.by_neighbour {
                finding.action = Action::Warn;
            }
            // One about an object that came back has its iteration already.
            finding.seen_in = finding.iteration.and(self.machine.iteration());
            finding.iteration = finding.iteration.or(self.machine.iteration());
            let scenario = &self.worker.scenario;
            finding.variant =
                finding.iteration.and_then(|it| Some(scenario.variant_of(it)?.name.clone()));
            finding.allow_by_flag = finding.allow.is_some() && !scenario.has_file;
            judge::sign(&mut finding);
            if finding.type_ == FindingType::Failed && finding.cause.is_none() {
                let lines: Vec<_> =
                    finding.details.iter().filter_map(|it| it.strip_prefix("| ")).collect();
                finding.cause = Some(judge::cause::of_exit(&finding.message, &lines.join("\n")));
            }
            self.add_story(&mut finding);
            finding = self.worker.redactor.finding(finding);
            self.worker.proof.iter().for_each(|proof| proof.insist(&mut finding));
            self.worker.journal.read(|tally| self.worker.known_faults.excuse(&mut finding, tally));
            self.iteration.review.is_soiled |=
                finding.type_ == FindingType::Failed && finding.name.is_some();
            self.iteration.review.findings.push(finding.clone());
            strongest = strongest.max(finding.action);
            // A known fault needs no bundle, but it needs `reset` as much as any.
            let action = if finding.known { Action::Capture } else { finding.action };
            self.machine.hear(Input::Found { action, anomaly: finding.is_anomaly() });
            self.worker.journal.emit(Event::Found { finding: Box::new(finding) });
        }
        strongest
    }

    /// The first anomaly of a provoked iteration tells it. Others would only repeat it.
    fn add_story(&self, finding: &mut Finding) {
        let Iteration { plan, review, .. } = &self.iteration;
        if !finding.is_anomaly() || !self.provoker.is_provoked() {
            return;
        }
        if review.findings.iter().all(|it| it.story.is_empty()) {
            let calm = plan.calm.as_ref().map(|it| &it.traffic[..]);
            finding.story = provoke::story(&self.provoker.proxies.traffic(), calm, finding.phase);
        }
        finding.details.extend(review.was_hurried.then(|| {
            "the wait was cut short, since an earlier iteration had waited for this in full"
                .to_owned()
        }));
    }

    /// Resolves when [`Self::raise_alarms`] has something new.
    pub(super) async fn alarm(&self) {
        tokio::select! {
            () = self.worker.alarms.raised() => {}
            () = own_trouble::comes(), if !self.machine.is_abandoned() => {}
        }
    }

    /// Records what the background has raised. A run that is cleaning up only notes it.
    pub(super) fn raise_alarms(&mut self, phase: Phase) -> Action {
        let least = if self.notice_own_trouble() { Action::Abort } else { Action::Warn };
        let mut alarms = self.worker.alarms.take();
        alarms.iter_mut().for_each(|alarm| alarm.phase = phase);
        if phase == Phase::Teardown
            || self.iteration.recovering.is_some()
            || self.worker.interrupt.has_come()
        {
            alarms
                .drain(..)
                .for_each(|alarm| self.worker.journal.note(render::finding_line(&alarm)));
        }
        self.raise(alarms, false).max(least)
    }

    /// Abandons the loop if soakloop, or a cluster that it runs, has failed. Returns whether that is news.
    fn notice_own_trouble(&mut self) -> bool {
        if self.machine.is_abandoned() {
            return false;
        }
        let dead = self.clusters.check_running().err().map(|error| format!("{error:#}"));
        let Some(text) = dead.or_else(own_trouble::reported) else { return false };
        // A service manager may send its signal to all of a run's processes.
        let is_expected = self.worker.interrupt.has_come();
        self.worker.journal.emit(if is_expected {
            Event::Note { text }
        } else {
            Event::Trouble { text }
        });
        self.machine.hear(Input::Abandon);
        true
    }

    /// Writes the bundle that `action` asks for at once, and returns the action to go on with.
    ///
    /// Evidence comes first, so an anomaly whose bundle cannot be written freezes the run.
    pub(super) async fn capture_for(&mut self, action: Action) -> Action {
        let is_lost = matches!(action, Action::Abort | Action::Capture) && !self.capture().await;
        if !is_lost || !self.machine.has_anomaly() || self.worker.interrupt.has_come() {
            return action;
        }
        self.halt("no bundle has the evidence, so the run freezes with all of it in place".into());
        self.machine.hear(Input::Found { action: Action::Freeze, anomaly: true });
        Action::Freeze
    }

    /// Suspends the processes below `keepers`, and makes all that the run owns outlive it.
    pub(super) fn hold(&mut self, keepers: &[Process]) {
        self.provoker.abandon();
        self.iteration.held_processes = Some(self.processes());
        let (worker, state) = (&self.worker, &self.worker.state);
        let services = state.keepers(|role| role == Role::Service);
        worker.note_unreached(worker.signaller().suspend(&[keepers, &services].concat()));
        self.provoker.end_load();
        if let Err(error) = state.hold().and_then(|()| worker.checkpoint().mark_frozen()) {
            worker.journal.cannot_write(&format!(
                "cannot record the hold in {}: {error}",
                state.path().display()
            ));
        }
    }

    /// Locks, then captures. The hold is in place already.
    pub(super) async fn freeze(&mut self) {
        self.clusters.lock().await;
        self.capture().await;
        let calmed = self.provoker.calm_proxies().await;
        self.or_halt(calmed);
    }

    /// Ends the services and the private clusters. What the phases left running is not soakloop's to end.
    pub(super) async fn finish(&mut self) {
        let worker = &self.worker;
        if self.machine.has_judged() {
            worker.note_unused_rules(self.observer.judge.unused_rules());
        }
        if !worker.state.is_held() {
            worker.checkpoint().forget();
            self.commands.services.stop_all().await;
        }
        self.clusters.close().await;
        self.observer.close();
        worker.end_processes(&worker.state, |role| role != Role::Step, GRACE);
    }
}
