//! The totals that are kept apart for each variant.

use std::collections::{BTreeMap, VecDeque};

use crate::model::{IterationOutcome, Phase};
use crate::timings::{Key, Series, Timings};

/// As many as keep their history.
const PASSED_KEPT: usize = 5;

/// By name. The iterations of a run that has no variants are under the empty one.
#[derive(Clone, Debug, Default)]
pub(crate) struct Variants(BTreeMap<String, Totals>);

#[derive(Clone, Debug, Default)]
pub(crate) struct Totals {
    pub outcomes: BTreeMap<IterationOutcome, u64>,
    /// By whether the iterations were provoked, and by phase.
    pub timings: BTreeMap<(bool, Phase), Timings>,
    /// The latest slow limit of each phase that had one.
    pub slow_limits: BTreeMap<Phase, f64>,
    /// How many of the latest iterations passed in a row.
    pub streak: u64,
    /// The latest iterations that passed, the oldest first.
    pub passed: VecDeque<u64>,
}

impl Totals {
    /// How many iterations have passed or failed.
    pub fn judged(&self) -> u64 {
        let count = |outcome| self.outcomes.get(&outcome).copied().unwrap_or(0);
        count(IterationOutcome::Ok) + count(IterationOutcome::Anomaly)
    }

    pub fn add_passed(&mut self, number: u64) {
        self.passed.push_back(number);
        self.passed.drain(..self.passed.len().saturating_sub(PASSED_KEPT));
    }
}

impl Variants {
    pub fn get(&self, variant: Option<&str>) -> Option<&Totals> {
        self.0.get(variant.unwrap_or_default())
    }

    pub fn entry(&mut self, variant: Option<&str>) -> &mut Totals {
        self.0.entry(variant.unwrap_or_default().to_owned()).or_default()
    }

    pub fn all(&self) -> impl Iterator<Item = (Option<&str>, &Totals)> {
        self.0.iter().map(|(name, totals)| (Some(&**name).filter(|it| !it.is_empty()), totals))
    }

    pub fn named(&self) -> impl Iterator<Item = (&str, &Totals)> {
        self.all().filter_map(|(name, totals)| Some((name?, totals)))
    }

    /// For each variant, the phases of unprovoked iterations and then those of provoked ones.
    pub fn series(&self) -> impl Iterator<Item = Series<'_>> {
        self.all().flat_map(|(variant, totals)| {
            totals.timings.iter().map(move |(&(provoked, phase), timings)| Series {
                key: Key { variant, phase, step: None, provoked },
                timings,
            })
        })
    }

    /// The unprovoked times of all variants together.
    pub fn pooled(&self) -> BTreeMap<Phase, Timings> {
        let mut pooled = BTreeMap::<Phase, Timings>::new();
        for Series { key, timings } in self.series().filter(|it| !it.key.provoked) {
            pooled.entry(key.phase).or_default().add(timings);
        }
        pooled
    }

    /// Adds those of another run of the same scenario.
    pub fn absorb(&mut self, other: &Self) {
        for (variant, theirs) in other.all() {
            let own = self.entry(variant);
            for (outcome, count) in &theirs.outcomes {
                *own.outcomes.entry(*outcome).or_default() += count;
            }
            for (key, timings) in &theirs.timings {
                own.timings.entry(*key).or_default().add(timings);
            }
            own.slow_limits.extend(&theirs.slow_limits);
        }
    }
}
