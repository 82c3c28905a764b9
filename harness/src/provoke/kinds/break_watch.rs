//! `break-watch`: open watches end, and their clients must open them again.

use super::prelude::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BreakWatch {
    #[serde(flatten)]
    pub target: Target,
}

impl Kind for BreakWatch {
    const KEYS: &str = "cluster client sender resource namespace on after";

    fn parse(keys: &Keys) -> Checked<Self> {
        keys.target().map(|target| Self { target })
    }

    fn effect(&self) -> Effect<'_> {
        Effect::BreakWatches(&self.target)
    }

    fn allowance(&self, _: Duration, _: Duration) -> Duration {
        RESTART
    }
}
