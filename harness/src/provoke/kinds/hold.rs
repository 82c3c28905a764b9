//! `hold`: writes wait until `down` has begun.

use tokio::sync::watch::Receiver;
use tokio::time::{sleep, timeout};

use super::prelude::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    #[serde(flatten)]
    pub target: Target,
    /// The longest wait for `down`.
    pub time: Duration,
    /// The wait from the start of `down`.
    pub release: Duration,
    pub count: u32,
}

impl Kind for Hold {
    const KEYS: &str =
        "cluster client sender verb resource namespace name on after time release count";
    const PHASES: &[Phase] = &[Phase::Up, Phase::Test];

    fn parse(keys: &Keys) -> Checked<Self> {
        let release =
            keys.raw.release.as_ref().map_or(Duration::from_millis(500), |key| key.get_ref().0);
        Ok(Self {
            target: keys.target()?,
            time: keys.time_or(10)?,
            release,
            count: keys.count_or(1)?,
        })
    }

    fn effect(&self) -> Effect<'_> {
        Effect::OnRequests(self)
    }

    fn allowance(&self, _: Duration, _: Duration) -> Duration {
        (self.time + self.release.min(self.time)) * self.count
    }

    fn times(&mut self) -> Vec<&mut Duration> {
        vec![&mut self.time, &mut self.release]
    }
}

impl OnRequests for Hold {
    fn applies(&self, call: &Call, acted: u32) -> bool {
        let is_meant = call.is_write() || self.target.verb.is_some();
        is_meant && acted < self.count && call.matches(&self.target)
    }

    fn describe(&self) -> String {
        "held until down".into()
    }

    fn admit(&self, mut down_has_begun: Receiver<bool>) -> BoxFuture<'_, Option<u16>> {
        Box::pin(async move {
            if timeout(self.time, down_has_begun.wait_for(|begun| *begun)).await.is_ok() {
                sleep(self.release.min(self.time)).await;
            }
            None
        })
    }

    fn lasts_until_down(&self) -> bool {
        true
    }
}
