//! Waiting for the world: to hold still before the baseline, and to match it after `down`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use soakloop_reports::model::text::seconds;
use soakloop_reports::model::{Action, Event, Finding, Outcome, Phase, Snapshot};
use tokio::sync::broadcast::Receiver;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::Runner;
use super::machine::{Input, Patience};
use crate::judge::{Difference, Judge, Past};
use crate::observe::{Change, Look};

/// A cluster's controllers need a moment to react to `setup`, however short `quiet` is.
const LEAST_STILLNESS: Duration = Duration::from_secs(1);

/// How long a freeze waits for removals that a failed `down` began. An empty namespace takes 5 s.
const BRIEF: Duration = Duration::from_secs(15);

/// What a kubelet may need after a grace period has run out.
const AFTER_GRACE: Duration = Duration::from_secs(5);

/// How often to glance when no change is announced, and how often to check that glances are current.
const GLANCE_EVERY: Duration = Duration::from_millis(100);
const CONFIRM_EVERY: Duration = Duration::from_secs(2);

/// How long a watch may take to deliver what it had missed.
const BURST: Duration = Duration::from_secs(3);

/// The last look of a `settle`.
pub struct Settled {
    pub now: Snapshot,
    pub difference: Difference,
    /// When the world last began to match the baseline, if it does.
    clean_since: Option<Instant>,
}

impl Runner {
    pub(super) async fn take_baseline(&mut self) {
        if !self.attach_all(Phase::Up).await {
            return;
        }
        self.observe_host();
        let interrupt = self.interrupt.clone();
        let now = tokio::select! {
            now = self.wait_for_stillness() => now,
            () = interrupt.comes() => return,
        };
        if now.gaps.iter().any(|gap| self.is_cluster_lost(gap)) {
            return self.give_up_on(now);
        }
        self.judge.rebase(now);
        self.save_baseline();
        self.journal.emit(Event::BaselineTaken { observes: self.world.describe() });
    }

    async fn wait_for_stillness(&mut self) -> Snapshot {
        let least = if self.clusters.is_empty() { Duration::ZERO } else { LEAST_STILLNESS };
        let quiet = self.scenario.settle.quiet.max(least);
        let deadline = Instant::now() + self.scenario.settle.timeout;
        let mut now = self.world.look(Look::Confirmed).await;
        while !self.world.is_inert() {
            self.judge.rebase(now.clone());
            sleep(quiet).await;
            let before = std::mem::replace(&mut now, self.world.look(Look::Confirmed).await);
            let difference = self.judge.compare(&now);
            for field in self.judge.count_unrest(&difference) {
                self.journal
                    .note(format!("{field} keeps changing by itself, so it is not compared"));
            }
            let same_gaps = now.gaps.is_empty() || now.gaps.len() == before.gaps.len();
            if same_gaps && difference.lines().is_empty() {
                break;
            }
            if Instant::now() >= deadline {
                let (waited, first) = (
                    seconds(self.scenario.settle.timeout.as_secs_f64()),
                    difference.lines().into_iter().next(),
                );
                self.journal.note(format!("the world did not hold still in {waited}, so the baseline is taken as it is ({})", first.or(now.gaps.first().map(|gap| gap.reason.clone())).unwrap_or_default()));
                break;
            }
        }
        now
    }

    pub(super) async fn settle(&mut self, patience: Patience) {
        let (iteration, phase, began) = (self.machine.iteration(), Phase::Settle, Instant::now());
        self.recorder.enter(phase);
        let usual_s =
            self.learners.entry(phase).or_default().usual().map(|usual| usual.as_secs_f64());
        self.journal.emit(Event::PhaseStarted {
            iteration,
            phase,
            usual_s,
            slow_s: None,
            learning: None,
        });
        let settled = tokio::select! {
            settled = self.wait_for_baseline(patience) => Some(settled),
            () = self.interrupt.clone().comes() => None,
        };
        let (outcome, took) = match settled.as_ref().map(|settled| settled.clean_since) {
            None => (Outcome::Interrupted, began.elapsed()),
            Some(Some(since)) => (Outcome::Ok, since - began),
            Some(None) if patience == Patience::Full => (Outcome::Timeout, began.elapsed()),
            Some(None) => (Outcome::Failed, began.elapsed()),
        };
        self.journal.emit(Event::PhaseEnded {
            iteration,
            phase,
            seconds: took.as_secs_f64(),
            outcome,
        });
        self.machine.hear(Input::Ended(outcome));
        let Some(Settled { now, mut difference, .. }) = settled else { return };
        self.is_soiled |= outcome != Outcome::Ok;
        if outcome == Outcome::Ok && !self.provoking.is_provoked() {
            self.learners.entry(phase).or_default().record(took);
            self.climbs.time(phase, took);
        }
        if patience != Patience::Full {
            difference.excuse_pending(Utc::now());
        }
        if difference.blind {
            self.machine.hear(Input::Blind);
        }
        if now.gaps.iter().any(|gap| self.is_cluster_lost(gap)) {
            self.machine.hear(Input::Halt);
        }
        let mut findings = self.recorder.with_past(|past| {
            let mut findings = self.judge.conclude(difference, &now, past);
            findings.extend(past.final_findings(&findings));
            findings
        });
        if patience == Patience::Full {
            findings.extend(self.measure().await);
        }
        let action = self.raise_alarms(phase).max(self.raise(findings, false));
        self.save_reported();
        match action {
            Action::Warn => {}
            _ if self.machine.is_freezing() => self.hold(&[]),
            _ => self.capture().await,
        }
    }

    /// Runs `reset`. What that mends is a new fault if it comes back.
    pub(super) async fn reset(&mut self) {
        self.run_phase(Phase::Reset).await;
        self.judge.forget_what_is_mended(&self.world.look(Look::Confirmed).await);
        self.save_reported();
    }

    pub(super) async fn wait_for_baseline(&self, patience: Patience) -> Settled {
        let began = Instant::now();
        let settle = self.scenario.settle;
        let (wait, mut quiet) = match patience {
            Patience::Full => (settle.timeout, settle.quiet),
            Patience::Brief => (settle.timeout.min(BRIEF), settle.quiet.min(BRIEF)),
            Patience::None => (Duration::ZERO, Duration::ZERO),
        };
        let timeout = began + wait;
        let mut deadline = timeout;
        let (mut clean_since, mut first_breaks) = (None, HashMap::new());
        loop {
            let mut changes = self.world.changes();
            let looked = Instant::now();
            let mut now = self.world.look(Look::Confirmed).await;
            let difference = self.judge.compare(&now);
            if difference.is_empty() {
                let since = *clean_since.get_or_insert_with(Instant::now);
                if quiet.is_zero() || looked >= since + quiet || self.world.is_inert() {
                    return Settled { now, difference, clean_since };
                }
                let broken = next_break(since + quiet, &mut changes, &mut now, &self.judge).await;
                if let Some(kind) = broken {
                    clean_since = None;
                    // Something that keeps coming back may be absent at every look. But a watch
                    // that was cut off also brings back what has gone, in one burst.
                    let is_recurring =
                        first_breaks.entry(kind).or_insert_with(Instant::now).elapsed() > BURST;
                    if is_recurring && Instant::now() > deadline + quiet {
                        let difference = self.judge.compare(&now);
                        if !difference.is_empty() {
                            return Settled { now, difference, clean_since };
                        }
                        // Changes keep coming too fast to follow, so the next look alone decides.
                        quiet = Duration::ZERO;
                    }
                }
                continue;
            }
            clean_since = None;
            let pending = difference.last_deadline().filter(|_| patience == Patience::Full);
            let left = pending.and_then(|at| (at + AFTER_GRACE - Utc::now()).to_std().ok());
            let extended = left.map_or(timeout, |left| timeout.max(Instant::now() + left));
            // Once the timeout has passed it can only shrink, or pods that are deleted without end would extend it for ever.
            deadline =
                if looked <= timeout + CONFIRM_EVERY { extended } else { deadline.min(extended) };
            let at_rest = patience == Patience::Brief
                && looked >= began + LEAST_STILLNESS
                && !difference.is_in_motion(&now);
            if looked >= deadline || at_rest {
                return Settled { now, difference, clean_since };
            }
            self.wait_for_a_clean_glance(
                deadline.min(Instant::now() + CONFIRM_EVERY),
                &mut changes,
            )
            .await;
        }
    }

    async fn wait_for_a_clean_glance(&self, until: Instant, changes: &mut Receiver<Change>) {
        while Instant::now() < until {
            let _ = timeout(GLANCE_EVERY.min(until - Instant::now()), changes.recv()).await;
            *changes = changes.resubscribe();
            let began = Instant::now();
            if self.judge.compare(&self.world.look(Look::Glance).await).is_empty() {
                return;
            }
            // Looking takes at most a fifth of the time, however large the cluster.
            sleep_until(until.min(began + 5 * began.elapsed())).await;
        }
    }

    pub(super) fn is_cluster_lost(&self, gap: &soakloop_reports::model::Gap) -> bool {
        gap.group.is_none()
            && self
                .scenario
                .clusters
                .iter()
                .any(|cluster| cluster.name == gap.source && !cluster.transient)
    }

    /// Ends the run before its first iteration, because a cluster is out of reach.
    pub(super) fn give_up_on(&mut self, mut now: Snapshot) {
        now.resources.clear();
        let mut strict = Judge::default();
        let findings = strict.conclude(strict.compare(&now), &now, &Past::default());
        for finding in findings {
            self.journal.emit(Event::Found {
                finding: Box::new(Finding {
                    phase: Phase::Setup,
                    action: Action::Abort,
                    ..finding
                }),
            });
        }
        self.machine.hear(Input::Halt);
    }
}

/// Applies announced changes to `now` until `end`, or until one departs from the baseline. Returns that one's kind.
async fn next_break(
    end: Instant,
    changes: &mut Receiver<Change>,
    now: &mut Snapshot,
    judge: &Judge,
) -> Option<Arc<str>> {
    while let Ok(change) = timeout_at(end, changes.recv()).await {
        // Changes came too fast to follow, so any of them may have been a break.
        let Ok(Change { id, after, .. }) = change else { return Some("".into()) };
        match after {
            Some(resource) => now.insert(resource),
            None => drop(now.resources.remove(&id)),
        }
        if judge.is_disturbed(&id, now) {
            return Some(id.kind);
        }
    }
    None
}
