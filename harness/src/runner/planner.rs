//! Whoever says what each iteration is.

use std::sync::Arc;
use std::time::Duration;

use soakloop_reports::model::{Finding, IterationOutcome, Phase};

use crate::provoke::{Call, Provocation};
use crate::scenario::{Scenario, Variant};
use crate::steps::Phases;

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
    pub variant: Option<Arc<Variant>>,
    pub provocations: Vec<Provocation>,
    /// What the world after its `test` is used for, if anything.
    pub role: Option<Role>,
}

impl Role {
    /// So many references show what varies by itself.
    pub const REFERENCES: u32 = 2;
}

impl Plan {
    pub fn variant_name(&self) -> Option<&str> {
        self.variant.as_ref().map(|variant| variant.name.as_str())
    }

    pub fn phases<'a>(&'a self, scenario: &'a Scenario) -> &'a Arc<Phases> {
        self.variant.as_ref().map_or(&scenario.phases, |variant| &variant.phases)
    }
}

/// An iteration's part in finding what `differs`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Others are compared with it.
    Reference,
    /// It is compared once it holds still.
    Compared,
    /// It is compared, and has all of the `[settle]` timeout to get over its provocations.
    Disturbed,
    /// It is compared at once, so that `down` is not put off. What differs is only a suspicion.
    Glimpsed,
}

/// What an iteration showed.
#[derive(Clone, Debug, Default)]
pub struct Review {
    pub outcome: Option<IterationOutcome>,
    pub findings: Vec<Finding>,
    /// The requests that passed a proxy, each with its phase and its cluster's position.
    pub calls: Vec<(Phase, usize, Call)>,
    pub times: Vec<(Phase, Duration)>,
    /// The signatures of what differed in an iteration that was [`Role::Glimpsed`].
    pub suspicions: Vec<String>,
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
