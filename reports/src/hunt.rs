//! What a hunt has covered and found, by its journal.

use std::collections::BTreeMap;

use crate::model::text::count;
use crate::model::{Coverage, Reproduction};
use crate::stats::Rate;

/// Empty in a run that is no hunt.
#[derive(Clone, Debug, Default)]
pub struct Hunt {
    /// In the order in which their faults were found.
    pub reproductions: Vec<Reproduction>,
    /// Absent until the candidates are listed.
    pub patterns: Option<Vec<Coverage>>,
    /// How many candidates cannot change the outcome.
    pub dropped: usize,
    /// The ids of those that it is done with, each with whether it acted.
    pub done: BTreeMap<u64, bool>,
}

impl Reproduction {
    /// How often it brought its failure on.
    pub fn rate(&self) -> Rate {
        Rate { hits: self.hits.min(self.trials), trials: self.trials }
    }
}

impl Hunt {
    pub(crate) fn add(&mut self, new: &Reproduction) {
        match self.reproductions.iter_mut().find(|old| old.file == new.file) {
            Some(old) => old.clone_from(new),
            None => self.reproductions.push(new.clone()),
        }
    }

    /// Shards have candidates of their own, which add up. Of other runs, the latest stands.
    pub(crate) fn absorb(&mut self, other: &Self, is_shard: bool) {
        let Some(theirs) = &other.patterns else { return };
        let all = self.patterns.get_or_insert_default();
        all.retain(|_| is_shard);
        for one in theirs {
            match all.iter_mut().find(|it| it.pattern == one.pattern) {
                Some(sum) => {
                    sum.covered += one.covered;
                    sum.missed += one.missed;
                    sum.total += one.total;
                }
                None => all.push(one.clone()),
            }
        }
        self.dropped = other.dropped;
    }

    fn sum(&self, part: fn(&Coverage) -> usize) -> usize {
        self.patterns.iter().flatten().map(part).fold(0, usize::saturating_add)
    }

    fn untried(&self) -> usize {
        self.sum(|it| it.total)
            .saturating_sub(self.sum(|it| it.covered).saturating_add(self.sum(|it| it.missed)))
    }

    /// Whether no candidate is left to try.
    pub fn is_complete(&self) -> bool {
        self.patterns.is_some() && self.untried() == 0
    }

    /// `covered 41 of 60 crash points, 6 of 6 stale caches`.
    pub fn coverage(&self) -> Option<String> {
        let part = |it: &Coverage| {
            let missed =
                if it.missed > 0 { format!(" ({} missed)", it.missed) } else { String::new() };
            format!("{} of {}{missed}", it.covered, count(it.total, &it.pattern))
        };
        let parts = Vec::from_iter(self.patterns.as_ref()?.iter().map(part)).join(", ");
        Some(match (self.is_complete(), self.sum(|it| it.missed)) {
            _ if parts.is_empty() => "covered everything: there was no candidate".to_owned(),
            (true, 0) => format!("covered everything: {parts}"),
            (true, _) => format!("covered everything that could be made to act: {parts}"),
            (false, _) => format!("covered {parts}"),
        })
    }

    /// What it did not try, if anything.
    pub(crate) fn caveat(&self) -> Option<String> {
        let all = count(self.sum(|it| it.total), "candidate");
        let parts = [(self.untried(), "not tried"), (self.sum(|it| it.missed), "missed")];
        let parts =
            parts.iter().filter(|it| it.0 > 0).map(|(number, what)| format!("{number} {what}"));
        let parts = Vec::from_iter(parts).join(" and ");
        (!parts.is_empty()).then(|| format!("the hunt had {all}, with {parts}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hunt(covered: usize, missed: usize) -> Hunt {
        let crashes = Coverage { pattern: "crash point".into(), covered, missed, total: 6 };
        Hunt { patterns: Some(vec![crashes]), ..Hunt::default() }
    }

    #[test]
    fn only_what_has_acted_counts_as_covered() {
        assert_eq!(hunt(6, 0).coverage().unwrap(), "covered everything: 6 of 6 crash points");
        assert_eq!(hunt(6, 0).caveat(), None);
        assert_eq!(hunt(3, 1).coverage().unwrap(), "covered 3 of 6 crash points (1 missed)");
        assert_eq!(
            hunt(3, 1).caveat().unwrap(),
            "the hunt had 6 candidates, with 2 not tried and 1 missed"
        );
    }

    #[test]
    fn shards_add_up_and_nights_do_not() {
        for (is_shard, expected) in [(true, "5 of 12"), (false, "3 of 6")] {
            let mut merged = Hunt::default();
            [2, 3].into_iter().for_each(|covered| merged.absorb(&hunt(covered, 0), is_shard));
            assert_eq!(merged.coverage().unwrap(), format!("covered {expected} crash points"));
        }
    }
}
