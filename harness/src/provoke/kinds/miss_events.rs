//! `miss-events`: a watch stalls and then expires, so that its client learns only the end state.

use super::prelude::*;
use crate::provoke::keys::LONGEST;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MissEvents {
    #[serde(flatten)]
    pub target: Target,
    pub skip: u32,
    pub time: Duration,
}

impl Kind for MissEvents {
    const KEYS: &str = "cluster client sender resource namespace on after skip time";
    const LASTS: bool = true;

    fn parse(keys: &Keys) -> Checked<Self> {
        Ok(Self { target: keys.target()?, skip: keys.skip()?, time: keys.time_or(1)? })
    }

    fn effect(&self) -> Effect<'_> {
        Effect::MissEvents { target: &self.target, skip: self.skip, time: self.time }
    }

    fn allowance(&self, _: Duration, _: Duration) -> Duration {
        LONGEST
    }

    fn times(&mut self) -> Vec<&mut Duration> {
        vec![&mut self.time]
    }
}
