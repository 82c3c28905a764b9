//! What a finding leads to, and the two ways in which a loop ends.

use soakloop_reports::model::{Action, Event, Finding, FindingType, Phase};
use soakloop_reports::render;

use super::{Input, Runner};
use crate::judge;
use crate::keeper::Role;
use crate::process::{GRACE, Process};

impl Runner<'_> {
    /// Records findings, and returns the strongest of their actions.
    pub(super) fn raise(&mut self, findings: Vec<Finding>, learned: bool) -> Action {
        let mut strongest = Action::Warn;
        for mut finding in findings {
            if finding.type_ != FindingType::Blind && self.observer.judge.allows(&finding) {
                continue;
            }
            finding.action = self.worker.scenario.on_anomaly.action(finding.type_, learned);
            if self.planner.policy().never_stops {
                finding.action = finding.action.min(Action::Capture);
            }
            finding.iteration = self.machine.iteration();
            judge::sign(&mut finding);
            self.worker.proof.iter().for_each(|proof| proof.insist(&mut finding));
            self.worker.known_faults.excuse(&mut finding);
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

    /// Records what the background has raised. A run that is cleaning up only notes it.
    pub(super) fn raise_alarms(&mut self, phase: Phase) -> Action {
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
        self.raise(alarms, false)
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
        self.worker.journal.emit(self.clusters.lock().await);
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
