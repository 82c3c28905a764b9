//! Whoever says what each iteration is.

use std::collections::BTreeMap;
use std::time::Duration;

use soakloop_reports::model::{Finding, IterationOutcome, Phase};

use crate::provoke::{Call, Provocation};

pub trait Planner: Send {
    fn policy(&self) -> Policy;
    /// Says what the iteration that begins is.
    fn plan(&mut self, iteration: u64) -> Plan;
    /// Hears how it went.
    fn review(&mut self, iteration: u64, review: Review) -> Then;
    /// Asked before each iteration. The run's count and duration apply as well.
    fn wants_more(&self) -> bool;
}

/// What a planner needs of the runner throughout.
#[derive(Clone, Copy, Debug, Default)]
pub struct Policy {
    /// Whether every cluster gets a proxy, and not only those that the scenario's tables need one for.
    pub reviews_requests: bool,
    /// Whether `freeze` and `abort` act as `capture`.
    pub never_stops: bool,
    /// Whether an iteration gets no bundle if earlier ones had all of its faults.
    pub captures_first_only: bool,
}

/// One iteration, before it runs.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// Commands get it as `SOAKLOOP_VARIANT`.
    pub variant: Option<String>,
    /// These beat the scenario's own.
    pub variables: BTreeMap<String, String>,
    pub provocations: Vec<Provocation>,
}

/// What an iteration showed.
#[derive(Clone, Debug, Default)]
pub struct Review {
    pub outcome: Option<IterationOutcome>,
    pub findings: Vec<Finding>,
    /// The requests that passed a proxy, each with its phase and its cluster's position.
    pub calls: Vec<(Phase, usize, Call)>,
    pub times: Vec<(Phase, Duration)>,
    /// Whether the world no longer is as `setup` left it.
    pub is_soiled: bool,
}

/// What a planner asks for after an iteration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Then {
    GoOn,
    /// `teardown`, new private clusters, `setup` and a new baseline.
    StartAfresh,
}
