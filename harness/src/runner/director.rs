//! Whoever decides how each iteration is provoked.

use std::time::Duration;

use soakloop_reports::model::{Finding, IterationOutcome, Phase};

use crate::provoke::proxy::Call;
use crate::scenario::Provocation;

/// What an iteration showed.
#[derive(Clone, Debug, Default)]
pub struct Review {
    pub outcome: Option<IterationOutcome>,
    pub findings: Vec<Finding>,
    /// The requests that passed a proxy, each with its phase and its cluster's position.
    pub calls: Vec<(Phase, usize, Call)>,
    pub times: Vec<(Phase, Duration)>,
}

/// Takes the place of the scenario's own `[[provoke]]` tables, and of its freezes.
pub trait Director: Send {
    /// The provocations of the iteration that begins.
    fn plan(&mut self, iteration: u64) -> Vec<Provocation>;
    /// Hears how it went.
    fn review(&mut self, iteration: u64, review: Review);
    fn wants_more(&self) -> bool;
}
