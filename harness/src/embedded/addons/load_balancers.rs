//! Gives each LoadBalancer Service an address, unless something else sees to it.

use std::net::Ipv4Addr;

use serde_json::{Value, json};
use soakloop_reports::model::json::{items, text, words};
use tokio::time::Instant;

use super::MANAGER;
use super::schedule::{HEAD_START, Schedule};
use crate::cluster::Api;
use crate::embedded::watch::{Mirror, is_terminating, name};

/// The /16 that kube-proxy serves on real nodes.
const REAL_RANGE: [u8; 2] = [10, 246];
/// A loopback /16, so that no request to an address can leave the machine.
const SIMULATED_RANGE: [u8; 2] = [127, 97];
/// A cloud's controller sets this before it begins to make a load balancer.
const CLAIMED: &str = "service.kubernetes.io/load-balancer-cleanup";

pub async fn run(api: &Api, has_real_nodes: bool) {
    let [a, b] = if has_real_nodes { REAL_RANGE } else { SIMULATED_RANGE };
    let keep = |service: Value| lacks_address(&service).then_some(service);
    let mut services = Mirror::new(api, "/api/v1/services", keep).await;
    let mut schedule = Schedule::new(HEAD_START);
    loop {
        for service in schedule.due(&services.by_uid, Instant::now()) {
            // Cluster IPs are unique in a /16 of their own, so no two Services get one address.
            let Ok(own) = text(&service["spec"]["clusterIP"]).parse::<Ipv4Addr>() else { continue };
            let [.., c, d] = own.octets();
            assign(api, service, Ipv4Addr::new(a, b, c, d)).await;
        }
        tokio::select! {
            () = services.changed() => {}
            () = schedule.next() => {}
        }
    }
}

fn lacks_address(service: &Value) -> bool {
    service["spec"]["type"] == "LoadBalancer"
        && service["spec"]["loadBalancerClass"].is_null()
        && items(&service["status"]["loadBalancer"]["ingress"]).is_empty()
        && !words(&service["metadata"]["finalizers"]).iter().any(|it| it == CLAIMED)
        && !is_terminating(service)
}

async fn assign(api: &Api, service: &Value, address: Ipv4Addr) {
    let (metadata, name) = (&service["metadata"], name(service));
    let namespace = text(&metadata["namespace"]);
    let path =
        format!("/api/v1/namespaces/{namespace}/services/{name}/status?fieldManager={MANAGER}");
    // With the version, the write fails if another controller has set an address meanwhile.
    let patch = json!({
        "metadata": {"resourceVersion": metadata["resourceVersion"]},
        "status": {"loadBalancer": {"ingress": [{"ip": address}]}},
    });
    if let Err(error) = api.patch(&path, "application/merge-patch+json", &patch).await {
        tracing::debug!("Service {namespace}/{name} got no address: {error}");
    }
}
