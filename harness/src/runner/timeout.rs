//! Decides when a phase has run out of time. It is told the times, and does no I/O.

use std::time::Duration;

use super::planner::SHORTEST_WAIT;
use crate::provoke::RESTART;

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
    /// Waits count from the end of the latest provocation, which was `still_for` ago. An early
    /// one also lets the step, which has `taken` so long, use up its `brief` wait.
    pub fn put_off(&mut self, still_for: Duration, taken: Duration, brief: Duration) -> bool {
        let (left, limit) = match self.is_early() {
            true => (brief.saturating_sub(taken.min(still_for)).min(SHORTEST_WAIT), self.full),
            false => (self.full.saturating_add(RESTART).saturating_sub(still_for), self.longest),
        };
        let later = limit.min(self.due.saturating_add(left));
        std::mem::replace(&mut self.due, later) < later
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// When a phase of 10 s, or 600 s at most, is given up. Its step began with it and has a brief
    /// wait of 2 s, and the latest provocation ends at the given second.
    fn given_up(may_be_cut: bool, provoked_until: Option<u64>) -> Duration {
        let time = Duration::from_secs;
        let mut timeout = Timeout::new(time(10), time(600), may_be_cut);
        loop {
            let now = timeout.due;
            let still_for = provoked_until.map_or(Duration::MAX, |at| now.saturating_sub(time(at)));
            if !timeout.put_off(still_for, now, time(2)) {
                return now;
            }
        }
    }

    #[test]
    fn a_wait_counts_from_the_latest_provocation_up_to_the_longest() {
        let time = Duration::from_secs;
        assert_eq!(given_up(false, None), time(10));
        assert_eq!(given_up(false, Some(7)), time(17) + RESTART);
        assert_eq!(given_up(false, Some(9000)), time(600));
        assert_eq!(given_up(true, None), time(2));
        assert_eq!(given_up(true, Some(3)), time(5));
        assert_eq!(given_up(true, Some(9)), time(19) + RESTART);
    }
}
