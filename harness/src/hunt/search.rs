//! Tries the candidates in order of promise, several at a time, and knows which are covered.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rand::RngExt;
use soakloop_reports::model::{Coverage, Event, FindingType, Phase};

use super::candidates::{Candidate, Listed, Pattern};
use crate::provoke::{self, LONGEST, Provocation};
use crate::runner::Review;

/// What each iteration that a pattern has had in a phase does to the weight of its other candidates there.
const WEAR: f64 = 0.6;

/// The most crashes, lost replies or refusals in one phase. A script's own timeouts do not grow with them.
const MOST_IN_A_ROW: usize = 3;

/// How often a late write that raises a warning of a race is tried again, each time later still.
const MOST_REPEATS: u32 = 2;

pub struct Search {
    entries: Vec<Entry>,
    dropped: usize,
    turns: HashMap<(Pattern, Phase), i32>,
    /// What the journal has not yet been told.
    newly_done: Vec<(u64, bool)>,
}

struct Entry {
    candidate: Candidate,
    state: State,
    /// The position of the way that is next.
    way: usize,
    repeats: u32,
    /// Whether it has been in company that failed, and so gets an iteration of its own.
    is_alone: bool,
    /// Whether a failure has come before its moment.
    was_cut_off: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Open,
    Taken,
    Covered,
    Missed,
}

/// One candidate in one of its ways.
#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    pub entry: usize,
    pub provocations: Vec<Provocation>,
    pub weight: f64,
}

/// The attempts of one iteration.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub attempts: Vec<Attempt>,
    /// Whether `down` has to follow `test` at once.
    pub is_race_with_down: bool,
}

impl Batch {
    pub fn provocations(&self) -> Vec<Provocation> {
        self.attempts.iter().flat_map(|it| it.provocations.clone()).collect()
    }

    /// Each attempt, with how many of its provocations missed.
    fn misses<'a>(&'a self, review: &'a Review) -> impl Iterator<Item = (&'a Attempt, usize)> {
        self.attempts.iter().scan(0, |next, attempt| {
            let own = *next..*next + attempt.provocations.len();
            *next = own.end;
            Some((attempt, review.missed.iter().filter(|at| own.contains(at)).count()))
        })
    }
}

impl Search {
    /// `shard` is which of how many, and `done` what an earlier part of the hunt has been through.
    pub fn new(
        listed: Listed,
        seed: u64,
        (index, count): (u32, u32),
        done: &BTreeMap<u64, bool>,
    ) -> Self {
        let mut rng = provoke::rng(seed, "hunt");
        let own = listed
            .candidates
            .into_iter()
            .filter(|it| it.id % u64::from(count) + 1 == u64::from(index));
        let entry = |mut candidate: Candidate| {
            // The seed decides among those that are about as promising.
            candidate.weight *= rng.random_range(0.9..1.1);
            let state = done.get(&candidate.id).map_or(State::Open, |acted| State::after(*acted));
            Entry { candidate, state, way: 0, repeats: 0, is_alone: false, was_cut_off: false }
        };
        let newly_done = done.iter().map(|(id, acted)| (*id, *acted)).collect();
        Self {
            entries: own.map(entry).collect(),
            dropped: listed.dropped,
            turns: HashMap::new(),
            newly_done,
        }
    }

    pub fn has_open(&self) -> bool {
        self.entries.iter().any(|it| it.state == State::Open)
    }

    /// The most promising candidate, with those that are independent of it and of each other.
    pub fn next(&mut self) -> Batch {
        let worn = |it: &Candidate| {
            it.weight
                * WEAR.powi(self.turns.get(&(it.pattern, it.phase)).copied().unwrap_or(0).min(5))
        };
        let mut open = Vec::from_iter(
            (0..self.entries.len()).filter(|at| self.entries[*at].state == State::Open),
        );
        open.sort_by(|a, b| {
            worn(&self.entries[*b].candidate).total_cmp(&worn(&self.entries[*a].candidate))
        });
        let mut chosen = Vec::<usize>::new();
        // The likeliest race of timing goes first and alone: it is quick, and needs no shrinking.
        let is_late = |at: &&usize| self.entries[**at].candidate.pattern == Pattern::LateWrite;
        chosen.extend(open.iter().find(is_late).filter(|_| self.turns.is_empty()));
        for &at in open.iter().take(if chosen.is_empty() { usize::MAX } else { 0 }) {
            let (new, others) = (&self.entries[at], || chosen.iter().map(|at| &self.entries[*at]));
            let in_a_row = others().filter(|it| it.candidate.phase == new.candidate.phase).count();
            if in_a_row < MOST_IN_A_ROW
                && others().all(|other| other.goes_with(new) && new.goes_with(other))
            {
                chosen.push(at);
            }
        }
        let slots = BTreeSet::from_iter(
            chosen.iter().map(|at| &self.entries[*at].candidate).map(|it| (it.pattern, it.phase)),
        );
        slots.into_iter().for_each(|slot| *self.turns.entry(slot).or_default() += 1);
        chosen.sort_by_key(|at| (self.entries[*at].candidate.phase, *at));
        let earlier = || {
            chosen.iter().map(|at| &self.entries[*at]).filter(|it| it.candidate.phase < Phase::Down)
        };
        let is_race_with_down = earlier().any(Entry::is_race_with_down);
        Batch { attempts: chosen.into_iter().map(|at| self.take(at)).collect(), is_race_with_down }
    }

    fn take(&mut self, at: usize) -> Attempt {
        let entry = &mut self.entries[at];
        entry.state = State::Taken;
        let mut provocations = entry.candidate.ways[entry.way].clone();
        for time in provocations.iter_mut().flat_map(|it| it.act.times()) {
            *time = LONGEST.min(*time * 3_u32.pow(entry.repeats));
        }
        Attempt { entry: at, provocations, weight: entry.candidate.weight }
    }

    /// Hears of a batch after which all was well.
    pub fn passed(&mut self, batch: &Batch, review: &Review) {
        let warns = review
            .findings
            .iter()
            .any(|it| matches!(it.type_, FindingType::Race | FindingType::Owner));
        for (attempt, misses) in batch.misses(review) {
            let entry = &mut self.entries[attempt.entry];
            entry.state = State::Open;
            if misses > 0 && entry.way + 1 < entry.candidate.ways.len() {
                entry.way += 1;
            } else if misses > 0 && !entry.is_alone && batch.attempts.len() > 1 {
                // Its company may have changed what the client does.
                (entry.way, entry.is_alone) = (0, true);
                entry.candidate.ways.truncate(1);
                entry.candidate.weight /= 10.0;
            } else if misses == 0
                && warns
                && entry.candidate.pattern == Pattern::LateWrite
                && entry.repeats < MOST_REPEATS
            {
                entry.repeats += 1;
            } else {
                let acted = misses == 0 || entry.repeats > 0;
                self.finish(attempt.entry, acted);
            }
        }
    }

    /// Hears of a batch that failed, and returns the part of it that acted. The rest gets one more try.
    pub fn sift(&mut self, batch: &Batch, review: &Review) -> Batch {
        let mut attempts = Vec::new();
        for (attempt, misses) in batch.misses(review) {
            let entry = &mut self.entries[attempt.entry];
            if misses < attempt.provocations.len() {
                attempts.push(attempt.clone());
            } else if entry.was_cut_off {
                self.finish(attempt.entry, false);
            } else {
                (entry.state, entry.was_cut_off) = (State::Open, true);
                entry.candidate.weight /= 10.0;
            }
        }
        Batch { attempts, ..*batch }
    }

    /// Hears what came of that part. The failure may have hidden what the others would have shown.
    /// Without `culprits`, each has to be tried alone.
    pub fn failed(&mut self, batch: &Batch, culprits: Option<&[Attempt]>) {
        for &Attempt { entry, .. } in &batch.attempts {
            if batch.attempts.len() == 1
                || culprits.is_some_and(|all| all.iter().any(|it| it.entry == entry))
            {
                self.finish(entry, true);
            } else {
                self.entries[entry].state = State::Open;
                self.entries[entry].is_alone |= culprits.is_none_or(<[_]>::is_empty);
            }
        }
    }

    /// Hears of a batch whose iteration says nothing either way.
    pub fn put_back(&mut self, batch: &Batch) {
        batch.attempts.iter().for_each(|it| self.entries[it.entry].state = State::Open);
    }

    fn finish(&mut self, at: usize, acted: bool) {
        self.entries[at].state = State::after(acted);
        self.newly_done.push((self.entries[at].candidate.id, acted));
    }

    pub fn has_news(&self) -> bool {
        !self.newly_done.is_empty()
    }

    /// How it stands, for the journal.
    pub fn report(&mut self) -> Event {
        let mut patterns = BTreeMap::<Pattern, Coverage>::new();
        for Entry { candidate: Candidate { pattern, .. }, state, .. } in &self.entries {
            let sum = patterns
                .entry(*pattern)
                .or_insert(Coverage { pattern: pattern.noun().into(), ..Coverage::default() });
            sum.total += 1;
            sum.covered += usize::from(*state == State::Covered);
            sum.missed += usize::from(*state == State::Missed);
        }
        let done = std::mem::take(&mut self.newly_done);
        Event::Covered { patterns: patterns.into_values().collect(), dropped: self.dropped, done }
    }
}

impl State {
    fn after(acted: bool) -> Self {
        if acted { Self::Covered } else { Self::Missed }
    }
}

impl Entry {
    fn is_race_with_down(&self) -> bool {
        let Candidate { pattern, phase, ways, .. } = &self.candidate;
        (*pattern, *phase) == (Pattern::LateWrite, Phase::Test) || ways[0][0].lasts_until_down()
    }

    /// Whether neither can hide what this one brings on. It is asked both ways round.
    fn goes_with(&self, other: &Self) -> bool {
        use Pattern::*;
        let (own, theirs) = (&self.candidate, &other.candidate);
        // Each of these is over before the client's next write, and leaves it where a calm iteration would be.
        let is_chained =
            own.pattern == theirs.pattern && matches!(own.pattern, Crash | LostReply | Refusal);
        let is_same_write = || {
            let aim = |it: &Entry| it.candidate.ways[it.way][0].aim();
            aim(self) == aim(other)
        };
        let is_same_party =
            own.party.is_none() || theirs.party.is_none() || own.party == theirs.party;
        if self.is_alone {
            false
        } else if own.phase == theirs.phase {
            // Two of another sort would often cancel out, by slowing both sides of a race.
            is_chained && !is_same_write()
        } else if own.pattern == OlderWorld {
            // It counts the changes before it.
            theirs.phase > own.phase
        } else if own.phase == Phase::Down || theirs.phase == Phase::Down {
            true
        } else if other.is_race_with_down() {
            // No time is left to see how the world ends up.
            matches!(own.pattern, LateWrite | Other)
        } else {
            // A client that reads everything anew may mend what was done to it before anyone has looked.
            let rereads =
                matches!(theirs.pattern, Crash | MissedEvents) && theirs.phase > own.phase;
            !(rereads && is_same_party && own.pattern != Crash)
        }
    }
}

#[cfg(test)]
mod tests {
    use soakloop_reports::model::Finding;

    use super::*;
    use crate::hunt::candidates::tests::{OPERATOR, listed};

    fn search(shard: (u32, u32)) -> Search {
        Search::new(listed(OPERATOR), 1, shard, &BTreeMap::new())
    }

    /// Runs it to its end, and returns its batches.
    fn exhaust(search: &mut Search, review: impl Fn(&Batch) -> Review) -> Vec<Batch> {
        let mut all = Vec::new();
        while search.has_open() {
            let batch = search.next();
            search.passed(&batch, &review(&batch));
            all.push(batch);
        }
        all
    }

    fn count(search: &Search, state: State) -> usize {
        search.entries.iter().filter(|it| it.state == state).count()
    }

    #[test]
    fn everything_is_tried_once_in_far_fewer_iterations_and_each_pattern_early() {
        let mut search = search((1, 1));
        let (batches, all) = (exhaust(&mut search, |_| Review::default()), search.entries.len());
        assert_eq!(
            [count(&search, State::Covered), batches.iter().map(|it| it.attempts.len()).sum()],
            [all; 2]
        );
        assert!(2 * batches.len() < all, "{} of {all}", batches.len());
        let early = batches[..6].iter().flat_map(|it| &it.attempts);
        let early = BTreeSet::from_iter(early.map(|it| search.entries[it.entry].candidate.pattern));
        assert!(early.len() >= 6 && early.iter().nth(4) == Some(&Pattern::OlderWorld), "{early:?}");
    }

    #[test]
    fn what_never_acts_is_missed_and_not_covered() {
        let mut search = search((1, 1));
        exhaust(&mut search, |batch| Review {
            missed: (0..batch.provocations().len()).collect(),
            ..Review::default()
        });
        assert_eq!(count(&search, State::Missed), search.entries.len());
    }

    #[test]
    fn what_a_failure_keeps_from_acting_is_missed_too() {
        let mut search = search((1, 1));
        while search.has_open() {
            let batch = search.next();
            let missed = (0..batch.provocations().len()).collect();
            let acted = search.sift(&batch, &Review { missed, ..Review::default() });
            search.failed(&acted, None);
        }
        assert_eq!(count(&search, State::Missed), search.entries.len());
    }

    #[test]
    fn a_late_write_that_raises_a_race_is_tried_again_later_still() {
        let race = Finding::new(FindingType::Race, Phase::Down, String::new());
        let batches = exhaust(&mut search((1, 1)), |_| Review {
            findings: vec![race.clone()],
            ..Review::default()
        });
        let again = batches
            .iter()
            .flat_map(|it| &it.attempts)
            .filter(|it| it.entry == batches[0].attempts[0].entry);
        let times = Vec::from_iter(again.map(|it| *it.provocations[0].act.clone().times()[0]));
        assert_eq!(times, [times[0], 3 * times[0], 9 * times[0]]);
    }

    #[test]
    fn shards_divide_the_candidates_and_a_resumed_search_skips_what_is_done() {
        let ids =
            |search: Search| BTreeSet::from_iter(search.entries.iter().map(|it| it.candidate.id));
        let [all, first, second] = [(1, 1), (1, 2), (2, 2)].map(search).map(ids);
        assert!(first.is_disjoint(&second) && &first | &second == all && !first.is_empty());
        let done = first.iter().map(|id| (*id, true)).collect();
        assert_eq!(
            count(&Search::new(listed(OPERATOR), 2, (1, 1), &done), State::Open),
            second.len()
        );
    }
}
