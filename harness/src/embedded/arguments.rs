//! The flags of the control plane's components. Paths are relative to the cluster's folder.

use std::path::Path;

use super::credentials::{
    ACCOUNT_KEY, ACCOUNT_PUBLIC_KEY, CONTROLLERS, TOKEN_FILE, kubeconfig_name,
};
use super::folder::{self, AUDIT_POLICY, Spec};
use crate::net::tls::{CA_CERT, CA_KEY, SERVING_CERT, SERVING_KEY};

/// etcd insists on `host:port`. The name is relative, as a socket's path has at most 107 bytes.
pub const ETCD_SOCKET: &str = "etcd.sock:0";
/// With simulated nodes, a loopback range keeps calls to webhooks and aggregated APIs on this machine.
pub const LOOPBACK_SERVICES: &str = "--service-cluster-ip-range=127.96.0.0/16";

pub fn etcd() -> Vec<String> {
    let peer = "unix://etcd-peer.sock:0";
    vec![
        "--data-dir=etcd".into(),
        format!("--listen-client-urls=unix://{ETCD_SOCKET}"),
        format!("--advertise-client-urls=unix://{ETCD_SOCKET}"),
        format!("--listen-peer-urls={peer}"),
        format!("--initial-advertise-peer-urls={peer}"),
        format!("--initial-cluster=default={peer}"),
        // soakloop itself reads and writes keys as JSON.
        "--enable-grpc-gateway=true".into(),
        "--unsafe-no-fsync".into(),
        // A lone member needs no time for an election.
        "--heartbeat-interval=20".into(),
        "--election-timeout=200".into(),
        // kubeadm's value. etcd's own default keeps ten times as many writes in memory.
        "--snapshot-count=10000".into(),
        "--logger=zap".into(),
    ]
}

pub fn api_server(port: u16) -> Vec<String> {
    vec![
        format!("--etcd-servers=unix://{ETCD_SOCKET}"),
        "--bind-address=127.0.0.1".into(),
        "--advertise-address=127.0.0.1".into(),
        format!("--secure-port={port}"),
        // Endpoints may not be loopback addresses.
        "--endpoint-reconciler-type=none".into(),
        format!("--tls-cert-file={SERVING_CERT}"),
        format!("--tls-private-key-file={SERVING_KEY}"),
        format!("--client-ca-file={CA_CERT}"),
        format!("--token-auth-file={TOKEN_FILE}"),
        "--anonymous-auth=false".into(),
        "--authorization-mode=RBAC".into(),
        "--allow-privileged".into(),
        "--service-account-issuer=https://kubernetes.default.svc.cluster.local".into(),
        format!("--service-account-key-file={ACCOUNT_PUBLIC_KEY}"),
        format!("--service-account-signing-key-file={ACCOUNT_KEY}"),
        "--kubelet-preferred-address-types=InternalIP".into(),
        format!("--kubelet-certificate-authority={CA_CERT}"),
        format!("--audit-policy-file={AUDIT_POLICY}"),
        format!("--audit-log-path={}", folder::audit_log(Path::new("")).display()),
        "--audit-log-mode=blocking".into(),
        // In megabytes: some 70,000 writes in the log, and as many in the one before it.
        "--audit-log-maxsize=64".into(),
        "--audit-log-maxbackup=1".into(),
    ]
}

pub fn client(spec: &Spec, user: &str) -> Vec<String> {
    vec![
        format!("--kubeconfig={}", spec.controllers_in.join(kubeconfig_name(user)).display()),
        "--secure-port=0".into(),
        "--leader-elect=false".into(),
        // At the default of 20 a second, starting and deleting a namespace take seconds longer.
        "--kube-api-qps=200".into(),
        "--kube-api-burst=400".into(),
    ]
}

pub fn controllers(spec: &Spec) -> Vec<String> {
    let mut args = client(spec, CONTROLLERS);
    args.extend([
        format!("--root-ca-file={CA_CERT}"),
        format!("--service-account-private-key-file={ACCOUNT_KEY}"),
        format!("--cluster-signing-cert-file={CA_CERT}"),
        format!("--cluster-signing-key-file={CA_KEY}"),
        // By default it creates this folder under /usr.
        "--flex-volume-plugin-dir=volume-plugins".into(),
    ]);
    args
}
