//! `reinstall`: `up` follows `down` at once, with no `settle` between.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use soakloop_reports::model::Phase;

use crate::provoke::{Effect, Keys, Kind, Parse};
use crate::settings::Problem;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reinstall;

impl Parse for Reinstall {
    const KEYS: &str = "";
    const PHASES: &[Phase] = &[Phase::Down];

    fn parse(_: &Keys) -> Result<Self, Problem> {
        Ok(Self)
    }
}

impl Kind for Reinstall {
    fn effect(&self) -> Effect<'_> {
        Effect::Reinstall
    }

    fn allowance(&self, _: Duration, _: Duration) -> Duration {
        Duration::ZERO
    }
}
