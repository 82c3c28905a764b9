//! Waits until the parts of a new cluster do their work. The caller sets the time limit.

use std::time::Duration;

use http::Method;
use k8s_openapi::api::core::v1::{Container, Pod, PodSpec};
use serde_json::{Value, json};
use soakloop_reports::model::json::items;

use super::nodes;
use crate::cluster::{Api, ApiError};

const PODS: &str = "/api/v1/namespaces/kube-system/pods";

pub async fn pause() {
    tokio::time::sleep(Duration::from_millis(100)).await;
}

async fn until(api: &Api, path: &str, holds: impl Fn(&Value) -> bool) {
    while !api.get(path).await.is_ok_and(|object| holds(&object)) {
        pause().await;
    }
}

/// Ends when the API server calls itself ready.
pub async fn api_server(api: &Api) {
    while api.get_as("/readyz", "*/*").await.is_err() {
        pause().await;
    }
}

/// Ends when `count` nodes are Ready and untainted, and the namespaces can take pods.
pub async fn nodes(api: &Api, count: u32) {
    let usable = |node: &&Value| nodes::is_healthy(node) && node["spec"]["taints"].is_null();
    let enough =
        |list: &Value| items(&list["items"]).iter().filter(usable).count() >= count as usize;
    until(api, "/api/v1/nodes", enough).await;
    for namespace in ["default", "kube-system"] {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/default");
        until(api, &path, |_| true).await;
    }
}

/// Creates a pod to try the cluster with, and gives its path. A refusal is tried again, unless
/// the cluster `may_refuse`.
pub async fn create_probe(api: &Api, image: &str, may_refuse: bool) -> Option<String> {
    let probe = Container { name: "probe".into(), image: Some(image.into()), ..Default::default() };
    let spec = PodSpec {
        containers: vec![probe],
        automount_service_account_token: Some(false),
        termination_grace_period_seconds: Some(0),
        ..Default::default()
    };
    let mut pod = Pod { spec: Some(spec), ..Default::default() };
    pod.metadata.generate_name = Some(nodes::PROBE.into());
    loop {
        match api.write(Method::POST, PODS, &pod).await {
            Ok(pod) => return Some(format!("{PODS}/{}", pod["metadata"]["name"].as_str()?)),
            Err(error) if may_refuse && error.code().is_some() => return None,
            Err(_) => pause().await,
        }
    }
}

/// Ends when the scheduler has placed the pod and its node has started it.
pub async fn running(api: &Api, pod: &str) {
    until(api, pod, |pod| pod["status"]["phase"] == "Running").await;
}

/// Gives the pod an owner that does not exist, and ends when it is gone. The garbage collector is
/// the last controller to start working.
pub async fn collected(api: &Api, pod: &str) {
    let absent = "soakloop-probe";
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": absent, "uid": absent});
    let patch = json!({"metadata": {"ownerReferences": [owner]}});
    let is_refusal = |error: ApiError| error.code() != Some(404);
    while api.patch(pod, "application/merge-patch+json", &patch).await.is_err_and(is_refusal) {
        pause().await;
    }
    while !matches!(api.get_optional(pod).await, Ok(None)) {
        pause().await;
    }
}
