//! Registers the nodes and keeps them Ready.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use http::Method;
use k8s_openapi::api::core::v1::{
    DaemonEndpoint, Node, NodeAddress, NodeCondition, NodeDaemonEndpoints, NodeStatus,
    NodeSystemInfo,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use soakloop_reports::model::json::{condition, items, text};
use tokio::time::{Instant, sleep};

use super::{ADDRESS, STRATEGIC};
use crate::cluster::{Api, ApiError, Written, renewed_lease};

/// The kubelet's defaults: a Lease of 40 s, renewed four times in that span.
const LEASE_SECONDS: i32 = 40;
const RENEWAL: Duration = Duration::from_secs(10);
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
    let status_of = |type_| &condition(&node["status"], type_)["status"];
    CONDITIONS.iter().all(|&(type_, status, _)| status_of(type_) == status)
}

/// Sends the nodes' heartbeats for ever.
pub async fn run(api: &Api, names: &[String], kubelet_port: u16) {
    let mut registered = HashSet::new();
    let mut last_success = Instant::now();
    let mut frequent_until = Instant::now();
    loop {
        let outcome = send_heartbeats(api, names, kubelet_port, &mut registered).await;
        // The node controller may mark nodes Unknown just after an outage, so check often then.
        if last_success.elapsed() > RENEWAL * 2 {
            frequent_until = Instant::now() + RENEWAL;
        }
        match &outcome {
            Ok(()) => last_success = Instant::now(),
            Err(error) => tracing::debug!("a heartbeat failed: {error}"),
        }
        sleep(if outcome.is_ok() && frequent_until <= Instant::now() { RENEWAL } else { RETRY })
            .await;
    }
}

/// One node's failure does not stop the heartbeats of the others.
async fn send_heartbeats<'a>(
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
        let sent = async {
            let node = node?;
            registered.insert(name);
            renew_lease(api, name, &node).await.and(restore_conditions(api, name, &node).await)
        };
        outcome = outcome.and(sent.await);
    }
    outcome
}

async fn register(api: &Api, name: &str, kubelet_port: u16) -> Written {
    let version: Value = api.get("/version").await?;
    let architecture = text(&version["platform"]).rsplit('/').next().unwrap_or_default();
    // Large, so that requests meant for real nodes never keep a pod from being placed.
    let capacity =
        [("cpu", "256"), ("memory", "1Ti"), ("ephemeral-storage", "10Ti"), ("pods", "1000")]
            .map(|(resource, amount)| (resource.to_owned(), Quantity(amount.into())));
    let labels = [("hostname", name), ("os", "linux"), ("arch", architecture)]
        .map(|(key, value)| (format!("kubernetes.io/{key}"), value.to_owned()));
    let kubelet_endpoint = Some(DaemonEndpoint { port: kubelet_port.into() });
    let status = NodeStatus {
        capacity: Some(capacity.clone().into()),
        allocatable: Some(capacity.into()),
        conditions: Some(conditions().into()),
        addresses: Some(vec![NodeAddress { type_: "InternalIP".into(), address: ADDRESS.into() }]),
        daemon_endpoints: Some(NodeDaemonEndpoints { kubelet_endpoint }),
        node_info: Some(NodeSystemInfo {
            operating_system: "linux".into(),
            architecture: architecture.into(),
            os_image: "simulated by soakloop".into(),
            kubelet_version: text(&version["gitVersion"]).into(),
            container_runtime_version: "simulated://0".into(),
            ..Default::default()
        }),
        ..Default::default()
    };
    let mut node = Node { status: Some(status), ..Default::default() };
    node.metadata.name = Some(name.into());
    node.metadata.labels = Some(labels.into());
    api.write(Method::POST, "/api/v1/nodes?fieldManager=kubelet", &node).await
}

async fn renew_lease(api: &Api, name: &str, node: &Value) -> Result<(), ApiError> {
    let owner = OwnerReference {
        api_version: "v1".into(),
        kind: "Node".into(),
        name: name.into(),
        uid: text(&node["metadata"]["uid"]).into(),
        ..Default::default()
    };
    let metadata = ObjectMeta { owner_references: Some(vec![owner]), ..Default::default() };
    let lease = renewed_lease(name, name, LEASE_SECONDS, metadata);
    let leases = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
    let path = format!("{leases}/{name}?fieldManager=kubelet&force=true");
    api.patch(&path, "application/apply-patch+yaml", &lease).await.map(drop)
}

/// After an outage the node controller has set the conditions to Unknown.
async fn restore_conditions(api: &Api, name: &str, node: &Value) -> Result<(), ApiError> {
    if is_healthy(node) {
        return Ok(());
    }
    let path = format!("/api/v1/nodes/{name}/status?fieldManager=kubelet");
    api.patch(&path, STRATEGIC, &json!({"status": {"conditions": conditions()}})).await.map(drop)
}

fn conditions() -> [NodeCondition; 4] {
    CONDITIONS.map(|(type_, status, reason)| NodeCondition {
        type_: type_.into(),
        status: status.into(),
        reason: Some(reason.into()),
        message: Some("this node is simulated".into()),
        last_heartbeat_time: Some(Time(Timestamp::now())),
        last_transition_time: Some(Time(Timestamp::now())),
    })
}
