//! `refuse`: requests get an error in place of the API server's answer.

use tokio::sync::watch::Receiver;

use super::prelude::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refuse {
    #[serde(flatten)]
    pub target: Target,
    pub status: u16,
    pub count: u32,
}

impl Kind for Refuse {
    const KEYS: &str = "cluster client sender verb resource namespace name on after status count";

    fn parse(keys: &Keys) -> Checked<Self> {
        let status = match &keys.raw.status {
            Some(key) if ![409, 429, 500].contains(key.get_ref()) => {
                return Err(key.problem("`status` must be 409, 429 or 500"));
            }
            key => key.as_ref().map_or(429, |key| *key.get_ref() as u16),
        };
        Ok(Self { target: keys.target()?, status, count: keys.count_or(3)? })
    }

    fn effect(&self) -> Effect<'_> {
        Effect::OnRequests(self)
    }

    fn allowance(&self, _: Duration, _: Duration) -> Duration {
        // Clients back off for about a second.
        Duration::from_secs(self.count.into())
    }
}

impl OnRequests for Refuse {
    fn applies(&self, call: &Call, acted: u32) -> bool {
        // A real server retries by itself unless the write names the version that it has read.
        let is_possible = self.status != 409 || (call.is_write() && call.version.is_some());
        is_possible && acted < self.count && call.matches(&self.target)
    }

    fn describe(&self) -> String {
        format!("refused with {}", self.status)
    }

    fn admit(&self, _: Receiver<bool>) -> BoxFuture<'_, Option<u16>> {
        Box::pin(async move { Some(self.status) })
    }
}
