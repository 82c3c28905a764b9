//! Gives a new cluster its two built-in Services, and waits until its real nodes do their work.

use std::time::Duration;

use chrono::{DateTime, Utc};
use http::Method;
use k8s_openapi::api::core::v1::{
    EndpointAddress, EndpointPort, EndpointSubset, Endpoints, Service, ServicePort, ServiceSpec,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Serialize;
use serde_json::Value;
use soakloop_reports::model::json::{items, text};
use tokio::time::timeout;

use super::layout::{DNS_SERVICE, GATEWAY, INWARD_SOCKET, Node, PODS_API_PORT};
use super::tunnel;
use crate::cluster::Api;
use crate::embedded::readiness::pause;
use crate::embedded::watch::is_terminating;

const RETURN_LIMIT: Duration = Duration::from_secs(60);

/// A name, a protocol and a number.
type Port = (&'static str, &'static str, u16);

const DNS_PORTS: [Port; 2] = [("dns", "UDP", 53), ("dns-tcp", "TCP", 53)];

/// Points `kubernetes` and `kube-dns` at the gateway.
pub async fn publish_services(api: &Api) {
    let port = |(name, protocol, port): Port| ServicePort {
        name: Some(name.into()),
        protocol: Some(protocol.into()),
        port: port.into(),
        ..Default::default()
    };
    let spec = ServiceSpec {
        cluster_ip: Some(DNS_SERVICE.to_string()),
        ports: Some(DNS_PORTS.map(port).into()),
        ..Default::default()
    };
    let mut dns = Service { metadata: named("kube-dns"), spec: Some(spec), status: None };
    dns.metadata.labels = Some([("k8s-app".into(), "kube-dns".into())].into());
    create(api, "kube-system/services", &dns).await;
    create(api, "kube-system/endpoints", &on_gateway("kube-dns", &DNS_PORTS)).await;
    let https = [("https", "TCP", PODS_API_PORT)];
    create(api, "default/endpoints", &on_gateway("kubernetes", &https)).await;
}

fn named(name: &str) -> ObjectMeta {
    ObjectMeta { name: Some(name.into()), ..Default::default() }
}

fn on_gateway(name: &str, ports: &[Port]) -> Endpoints {
    let port = |&(name, protocol, port): &Port| EndpointPort {
        name: Some(name.into()),
        protocol: Some(protocol.into()),
        port: port.into(),
        app_protocol: None,
    };
    let subset = EndpointSubset {
        addresses: Some(vec![EndpointAddress { ip: GATEWAY.to_string(), ..Default::default() }]),
        ports: Some(ports.iter().map(port).collect()),
        not_ready_addresses: None,
    };
    Endpoints { metadata: named(name), subsets: Some(vec![subset]) }
}

async fn create(api: &Api, collection: &str, object: &impl Serialize) {
    let path = format!("/api/v1/namespaces/{collection}");
    while api.write(Method::POST, &path, object).await.is_err_and(|it| it.code() != Some(409)) {
        pause().await;
    }
}

/// Ends when the API server reaches the node's kubelet, or finds that the Node was deleted.
pub async fn kubelet(api: &Api, node: Node) {
    let path = format!("/api/v1/nodes/{}/proxy/healthz", node.name());
    while api.get_as(&path, "*/*").await.is_err_and(|error| error.code() != Some(404)) {
        pause().await;
    }
}

/// Ends when DNS answers at its Service's address, which takes kube-proxy too.
pub async fn services() {
    let dial = || tunnel::open(INWARD_SOCKET, (DNS_SERVICE, 53).into());
    // A first packet that came too early is repeated only after a second.
    while !timeout(Duration::from_millis(200), dial()).await.is_ok_and(|it| it.is_ok()) {
        pause().await;
    }
}

/// Ends with the kubelet's words if it fails to start a pod of kube-system.
pub async fn failure_to_start(api: &Api) -> String {
    loop {
        let events = api.get("/api/v1/namespaces/kube-system/events").await.unwrap_or(Value::Null);
        let is_failure =
            |event: &&Value| matches!(text(&event["reason"]), "FailedCreatePodSandBox" | "Failed");
        if let Some(event) = items(&events["items"]).iter().find(is_failure) {
            return text(&event["message"]).to_owned();
        }
        pause().await;
    }
}

/// After a restart, waits until the pods that ran before `began` are ready again. A lock keeps their
/// status from being written, and some never were, so it gives up.
pub async fn pods_are_back(api: &Api, began: DateTime<Utc>) {
    let is_ready = |pod: &Value| {
        items(&pod["status"]["conditions"])
            .iter()
            .any(|it| it["type"] == "Ready" && it["status"] == "True")
    };
    let has_restarted = |pod: &Value| {
        items(&pod["status"]["containerStatuses"]).iter().all(|container| {
            let since =
                DateTime::parse_from_rfc3339(text(&container["state"]["running"]["startedAt"]));
            since.is_ok_and(|since| since.timestamp() >= began.timestamp())
        })
    };
    let is_awaited = |pod: &Value| {
        pod["status"]["phase"] == "Running"
            && !is_terminating(pod)
            && !(is_ready(pod) && has_restarted(pod))
    };
    let all_back = async {
        while api
            .get("/api/v1/pods")
            .await
            .is_ok_and(|pods: Value| items(&pods["items"]).iter().any(is_awaited))
        {
            pause().await;
        }
    };
    let _ = timeout(RETURN_LIMIT, all_back).await;
}
