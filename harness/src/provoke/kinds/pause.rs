//! `pause`: a service is suspended for a while.

use std::time::Duration;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

use crate::provoke::{Effect, Keys, Kind, Parse, Site, Task};
use crate::settings::Problem;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub service: String,
    pub time: Duration,
}

impl Parse for Pause {
    const KEYS: &str = "service after time";

    fn parse(keys: &Keys) -> Result<Self, Problem> {
        Ok(Self { service: keys.service()?, time: keys.time_or(1)? })
    }
}

impl Kind for Pause {
    fn effect(&self) -> Effect<'_> {
        Effect::Task(self)
    }

    fn allowance(&self, _: Duration, _: Duration) -> Duration {
        self.time
    }

    fn times(&mut self) -> Vec<&mut Duration> {
        vec![&mut self.time]
    }
}

impl Task for Pause {
    fn run<'a>(&'a self, site: &'a Site) -> BoxFuture<'a, anyhow::Result<()>> {
        Box::pin(async {
            if !site.await_service(&self.service).await {
                return Ok(());
            }
            let paused = site.job.services.pause(&self.service)?;
            site.in_phase(tokio::time::sleep(self.time)).await;
            site.job.services.unpause(&paused)
        })
    }
}
