//! What a finding leads to, and the two ways in which a loop ends.

use chrono::Utc;
use futures::future::join_all;
use soakloop_reports::model::{Action, Event, Finding, FindingType, Phase};
use soakloop_reports::render;

use super::machine::Input;
use super::{Runner, recover};
use crate::cluster::lock;
use crate::keeper::{ClusterRecord, Role};
use crate::process::{GRACE, Process, Signaller};
use crate::{freeze, judge};

impl Runner {
    /// Records findings, and returns the strongest of their actions.
    pub(super) fn raise(&mut self, findings: Vec<Finding>, learned: bool) -> Action {
        let mut strongest = Action::Warn;
        for mut finding in findings {
            if finding.type_ != FindingType::Blind && self.judge.allows(&finding) {
                continue;
            }
            finding.action = self.scenario.on_anomaly.action(finding.type_, learned);
            if self.director.is_some() {
                finding.action = finding.action.min(Action::Capture);
            }
            finding.iteration = self.machine.iteration();
            judge::sign(&mut finding);
            self.session.proof.iter().for_each(|proof| proof.insist(&mut finding));
            self.session.known.excuse(&mut finding);
            self.is_soiled |= finding.type_ == FindingType::Failed && finding.name.is_some();
            self.review.findings.push(finding.clone());
            strongest = strongest.max(finding.action);
            // A known fault needs no bundle, but it needs `reset` as much as any.
            let action = if finding.known { Action::Capture } else { finding.action };
            self.machine.hear(Input::Found { action, anomaly: finding.is_anomaly() });
            self.journal.emit(Event::Found { finding: Box::new(finding) });
        }
        strongest
    }

    /// Records what the background has raised. A run that is cleaning up only notes it.
    pub(super) fn raise_alarms(&mut self, phase: Phase) -> Action {
        let mut alarms = self.alarms.take();
        alarms.iter_mut().for_each(|alarm| alarm.phase = phase);
        if phase == Phase::Teardown || self.recovering.is_some() || self.interrupt.has_come() {
            alarms.drain(..).for_each(|alarm| self.journal.note(render::finding_line(&alarm)));
        }
        self.raise(alarms, false)
    }

    /// Suspends the processes below `keepers`, and makes all that the run owns outlive it.
    pub(super) fn hold(&mut self, keepers: &[Process]) {
        self.provoking.abandon();
        self.held_processes = Some(self.processes());
        let services = self.state.keepers(|role| role == Role::Service);
        if let Err(unreached) = self.signaller().suspend(&[keepers, &services].concat()) {
            self.journal.note(unreached.to_string());
        }
        self.end_load();
        if let Err(error) = self.state.hold().and_then(|()| recover::mark_frozen(&self.state)) {
            self.journal.cannot_write(&format!(
                "cannot record the hold in {}: {error}",
                self.state.path().display()
            ));
        }
    }

    /// Locks, then captures. The hold is in place already.
    pub(super) async fn freeze(&mut self) {
        let clusters = self.live_clusters();
        self.record.clusters = clusters
            .iter()
            .map(|cluster| ClusterRecord {
                locked: cluster.no_lock.is_none(),
                was_locked: cluster.no_lock.is_none(),
                ..cluster.record.clone()
            })
            .collect();
        if let Err(error) = self.state.save(&self.record) {
            self.journal.note(format!(
                "cannot record the lock ({error}); lift it with `soakloop thaw --context`"
            ));
        }
        self.release_clusters().await;
        let (run, since) = (&self.record.id, Utc::now());
        let attempts = clusters.iter().map(|cluster| async move {
            match cluster.no_lock {
                Some(why) => Err(why.to_owned()),
                None => lock::lock(&cluster.connection.api, run, since)
                    .await
                    .map_err(|error| format!("{error:#}")),
            }
        });
        let (mut locked, mut unlocked) = (Vec::new(), Vec::new());
        for (attempt, cluster) in join_all(attempts).await.into_iter().zip(&clusters) {
            let context = &cluster.connection.context;
            match attempt {
                Ok(()) => locked.push(context.clone()),
                Err(why) => unlocked.push(format!("{context} is not locked: {why}")),
            }
        }
        self.journal.emit(Event::Frozen { locked, unlocked });
        self.capture().await;
        self.order(Phase::Settle, &[]).await;
    }

    /// Ends the services and the embedded clusters. What the phases left running is not soakloop's to end.
    pub(super) async fn finish(&mut self) {
        if self.machine.has_judged() {
            self.session.note_unused_rules(self.judge.unused_rules());
        }
        if !self.state.is_held() {
            self.forget_baseline();
            self.services.stop_all().await;
        }
        self.release_clusters().await;
        self.pod_logs.end();
        self.world = Default::default();
        self.clusters.clear();
        self.transients.clear();
        if let Err(unreached) =
            freeze::end_processes(&self.state, |role| role != Role::Step, self.signaller(), GRACE)
        {
            self.journal.note(unreached.to_string());
        }
    }

    pub(super) fn signaller(&self) -> Signaller {
        Signaller { sudo: self.scenario.sudo }
    }
}
