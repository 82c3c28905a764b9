//! The certificates and tokens that real nodes add to a cluster's own.

use std::fs;
use std::path::Path;

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use super::layout::{API_PORT, API_SERVICE, GATEWAY, Node};
use crate::cluster::kubeconfig::Names;
use crate::embedded::credentials::add_user;
use crate::net::tls::{Authority, CA_CERT};
use crate::private_file::write_private;

/// The folder with the authority by which aggregated APIs know the API server.
pub const FRONT_PROXY: &str = "front-proxy";
pub const FRONT_PROXY_CLIENT: &str = "front-proxy-client";
/// The name under which the API server calls kubelets.
pub const KUBELET_CLIENT: &str = "kubelet-client";
pub const KUBELET_KUBECONFIG: &str = "kubeconfig";
pub const KUBE_PROXY_KUBECONFIG: &str = "kube-proxy.kubeconfig";
pub const DNS_KUBECONFIG: &str = "coredns.kubeconfig";

pub fn create(dir: &Path, authority: &Authority, nodes: u32) -> Result<()> {
    let service = ["", ".default", ".default.svc", ".default.svc.cluster.local"];
    let addresses = ["127.0.0.1", "localhost", API_SERVICE, &GATEWAY.to_string()].map(String::from);
    let names = service.map(|suffix| format!("kubernetes{suffix}"));
    authority.issue_serving(dir, [addresses, names].concat())?;
    authority.issue_client(dir, KUBELET_CLIENT, Some("system:masters"))?;

    fs::create_dir_all(dir.join(FRONT_PROXY))?;
    Authority::create(&dir.join(FRONT_PROXY))?.issue_client(dir, FRONT_PROXY_CLIENT, None)?;

    write_kubeconfig(dir, "system:kube-proxy", &dir.join(KUBE_PROXY_KUBECONFIG))?;
    write_kubeconfig(dir, "system:coredns", &dir.join(DNS_KUBECONFIG))?;
    for node in Node::all(nodes) {
        let (folder, name) = (node.folder(dir), node.name());
        fs::create_dir_all(&folder)?;
        write_kubeconfig(dir, &format!("system:node:{name}"), &folder.join(KUBELET_KUBECONFIG))?;
        authority.issue_serving(&folder, vec![name, node.address().to_string()])?;
    }
    Ok(())
}

/// For a new user, who reaches the API server from the nodes' network.
fn write_kubeconfig(dir: &Path, user: &str, to: &Path) -> Result<()> {
    let cluster = json!({
        "server": format!("https://{GATEWAY}:{API_PORT}"),
        "certificate-authority-data": BASE64_STANDARD.encode(fs::read(dir.join(CA_CERT))?),
    });
    let document = Names::all("default").document(cluster, json!({"token": add_user(dir, user)?}));
    write_private(to, &document.to_string())
}
