//! Looks at the world after `test`, and keeps it as a reference or compares it with those.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use soakloop_reports::model::{Action, Event, Finding, Phase};
use tokio::time::{Instant, sleep};

use super::settling::stillness;
use super::{Role, Runner};
use crate::judge::{Installed, Movement, References};
use crate::observe::Look;

const LOOK_EVERY: Duration = Duration::from_millis(500);

/// The references that a run's loops share, by their family of variants.
#[derive(Default)]
pub struct SharedReferences(Mutex<HashMap<String, References>>);

impl Runner<'_> {
    pub(super) async fn compare(&mut self) {
        let Some(role) = self.iteration.plan.role else { return };
        if role == Role::Glimpsed {
            return self.glimpse().await;
        }
        if self.provoker.is_provoked() {
            let concluded = self.provoker.conclude_phase(None).await;
            self.or_halt(concluded);
        }
        let Some(mut findings) =
            self.worker.interrupt.clone().unless(self.look_until_still(role)).await
        else {
            return;
        };
        if role == Role::Screened {
            let unsure = findings.extract_if(.., |it| !self.iteration.plan.confirmed.has(it));
            self.iteration.review.suspicions.extend(unsure.map(|it| it.signature));
        }
        let phase = if self.phases().contains_key(&Phase::Test) { Phase::Test } else { Phase::Up };
        // A reinstall comes here twice.
        findings.retain(|new| {
            self.iteration.review.findings.iter().all(|old| old.signature != new.signature)
        });
        findings.iter_mut().for_each(|finding| finding.phase = phase);
        let action = self.raise_alarms(phase).max(self.raise(findings, false));
        if self.capture_for(action).await == Action::Freeze {
            self.hold(&[]);
        }
    }

    async fn look_until_still(&mut self, role: Role) -> Vec<Finding> {
        let (worker, untouched) = (self.worker.clone(), self.observer.judge.untouched());
        let settle = self.clusters.with_back_off(worker.scenario.settle);
        let (mut began, mut movement) = (Instant::now(), Movement::default());
        let quiet = stillness(settle, !self.clusters.all().is_empty());
        let (mut last, mut still_since) =
            (untouched.installed(&self.observer.look(Look::Confirmed).await), began);
        let latest_start = began + self.provoker.extended(Phase::Test, Duration::ZERO);
        loop {
            let findings =
                (role != Role::Reference).then(|| self.differences(&last, &movement)).flatten();
            let is_confirmed =
                findings.iter().flatten().all(|it| self.iteration.plan.confirmed.has(it));
            // A provocation that acts only now is given the same time to be got over.
            if let Some(acted) =
                Instant::now().checked_sub(self.provoker.still_for().await.unwrap_or(Duration::MAX))
                && acted < latest_start
            {
                (began, still_since) = (began.max(acted), still_since.max(acted));
            }
            let needed = match (role, findings.as_ref().and_then(|all| all.first())) {
                (Role::Disturbed, Some(_)) if !is_confirmed => settle.timeout,
                (_, Some(_)) => settle.watch.max(quiet),
                (_, None) if last.has_deletions() || last.has_new_gap => settle.watch.max(quiet),
                (_, None) => quiet,
            };
            let is_over = still_since.elapsed() >= needed || began.elapsed() >= settle.timeout;
            if is_over
                && (role == Role::Reference || findings.is_some() || !self.is_reference_coming())
            {
                worker.journal.show_waiting(None);
                if last.has_new_gap {
                    let text =
                        "something could not be read after `test`, and so was not compared".into();
                    worker.journal.emit(Event::Caveat { text });
                }
                match role {
                    Role::Reference => self.add_reference(last, &movement),
                    Role::Compared | Role::Disturbed | Role::Screened | Role::Glimpsed => {
                        self.say_what_is_not_compared(findings.is_some())
                    }
                }
                let findings = findings.unwrap_or_default();
                self.iteration.review.was_hurried |= is_confirmed && !findings.is_empty();
                return findings;
            }
            let awaited = findings
                .iter()
                .flatten()
                .next()
                .map(|it| format!("for {} to become as in the references", it.subject()));
            worker.journal.show_waiting(awaited.or(Some("for the world to hold still".into())));
            let left = needed.saturating_sub(still_since.elapsed());
            sleep(if is_over { LOOK_EVERY } else { LOOK_EVERY.min(left) }).await;
            let next = untouched.installed(&self.observer.look(Look::Confirmed).await);
            if movement.see(&last, &next) {
                still_since = Instant::now();
            }
            last = next;
        }
    }

    /// Whether another loop is running the fresh install that this upgrade is to be compared with.
    fn is_reference_coming(&self) -> bool {
        let Some(own) = self.iteration.plan.variant.as_ref() else { return false };
        let mut others = self
            .worker
            .scenario
            .variants
            .iter()
            .filter(|it| it.family == own.family && it.name != own.name);
        others.any(|it| self.worker.journal.read(|tally| tally.is_under_way(&it.name)))
    }

    fn say_what_is_not_compared(&self, has_reference: bool) {
        let text = if !has_reference {
            "an iteration was not compared, since no fresh install had passed its test before it"
        } else if !self.observer.judge.leftovers().is_empty() {
            "what earlier iterations left, such as CRDs, was not compared; that takes an embedded cluster that starts fresh"
        } else {
            return;
        };
        self.worker.journal.emit(Event::Caveat { text: text.into() });
    }

    async fn glimpse(&mut self) {
        let installed =
            self.observer.judge.untouched().installed(&self.observer.look(Look::Glance).await);
        let found = self.differences(&installed, &Movement::default()).unwrap_or_default();
        self.iteration.review.suspicions.extend(found.into_iter().map(|it| it.signature));
    }

    fn family(&self) -> String {
        self.iteration.plan.variant.as_ref().map(|it| it.family.clone()).unwrap_or_default()
    }

    fn add_reference(&self, installed: Installed, movement: &Movement) {
        let mut all = self.worker.references.0.lock();
        let known = all.entry(self.family()).and_modify(|it| it.add(&installed, self.life));
        known.or_insert_with(|| References::new(installed, self.life)).ignore(movement);
    }

    /// Absent if there is no reference.
    fn differences(&mut self, installed: &Installed, movement: &Movement) -> Option<Vec<Finding>> {
        let mut all = self.worker.references.0.lock();
        let references = all.get_mut(&self.family())?;
        references.ignore(movement);
        Some(self.observer.judge.differences(references, installed, self.life))
    }
}
