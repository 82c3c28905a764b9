//! When an add-on writes. No I/O, no clock.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

/// How long a scenario's own volumes, classes and controllers have to get there first.
pub const HEAD_START: Duration = Duration::from_secs(2);

/// A write that has had no effect is repeated after as long as it has been wanted, within these
/// bounds. The upper one is the lag after a lock is lifted.
const RETRY: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(5));

/// The objects that need a write, by uid.
pub struct Schedule {
    delay: Duration,
    waiting: HashMap<String, Waiting>,
}

struct Waiting {
    since: Instant,
    due: Instant,
}

impl Schedule {
    /// An object is due once it has been wanted for `delay` without a break.
    pub fn new(delay: Duration) -> Self {
        Self { delay, waiting: HashMap::new() }
    }

    /// Takes all that are wanted now, by uid, and gives those to write.
    pub fn due<'a, T>(
        &mut self,
        wanted: impl IntoIterator<Item = (&'a String, T)>,
        now: Instant,
    ) -> Vec<T> {
        let (mut earlier, mut due) = (std::mem::take(&mut self.waiting), Vec::new());
        for (uid, object) in wanted {
            let new = Waiting { since: now, due: now + self.delay };
            let mut waiting = earlier.remove(uid).unwrap_or(new);
            if waiting.due <= now {
                waiting.due = now + (now - waiting.since).clamp(RETRY.0, RETRY.1);
                due.push(object);
            }
            self.waiting.insert(uid.clone(), waiting);
        }
        due
    }

    /// Ends when the next one is due.
    pub async fn next(&self) {
        match self.waiting.values().map(|waiting| waiting.due).min() {
            Some(due) => sleep_until(due).await,
            None => std::future::pending().await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_waits_is_repeated_and_starts_over_after_a_break() {
        let (mut schedule, start, uid) = (Schedule::new(HEAD_START), Instant::now(), String::new());
        let is_due = |second: &u64| {
            let wanted = (*second != 20).then_some((&uid, ()));
            !schedule.due(wanted, start + Duration::from_secs(*second)).is_empty()
        };
        assert_eq!(Vec::from_iter((0..24).filter(is_due)), [2, 4, 8, 13, 18, 23]);
    }
}
