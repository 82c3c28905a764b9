//! `restart-api-server`: the API server is killed, and another is started.

use super::prelude::*;
use crate::drivers;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RestartApiServer;

impl Kind for RestartApiServer {
    const KEYS: &str = "cluster on after";

    fn parse(keys: &Keys) -> Checked<Self> {
        let can = drivers::of(keys.cluster()?).capabilities().can_restart_api_server;
        can.then_some(Self).ok_or_else(|| keys.lacks("an embedded cluster"))
    }

    fn effect(&self) -> Effect<'_> {
        Effect::task(move |site| async move {
            let Some(_alone) = site.find(site.job.api_turn.write()).await else {
                return Ok(());
            };
            site.acted("restarted the API server");
            site.job.clusters[site.cluster].restart_api_server().await
        })
    }

    fn allowance(&self, _: Duration, _: Duration) -> Duration {
        RESTART
    }
}
