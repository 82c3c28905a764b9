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
    /// By shard, as `2/4`. Empty until the candidates are listed.
    shards: BTreeMap<String, Vec<Coverage>>,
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

    /// A shard's latest word stands. So does the latest way of dividing the candidates.
    pub(crate) fn cover(&mut self, shard: Option<&str>, patterns: &[Coverage]) {
        let shard = shard.unwrap_or("1/1");
        self.shards.retain(|other, _| count_in(other) == count_in(shard));
        self.shards.insert(shard.into(), patterns.into());
    }

    pub(crate) fn absorb(&mut self, other: &Self) {
        for (shard, patterns) in &other.shards {
            self.cover(Some(shard), patterns);
            self.dropped = other.dropped;
        }
    }

    /// Of all its shards. Absent until the candidates are listed.
    pub fn patterns(&self) -> Option<Vec<Coverage>> {
        let mut all = Vec::<Coverage>::new();
        for one in self.shards.values().flatten() {
            match all.iter_mut().find(|it| it.pattern == one.pattern) {
                Some(sum) => {
                    sum.covered = sum.covered.saturating_add(one.covered);
                    sum.missed = sum.missed.saturating_add(one.missed);
                    sum.total = sum.total.saturating_add(one.total);
                }
                None => all.push(one.clone()),
            }
        }
        (!self.shards.is_empty()).then_some(all)
    }

    fn sum(&self, part: fn(&Coverage) -> usize) -> usize {
        self.shards.values().flatten().map(part).fold(0, usize::saturating_add)
    }

    fn untried(&self) -> usize {
        self.sum(|it| it.total)
            .saturating_sub(self.sum(|it| it.covered).saturating_add(self.sum(|it| it.missed)))
    }

    /// Whether no candidate is left to try, in any shard.
    pub fn is_complete(&self) -> bool {
        let count = self.shards.keys().next().and_then(|it| count_in(it));
        count == Some(self.shards.len()) && self.untried() == 0
    }

    /// `covered 41 of 60 crash points, 6 of 6 stale caches`.
    pub fn coverage(&self) -> Option<String> {
        let part = |it: &Coverage| {
            let missed =
                if it.missed > 0 { format!(" ({} missed)", it.missed) } else { String::new() };
            format!("{} of {}{missed}", it.covered, count(it.total, &it.pattern))
        };
        let parts = Vec::from_iter(self.patterns()?.iter().map(part)).join(", ");
        Some(match (self.is_complete(), self.sum(|it| it.missed)) {
            _ if parts.is_empty() => "there was no candidate to cover".to_owned(),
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

fn count_in(shard: &str) -> Option<usize> {
    shard.split_once('/')?.1.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shard(name: &str, covered: usize, missed: usize) -> Hunt {
        let mut hunt = Hunt::default();
        hunt.cover(
            Some(name),
            &[Coverage { pattern: "crash point".into(), covered, missed, total: 6 }],
        );
        hunt
    }

    fn hunt(covered: usize, missed: usize) -> Hunt {
        shard("1/1", covered, missed)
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
    fn shards_add_up_and_nights_do_not_and_only_all_shards_are_everything() {
        for (names, expected) in [
            (["1/2", "2/2"], "covered everything: 12 of 12"),
            (["1/1", "1/1"], "covered everything: 6 of 6"),
            (["1/2", "1/2"], "covered 6 of 6"),
            (["1/3", "2/3"], "covered 12 of 12"),
        ] {
            let mut merged = Hunt::default();
            names.into_iter().for_each(|name| merged.absorb(&shard(name, 6, 0)));
            assert_eq!(merged.coverage().unwrap(), format!("{expected} crash points"));
        }
    }
}
