//! A whole run in memory: what every renderer is a function of.

use std::collections::BTreeMap;
use std::path::Path;

use crate::iteration::Iteration;
use crate::journal::{self, Error};
use crate::model::{Entry, Outcome, Phase};
use crate::tally::Tally;
use crate::timings::Timings;

/// A run, whether it is finished, frozen, still going or killed.
#[derive(Clone, Debug)]
pub struct Run {
    /// Its totals, findings and verdict.
    pub tally: Tally,
    /// Its iterations, in the order in which they ended.
    pub iterations: Vec<Iteration>,
    /// The timings of each phase's steps, in the order in which the steps run.
    steps: BTreeMap<Phase, Vec<(String, Timings)>>,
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
}

impl FromIterator<Entry> for Run {
    fn from_iter<I: IntoIterator<Item = Entry>>(entries: I) -> Self {
        let mut tally = Tally::default();
        let mut iterations: Vec<_> =
            entries.into_iter().filter_map(|entry| tally.advance(&entry)).collect();
        iterations.extend(tally.cut_short());
        Self { steps: step_timings(&iterations), tally, iterations }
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
