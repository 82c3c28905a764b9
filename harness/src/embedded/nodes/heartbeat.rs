//! Registers the nodes and keeps them Ready.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use chrono::{SecondsFormat, Utc};
use http::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{ADDRESS, STRATEGIC, condition, now};
use crate::cluster::{Api, ApiError};
use soakloop_reports::model::json::{items, text};

/// The kubelet's defaults: a Lease of 40 s, renewed four times in that span.
const LEASE_SECONDS: u64 = 40;
const RENEWAL: Duration = Duration::from_secs(LEASE_SECONDS / 4);
const RETRY: Duration = Duration::from_secs(1);

/// The type, status and reason of each condition that a healthy kubelet reports.
const CONDITIONS: [(&str, &str, &str); 4] = [
    ("MemoryPressure", "False", "KubeletHasSufficientMemory"),
    ("DiskPressure", "False", "KubeletHasNoDiskPressure"),
    ("PIDPressure", "False", "KubeletHasSufficientPID"),
    ("Ready", "True", "KubeletReady"),
];

/// Whether the node's own conditions are as they should be.
pub fn is_healthy(node: &Value) -> bool {
    CONDITIONS
        .iter()
        .all(|(type_, status, _)| condition(&node["status"], type_)["status"] == *status)
}

/// Beats for ever.
pub async fn keep(api: &Api, names: &[String], kubelet_port: u16) {
    let mut registered = HashSet::new();
    let mut last_success = Instant::now();
    let mut wary_until = Instant::now();
    loop {
        let outcome = beat(api, names, kubelet_port, &mut registered).await;
        // The node controller may act on an outage just after it has ended.
        if last_success.elapsed() > RENEWAL * 2 {
            wary_until = Instant::now() + RENEWAL;
        }
        match &outcome {
            Ok(()) => last_success = Instant::now(),
            Err(error) => tracing::debug!("a heartbeat failed: {error}"),
        }
        sleep(if outcome.is_ok() && wary_until <= Instant::now() { RENEWAL } else { RETRY }).await;
    }
}

/// One node's failure does not keep the others from their turn.
async fn beat<'a>(
    api: &Api,
    names: &'a [String],
    kubelet_port: u16,
    registered: &mut HashSet<&'a str>,
) -> Result<(), ApiError> {
    let list: Value = api.get("/api/v1/nodes").await?;
    let present: HashMap<_, _> =
        items(&list["items"]).iter().map(|node| (text(&node["metadata"]["name"]), node)).collect();
    let mut outcome = Ok(());
    for name in names {
        let node = match present.get(name.as_str()) {
            Some(&node) => Ok(node.clone()),
            // A kubelet does not bring back a Node that somebody deleted either.
            None if registered.contains(name.as_str()) => continue,
            None => register(api, name, kubelet_port).await,
        };
        outcome = outcome.and(match node {
            Ok(node) => {
                registered.insert(name);
                renew(api, name, &node).await.and(recover(api, name, &node).await)
            }
            Err(error) => Err(error),
        });
    }
    outcome
}

async fn register(api: &Api, name: &str, kubelet_port: u16) -> Result<Value, ApiError> {
    let version: Value = api.get("/version").await?;
    let architecture = text(&version["platform"]).rsplit('/').next();
    // Roomy, so that requests meant for real nodes never keep a pod from being placed.
    let capacity =
        json!({"cpu": "256", "memory": "1Ti", "ephemeral-storage": "10Ti", "pods": "1000"});
    let node = json!({
        "metadata": {"name": name, "labels": {
            "kubernetes.io/hostname": name,
            "kubernetes.io/os": "linux",
            "kubernetes.io/arch": architecture,
        }},
        "status": {
            "capacity": capacity,
            "allocatable": capacity,
            "conditions": conditions(),
            "addresses": [{"type": "InternalIP", "address": ADDRESS}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet_port}},
            "nodeInfo": {
                "operatingSystem": "linux",
                "architecture": architecture,
                "osImage": "simulated by soakloop",
                "kubeletVersion": version["gitVersion"],
                "containerRuntimeVersion": "simulated://0",
            },
        },
    });
    api.write(Method::POST, "/api/v1/nodes?fieldManager=kubelet", &node).await
}

async fn renew(api: &Api, name: &str, node: &Value) -> Result<(), ApiError> {
    let owner =
        json!({"apiVersion": "v1", "kind": "Node", "name": name, "uid": node["metadata"]["uid"]});
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": name, "ownerReferences": [owner]},
        "spec": {
            "holderIdentity": name,
            "leaseDurationSeconds": LEASE_SECONDS,
            "renewTime": Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true),
        },
    });
    let leases = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
    let path = format!("{leases}/{name}?fieldManager=kubelet&force=true");
    api.patch(&path, "application/apply-patch+yaml", &lease).await.map(drop)
}

/// After an outage the node controller has set the conditions to Unknown.
async fn recover(api: &Api, name: &str, node: &Value) -> Result<(), ApiError> {
    if is_healthy(node) {
        return Ok(());
    }
    let path = format!("/api/v1/nodes/{name}/status?fieldManager=kubelet");
    api.patch(&path, STRATEGIC, &json!({"status": {"conditions": conditions()}})).await.map(drop)
}

fn conditions() -> [Value; 4] {
    CONDITIONS.map(|(type_, status, reason)| {
        json!({
            "type": type_,
            "status": status,
            "reason": reason,
            "message": "this node is simulated",
            "lastHeartbeatTime": now(),
            "lastTransitionTime": now(),
        })
    })
}
