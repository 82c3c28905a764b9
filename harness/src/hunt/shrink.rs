//! From attempts under which an iteration failed to the fewest that do it again, and their rate.
//!
//! Its trials cut their waits short. So the set that is left has to fail once more with full waits,
//! unless it is the very set that failed first.

use std::collections::VecDeque;

use soakloop_reports::stats::Rate;

use super::search::Attempt;
use crate::provoke::LONGEST;

/// How often a set that misses is made stronger before its rate is taken as it is.
const BOOSTS: u32 = 2;

/// Up to this size, each attempt is tried alone at once. A larger set is halved first.
const FEW: usize = 3;

pub struct Shrink {
    best: Vec<Attempt>,
    /// The latest set that has failed with full waits.
    confirmed: Vec<Attempt>,
    /// Smaller sets to try, the likeliest first.
    queue: VecDeque<Vec<Attempt>>,
    /// Of `best` as it is now, in trials after it was chosen: the one that chose it was bound to fail.
    rate: Rate,
    trials: u64,
    boosts: u32,
    /// Whether short waits have proved misleading.
    is_careful: bool,
}

impl Shrink {
    /// `failing` has the likeliest culprit first.
    pub fn new(failing: Vec<Attempt>, trials: u64) -> Self {
        let (queue, confirmed) = (subsets(&failing), failing.clone());
        Self {
            best: failing,
            confirmed,
            queue,
            rate: Rate::default(),
            trials,
            boosts: 0,
            is_careful: false,
        }
    }

    pub fn next(&self) -> &[Attempt] {
        self.queue.front().unwrap_or(&self.best)
    }

    /// Whether the next trial is the last, and has to show that the set fails with full waits.
    pub fn is_confirming(&self) -> bool {
        self.queue.is_empty() && self.rate.trials + 1 == self.trials && self.best != self.confirmed
    }

    pub fn waits_in_full(&self) -> bool {
        self.is_careful || self.is_confirming()
    }

    /// Hears whether the set from [`Self::next`] brought the failure on.
    pub fn hear(&mut self, failed: bool, was_hurried: bool) {
        if self.is_confirming() && !failed && !self.is_careful && self.rate.hits > 0 {
            *self = Self { is_careful: true, ..Self::new(self.confirmed.clone(), self.trials) };
            return;
        }
        if failed && !was_hurried {
            self.confirmed = self.next().to_vec();
        }
        match self.queue.pop_front() {
            Some(smaller) if failed => (self.queue, self.best) = (subsets(&smaller), smaller),
            Some(_) => {}
            None if !failed
                && self.boosts < BOOSTS
                && self.best.iter().any(|one| stronger(one) != *one) =>
            {
                self.best = self.best.iter().map(stronger).collect();
                (self.rate, self.boosts) = (Rate::default(), self.boosts + 1);
            }
            None => {
                self.rate =
                    Rate { hits: self.rate.hits + u64::from(failed), trials: self.rate.trials + 1 }
            }
        }
    }

    pub fn best(&self) -> (&[Attempt], Rate) {
        (&self.best, self.rate)
    }

    pub fn is_done(&self) -> bool {
        self.queue.is_empty() && self.rate.trials >= self.trials
    }
}

/// The halves or each alone, twice over since a race may be lost, and then the set without each.
fn subsets(set: &[Attempt]) -> VecDeque<Vec<Attempt>> {
    let size = if set.len() > FEW { set.len().div_ceil(2) } else { 1 };
    let parts = set.chunks(size).filter(|_| set.len() > 1).map(<[_]>::to_vec);
    // The likeliest culprit is often the only one.
    let first = set.first().filter(|_| size > 1).map(|one| vec![one.clone()]);
    let without = (0..set.len())
        .rev()
        .filter(|_| set.len() > 2)
        .map(|at| [&set[..at], &set[at + 1..]].concat());
    first.into_iter().chain(parts.clone()).chain(parts).chain(without).collect()
}

fn stronger(attempt: &Attempt) -> Attempt {
    let mut stronger = attempt.clone();
    let times = stronger.provocations.iter_mut().flat_map(|it| it.act.times());
    times.for_each(|time| *time = LONGEST.min(2 * *time));
    stronger
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use soakloop_reports::model::Phase;

    use super::*;
    use crate::provoke::kinds::Delay;
    use crate::provoke::{Act, Provocation};

    fn seconds(one: &Attempt) -> u64 {
        one.provocations[0].act.clone().times()[0].as_secs()
    }

    /// What so many delays shrink to, the hits in five trials, and how many trials waited in full.
    /// `fails` is told whether a trial does.
    fn shrunk(
        number: usize,
        fails: impl Fn(&[Attempt], bool) -> bool,
    ) -> (Vec<(usize, u64)>, u64, u32) {
        let delay = Delay { target: Default::default(), time: Duration::from_secs(1), count: 10 };
        let provocations = vec![Provocation::new(Act::Delay(delay), Phase::Up)];
        let attempt = |entry| Attempt { entry, provocations: provocations.clone(), weight: 1.0 };
        let (mut shrink, mut full) = (Shrink::new((0..number).map(attempt).collect(), 5), 0);
        while !shrink.is_done() {
            let is_full = shrink.waits_in_full();
            full += u32::from(is_full);
            shrink.hear(fails(shrink.next(), is_full), !is_full);
        }
        let (best, rate) = shrink.best();
        (best.iter().map(|one| (one.entry, seconds(one))).collect(), rate.hits, full)
    }

    fn has(set: &[Attempt], entry: usize) -> bool {
        set.iter().any(|one| one.entry == entry)
    }

    #[test]
    fn only_what_is_needed_stays_and_is_confirmed_once() {
        assert_eq!(shrunk(9, |set, _| has(set, 6)), (vec![(6, 1)], 5, 1));
        assert_eq!(shrunk(5, |set, _| has(set, 0) && has(set, 4)), (vec![(0, 1), (4, 1)], 5, 1));
        assert_eq!(shrunk(1, |_, _| true), (vec![(0, 1)], 5, 0));
    }

    #[test]
    fn what_only_slows_the_clean_up_down_is_not_taken_for_the_cause() {
        let (set, hits, _) = shrunk(3, |set, is_full| has(set, 2) || has(set, 0) && !is_full);
        assert_eq!((set, hits), (vec![(2, 1)], 5));
    }

    #[test]
    fn a_set_that_misses_is_made_stronger_and_a_fluke_gets_its_true_rate() {
        let (set, hits, _) = shrunk(3, |set, _| seconds(&set[0]) >= 2);
        assert_eq!((set[0].1, hits), (2, 5));
        assert_eq!(shrunk(3, |_, _| false).1, 0);
    }
}
