//! A whole run in memory: what every renderer is a function of.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use chrono::{DateTime, Utc};

use crate::iteration::Iteration;
use crate::journal::{self, Error};
use crate::model::{Entry, Event, Outcome, Phase};
use crate::tally::Tally;
pub use crate::timings::Key;
use crate::timings::{Series, Timings};

/// A run, whether it is finished, frozen, still going or killed.
#[derive(Clone, Debug, Default)]
pub struct Run {
    /// Its totals, findings and verdict.
    pub tally: Tally,
    /// Its iterations, in the order in which they ended.
    pub iterations: Vec<Iteration>,
    /// Each gauge's values, with their iterations.
    pub gauges: BTreeMap<String, Vec<(u64, f64)>>,
    /// The runs that it was merged from.
    pub parts: Vec<Part>,
    /// When each finding was raised.
    pub(crate) found_at: Vec<DateTime<Utc>>,
    /// The timings of steps, in the order in which they run.
    pub(crate) steps: BTreeMap<StepsOf, Vec<(String, Timings)>>,
}

/// A variant, a phase, and whether the iterations were provoked.
type StepsOf = (Option<String>, Phase, bool);

/// One of the runs that a merged run is made of.
#[derive(Clone, Debug)]
pub struct Part {
    /// Its run directory.
    pub dir: PathBuf,
    /// Its own totals, with its own numbers.
    pub tally: Tally,
    /// What is added to its iterations' numbers.
    pub offset: u64,
    /// The numbers that they have then.
    pub numbers: RangeInclusive<u64>,
}

impl Run {
    /// Reads the journal in a run directory.
    pub fn load(dir: &Path) -> Result<Self, Error> {
        journal::read(dir)?.collect()
    }

    /// Each phase, followed by its steps.
    pub fn series(&self) -> Vec<Series<'_>> {
        let mut all: Vec<_> = self.tally.variants.series().collect();
        for ((variant, phase, provoked), steps) in &self.steps {
            let (variant, phase, provoked) = (variant.as_deref(), *phase, *provoked);
            all.extend(steps.iter().map(|(name, timings)| Series {
                key: Key { variant, phase, step: Some(name), provoked },
                timings,
            }));
        }
        all.sort_by_key(|series| (series.key.variant, series.key.provoked, series.key.phase));
        all
    }

    /// The highest number of any iteration that has begun.
    pub fn highest_number(&self) -> u64 {
        let numbers = self.iterations.iter().map(|iteration| iteration.number);
        numbers.chain(self.tally.open.keys().copied()).max().unwrap_or(0)
    }

    /// The variant of an iteration that has begun.
    pub fn variant_of(&self, number: u64) -> Option<&str> {
        let ended = self.iterations.iter().find(|it| it.number == number).map(|it| &it.variant);
        ended.or(self.tally.open.get(&number).map(|it| &it.variant))?.as_deref()
    }

    /// The durations in one of [`Self::series`].
    pub fn samples(&self, key: Key) -> Vec<f64> {
        self.iterations.iter().flat_map(|iteration| iteration.samples(key)).collect()
    }

    pub(crate) fn with_steps(mut self) -> Self {
        for iteration in &self.iterations {
            for phase in &iteration.phases {
                for step in phase.steps.iter().filter(|step| step.outcome == Outcome::Ok) {
                    let provoked = !iteration.provocations.is_empty();
                    let all = self
                        .steps
                        .entry((iteration.variant.clone(), phase.name, provoked))
                        .or_default();
                    let at =
                        all.iter().position(|(name, _)| *name == step.name).unwrap_or_else(|| {
                            all.push((step.name.clone(), Timings::default()));
                            all.len() - 1
                        });
                    all[at].1.record(step.seconds);
                }
            }
        }
        self
    }
}

impl FromIterator<Entry> for Run {
    fn from_iter<I: IntoIterator<Item = Entry>>(entries: I) -> Self {
        let mut run = Self::default();
        for entry in entries {
            run.iterations.extend(run.tally.advance(&entry));
            if let Event::Found { .. } = entry.event {
                run.found_at.push(entry.at);
            } else if let Event::Measured { iteration, gauges } = entry.event {
                for (name, value) in gauges {
                    run.gauges.entry(name).or_default().push((iteration, value));
                }
            }
        }
        run.iterations.extend(run.tally.cut_short());
        run.with_steps()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::script::Script;

    #[test]
    fn only_what_ended_well_is_timed() {
        let run = Script::new().passing(2).begin().phase(Phase::Up, 900.0, Outcome::Timeout).run();
        let series: Vec<_> = run
            .series()
            .iter()
            .map(|s| (s.key.phase.name(), s.key.step, s.timings.count()))
            .collect();
        let expected = [
            ("up", None, 2),
            ("test", None, 2),
            ("test", Some("ready"), 2),
            ("down", None, 2),
            ("settle", None, 2),
        ];
        assert_eq!(series, expected);
    }
}
