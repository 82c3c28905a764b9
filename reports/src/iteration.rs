//! One row of the per-iteration table, put together from its events.

use std::collections::BTreeSet;

use chrono::{DateTime, SecondsFormat, Utc};
use serde::{Serialize, Serializer};

use crate::model::{FindingType, IterationOutcome, Outcome, Phase};
use crate::timings::Key;

/// An iteration, as `result.json` has it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Iteration {
    /// Its number, from 1.
    pub number: u64,
    /// Its variant, in a run that has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
    /// When it began.
    #[serde(serialize_with = "as_timestamp")]
    pub started_at: DateTime<Utc>,
    /// How long it took.
    #[serde(serialize_with = "as_rounded")]
    pub seconds: f64,
    /// How it ended.
    pub outcome: IterationOutcome,
    /// The phases that ran, in their order.
    pub phases: Vec<PhaseTime>,
    /// The loop that ran it, in a run that has several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker: Option<usize>,
    /// What was done to it on purpose.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub provocations: Vec<String>,
    /// Those of them that matched nothing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missed: Vec<String>,
    /// The types of its findings.
    #[serde(skip)]
    pub found: BTreeSet<FindingType>,
}

impl Iteration {
    /// One of its phases, if that ran. A reinstall runs them twice, and the later one is returned.
    pub fn phase(&self, phase: Phase) -> Option<&PhaseTime> {
        self.phases.iter().rfind(|time| time.name == phase)
    }

    /// Its durations that belong in a series.
    pub fn samples<'a>(&'a self, key: Key<'a>) -> impl Iterator<Item = f64> + 'a {
        let is_alike =
            key.provoked != self.provocations.is_empty() && key.variant == self.variant.as_deref();
        let times = self.phases.iter().filter(move |time| is_alike && time.name == key.phase);
        let all = times.flat_map(move |time| {
            let steps = time.steps.iter().filter(move |step| Some(&*step.name) == key.step);
            let whole = key.step.is_none().then_some((time.seconds, time.outcome));
            whole.into_iter().chain(steps.map(|step| (step.seconds, step.outcome)))
        });
        all.filter(|(_, outcome)| *outcome == Outcome::Ok).map(|(seconds, _)| seconds)
    }
}

/// One execution of a phase.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PhaseTime {
    /// The phase.
    pub name: Phase,
    /// How long it took.
    #[serde(serialize_with = "as_rounded")]
    pub seconds: f64,
    /// How it ended.
    pub outcome: Outcome,
    /// When it began.
    #[serde(skip)]
    pub started_at: DateTime<Utc>,
    /// Its steps, if it is written as a list of them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<StepTime>,
}

/// One execution of a step.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct StepTime {
    /// The step's name.
    pub name: String,
    /// How long it took.
    #[serde(serialize_with = "as_rounded")]
    pub seconds: f64,
    /// How it ended.
    pub outcome: Outcome,
}

/// The phases of an iteration that has not ended, or those outside any iteration.
#[derive(Clone, Debug, Default)]
pub(crate) struct Phases {
    pub ended: Vec<PhaseTime>,
    pub running: Option<(Phase, DateTime<Utc>)>,
    pub steps: Vec<StepTime>,
}

impl Phases {
    pub fn end(&mut self, name: Phase, seconds: f64, outcome: Outcome) {
        let started_at = self.running.take().map(|(_, since)| since).unwrap_or_default();
        let steps = std::mem::take(&mut self.steps);
        self.ended.push(PhaseTime { name, seconds, outcome, started_at, steps });
    }
}

/// An iteration that has begun.
#[derive(Clone, Debug)]
pub(crate) struct OpenIteration {
    pub number: u64,
    pub variant: Option<String>,
    pub started_at: DateTime<Utc>,
    pub phases: Phases,
    pub worker: Option<usize>,
    pub provocations: Vec<String>,
    pub missed: Vec<String>,
    pub found: BTreeSet<FindingType>,
}

impl OpenIteration {
    pub fn new(number: u64, started_at: DateTime<Utc>, worker: Option<usize>) -> Self {
        let (variant, phases, provocations, missed, found) = Default::default();
        Self { number, variant, started_at, phases, worker, provocations, missed, found }
    }

    /// Ends the phase that is still running, if there is one, as interrupted.
    pub fn cut_off(&mut self, now: DateTime<Utc>) {
        if let Some((phase, since)) = self.phases.running {
            self.phases.end(phase, seconds_between(since, now), Outcome::Interrupted);
        }
    }

    /// Ends the iteration at `now`.
    pub fn end(mut self, now: DateTime<Utc>, seconds: f64, outcome: IterationOutcome) -> Iteration {
        self.cut_off(now);
        let Self { number, variant, started_at, phases, worker, provocations, missed, found } =
            self;
        let phases = phases.ended;
        Iteration {
            number,
            variant,
            started_at,
            seconds,
            outcome,
            phases,
            worker,
            provocations,
            missed,
            found,
        }
    }

    /// The iteration as it would be if it were interrupted at `now`.
    pub fn interrupted(&self, now: DateTime<Utc>) -> Iteration {
        self.clone().end(now, seconds_between(self.started_at, now), IterationOutcome::Interrupted)
    }
}

/// The wall clock can step back, so the result is held at zero.
pub(crate) fn seconds_between(from: DateTime<Utc>, to: DateTime<Utc>) -> f64 {
    (to - from).as_seconds_f64().max(0.0)
}

/// The form that times take in every report. Whole seconds are all that `jq`'s `fromdate` reads.
pub(crate) fn timestamp(at: DateTime<Utc>) -> String {
    at.to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// Rounds seconds to microseconds, the resolution of the histograms.
pub(crate) fn rounded(seconds: f64) -> f64 {
    (seconds * 1e6).round() / 1e6
}

fn as_timestamp<S: Serializer>(at: &DateTime<Utc>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&timestamp(*at))
}

fn as_rounded<S: Serializer>(seconds: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(rounded(*seconds))
}
