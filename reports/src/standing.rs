//! Counts the iterations that began with a fault already there, and so were no trial for it.

use std::collections::{BTreeMap, HashMap};

use crate::model::Fault;

/// A number of judged iterations for each variant.
type Counts = BTreeMap<Option<String>, u64>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Standing {
    loops: BTreeMap<Option<usize>, Loop>,
    /// By signature, the iterations that began with a fault which has gone since.
    ended: HashMap<String, Counts>,
}

#[derive(Clone, Debug, Default)]
struct Loop {
    judged: Counts,
    /// By signature, what `judged` was when the fault came to stay.
    since: HashMap<String, Counts>,
}

impl Loop {
    fn iterations_with<'a>(
        &'a self,
        signature: &str,
    ) -> impl Iterator<Item = (&'a Option<String>, u64)> + use<'a> {
        self.since.get(signature).into_iter().flat_map(|then| {
            self.judged
                .iter()
                .map(|(variant, now)| (variant, now - then.get(variant).unwrap_or(&0)))
        })
    }

    fn add_to(&self, ended: &mut HashMap<String, Counts>, signature: &str) {
        let counts = ended.entry(signature.to_owned()).or_default();
        for (variant, count) in self.iterations_with(signature) {
            *counts.entry(variant.clone()).or_default() += count;
        }
    }
}

impl Standing {
    pub fn update(&mut self, worker: Option<usize>, added: &[String], removed: &[String]) {
        let own = self.loops.entry(worker).or_default();
        for signature in removed {
            own.add_to(&mut self.ended, signature);
            own.since.remove(signature);
        }
        for signature in added {
            own.since.entry(signature.clone()).or_insert_with(|| own.judged.clone());
        }
    }

    pub fn count_judged(&mut self, worker: Option<usize>, variant: Option<String>) {
        *self.loops.entry(worker).or_default().judged.entry(variant).or_default() += 1;
    }

    pub fn signatures(&self, worker: Option<usize>) -> impl Iterator<Item = &String> {
        self.loops.get(&worker).into_iter().flat_map(|own| own.since.keys())
    }

    /// How many judged iterations began with this fault.
    pub fn iterations_with(&self, fault: Fault<'_>) -> u64 {
        let ended = self.ended.get(fault.signature).into_iter().flatten().map(|(of, n)| (of, *n));
        let all =
            ended.chain(self.loops.values().flat_map(|it| it.iterations_with(fault.signature)));
        let is_its = |variant: &Option<String>| {
            fault.variant.is_none() || fault.variant == variant.as_deref()
        };
        all.filter(|(variant, _)| is_its(variant)).map(|(_, count)| count).sum()
    }

    /// Adds those of another run of the same scenario.
    pub fn absorb(&mut self, other: &Self) {
        for (signature, counts) in &other.ended {
            let own = self.ended.entry(signature.clone()).or_default();
            for (variant, count) in counts {
                *own.entry(variant.clone()).or_default() += count;
            }
        }
        for theirs in other.loops.values() {
            theirs.since.keys().for_each(|signature| theirs.add_to(&mut self.ended, signature));
        }
    }
}
