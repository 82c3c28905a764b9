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
    /// The timings of each phase's steps, in the order in which the steps run.
    pub(crate) steps: BTreeMap<Phase, Vec<(String, Timings)>>,
}

/// The durations of a phase, or of one of its steps, each time that it ended well.
#[derive(Clone, Copy, Debug)]
pub struct Series<'a> {
    /// The phase.
    pub phase: Phase,
    /// The step; absent for the phase as a whole.
    pub step: Option<&'a str>,
    /// The distribution.
    pub timings: &'a Timings,
}

impl Run {
    /// Reads the journal in a run directory.
    pub fn load(dir: &Path) -> Result<Self, Error> {
        journal::read(dir)?.collect()
    }

    /// Each phase, followed by its steps.
    pub fn series(&self) -> Vec<Series<'_>> {
        let phases = self.tally.timings.iter();
        let mut all: Vec<_> =
            phases.map(|(&phase, timings)| Series { phase, step: None, timings }).collect();
        for (&phase, steps) in &self.steps {
            all.extend(steps.iter().map(|(name, timings)| Series {
                phase,
                step: Some(name),
                timings,
            }));
        }
        all.sort_by_key(|series| series.phase);
        all
    }

    /// The durations in one of [`Self::series`].
    pub fn samples(&self, phase: Phase, step: Option<&str>) -> Vec<f64> {
        self.iterations.iter().filter_map(|iteration| iteration.sample(phase, step)).collect()
    }

    pub(crate) fn with_steps(self) -> Self {
        Self { steps: step_timings(&self.iterations), ..self }
    }
}

impl Series<'_> {
    /// `up`, or `up / helm`.
    pub fn name(&self) -> String {
        self.step.map_or(self.phase.to_string(), |step| format!("{} / {step}", self.phase))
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

fn step_timings(iterations: &[Iteration]) -> BTreeMap<Phase, Vec<(String, Timings)>> {
    let mut all = BTreeMap::<_, Vec<(String, Timings)>>::new();
    for phase in iterations.iter().flat_map(|iteration| &iteration.phases) {
        for step in phase.steps.iter().filter(|step| step.outcome == Outcome::Ok) {
            let steps = all.entry(phase.name).or_default();
            if let Some((_, timings)) = steps.iter_mut().find(|(name, _)| *name == step.name) {
                timings.record(step.seconds);
            } else {
                let mut timings = Timings::default();
                timings.record(step.seconds);
                steps.push((step.name.clone(), timings));
            }
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::script::Script;

    #[test]
    fn only_what_ended_well_is_timed() {
        let run = Script::new().passing(2).begin().phase(Phase::Up, 900.0, Outcome::Timeout).run();
        let series: Vec<_> =
            run.series().iter().map(|s| (s.phase.name(), s.step, s.timings.count())).collect();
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
