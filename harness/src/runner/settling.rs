//! Decides when a wait for the world is over. It is told the time and what each look showed, and does no I/O.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use soakloop_reports::model::Snapshot;
use soakloop_reports::model::json::{condition, time};
use tokio::time::Instant;

use super::machine::Patience;
use crate::scenario::Settle;

/// A cluster's controllers need a moment to react to `setup`, however short `quiet` is.
const LEAST_STILLNESS: Duration = Duration::from_secs(1);

/// How long a freeze waits for removals that a failed `down` began. An empty namespace takes 5 s.
const BRIEF: Duration = Duration::from_secs(15);

/// What a kubelet may need after a grace period has run out.
const AFTER_GRACE: TimeDelta = TimeDelta::seconds(5);

/// How often to check that glances are current.
const CONFIRM_EVERY: Duration = Duration::from_secs(2);

/// How long a watch may take to deliver what it had missed.
const BURST: Duration = Duration::from_secs(3);

/// For this long after a CRD is established, the API server stalls each create of its kind, and
/// for as long. See `justCreated` in its customresource_handler.go.
const STALL: TimeDelta = TimeDelta::seconds(2);

/// How much longer the CRDs in `world` are new enough for that stall.
pub fn stalls_for(world: &Snapshot, now: DateTime<Utc>) -> Duration {
    let all = world.resources.values();
    let definitions = all.filter(|it| it.id.is("apiextensions.k8s.io", "CustomResourceDefinition"));
    let established = definitions.filter_map(|it| {
        time(&condition(&it.field(&["status"]), "Established")["lastTransitionTime"])
    });
    // The server's clock may be ahead of ours.
    let left = established.max().map(|at| (STALL - (now - at)).min(STALL));
    left.and_then(|left| left.to_std().ok()).unwrap_or_default()
}

/// How long the world must stay unchanged to count as still.
pub fn stillness(settle: Settle, has_clusters: bool) -> Duration {
    if has_clusters { settle.quiet.max(LEAST_STILLNESS) } else { settle.quiet }
}

/// Iterations 1, 4, 16, 64 and so on get the longer watch, as the last one does.
pub fn is_watched_longer(iteration: u64) -> bool {
    iteration.is_power_of_two() && iteration.ilog2().is_multiple_of(2)
}

pub struct Settling {
    patience: Patience,
    began: Instant,
    quiet: Duration,
    timeout: Instant,
    /// The timeout, or later while a deletion has time left.
    deadline: Instant,
    /// When the world last began to match the baseline, if it does.
    pub clean_since: Option<Instant>,
    /// When a change of each kind first broke the quiet.
    first_breaks: HashMap<Arc<str>, Instant>,
}

/// A look takes time, and holds only what was committed before it began.
#[derive(Clone, Copy)]
pub struct Looked {
    pub began: Instant,
    pub ended: Instant,
}

impl Settling {
    pub fn new(settle: Settle, patience: Patience, began: Instant) -> Self {
        let (wait, quiet) = match patience {
            Patience::Full => (settle.timeout, settle.quiet),
            Patience::Brief => (settle.timeout.min(BRIEF), settle.quiet.min(BRIEF)),
            Patience::None => (Duration::ZERO, Duration::ZERO),
        };
        let (timeout, first_breaks) = (began + wait, HashMap::new());
        Self { patience, began, quiet, timeout, deadline: timeout, clean_since: None, first_breaks }
    }

    /// A look matched the baseline. Returns until when that has to last, unless it has already.
    pub fn matched(&mut self, looked: Looked) -> Option<Instant> {
        let until = *self.clean_since.get_or_insert(looked.ended) + self.quiet;
        (!self.quiet.is_zero() && looked.began < until).then_some(until)
    }

    /// A change broke the quiet. Returns whether the world as it stands with that change is the verdict.
    ///
    /// Something that keeps coming back may be absent at every look. But a watch that was cut off
    /// also brings back what has gone, in one burst.
    pub fn broke(&mut self, kind: Arc<str>, now: Instant, differs: impl FnOnce() -> bool) -> bool {
        self.clean_since = None;
        let is_recurring = now - *self.first_breaks.entry(kind).or_insert(now) > BURST;
        if is_recurring && now > self.deadline + self.quiet {
            if differs() {
                return true;
            }
            // Changes keep coming too fast to follow, so the next look alone decides.
            self.quiet = Duration::ZERO;
        }
        false
    }

    /// A look differed, and `grace_left` is what a deletion still has. Returns when to look again
    /// at the latest, unless this look is the verdict.
    pub fn differed(
        &mut self,
        looked: Looked,
        grace_left: Option<TimeDelta>,
        may_resolve_itself: impl FnOnce() -> bool,
    ) -> Option<Instant> {
        self.clean_since = None;
        let left = grace_left
            .filter(|_| self.patience == Patience::Full)
            .and_then(|left| (left + AFTER_GRACE).to_std().ok());
        let extended = left.map_or(self.timeout, |left| self.timeout.max(looked.ended + left));
        // Past the timeout it can only shrink, or pods that are deleted without end would extend it for ever.
        let may_grow = looked.began <= self.timeout + CONFIRM_EVERY;
        self.deadline = if may_grow { extended } else { self.deadline.min(extended) };
        let is_at_rest = self.patience == Patience::Brief
            && looked.began >= self.began + LEAST_STILLNESS
            && !may_resolve_itself();
        (looked.began < self.deadline && !is_at_rest)
            .then(|| self.deadline.min(looked.ended + CONFIRM_EVERY))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use soakloop_reports::model::{Id, Resource};
    use tokio::time::{sleep, sleep_until};

    use super::*;

    fn start(patience: Patience) -> Settling {
        let settle = Settle {
            timeout: Duration::from_secs(60),
            quiet: Duration::from_secs(4),
            watch: Duration::ZERO,
        };
        Settling::new(settle, patience, Instant::now())
    }

    /// When it ends, and since when it was clean. `world` is given the second, and returns `None`
    /// if it matches, or else the seconds that a deletion has left.
    async fn settle(patience: Patience, world: fn(i64) -> Option<i64>) -> (u64, Option<u64>) {
        let mut settling = start(patience);
        let began = settling.began;
        loop {
            let looked = Looked { began: Instant::now(), ended: Instant::now() };
            let next = match world(began.elapsed().as_secs() as i64) {
                None => settling.matched(looked),
                Some(0) => settling.differed(looked, None, || false),
                Some(left) => settling.differed(looked, Some(TimeDelta::seconds(left)), || true),
            };
            let Some(next) = next else { break };
            sleep_until(next).await;
        }
        (began.elapsed().as_secs(), settling.clean_since.map(|since| (since - began).as_secs()))
    }

    #[test]
    fn only_a_new_definition_stalls_creates() {
        let stalls = |milliseconds| {
            let condition =
                json!({"type": "Established", "lastTransitionTime": "1970-01-01T00:00:00Z"});
            let id = Id::new("main", "apiextensions.k8s.io", "CustomResourceDefinition", None, "a");
            let mut world = Snapshot::default();
            world.insert(
                Resource::plain(id, &json!({"status": {"conditions": [condition]}})).into(),
            );
            stalls_for(&world, DateTime::UNIX_EPOCH + TimeDelta::milliseconds(milliseconds))
        };
        assert_eq!([1200, 2001, -60_000].map(stalls), [800, 0, 2000].map(Duration::from_millis));
        assert_eq!(stalls_for(&Snapshot::default(), Utc::now()), Duration::ZERO);
    }

    #[tokio::test(start_paused = true)]
    async fn it_ends_after_an_unbroken_quiet_or_at_its_timeout() {
        assert_eq!(settle(Patience::Full, |_| None).await, (4, Some(0)));
        let comes_back = |at| (1..10).contains(&at).then_some(0);
        assert_eq!(settle(Patience::Full, comes_back).await, (14, Some(10)));
        assert_eq!(settle(Patience::Full, |_| Some(0)).await, (60, None));
    }

    #[tokio::test(start_paused = true)]
    async fn a_grace_period_extends_it_but_not_for_ever() {
        assert_eq!(settle(Patience::Full, |at| (at < 90).then_some(90 - at)).await, (94, Some(90)));
        assert_eq!(settle(Patience::Full, |_| Some(30)).await, (62 + 30 + 5, None));
    }

    #[tokio::test(start_paused = true)]
    async fn a_freeze_waits_only_for_what_is_being_removed() {
        assert_eq!(settle(Patience::Brief, |_| Some(0)).await, (2, None));
        assert_eq!(settle(Patience::Brief, |_| Some(100)).await, (15, None));
        assert_eq!(settle(Patience::None, |_| Some(100)).await, (0, None));
    }

    #[tokio::test(start_paused = true)]
    async fn what_keeps_coming_back_is_judged_and_a_flood_ends() {
        let mut settling = start(Patience::Full);
        assert!(!settling.broke("Pod".into(), Instant::now(), || true));
        sleep(Duration::from_secs(65)).await;
        let now = Instant::now();
        assert!(!settling.broke("Secret".into(), now, || true), "one burst is a late watch");
        assert!(settling.broke("Pod".into(), now, || true));
        assert!(!settling.broke("Pod".into(), now, || false));
        assert_eq!(settling.matched(Looked { began: now, ended: now }), None);
    }
}
