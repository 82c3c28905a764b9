//! `restart` and `kill`: a service or a container is ended, and its supervisor starts it again.

use anyhow::Context;
use futures::future::try_join_all;
use rustix::process::Signal;

use super::prelude::*;
use crate::journal::Progress;
use crate::process::{Process, awake};
use crate::provoke::keys::LONGEST;
use crate::provoke::pods::POLL;
use crate::provoke::victim::{Found, Running, Victim};
use crate::steps;

/// A little more than the shortest back-off that a kubelet can be given.
const BACK_OFF: Duration = Duration::from_millis(1100);

/// A kubelet waits longer each time that a container ends, up to this.
const LONGEST_BACK_OFF: Duration = Duration::from_secs(300);

/// `IS_KILLED` says that it gets no warning.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Restart<const IS_KILLED: bool> {
    #[serde(flatten)]
    pub victim: Victim,
}

impl<const IS_KILLED: bool> Kind for Restart<IS_KILLED> {
    const KEYS: &str = "service cluster namespace name selector container on after";

    fn parse(keys: &Keys) -> Checked<Self> {
        Victim::parse(keys).map(|victim| Self { victim })
    }

    fn effect(&self) -> Effect<'_> {
        Effect::task(move |site| async move {
            let Some(found) = self.victim.find(&site).await? else { return Ok(()) };
            let report =
                || found.report(if IS_KILLED { "killed" } else { "restarted" }, IS_KILLED, &site);
            match &found {
                Found::Service(name) => Self::restart_service(name, report, &site).await,
                Found::Containers(all) => Self::restart_containers(all, report, &site).await,
            }
        })
    }

    fn allowance(&self, _: Duration, _: Duration) -> Duration {
        match self.victim {
            Victim::Service { .. } => RESTART,
            Victim::Container(_) | Victim::Sender {} => RESTART + LONGEST_BACK_OFF,
        }
    }
}

impl<const IS_KILLED: bool> Restart<IS_KILLED> {
    async fn restart_service(name: &str, report: impl Fn(), site: &Site) -> anyhow::Result<()> {
        let Site { job, limit, .. } = site;
        let Some(_turn) = site.find(job.services.start_stop_lock.lock()).await else {
            return Ok(());
        };
        let spec = steps::services(&site.phases).find(|(.., service)| service.name == name);
        let Some((_, cluster, service)) = spec.filter(|_| job.services.is_ready(name)) else {
            return Ok(());
        };
        let is_in_baseline =
            job.services.keepers(name).iter().any(|keeper| job.state.is_in_baseline(*keeper));
        if IS_KILLED {
            job.services.kill(name)?;
        }
        report();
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

    async fn restart_containers(
        all: &[Running],
        report: impl Fn(),
        site: &Site,
    ) -> anyhow::Result<()> {
        let kubelet = all[0].wary_kubelet(site);
        let signal = |signal| all.iter().try_for_each(|it| it.process.signal(signal));
        signal(if IS_KILLED { Signal::KILL } else { Signal::TERM })?;
        report();
        let grace =
            all[0].pod["spec"]["terminationGracePeriodSeconds"].as_u64().unwrap_or_default();
        let ended = async {
            while all.iter().any(|it| it.process.is_alive()) {
                tokio::time::sleep(POLL).await;
            }
        };
        if !IS_KILLED {
            awake::within(LONGEST.min(Duration::from_secs(grace)), ended).await;
            signal(Signal::KILL)?;
        }
        if let Some(kubelet) = kubelet {
            wait_out_back_off(kubelet).await?;
        }
        let replaced = try_join_all(all.iter().map(|it| it.replaced(site)));
        let replaced = awake::within(RESTART + LONGEST_BACK_OFF, replaced).await;
        replaced.context("the kubelet did not start the container again")?.map(drop)
    }
}

/// Keeps a kubelet from seeing that a container has ended until a short back-off is over. One that
/// finds a container within its back-off looks again only after 10 to 15 s.
async fn wait_out_back_off(kubelet: Process) -> anyhow::Result<()> {
    kubelet.signal(Signal::STOP)?;
    let _continued = scopeguard::guard(kubelet, |it| drop(it.signal(Signal::CONT)));
    tokio::time::sleep(BACK_OFF).await;
    Ok(())
}
