//! `pause`: a service or a container is suspended for a while.

use rustix::process::Signal;

use super::prelude::*;
use crate::process::Signaller;
use crate::provoke::victim::{Container, Victim};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    #[serde(flatten)]
    pub victim: Victim,
    pub time: Duration,
}

impl Kind for Pause {
    const KEYS: &str = "service cluster namespace name selector container after time";

    fn parse(keys: &Keys) -> Checked<Self> {
        Ok(Self { victim: Victim::parse(keys)?, time: keys.time_or(1)? })
    }

    fn effect(&self) -> Effect<'_> {
        Effect::task(move |site| async move {
            match &self.victim {
                Victim::Service { service } => self.pause_service(service, &site).await,
                Victim::Container(container) => self.pause_container(container, &site).await,
            }
        })
    }

    fn allowance(&self, _: Duration, _: Duration) -> Duration {
        self.time
    }

    fn times(&mut self) -> Vec<&mut Duration> {
        vec![&mut self.time]
    }
}

impl Pause {
    async fn pause_service(&self, name: &str, site: &Site) -> anyhow::Result<()> {
        if !site.await_service(name).await {
            return Ok(());
        }
        let paused = site.job.services.pause(name)?;
        site.in_phase(tokio::time::sleep(self.time)).await;
        site.job.services.unpause(&paused)
    }

    async fn pause_container(&self, container: &Container, site: &Site) -> anyhow::Result<()> {
        let Some(running) = container.find(site).await? else { return Ok(()) };
        let (first, signaller) = (running.process, Signaller { sudo: false });
        first.signal(Signal::STOP)?;
        let suspended = signaller.suspend(&[first]);
        site.in_phase(tokio::time::sleep(self.time)).await;
        let resumed = signaller.resume(&[first]);
        first.signal(Signal::CONT)?;
        Ok(suspended.and(resumed)?)
    }
}
