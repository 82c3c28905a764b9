//! The files that a new node starts with: a small system, and the settings of its components.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::credentials::KUBE_PROXY_KUBECONFIG;
use super::layout::{
    CLUSTER_ON_NODE, DNS_SERVICE, FROM_MACHINE, GATEWAY, Node, POD_RANGE, PROGRAMS_ON_NODE,
    REGISTRY_HOSTS, REGISTRY_PORT, VOLUMES_ON_NODE,
};
use super::{ARGUMENT, sandbox_image};
use crate::embedded::assets::{CNI_PLUGINS, SECCOMP};
use crate::embedded::images;
use crate::net::tls::{CA_CERT, SERVING_CERT, SERVING_KEY};

pub const KUBELET_SETTINGS: &str = "/var/lib/kubelet/config.yaml";
pub const KUBE_PROXY_SETTINGS: &str = "/var/lib/kube-proxy/config.yaml";
const BASE_SPEC: &str = "/etc/containerd/base-spec.json";

/// Those that installers expect, separated by spaces. Without root, a folder that the machine has
/// too can be written to only if it is listed here.
const FOLDERS: &str = "dev proc sys boot home mnt root srv tmp opt/cni/bin run/lock run/soakloop \
    etc/cni/net.d etc/default etc/kubernetes/manifests etc/modprobe.d etc/modules-load.d etc/ssl/certs \
    etc/sysctl.d etc/systemd/system usr/bin usr/sbin usr/lib/modules usr/lib/systemd/system usr/libexec usr/share \
    usr/local/bin usr/local/etc usr/local/lib usr/local/sbin usr/local/share var/cache var/tmp var/log/containers \
    var/log/pods var/lib/kubelet/plugins var/lib/kubelet/plugins_registry var/lib/kubelet/device-plugins";

#[derive(Clone, Copy)]
pub struct Abilities {
    /// Whether the node gets control groups.
    pub has_limits: bool,
    pub restarts_quickly: bool,
}

pub fn create(dir: &Path, node: Node, abilities: Abilities) -> Result<()> {
    let root = node.root(dir);
    let inside = |path: &str| root.join(path.trim_start_matches('/'));
    for folder in FOLDERS.split_whitespace().chain([VOLUMES_ON_NODE]) {
        fs::create_dir_all(inside(folder))?;
    }
    for folder in FROM_MACHINE {
        match fs::read_link(Path::new("/").join(folder)) {
            Ok(target) if !inside(folder).exists() => symlink(target, inside(folder))?,
            _ if Path::new("/").join(folder).is_dir() => fs::create_dir_all(inside(folder))?,
            _ => {}
        }
    }
    symlink("../run", inside("var/run"))?;
    symlink("../run/lock", inside("var/lock"))?;
    symlink("../proc/self/mounts", inside("etc/mtab"))?;
    for plugin in CNI_PLUGINS {
        symlink(format!("{PROGRAMS_ON_NODE}/{plugin}"), inside("opt/cni/bin").join(plugin))?;
    }
    for file in ["/etc/ld.so.cache", "/etc/os-release", "/etc/protocols", "/etc/services"] {
        if Path::new(file).exists() {
            fs::copy(file, inside(file))?;
        }
    }
    for (path, text) in system(node).into_iter().chain(components(node, abilities)) {
        fs::create_dir_all(inside(path).parent().unwrap_or(&root))?;
        fs::write(inside(path), text)?;
    }
    // The user's umask must not keep pods that run as others from reading them.
    for entry in walkdir::WalkDir::new(&root) {
        let entry = entry?;
        let mode = match entry.file_type() {
            type_ if type_.is_symlink() => continue,
            type_ if type_.is_file() => 0o644,
            _ if entry.file_name() == "tmp" => 0o1777,
            _ => 0o755,
        };
        fs::set_permissions(entry.path(), Permissions::from_mode(mode))?;
    }
    Ok(())
}

fn system(node: Node) -> [(&'static str, String); 7] {
    let (name, address) = (node.name(), node.address());
    [
        ("/etc/hostname", format!("{name}\n")),
        ("/etc/hosts", format!("127.0.0.1 localhost\n::1 localhost\n{address} {name}\n")),
        ("/etc/resolv.conf", format!("nameserver {GATEWAY}\n")),
        ("/etc/machine-id", format!("{:032x}\n", rand::random::<u128>())),
        ("/etc/passwd", "root:x:0:0:root:/root:/bin/sh\n".into()),
        ("/etc/group", "root:x:0:\n".into()),
        // runc starts itself again with an empty environment, so no variable could name its library.
        ("/etc/ld.so.preload", format!("{PROGRAMS_ON_NODE}/{SECCOMP}\n")),
    ]
}

fn components(node: Node, abilities: Abilities) -> [(&'static str, String); 6] {
    [
        (
            "/etc/containerd/certs.d/_default/hosts.toml",
            images::hosts_file(&format!("{GATEWAY}:{REGISTRY_PORT}")),
        ),
        ("/etc/containerd/config.toml", containerd(abilities.has_limits)),
        (BASE_SPEC, format!("{:#}\n", base_spec())),
        ("/etc/cni/net.d/10-soakloop.conflist", format!("{:#}\n", pod_network(node))),
        (KUBELET_SETTINGS, format!("{:#}\n", kubelet(node, abilities))),
        (KUBE_PROXY_SETTINGS, format!("{:#}\n", kube_proxy(node))),
    ]
}

fn containerd(has_limits: bool) -> String {
    format!(
        r#"version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{sandbox}"
restrict_oom_score_adj = true
disable_apparmor = true
disable_cgroup = {no_limits}

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
base_runtime_spec = "{BASE_SPEC}"

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/opt/cni/bin"
conf_dir = "/etc/cni/net.d"

[plugins."io.containerd.grpc.v1.cri".registry]
config_path = "{REGISTRY_HOSTS}"
"#,
        sandbox = sandbox_image::NAME,
        no_limits = !has_limits,
    )
}

/// What containerd starts each container's specification from. Only the hook departs from its default.
fn base_spec() -> Value {
    let capabilities = "CHOWN DAC_OVERRIDE FSETID FOWNER MKNOD NET_RAW SETGID SETUID SETFCAP SETPCAP \
        NET_BIND_SERVICE SYS_CHROOT KILL AUDIT_WRITE";
    let capabilities =
        Vec::from_iter(capabilities.split_whitespace().map(|it| format!("CAP_{it}")));
    let mounts = [
        ("/proc", "proc", "nosuid,noexec,nodev"),
        ("/dev", "tmpfs", "nosuid,strictatime,mode=755,size=65536k"),
        ("/dev/pts", "devpts", "nosuid,noexec,newinstance,ptmxmode=0666,mode=0620,gid=5"),
        ("/dev/shm", "tmpfs", "nosuid,noexec,nodev,mode=1777,size=65536k"),
        ("/dev/mqueue", "mqueue", "nosuid,noexec,nodev"),
        ("/sys", "sysfs", "nosuid,noexec,nodev,ro"),
    ];
    let mounts = mounts.map(|(destination, type_, options)| {
        let options = Vec::from_iter(options.split(','));
        json!({"destination": destination, "type": type_, "source": type_, "options": options})
    });
    let namespaces = ["pid", "ipc", "uts", "mount", "network"].map(|it| json!({"type": it}));
    let hook = format!("{PROGRAMS_ON_NODE}/soakloop");
    json!({
        "ociVersion": "1.0.2",
        "root": {"path": "rootfs"},
        "process": {
            "cwd": "/",
            "user": {"uid": 0, "gid": 0},
            "capabilities": {"bounding": capabilities, "effective": capabilities, "permitted": capabilities},
        },
        "mounts": mounts,
        "linux": {"namespaces": namespaces, "resources": {"devices": [{"allow": false, "access": "rwm"}]}},
        "hooks": {"createContainer": [{"path": hook, "args": ["soakloop", ARGUMENT, "container"]}]},
    })
}

/// Routed links work without the kernel's module that filters bridges.
fn pod_network(node: Node) -> Value {
    let addresses = json!({
        "type": "host-local",
        "dataDir": "/run/cni/addresses",
        "ranges": [[{"subnet": node.pod_range()}]],
        "routes": [{"dst": "0.0.0.0/0"}],
    });
    json!({
        "cniVersion": "0.4.0",
        "name": "soakloop",
        "plugins": [
            {"type": "ptp", "ipam": addresses},
            {"type": "portmap", "capabilities": {"portMappings": true}},
        ],
    })
}

fn kubelet(node: Node, Abilities { has_limits, restarts_quickly }: Abilities) -> Value {
    let mut settings = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "featureGates": {"KubeletInUserNamespace": true},
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "staticPodPath": "/etc/kubernetes/manifests",
        "tlsCertFile": node.folder(CLUSTER_ON_NODE).join(SERVING_CERT),
        "tlsPrivateKeyFile": node.folder(CLUSTER_ON_NODE).join(SERVING_KEY),
        "authentication": {"x509": {"clientCAFile": Path::new(CLUSTER_ON_NODE).join(CA_CERT)}},
        "clusterDomain": "cluster.local",
        "clusterDNS": [DNS_SERVICE],
        "cgroupDriver": "cgroupfs",
        "cgroupsPerQOS": has_limits,
        "enforceNodeAllocatable": [],
        "makeIPTablesUtilChains": false,
        "failSwapOn": false,
        "oomScoreAdj": 0,
        "serializeImagePulls": false,
        "volumePluginDir": "/var/lib/kubelet/volume-plugins",
        // The disk and the memory are the machine's, and how full they are is no doing of the pods.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "1Mi"},
    });
    if restarts_quickly {
        settings["featureGates"]["KubeletCrashLoopBackOffMax"] = true.into();
        settings["crashLoopBackOff"] = json!({"maxContainerRestartPeriod": "1s"});
    }
    settings
}

fn kube_proxy(node: Node) -> Value {
    json!({
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "clientConnection": {"kubeconfig": Path::new(CLUSTER_ON_NODE).join(KUBE_PROXY_KUBECONFIG)},
        "mode": "nftables",
        "featureGates": {"NFTablesProxyMode": true},
        "bindAddress": node.address(),
        "clusterCIDR": POD_RANGE,
        "oomScoreAdj": 0,
        // With these it leaves the limits alone, which are the machine's.
        "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
    })
}
