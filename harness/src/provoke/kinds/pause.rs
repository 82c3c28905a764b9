//! `pause`: a service or a container is suspended for a while.

use rustix::process::Signal;

use super::prelude::*;
use crate::process::Signaller;
use crate::provoke::victim::{Found, Victim};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    #[serde(flatten)]
    pub victim: Victim,
    pub time: Duration,
}

impl Kind for Pause {
    const KEYS: &str = "service cluster namespace name selector container on after time";

    fn parse(keys: &Keys) -> Checked<Self> {
        Ok(Self { victim: Victim::parse(keys)?, time: keys.time_or(1)? })
    }

    fn effect(&self) -> Effect<'_> {
        Effect::task(move |site| async move { self.pause(&site).await })
    }

    fn allowance(&self, _: Duration, _: Duration) -> Duration {
        self.time
    }

    fn times(&mut self) -> Vec<&mut Duration> {
        vec![&mut self.time]
    }
}

impl Pause {
    async fn pause(&self, site: &Site) -> anyhow::Result<()> {
        let Some(found) = self.victim.find(site).await? else { return Ok(()) };
        let wait = async {
            found.report(
                &format!("paused for {}:", humantime::format_duration(self.time)),
                false,
                site,
            );
            site.in_phase(tokio::time::sleep(self.time)).await;
        };
        match &found {
            Found::Service(name) => {
                let paused = site.job.services.pause(name)?;
                wait.await;
                site.job.services.unpause(&paused)
            }
            Found::Containers(all) => {
                let firsts = Vec::from_iter(all.iter().map(|it| it.process));
                let signaller = Signaller { sudo: false };
                firsts.iter().try_for_each(|first| first.signal(Signal::STOP))?;
                let suspended = signaller.suspend(&firsts);
                wait.await;
                let resumed = signaller.resume(&firsts);
                firsts.iter().try_for_each(|first| first.signal(Signal::CONT))?;
                Ok(suspended.and(resumed)?)
            }
        }
    }
}
