//! Chooses the next iteration's provocations by weight, and learns from what they bring.

use std::collections::HashSet;
use std::time::Duration;

use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use soakloop_reports::model::{FindingType, Phase};

use super::candidates::{Candidate, candidates};
use crate::judge::stable;
use crate::provoke::{Call, LONGEST, Provocation, Provoke};
use crate::runner::Review;
use crate::scenario::Scenario;

/// What a try does to a candidate's weight: when it shows nothing new, a new order of writes, or a
/// warning of a race.
const NOTHING_NEW: f64 = 0.1;
const NEW_ORDER: f64 = 0.4;
const WARNING: f64 = 3.0;

/// Keeps a candidate that always warns and never fails from crowding out the rest.
const REWARDS: u32 = 3;

/// The weight of each of the scenario's own tables, which say what its author suspects.
const OWN: f64 = 10.0;

pub struct Search {
    entries: Vec<Entry>,
    /// The positions of those in the iteration under way.
    chosen: Vec<usize>,
    /// Each pair of writes by different clients that has been seen one right after the other.
    orders: HashSet<(String, String)>,
    rng: Xoshiro256PlusPlus,
}

struct Entry {
    table: Provoke,
    weight: f64,
    tries: u32,
}

impl Entry {
    /// The phase in which it is the one choice. A hold counts for `test`, which it lasts through.
    fn slot(&self) -> Phase {
        if self.table.least.lasts_until_down() { Phase::Test } else { self.table.least.phase }
    }
}

impl Search {
    pub fn new(scenario: &Scenario, calm: &Review, rng: Xoshiro256PlusPlus) -> Self {
        let suggested =
            |(least, weight): Candidate| (Provoke { chance: 1.0, most: [None; 2], least }, weight);
        let own = scenario.provoke.iter().map(|table| (table.clone(), OWN * table.chance));
        let entries = candidates(scenario, calm).into_iter().map(suggested).chain(own);
        let entries = entries.map(|(table, weight)| Entry { table, weight, tries: 0 }).collect();
        Self { entries, chosen: Vec::new(), orders: orders(calm).collect(), rng }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// One provocation for each phase. Two in one phase would often cancel out, by slowing both sides of a race.
    pub fn next(&mut self) -> Vec<Provocation> {
        self.chosen.clear();
        for phase in [Phase::Up, Phase::Test, Phase::Down] {
            let of_phase =
                Vec::from_iter((0..self.len()).filter(|at| self.entries[*at].slot() == phase));
            // Squaring favours the best guesses early, while tries wear them down to the rest.
            let weight = |at: &usize| self.entries[*at].weight.powi(2);
            self.chosen.extend(of_phase.choose_weighted(&mut self.rng, weight).ok());
        }
        // One provocation can mask another, so those that were tried in company also get a turn with less.
        if self.chosen.len() > 1
            && self.entries[self.chosen[0]].tries > 0
            && self.rng.random_bool(0.5)
        {
            self.chosen.remove(self.rng.random_range(0..self.chosen.len()));
        }
        let vary = |at: &usize| {
            let entry = &self.entries[*at];
            let mut provocation = entry.table.draw(&mut self.rng);
            if entry.tries > 0 {
                let factors = [(); 2].map(|()| self.rng.random_range(-3.0..1.5_f64).exp2());
                for (time, factor) in provocation.act.times().into_iter().zip(factors) {
                    *time = Duration::from_millis((time.as_millis() as f64 * factor) as u64)
                        .min(LONGEST);
                }
            }
            provocation
        };
        self.chosen.iter().map(vary).collect()
    }

    pub fn hear(&mut self, review: &Review) {
        let warns = review
            .findings
            .iter()
            .any(|f| matches!(f.type_, FindingType::Race | FindingType::Owner));
        let new = orders(review).filter(|order| self.orders.insert(order.clone())).count();
        for &at in &self.chosen {
            let entry = &mut self.entries[at];
            entry.tries += 1;
            entry.weight *= match (warns && entry.tries <= REWARDS, new > 0) {
                (true, _) => WARNING,
                (_, true) => NEW_ORDER,
                _ => NOTHING_NEW,
            };
        }
        // Weights only count against each other, and must not run down to zero in a long hunt.
        for phase in [Phase::Up, Phase::Test, Phase::Down] {
            let mut own =
                Vec::from_iter(self.entries.iter_mut().filter(|entry| entry.slot() == phase));
            let most = own.iter().map(|entry| entry.weight).fold(f64::MIN_POSITIVE, f64::max);
            own.iter_mut().for_each(|entry| entry.weight /= most);
        }
    }
}

fn orders(review: &Review) -> impl Iterator<Item = (String, String)> {
    let writes = review.calls.iter().map(|(.., call)| call).filter(|call| call.is_write());
    let words = |call: &Call| {
        format!("{} {} {} {}", call.client, call.verb, call.resource, stable(&call.name))
    };
    (writes.clone().zip(writes.skip(1)))
        .filter(|(first, second)| first.client != second.client)
        .map(move |(first, second)| (words(first), words(second)))
}

#[cfg(test)]
mod tests {
    use soakloop_reports::model::Finding;

    use super::*;
    use crate::provoke::{self, Act};
    use crate::scenario::{Subject, from_flags};
    use crate::settings::Overrides;

    fn call(phase: Phase, line: &str) -> (Phase, usize, Call) {
        let [client, verb, resource] =
            Vec::from_iter(line.split(' ').map(String::from)).try_into().unwrap();
        (phase, 0, Call { client, verb, resource, name: "thing".into(), ..Call::default() })
    }

    fn search(seed: u64) -> (Search, Review) {
        let flags = Overrides { embedded: true, ..Overrides::default() };
        let commands =
            Subject { up: Some("true".into()), down: Some("true".into()), ..Subject::default() };
        let scenario = from_flags(&commands, &flags).unwrap().scenario;
        let up = [
            "operator watch apps",
            "kubectl watch apps",
            "kubectl create apps",
            "operator patch nodes",
        ];
        let calls = up
            .map(|line| call(Phase::Up, line))
            .into_iter()
            .chain([call(Phase::Down, "operator delete pods")]);
        let times = [Phase::Up, Phase::Down].map(|phase| (phase, Duration::from_secs(1))).into();
        let calm = Review { calls: calls.collect(), times, ..Review::default() };
        (Search::new(&scenario, &calm, provoke::rng(seed, "")), calm)
    }

    #[test]
    fn every_idea_is_tried_in_time_and_scripts_are_only_slowed_down() {
        let (mut search, calm) = search(1);
        for _ in 0..300 {
            for provocation in search.next() {
                let is_for_script = provocation.entries().contains(&("client", "kubectl".into()));
                assert!(
                    !is_for_script || matches!(provocation.act, Act::Delay(_)),
                    "{provocation}"
                );
            }
            search.hear(&calm);
        }
        assert!(search.entries.iter().all(|entry| entry.tries > 0));
    }

    #[test]
    fn what_raised_a_race_or_a_new_order_is_tried_again_sooner() {
        let repeats = |change: fn(&mut Review)| {
            let is_repeated = |seed: &u64| {
                let (mut search, mut review) = search(*seed);
                search.next();
                let first = search.chosen[0];
                change(&mut review);
                search.hear(&review);
                search.next();
                search.chosen.contains(&first)
            };
            (0..300).filter(is_repeated).count()
        };
        let (quiet, reordered) = (repeats(|_| ()), repeats(|review| review.calls.reverse()));
        let raced = repeats(|review| {
            review.findings.push(Finding::new(FindingType::Race, Phase::Down, "".into()))
        });
        assert!(quiet < reordered && reordered < raced, "{quiet} {reordered} {raced}");
    }
}
