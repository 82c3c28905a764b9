//! `delete-pods`: chosen pods are deleted, as by an eviction or a lost node.

use http::Method;
use serde_json::json;
use soakloop_reports::model::json::text;

use super::prelude::*;
use crate::cluster::{Api, ApiError};
use crate::provoke::pods::Pods;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeletePods {
    #[serde(flatten)]
    pods: Pods,
    count: u32,
}

impl Kind for DeletePods {
    const KEYS: &str = "cluster namespace name selector on after count";

    fn parse(keys: &Keys) -> Checked<Self> {
        Ok(Self { pods: Pods::parse(keys)?, count: keys.count_or(1)? })
    }

    fn effect(&self) -> Effect<'_> {
        Effect::task(move |site| async move {
            let api = site.job.clusters[site.cluster].api().await?;
            Ok(self.delete(&api, &site).await?)
        })
    }

    fn allowance(&self, _: Duration, _: Duration) -> Duration {
        RESTART
    }
}

impl DeletePods {
    /// Waits until a chosen pod is running, then deletes up to `count` of those that are.
    async fn delete(&self, api: &Api, site: &Site) -> Result<(), ApiError> {
        let found = site.find(self.pods.running(api, site.seed, |_| true)).await.transpose()?;
        for pod in found.iter().flatten().take(self.count as usize) {
            match api.write(Method::DELETE, &self.pods.path_of(pod), &json!({})).await {
                Err(error) if error.code() != Some(404) => return Err(error),
                Err(_) => {}
                Ok(_) => site.acted(format!("deleted pod {}", text(&pod["metadata"]["name"]))),
            }
        }
        Ok(())
    }
}
