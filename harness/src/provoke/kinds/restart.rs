//! `restart` and `kill`: a service or a container is ended, and its supervisor starts it again.

use anyhow::Context;
use rustix::process::Signal;

use super::prelude::*;
use crate::journal::Progress;
use crate::process::awake;
use crate::provoke::keys::LONGEST;
use crate::provoke::pods::POLL;
use crate::provoke::victim::{Container, Victim};
use crate::steps;

/// A kubelet waits longer each time that a container ends, up to this.
const LONGEST_BACK_OFF: Duration = Duration::from_secs(300);

/// `IS_KILLED` says that it gets no warning.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Restart<const IS_KILLED: bool> {
    #[serde(flatten)]
    victim: Victim,
}

impl<const IS_KILLED: bool> Kind for Restart<IS_KILLED> {
    const KEYS: &str = "service cluster namespace name selector container after";

    fn parse(keys: &Keys) -> Checked<Self> {
        Victim::parse(keys).map(|victim| Self { victim })
    }

    fn effect(&self) -> Effect<'_> {
        Effect::task(move |site| async move {
            match &self.victim {
                Victim::Service { service } => Self::restart_service(service, &site).await,
                Victim::Container(container) => Self::restart_container(container, &site).await,
            }
        })
    }

    fn allowance(&self, _: Duration, _: Duration) -> Duration {
        match self.victim {
            Victim::Service { .. } => RESTART,
            Victim::Container(_) => RESTART + LONGEST_BACK_OFF,
        }
    }
}

impl<const IS_KILLED: bool> Restart<IS_KILLED> {
    async fn restart_service(name: &str, site: &Site) -> anyhow::Result<()> {
        let Site { job, limit, .. } = site;
        if !site.await_service(name).await {
            return Ok(());
        }
        let _turn = job.services.start_stop_lock.lock().await;
        let spec = steps::services(&site.phases).find(|(.., service)| service.name == name);
        let Some((_, cluster, service)) = spec.filter(|_| job.services.is_ready(name)) else {
            return Ok(());
        };
        let is_in_baseline =
            job.services.keepers(name).iter().any(|keeper| job.state.is_in_baseline(*keeper));
        if IS_KILLED {
            job.services.kill(name)?;
        }
        let progress = Progress::default();
        job.services.stop(name, &progress).await?;
        let started = awake::within(*limit, job.start(service, cluster, &progress)).await;
        if let Err(error) = started.context("it never became ready").flatten() {
            job.services.raise_failure(
                name,
                format!("did not come back from a provoked restart: {error:#}"),
            );
        }
        let inherited = if is_in_baseline { job.services.keepers(name) } else { Vec::new() };
        Ok(job.state.add_to_baseline(&inherited)?)
    }

    async fn restart_container(container: &Container, site: &Site) -> anyhow::Result<()> {
        let Some(running) = container.find(site).await? else { return Ok(()) };
        if !IS_KILLED {
            running.process.signal(Signal::TERM)?;
            let grace =
                running.pod["spec"]["terminationGracePeriodSeconds"].as_u64().unwrap_or_default();
            let ended = async {
                while running.process.is_alive() {
                    tokio::time::sleep(POLL).await;
                }
            };
            awake::within(LONGEST.min(Duration::from_secs(grace)), ended).await;
        }
        running.process.signal(Signal::KILL)?;
        let replaced =
            awake::within(RESTART + LONGEST_BACK_OFF, container.replaced(&running, site)).await;
        replaced.context("the kubelet did not start the container again")?
    }
}
