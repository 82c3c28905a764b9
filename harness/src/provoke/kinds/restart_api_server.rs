//! `restart-api-server`: the API server is killed, and another is started.

use std::time::Duration;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

use crate::drivers;
use crate::provoke::{Effect, Keys, Kind, Parse, RESTART, Site, Task};
use crate::settings::Problem;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RestartApiServer;

impl Parse for RestartApiServer {
    const KEYS: &str = "cluster after";

    fn parse(keys: &Keys) -> Result<Self, Problem> {
        let can = drivers::of(keys.cluster()?).capabilities().can_restart_api_server;
        can.then_some(Self).ok_or_else(|| keys.lacks("an embedded cluster"))
    }
}

impl Kind for RestartApiServer {
    fn effect(&self) -> Effect<'_> {
        Effect::Task(self)
    }

    fn allowance(&self, _: Duration, _: Duration) -> Duration {
        RESTART
    }
}

impl Task for RestartApiServer {
    fn run<'a>(&'a self, site: &'a Site) -> BoxFuture<'a, anyhow::Result<()>> {
        Box::pin(async {
            let Some(_alone) = site.in_phase(site.job.api_turn.write()).await else {
                return Ok(());
            };
            let cluster = &site.job.clusters[site.cluster];
            cluster.driver().restart_api_server(&cluster.dir, &cluster.api().await?).await
        })
    }
}
