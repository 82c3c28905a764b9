//! `delay`: requests reach the API server late.

use tokio::sync::watch::Receiver;

use super::prelude::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delay {
    #[serde(flatten)]
    pub target: Target,
    pub time: Duration,
    pub count: u32,
}

impl Kind for Delay {
    const KEYS: &str = "cluster client sender verb resource namespace name on after time count";

    fn parse(keys: &Keys) -> Checked<Self> {
        Ok(Self { target: keys.target()?, time: keys.time_or(1)?, count: keys.count_or(10)? })
    }

    fn effect(&self) -> Effect<'_> {
        Effect::OnRequests(self)
    }

    fn allowance(&self, _: Duration, _: Duration) -> Duration {
        self.time * self.count
    }

    fn times(&mut self) -> Vec<&mut Duration> {
        vec![&mut self.time]
    }
}

impl OnRequests for Delay {
    fn applies(&self, call: &Call, acted: u32) -> bool {
        acted < self.count && call.matches(&self.target)
    }

    fn describe(&self) -> String {
        format!("delayed by {}", humantime::format_duration(self.time))
    }

    fn admit(&self, _: Receiver<bool>) -> BoxFuture<'_, Option<u16>> {
        Box::pin(async move {
            tokio::time::sleep(self.time).await;
            None
        })
    }
}
