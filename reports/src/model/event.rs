//! The lines of the journal. Every report, and the live output, is a function of these.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{Coverage, Finding, IterationOutcome, Outcome, Phase, Reproduction, Workload};

/// The version of the run directory's format.
pub const FORMAT: u32 = 1;

/// One line of the journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The wall-clock time. Durations come from a monotonic clock and are stated in the events.
    pub at: DateTime<Utc>,
    /// What happened.
    #[serde(flatten)]
    pub event: Event,
}

/// Something that happened in a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// The first line.
    RunStarted {
        /// The value of [`FORMAT`] in the release that wrote the run.
        format: u32,
        /// Tells this run from every other.
        run: String,
        /// The scenario's name.
        scenario: String,
        /// soakloop's version.
        version: String,
        /// The seed of every random choice in the run.
        seed: u64,
        /// Which shard of how many it is, as `2/4`.
        shard: Option<String>,
        /// The most iterations that the run will do.
        iterations: Option<u64>,
        /// The time after which it starts no further iteration.
        duration_s: Option<f64>,
    },
    /// The observed state stopped changing after `setup`, and became the baseline.
    BaselineTaken {
        /// One phrase for each source, such as `cluster main (212 objects of 58 kinds)`.
        observes: Vec<String>,
    },
    /// What is being tested, and on what. Each loop says it before its first iteration.
    Described {
        /// One line for each chart and each cluster, such as `chart: web 1.2.0`.
        subject: Vec<String>,
        /// The variants that the run takes in turn.
        variants: Vec<String>,
    },
    /// The faults that a loop's iterations begin with have changed. They cannot show those again.
    Standing {
        /// The loop, as in [`Self::IterationStarted`].
        worker: Option<usize>,
        /// The signatures of faults that have stayed.
        added: Vec<String>,
        /// Those of faults that have gone.
        removed: Vec<String>,
    },
    /// An iteration began.
    IterationStarted {
        /// Its number, from 1.
        number: u64,
        /// The loop that runs it, from 1, in a run that has several.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        worker: Option<usize>,
        /// Its variant, in a run that has any.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        variant: Option<String>,
    },
    /// An iteration is to be provoked. This comes before its first phase.
    Provoked {
        /// The iteration.
        iteration: u64,
        /// Each provocation with all its settings.
        provocations: Vec<String>,
    },
    /// Some of an iteration's provocations matched nothing. This comes just before its end.
    Missed {
        /// The iteration.
        iteration: u64,
        /// Those, as [`Self::Provoked`] has them.
        provocations: Vec<String>,
    },
    /// A hunt has written a reproduction, or written it anew.
    Reproduced(Reproduction),
    /// A hunt has listed its candidates, or is done with more of them.
    Covered {
        /// How it stands.
        patterns: Vec<Coverage>,
        /// How many it has dropped, because they cannot change the outcome.
        dropped: usize,
        /// The ids of those that it is newly done with, each with whether it acted.
        done: Vec<(u64, bool)>,
    },
    /// A phase began.
    PhaseStarted {
        /// The iteration; absent for `setup` and `teardown`.
        iteration: Option<u64>,
        /// The phase.
        phase: Phase,
        /// Its median so far.
        usual_s: Option<f64>,
        /// The time at which it becomes `slow`.
        slow_s: Option<f64>,
        /// Set while a slow limit is wanted but not yet learned: how many more samples that takes.
        learning: Option<u32>,
    },
    /// A step of a phase that is written as a list of steps ended.
    StepEnded {
        /// The iteration.
        iteration: Option<u64>,
        /// The phase.
        phase: Phase,
        /// The step's name, unique in its phase.
        step: String,
        /// How long it took.
        seconds: f64,
        /// How it ended.
        outcome: Outcome,
    },
    /// A phase ended.
    PhaseEnded {
        /// The iteration.
        iteration: Option<u64>,
        /// The phase.
        phase: Phase,
        /// How long it took. For a `settle` that ended well, the time until the world was clean.
        seconds: f64,
        /// How it ended.
        outcome: Outcome,
    },
    /// The gauges were read, after `settle`.
    Measured {
        /// The iteration.
        iteration: u64,
        /// Each gauge's value.
        gauges: BTreeMap<String, f64>,
    },
    /// A finding was raised.
    Found {
        /// The finding.
        finding: Box<Finding>,
    },
    /// `down` failed for lack of what `up` did not install, which is part of the failure of `up`.
    Folded {
        /// The iteration.
        iteration: u64,
        /// What would have been the finding about `down`.
        finding: Box<Finding>,
    },
    /// An iteration ended. One that a freeze or a signal cut short ends too.
    IterationEnded {
        /// Its number.
        number: u64,
        /// How long it took.
        seconds: f64,
        /// How it ended.
        outcome: IterationOutcome,
    },
    /// A bundle is complete.
    BundleWritten {
        /// Its path from the run directory.
        path: String,
        /// The iteration that it shows. Earlier releases did not say.
        iteration: Option<u64>,
        /// Whether it shows why the run ended, which keeps it whatever the disk budget.
        #[serde(default)]
        pinned: bool,
    },
    /// A bundle is deleted, to keep the run's bundles within their disk budget.
    BundleLeftOut {
        /// Its path from the run directory.
        path: String,
        /// The budget.
        budget_mib: u32,
    },
    /// The run has simulated nodes. This comes again whenever they stand in for something new.
    Simulated {
        /// The workloads that no earlier line accounts for.
        workloads: Vec<Workload>,
    },
    /// Something else that the run did not try.
    Caveat {
        /// One sentence.
        text: String,
    },
    /// Something that the user should know, with no effect on the verdict.
    Note {
        /// What to say.
        text: String,
    },
    /// soakloop could not do its part, so the verdict is at best `unknown`.
    Trouble {
        /// What went wrong.
        text: String,
    },
    /// A signal ended the loop; only cleaning up follows. From here on the run has a verdict.
    Interrupted,
    /// A freeze has begun. This comes before any lock is asked for.
    Freezing {
        /// The contexts of the clusters that may refuse writes from here on.
        locking: Vec<String>,
    },
    /// The loop ended in a freeze. From here on the run has a verdict.
    Frozen {
        /// The contexts of the clusters that refuse writes.
        locked: Vec<String>,
        /// One sentence for each cluster that does not, saying why.
        unlocked: Vec<String>,
    },
    /// A run that was frozen or killed goes on. It has no verdict again until it ends.
    Resumed {
        /// The most iterations that the whole run will do.
        iterations: Option<u64>,
        /// Its duration.
        duration_s: Option<f64>,
    },
    /// The run is over: the loop ended with no freeze, or `thaw` or `stop` released it.
    Finished,
}
