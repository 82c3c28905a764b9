//! Deletes chosen pods, as an eviction or a lost node would.

use std::time::Duration;

use http::Method;
use rand::seq::SliceRandom;
use serde_json::{Value, json};
use wildmatch::WildMatch;

use crate::cluster::{Api, ApiError, escape};
use crate::scenario::Provocation;
use soakloop_reports::model::json::items;

const POLL: Duration = Duration::from_millis(100);

/// Waits until a chosen pod is running, then deletes up to `count` of those that are.
pub async fn delete(api: &Api, provocation: &Provocation, seed: u64) -> Result<(), ApiError> {
    let Provocation { target, selector, count, .. } = provocation;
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
            pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null()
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
    names.shuffle(&mut super::dice(seed, "pods"));
    for name in names.iter().take(*count as usize) {
        match api.write(Method::DELETE, &format!("{pods}/{}", escape(name)), &json!({})).await {
            Err(error) if error.code() != Some(404) => return Err(error),
            _ => {}
        }
    }
    Ok(())
}
