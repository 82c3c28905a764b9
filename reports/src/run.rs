//! A whole run in memory: what every renderer is a function of.

use std::collections::BTreeMap;
use std::path::Path;

use chrono::{DateTime, Utc};

use crate::iteration::Iteration;
use crate::journal::{self, Error};
use crate::merge::Part;
use crate::model::{Entry, Event, Outcome, Phase};
use crate::tally::Tally;
use crate::timings::Timings;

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
    /// The timings of steps, by phase and by whether they were provoked, in the order in which they run.
    pub(crate) steps: BTreeMap<(Phase, bool), Vec<(String, Timings)>>,
}

/// Names the durations of a phase, or of one of its steps, each time that it ended well.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key<'a> {
    /// The phase.
    pub phase: Phase,
    /// The step; absent for the phase as a whole.
    pub step: Option<&'a str>,
    /// Whether they are those of provoked iterations, or of calm ones.
    pub provoked: bool,
}

impl std::fmt::Display for Key<'_> {
    /// `up`, `up / helm` or `up (provoked)`.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let step = self.step.map(|step| format!(" / {step}")).unwrap_or_default();
        write!(f, "{}{step}{}", self.phase, if self.provoked { " (provoked)" } else { "" })
    }
}

/// A distribution of durations.
#[derive(Clone, Copy, Debug)]
pub struct Series<'a> {
    /// Of what.
    pub key: Key<'a>,
    /// The distribution.
    pub timings: &'a Timings,
}

impl Tally {
    /// The phases of calm iterations, then those of provoked ones.
    pub fn series(&self) -> impl Iterator<Item = Series<'_>> {
        [(false, &self.timings), (true, &self.provoked_timings)].into_iter().flat_map(
            |(provoked, all)| {
                all.iter().map(move |(&phase, timings)| Series {
                    key: Key { phase, step: None, provoked },
                    timings,
                })
            },
        )
    }
}

impl Run {
    /// Reads the journal in a run directory.
    pub fn load(dir: &Path) -> Result<Self, Error> {
        journal::read(dir)?.collect()
    }

    /// Each phase, followed by its steps.
    pub fn series(&self) -> Vec<Series<'_>> {
        let mut all: Vec<_> = self.tally.series().collect();
        for (&(phase, provoked), steps) in &self.steps {
            all.extend(steps.iter().map(|(name, timings)| Series {
                key: Key { phase, step: Some(name), provoked },
                timings,
            }));
        }
        all.sort_by_key(|series| (series.key.provoked, series.key.phase));
        all
    }

    /// The highest number of any iteration that has begun.
    pub fn highest_number(&self) -> u64 {
        let numbers = self.iterations.iter().map(|iteration| iteration.number);
        numbers.chain(self.tally.open.keys().copied()).max().unwrap_or(0)
    }

    /// The durations in one of [`Self::series`].
    pub fn samples(&self, key: Key) -> Vec<f64> {
        self.iterations.iter().flat_map(|iteration| iteration.samples(key)).collect()
    }

    pub(crate) fn with_steps(mut self) -> Self {
        for iteration in &self.iterations {
            let steps = iteration
                .phases
                .iter()
                .flat_map(|phase| phase.steps.iter().map(|step| (phase.name, step)));
            for (phase, step) in steps.filter(|(_, step)| step.outcome == Outcome::Ok) {
                let known =
                    self.steps.entry((phase, !iteration.provocations.is_empty())).or_default();
                let at =
                    known.iter().position(|(name, _)| *name == step.name).unwrap_or_else(|| {
                        known.push((step.name.clone(), Timings::default()));
                        known.len() - 1
                    });
                known[at].1.record(step.seconds);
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
            match entry.event {
                Event::Found { .. } => run.found_at.push(entry.at),
                Event::Measured { iteration, gauges } => {
                    for (name, value) in gauges {
                        run.gauges.entry(name).or_default().push((iteration, value));
                    }
                }
                _ => {}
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
