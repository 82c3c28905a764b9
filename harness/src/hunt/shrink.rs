//! From provocations under which an iteration failed to the fewest that do it again, and their rate.

use std::collections::VecDeque;

use soakloop_reports::stats::Rate;

use crate::provoke::{LONGEST, Provocation};

/// How often each subset is tried before a larger one is.
const TRIES: usize = 2;

/// How often a set that misses is made stronger before its rate is taken as it is.
const BOOSTS: u32 = 2;

pub struct Shrink {
    best: Vec<Provocation>,
    /// Smaller sets to try, the smallest first.
    queue: VecDeque<Vec<Provocation>>,
    /// Of `best` as it is now, in trials after it was chosen: the one that chose it was bound to fail.
    rate: Rate,
    trials: u64,
    boosts: u32,
}

impl Shrink {
    pub fn new(failing: Vec<Provocation>, trials: u64) -> Self {
        let queue = subsets(&failing);
        Self { best: failing, queue, rate: Rate::default(), trials, boosts: 0 }
    }

    pub fn next(&self) -> Vec<Provocation> {
        self.queue.front().unwrap_or(&self.best).clone()
    }

    /// Hears whether the set from [`Self::next`] brought the failure on.
    pub fn hear(&mut self, failed: bool) {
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

    pub fn best(&self) -> (&[Provocation], Rate) {
        (&self.best, self.rate)
    }

    pub fn is_done(&self) -> bool {
        self.queue.is_empty() && self.rate.trials >= self.trials
    }
}

/// Each provocation alone, the latest first, and then the set without each.
fn subsets(set: &[Provocation]) -> VecDeque<Vec<Provocation>> {
    let alone = set.iter().rev().filter(|_| set.len() > 1).map(|one| vec![one.clone()]);
    let without =
        (0..set.len()).filter(|_| set.len() > 2).map(|at| [&set[..at], &set[at + 1..]].concat());
    let rounds = |sets: Vec<_>| std::iter::repeat_n(sets, TRIES).flatten();
    rounds(alone.collect()).chain(rounds(without.collect())).collect()
}

fn stronger(provocation: &Provocation) -> Provocation {
    let mut stronger = provocation.clone();
    stronger.act.times().into_iter().for_each(|time| *time = LONGEST.min(2 * *time));
    stronger
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use soakloop_reports::model::Phase;

    use super::*;
    use crate::provoke::Act;
    use crate::provoke::kinds::Delay;

    fn seconds(one: &Provocation) -> u64 {
        one.act.clone().times()[0].as_secs()
    }

    /// The phases and seconds that three delays shrink to, and the hits in five trials.
    fn shrunk(fails: impl Fn(&[Provocation]) -> bool) -> (Vec<(Phase, u64)>, u64) {
        let delay = Delay { target: Default::default(), time: Duration::from_secs(1), count: 10 };
        let all = [Phase::Up, Phase::Test, Phase::Down]
            .map(|phase| Provocation::new(Act::Delay(delay.clone()), phase));
        let mut shrink = Shrink::new(all.into(), 5);
        while !shrink.is_done() {
            shrink.hear(fails(&shrink.next()));
        }
        let (best, rate) = shrink.best();
        (best.iter().map(|one| (one.phase, seconds(one))).collect(), rate.hits)
    }

    fn has(set: &[Provocation], phase: Phase) -> bool {
        set.iter().any(|one| one.phase == phase)
    }

    #[test]
    fn only_what_is_needed_stays() {
        assert_eq!(shrunk(|set| has(set, Phase::Test)), (vec![(Phase::Test, 1)], 5));
        let both = shrunk(|set| has(set, Phase::Up) && has(set, Phase::Down));
        assert_eq!(both, (vec![(Phase::Up, 1), (Phase::Down, 1)], 5));
    }

    #[test]
    fn a_set_that_misses_is_made_stronger_and_a_fluke_gets_its_true_rate() {
        let (set, hits) = shrunk(|set| seconds(&set[0]) >= 2);
        assert_eq!((set[0].1, hits), (2, 5));
        assert_eq!(shrunk(|_| false).1, 0);
    }
}
