//! `restart` and `kill`: a service is ended and started again, as its supervisor would.

use anyhow::Context;

use super::prelude::*;
use crate::journal::Progress;
use crate::process::awake;
use crate::steps;

/// `IS_KILLED` says that it gets no warning.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Restart<const IS_KILLED: bool> {
    pub service: String,
}

impl<const IS_KILLED: bool> Kind for Restart<IS_KILLED> {
    const KEYS: &str = "service after";

    fn parse(keys: &Keys) -> Checked<Self> {
        keys.service().map(|service| Self { service })
    }

    fn effect(&self) -> Effect<'_> {
        Effect::task(move |site| async move {
            let (Site { job, limit, .. }, name) = (&site, &self.service);
            if !site.await_service(name).await {
                return Ok(());
            }
            let _turn = job.services.start_stop_lock.lock().await;
            let spec = steps::services(&site.phases).find(|(.., service)| service.name == *name);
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
        })
    }

    fn allowance(&self, _: Duration, _: Duration) -> Duration {
        RESTART
    }
}
