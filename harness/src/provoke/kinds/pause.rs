//! `pause`: a service is suspended for a while.

use super::prelude::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub service: String,
    pub time: Duration,
}

impl Kind for Pause {
    const KEYS: &str = "service after time";

    fn parse(keys: &Keys) -> Checked<Self> {
        Ok(Self { service: keys.service()?, time: keys.time_or(1)? })
    }

    fn effect(&self) -> Effect<'_> {
        Effect::task(move |site| async move {
            if !site.await_service(&self.service).await {
                return Ok(());
            }
            let paused = site.job.services.pause(&self.service)?;
            site.in_phase(tokio::time::sleep(self.time)).await;
            site.job.services.unpause(&paused)
        })
    }

    fn allowance(&self, _: Duration, _: Duration) -> Duration {
        self.time
    }

    fn times(&mut self) -> Vec<&mut Duration> {
        vec![&mut self.time]
    }
}
