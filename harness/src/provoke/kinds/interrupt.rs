//! `interrupt`: the phase is ended midway, and run again.

use super::prelude::*;
use crate::process::GRACE;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interrupt;

impl Kind for Interrupt {
    const KEYS: &str = "on after";
    const PHASES: &[Phase] = &[Phase::Up, Phase::Down];
    const AFTER: Duration = Duration::from_millis(500);

    fn parse(_: &Keys) -> Checked<Self> {
        Ok(Self)
    }

    fn effect(&self) -> Effect<'_> {
        Effect::StartOver
    }

    fn allowance(&self, after: Duration, timeout: Duration) -> Duration {
        after.min(timeout) + GRACE
    }
}
