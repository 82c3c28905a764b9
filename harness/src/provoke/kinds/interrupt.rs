//! `interrupt`: the phase is ended midway, and run again.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use soakloop_reports::model::Phase;

use crate::process::GRACE;
use crate::provoke::{Effect, Keys, Kind, Parse};
use crate::settings::Problem;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interrupt;

impl Parse for Interrupt {
    const KEYS: &str = "after";
    const PHASES: &[Phase] = &[Phase::Up, Phase::Down];
    const AFTER: Duration = Duration::from_millis(500);

    fn parse(_: &Keys) -> Result<Self, Problem> {
        Ok(Self)
    }
}

impl Kind for Interrupt {
    fn effect(&self) -> Effect<'_> {
        Effect::StartOver
    }

    fn allowance(&self, after: Duration, timeout: Duration) -> Duration {
        after.min(timeout) + GRACE
    }
}
