//! Decides when a phase has run out of time. It is told the times, and does no I/O.

use std::time::Duration;

use super::planner::SHORTEST_WAIT;
use super::proxies::Lull;
use crate::provoke::RESTART;

/// How long a step may overrun its brief wait while clients are at work. Some never fall silent.
const OVERTIME: Duration = Duration::from_secs(1);

/// Its times count from the start of the phase.
pub struct Timeout {
    /// When to decide next.
    pub due: Duration,
    /// The full wait, with what provocations are sure to add.
    full: Duration,
    /// The same, with all that they may add.
    longest: Duration,
}

impl Timeout {
    /// One that `may_be_cut` comes due early, so that a wait that is known to be in vain can end.
    pub fn new(full: Duration, longest: Duration, may_be_cut: bool) -> Self {
        Self { due: if may_be_cut { full.min(SHORTEST_WAIT) } else { full }, full, longest }
    }

    pub fn is_early(&self) -> bool {
        self.due < self.full
    }

    pub fn wait_in_full(&mut self) {
        self.due = self.full;
    }

    /// Puts one that has come due off if there is cause, and says whether there was.
    ///
    /// Waits count from the end of the latest provocation. An early one also lets the step, which
    /// has `taken` so long, use up its `brief` wait, and the clients finish what they are doing.
    pub fn put_off(&mut self, lull: Lull, taken: Duration, brief: Duration) -> bool {
        let (left, limit) = if self.is_early() {
            let taken = taken.min(lull.still_for);
            let overtime = (brief + OVERTIME).saturating_sub(taken);
            let for_clients = SHORTEST_WAIT.saturating_sub(lull.silent_for).min(overtime);
            (brief.saturating_sub(taken).max(for_clients).min(SHORTEST_WAIT), self.full)
        } else {
            (self.full.saturating_add(RESTART).saturating_sub(lull.still_for), self.longest)
        };
        let later = limit.min(self.due.saturating_add(left));
        std::mem::replace(&mut self.due, later) < later
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The millisecond at which a phase of 10 s, or 600 s at most, is given up. Its step began with
    /// it and has a brief wait of 2 s. The latest provocation and request end at the given milliseconds.
    fn given_up(may_be_cut: bool, provoked: Option<u64>, busy: Option<u64>) -> u128 {
        let time = Duration::from_millis;
        let mut timeout = Timeout::new(time(10_000), time(600_000), may_be_cut);
        loop {
            let now = timeout.due;
            let since =
                |end: Option<u64>| end.map_or(Duration::MAX, |at| now.saturating_sub(time(at)));
            let lull = Lull { still_for: since(provoked), silent_for: since(busy) };
            if !timeout.put_off(lull, now, time(2000)) {
                return now.as_millis();
            }
        }
    }

    #[test]
    fn a_full_wait_counts_from_the_latest_provocation_up_to_the_longest() {
        assert_eq!(given_up(false, None, Some(u64::MAX)), 10_000);
        assert_eq!(given_up(false, Some(7000), None), 17_000 + RESTART.as_millis());
        assert_eq!(given_up(false, Some(u64::MAX), None), 600_000);
    }

    #[test]
    fn a_wait_is_cut_once_provocations_and_clients_are_done() {
        assert_eq!(given_up(true, None, Some(100)), 2000);
        assert_eq!(given_up(true, Some(3000), None), 5000);
        assert_eq!(given_up(true, Some(9000), None), 19_000 + RESTART.as_millis());
        assert_eq!(given_up(true, None, Some(2100)), 2350);
        assert_eq!(given_up(true, None, Some(u64::MAX)), 3000);
    }
}
