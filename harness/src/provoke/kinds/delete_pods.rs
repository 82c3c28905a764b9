//! `delete-pods`: chosen pods are deleted, as by an eviction or a lost node.

use http::Method;
use rand::seq::SliceRandom;
use serde_json::{Value, json};
use soakloop_reports::model::json::items;
use wildmatch::WildMatch;

use super::prelude::*;
use crate::cluster::{Api, ApiError, escape};
use crate::provoke::seed::rng;

const POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeletePods {
    #[serde(flatten)]
    pub target: Target,
    selector: Option<String>,
    count: u32,
}

impl Kind for DeletePods {
    const KEYS: &str = "cluster namespace name selector after count";

    fn parse(keys: &Keys) -> Checked<Self> {
        let (target, selector) = (keys.target()?, keys.raw.selector.as_deref().cloned());
        if target.namespace.is_none() || target.name.as_ref().or(selector.as_ref()).is_none() {
            return Err(keys
                .lacks("its pods named")
                .help("set `namespace`, and `name` or `selector`"));
        }
        Ok(Self { target, selector, count: keys.count_or(1)? })
    }

    fn effect(&self) -> Effect<'_> {
        Effect::task(move |site| async move {
            let api = site.job.clusters[site.cluster].api().await?;
            Ok(site.in_phase(self.delete(&api, site.seed)).await.unwrap_or(Ok(()))?)
        })
    }

    fn allowance(&self, _: Duration, _: Duration) -> Duration {
        RESTART
    }
}

impl DeletePods {
    /// Waits until a chosen pod is running, then deletes up to `count` of those that are.
    async fn delete(&self, api: &Api, seed: u64) -> Result<(), ApiError> {
        let Self { target, selector, count } = self;
        let pods = format!(
            "/api/v1/namespaces/{}/pods",
            escape(target.namespace.as_deref().unwrap_or_default())
        );
        let query = format!("?labelSelector={}", escape(selector.as_deref().unwrap_or_default()));
        let pattern = WildMatch::new(target.name.as_deref().unwrap_or("*"));
        let mut names = Vec::new();
        while names.is_empty() {
            let list: Value = api.get(&format!("{pods}{query}")).await?;
            let running = items(&list["items"]).iter().filter(|pod| {
                pod["status"]["phase"] == "Running"
                    && pod["metadata"]["deletionTimestamp"].is_null()
            });
            names.extend(
                running
                    .filter_map(|pod| pod["metadata"]["name"].as_str())
                    .filter(|name| pattern.matches(name))
                    .map(String::from),
            );
            if names.is_empty() {
                tokio::time::sleep(POLL).await;
            }
        }
        names.shuffle(&mut rng(seed, "pods"));
        for name in names.iter().take(*count as usize) {
            match api.write(Method::DELETE, &format!("{pods}/{}", escape(name)), &json!({})).await {
                Err(error) if error.code() != Some(404) => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}
