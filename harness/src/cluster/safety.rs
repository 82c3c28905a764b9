//! Whether a cluster is a throwaway one on this machine.

use std::net::{Ipv4Addr, UdpSocket};

use serde_json::Value;
use url::{Host, Url};

use super::kubeconfig::Connection;
use crate::net::is_loopback;

/// Whether the endpoint is local and kind, k3d or minikube made every node. A tunnel makes any
/// cluster look local, so the endpoint alone is not enough, and any doubt means no.
pub async fn is_disposable(connection: &Connection) -> bool {
    maker(connection).await.is_some()
}

/// Which of the three made a disposable cluster.
pub async fn maker(connection: &Connection) -> Option<&'static str> {
    if !is_local(&connection.server) {
        return None;
    }
    maker_of_all(&connection.api.get("/api/v1/nodes").await.ok()?)
}

fn is_local(server: &str) -> bool {
    let is_bridged = |url: Url| matches!(url.host(), Some(Host::Ipv4(it)) if is_on_own_bridge(it));
    is_loopback(server) || Url::parse(server).is_ok_and(is_bridged)
}

/// On Linux, minikube serves from a private bridge on which this machine has the first address.
/// Only this machine's own addresses can be bound, and binding sends nothing.
fn is_on_own_bridge(address: Ipv4Addr) -> bool {
    let [a, b, c, _] = address.octets();
    address.is_private() && UdpSocket::bind((Ipv4Addr::new(a, b, c, 1), 0)).is_ok()
}

fn maker_of_all(list: &Value) -> Option<&'static str> {
    let maker = |node: &Value| {
        let provider = node["spec"]["providerID"].as_str().unwrap_or_default();
        let signs = [
            ("kind", provider.starts_with("kind://")),
            ("k3d", provider.starts_with("k3s://k3d-")),
            ("minikube", node["metadata"]["labels"]["minikube.k8s.io/name"].is_string()),
        ];
        signs.into_iter().find_map(|(name, is_shown)| is_shown.then_some(name))
    };
    list["items"].as_array()?.iter().map(maker).collect::<Option<Vec<_>>>()?.pop()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_this_machine_is_local() {
        for host in ["127.0.0.1:6443", "localhost", "[::1]:1", "0.0.0.0:4"] {
            assert!(is_local(&format!("https://{host}")), "{host}");
        }
        for host in ["localhost.example.com", "127.0.0.1@example.com", "203.0.113.7", ""] {
            assert!(!is_local(&format!("https://{host}")), "{host}");
        }
    }

    #[test]
    fn every_node_must_be_a_throwaway_one() {
        let node = |provider| json!({"spec": {"providerID": provider}});
        let check = |nodes: &[Value]| maker_of_all(&json!({"items": nodes})).is_some();
        assert!(check(&[node("kind://docker/soak/soak-control-plane")]));
        assert!(check(&[node("k3s://k3d-soak-server-0")]));
        assert!(check(&[json!({"metadata": {"labels": {"minikube.k8s.io/name": "minikube"}}})]));
        assert!(!check(&[node("k3s://edge-1")]));
        assert!(!check(&[node("kind://docker/a/b"), node("aws:///zone/i-1")]));
        assert!(!check(&[]));
    }
}
