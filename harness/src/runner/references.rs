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

/// The references that a run's loops share.
#[derive(Default)]
pub struct SharedReferences(Mutex<HashMap<Key, References>>);

/// A family of variants, and whether its references were only glimpsed.
type Key = (String, bool);

impl Runner<'_> {
    pub(super) async fn compare(&mut self) {
        let Some(role) = self.iteration.plan.role else { return };
        if role == Role::Glimpsed {
            return self.glimpse().await;
        }
        let Some(mut findings) =
            self.worker.interrupt.clone().unless(self.look_until_still(role)).await
        else {
            return;
        };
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
        let (settle, began, mut movement) =
            (worker.scenario.settle, Instant::now(), Movement::default());
        let quiet = stillness(settle, !self.clusters.all().is_empty());
        let (mut last, mut still_since) =
            (untouched.installed(&self.observer.look(Look::Confirmed).await), began);
        loop {
            let findings =
                (role != Role::Reference).then(|| self.differences(&last, &movement)).flatten();
            let needed = match (role, findings.as_ref().and_then(|all| all.first())) {
                (Role::Disturbed, Some(_)) => settle.timeout,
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
                    Role::Reference => self.add_reference(last, &movement, false),
                    Role::Compared | Role::Disturbed | Role::Glimpsed => {
                        self.say_what_is_not_compared(findings.is_some())
                    }
                }
                return findings.unwrap_or_default();
            }
            let awaited = findings
                .iter()
                .flatten()
                .next()
                .map(|it| format!("for {} to become as in the references", it.subject()));
            worker.journal.show_waiting(awaited.or(Some("for the world to hold still".into())));
            sleep(if is_over { LOOK_EVERY } else { LOOK_EVERY.min(needed) }).await;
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

    /// The first calm glimpse stands in until there is a real reference.
    async fn glimpse(&mut self) {
        let installed =
            self.observer.judge.untouched().installed(&self.observer.look(Look::Glance).await);
        let movement = &Movement::default();
        match self.iteration.plan.provocations.is_empty() {
            true => self.add_reference(installed, movement, true),
            false => {
                let found = self.differences(&installed, movement).unwrap_or_default();
                self.iteration.review.suspicions.extend(found.into_iter().map(|it| it.signature));
            }
        }
    }

    fn key(&self, is_glimpsed: bool) -> Key {
        (
            self.iteration.plan.variant.as_ref().map(|it| it.family.clone()).unwrap_or_default(),
            is_glimpsed,
        )
    }

    fn add_reference(&self, installed: Installed, movement: &Movement, is_glimpsed: bool) {
        let mut all = self.worker.references.0.lock();
        let known = all.entry(self.key(is_glimpsed)).and_modify(|it| it.add(&installed, self.life));
        known.or_insert_with(|| References::new(installed, self.life)).ignore(movement);
    }

    /// Absent if there is no reference.
    fn differences(&mut self, installed: &Installed, movement: &Movement) -> Option<Vec<Finding>> {
        let mut all = self.worker.references.0.lock();
        let is_glimpsed =
            self.iteration.plan.role == Some(Role::Glimpsed) && !all.contains_key(&self.key(false));
        let references = all.get_mut(&self.key(is_glimpsed))?;
        references.ignore(movement);
        Some(self.observer.judge.differences(references, installed, self.life))
    }
}
