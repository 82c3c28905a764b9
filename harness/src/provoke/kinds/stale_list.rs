//! `stale-list`: a list that allows a stale answer gets one, as from an API server that is behind.

use super::prelude::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StaleList {
    #[serde(flatten)]
    pub target: Target,
    /// How many of the iteration's changes the answer has.
    pub skip: u32,
    /// How long the watch that follows takes to catch up.
    pub time: Duration,
}

impl Kind for StaleList {
    const KEYS: &str = "cluster client sender resource namespace on after skip time";
    const LASTS: bool = true;

    fn parse(keys: &Keys) -> Checked<Self> {
        if keys.raw.resource.is_none() {
            return Err(keys.lacks("`resource`"));
        }
        Ok(Self { target: keys.target()?, skip: keys.skip()?, time: keys.time_or(1)? })
    }

    fn effect(&self) -> Effect<'_> {
        Effect::StaleList { target: &self.target, skip: self.skip, time: self.time }
    }

    fn allowance(&self, _: Duration, _: Duration) -> Duration {
        self.time
    }

    fn times(&mut self) -> Vec<&mut Duration> {
        vec![&mut self.time]
    }
}
