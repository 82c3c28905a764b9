//! The pods that a table names.

use std::time::Duration;

use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use soakloop_reports::model::json::{items, text};
use wildmatch::WildMatch;

use super::keys::Keys;
use super::seed::rng;
use crate::cluster::{Api, ApiError, escape};
use crate::settings::Checked;

pub const POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pods {
    namespace: String,
    name: Option<String>,
    selector: Option<String>,
}

impl Pods {
    pub fn parse(keys: &Keys) -> Checked<Self> {
        let raw = keys.raw;
        let [namespace, name, selector] =
            [&raw.namespace, &raw.name, &raw.selector].map(|key| key.as_deref().cloned());
        let namespace = namespace.filter(|_| name.is_some() || selector.is_some());
        let unnamed =
            || keys.lacks("its pods named").help("set `namespace`, and `name` or `selector`");
        Ok(Self { namespace: namespace.ok_or_else(unnamed)?, name, selector })
    }

    /// Waits until some are running and `fit`, and gives those in an order that the seed decides.
    pub async fn running(
        &self,
        api: &Api,
        seed: u64,
        fit: impl Fn(&Value) -> bool,
    ) -> Result<Vec<Value>, ApiError> {
        let selector = escape(self.selector.as_deref().unwrap_or_default());
        let path = format!("{}?labelSelector={selector}", collection(&self.namespace));
        let pattern = WildMatch::new(self.name.as_deref().unwrap_or("*"));
        loop {
            let list = api.get_object(&path).await?;
            let chosen = items(&list["items"]).iter().filter(|pod| {
                is_running(pod) && pattern.matches(text(&pod["metadata"]["name"])) && fit(pod)
            });
            let mut chosen = Vec::from_iter(chosen.cloned());
            if !chosen.is_empty() {
                chosen.shuffle(&mut rng(seed, "pods"));
                return Ok(chosen);
            }
            tokio::time::sleep(POLL).await;
        }
    }

    pub fn path_of(&self, pod: &Value) -> String {
        path_of(&self.namespace, text(&pod["metadata"]["name"]))
    }
}

pub fn path_of(namespace: &str, name: &str) -> String {
    format!("{}/{}", collection(namespace), escape(name))
}

fn collection(namespace: &str) -> String {
    format!("/api/v1/namespaces/{}/pods", escape(namespace))
}

pub fn is_running(pod: &Value) -> bool {
    pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null()
}
