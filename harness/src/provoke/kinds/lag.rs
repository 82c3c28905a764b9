//! `lag`: the events of watches arrive late.

use super::prelude::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lag {
    #[serde(flatten)]
    pub target: Target,
    pub time: Duration,
}

impl Kind for Lag {
    const KEYS: &str = "cluster client sender resource namespace on after time";

    fn parse(keys: &Keys) -> Checked<Self> {
        Ok(Self { target: keys.target()?, time: keys.time_or(1)? })
    }

    fn effect(&self) -> Effect<'_> {
        Effect::LagWatches(&self.target, self.time)
    }

    fn allowance(&self, _: Duration, _: Duration) -> Duration {
        // A phase may wait for a chain of reactions, each of which lags.
        self.time * 10
    }

    fn times(&mut self) -> Vec<&mut Duration> {
        vec![&mut self.time]
    }
}
