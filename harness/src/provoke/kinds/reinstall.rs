//! `reinstall`: `up` follows `down` at once, with no `settle` between.

use super::prelude::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reinstall;

impl Kind for Reinstall {
    const KEYS: &str = "";
    const PHASES: &[Phase] = &[Phase::Down];

    fn parse(_: &Keys) -> Checked<Self> {
        Ok(Self)
    }

    fn effect(&self) -> Effect<'_> {
        Effect::Reinstall
    }

    fn allowance(&self, _: Duration, _: Duration) -> Duration {
        Duration::ZERO
    }
}
