//! The addresses and the paths that the parts of a cluster with real nodes agree on.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

pub const SERVICE_RANGE: &str = "10.96.0.0/16";
pub const API_SERVICE: &str = "10.96.0.1";
pub const DNS_SERVICE: Ipv4Addr = Ipv4Addr::new(10, 96, 0, 10);
pub const POD_RANGE: &str = "10.244.0.0/16";
pub const LOAD_BALANCER_RANGE: &str = "10.246.0.0/16";
/// The pods, the nodes and the load balancers together.
pub const OWN_RANGE: &str = "10.244.0.0/14";

/// Where the nodes find DNS and all that is on the machine.
pub const GATEWAY: Ipv4Addr = Ipv4Addr::new(10, 245, 0, 1);
pub const API_PORT: u16 = 6443;
/// Leads to the API proxy, if there is one.
pub const PODS_API_PORT: u16 = 6444;
pub const REGISTRY_PORT: u16 = 5000;
/// Leads to the machine's name server.
pub const RESOLVER_PORT: u16 = 5353;

/// Sockets in the cluster's folder: the way into the nodes' network, and the way out of it.
pub const INWARD_SOCKET: &str = "inward.sock";
pub const OUTWARD_SOCKET: &str = "outward.sock";

/// Where the API proxy takes pods' requests, in the cluster's folder.
pub const PROXY_SOCKET: &str = "proxy/pods.sock";

/// The archive that every node imports, in the cluster's folder.
pub const SANDBOX_ARCHIVE: &str = "sandbox.tar";
/// The folder of claims' volumes, in the cluster's folder and on every node.
pub const VOLUMES: &str = "volumes";
pub const VOLUMES_ON_NODE: &str = "/var/lib/soakloop/volumes";

/// On a node: its programs, and the cluster's folder.
pub const PROGRAMS_ON_NODE: &str = "/run/soakloop/bin";
pub const CLUSTER_ON_NODE: &str = "/run/soakloop/cluster";

/// On a node: what containerd knows of each registry, and the folder of its running containers.
pub const REGISTRY_HOSTS: &str = "/etc/containerd/certs.d";
pub const TASKS: &str = "run/containerd/io.containerd.runtime.v2.task/k8s.io";

/// The folders of the machine that show through on a node. What the node writes there stays its own.
pub const FROM_MACHINE: [&str; 9] =
    ["usr", "bin", "sbin", "lib", "lib32", "lib64", "etc/alternatives", "etc/ssl/certs", "etc/pki"];

/// A real node, by its number from 1.
#[derive(Clone, Copy)]
pub struct Node(pub u8);

impl Node {
    pub fn all(count: u32) -> impl Iterator<Item = Self> {
        (1..=u8::try_from(count).unwrap_or(u8::MAX)).map(Self)
    }

    pub fn name(self) -> String {
        format!("node-{}", self.0)
    }

    pub fn address(self) -> Ipv4Addr {
        Ipv4Addr::new(10, 245, 0, self.0 + 1)
    }

    pub fn pod_range(self) -> String {
        format!("10.244.{}.0/24", self.0)
    }

    /// Its folder, in the cluster's folder `dir`.
    pub fn folder(self, dir: impl AsRef<Path>) -> PathBuf {
        dir.as_ref().join("nodes").join(self.name())
    }

    pub fn root(self, dir: impl AsRef<Path>) -> PathBuf {
        self.folder(dir).join("root")
    }
}
