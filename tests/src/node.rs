//! A real kubelet and containerd, joined to an embedded cluster. They need root.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use serde_json::{Value, json};

use crate::{Cluster, Sandbox, eventually, kubectl};

const DEBIAN: &str = "apt-get install containerd containernetworking-plugins runc busybox-static";
const PAUSE_IMAGE: &str = "localhost/pause:1";

/// A node that runs pods with `hostNetwork`. Dropping it ends its processes, containers and mounts.
///
/// The embedded API server shows a kubelet no certificate, so this one takes any request on
/// loopback. Do not run it on a machine that you share with people you do not trust.
pub struct Node {
    namespaces: Child,
    home: Sandbox,
}

impl Node {
    /// The Node's name.
    pub const NAME: &str = "localhost";
    /// The image that it has for pods: busybox, and a kubectl that uses the pod's service account.
    pub const IMAGE: &str = "localhost/tools:1";

    /// Joins a cluster that was started with no nodes, and waits until it takes pods.
    pub fn join(cluster: &Cluster) -> Self {
        assert!(rustix::process::geteuid().is_root(), "a real node needs root");
        let kubelet = std::env::var("SOAKLOOP_TEST_KUBELET").unwrap_or("kubelet".into());
        let kubelet = program(&kubelet, "tests/run long");
        for name in ["containerd", "ctr", "runc", "/usr/lib/cni/loopback"] {
            program(name, DEBIAN);
        }
        let home = Sandbox::new();
        write_images(&home, cluster);
        configure_containerd(&home);
        configure_kubelet(&home, cluster);
        register(&home, cluster);

        let mut unshare = Command::new(program("unshare", "apt-get install util-linux"));
        unshare.args(["--mount", "--propagation=private", "--pid", "--kill-child", "--mount-proc"]);
        unshare.args([home.write("node.sh", include_str!("node.sh")), kubelet]);
        unshare.env_clear().env("PATH", Cluster::path());
        let namespaces = home.spawn_until_eof(&mut unshare, "node.log");
        let mut node = Self { namespaces, home };
        eventually("the real node takes pods", || {
            assert!(node.namespaces.try_wait().unwrap().is_none(), "the real node ended");
            let untainted = "--output=jsonpath={.spec.taints}";
            (Self::is_ready(&cluster.kubeconfig)
                && cluster.kubectl(&["get", "node", Self::NAME, untainted]).stdout.is_empty())
            .then_some(())
        });
        node
    }

    /// Whether the cluster reports the node as Ready.
    pub fn is_ready(kubeconfig: &Path) -> bool {
        let ready = r#"--output=jsonpath={.status.conditions[?(@.type=="Ready")].status}"#;
        kubectl(kubeconfig, &["get", "node", Self::NAME, ready]).stdout == "True"
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        // Waiting closes the input first.
        let _ = self.namespaces.wait();
        if std::thread::panicking() {
            for name in ["node.log", "containerd.log", "kubelet.log"] {
                let log = self.home.read(name);
                let tail: Vec<_> =
                    log.lines().skip(log.lines().count().saturating_sub(20)).collect();
                eprintln!("--- {name}\n{}", tail.join("\n"));
            }
        }
    }
}

/// Finds a program by its name or its absolute path.
fn program(name: &str, install: &str) -> PathBuf {
    std::env::split_paths(Cluster::path())
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
        .unwrap_or_else(|| panic!("{name} is missing; install it with `{install}`"))
}

fn output(command: &mut Command) -> String {
    let output = command.output().expect("the program starts");
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn write_images(home: &Sandbox, cluster: &Cluster) {
    let busybox = program("busybox", DEBIAN);
    fs::create_dir_all(home.path("root/bin")).unwrap();
    fs::copy(&busybox, home.path("root/bin/busybox")).unwrap();
    for applet in output(Command::new(&busybox).arg("--list")).lines() {
        if applet != "busybox" {
            symlink("busybox", home.path("root/bin").join(applet)).unwrap();
        }
    }
    write_image(home, PAUSE_IMAGE, "pause");

    // Without kube-proxy, the address that the kubelet gives pods leads nowhere.
    let config: Value = serde_json::from_slice(&fs::read(&cluster.kubeconfig).unwrap()).unwrap();
    let server = config["clusters"][0]["cluster"]["server"].as_str().expect("a server");
    let port = server.rsplit(':').next().expect("a port");
    let address = format!("KUBERNETES_SERVICE_HOST=127.0.0.1 KUBERNETES_SERVICE_PORT={port}");
    home.write("root/bin/kubectl", format!("#!/bin/sh\n{address} exec /kubectl \"$@\"\n"));
    let kubectl = program("kubectl", "apt-get install kubernetes-client");
    fs::copy(&kubectl, home.path("root/kubectl")).unwrap();
    // ldd names nothing for a static build.
    let libraries = Command::new("ldd").arg(&kubectl).output().expect("ldd starts").stdout;
    for word in String::from_utf8_lossy(&libraries).split_whitespace() {
        if let Some(relative) = word.strip_prefix('/') {
            let copy = home.write(&format!("root/{relative}"), "");
            fs::copy(word, copy).unwrap();
        }
    }
    write_image(home, Node::IMAGE, "tools");
}

/// Packs the folder `root` as an image of one layer, in the form of `docker save`.
fn write_image(home: &Sandbox, name: &str, file: &str) {
    let tar = |args: &[&str]| output(Command::new("tar").args(args).current_dir(home.path("")));
    tar(&["-cf", "layer.tar", "-C", "root", "."]);
    let sum = output(Command::new("sha256sum").arg(home.path("layer.tar")));
    let config = json!({
        "os": "linux",
        "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
        "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "inf"]},
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", &sum[..64])]},
    });
    home.write("config.json", config.to_string());
    let manifest = json!([{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]);
    home.write("manifest.json", manifest.to_string());
    fs::create_dir_all(home.path("images")).unwrap();
    tar(&["-cf", &format!("images/{file}.tar"), "manifest.json", "config.json", "layer.tar"]);
}

fn configure_containerd(home: &Sandbox) {
    let network = json!({"cniVersion": "0.3.1", "name": "lo", "plugins": [{"type": "loopback"}]});
    home.write("cni/loopback.conflist", network.to_string());
    let cni = home.path("cni");
    let config = format!(
        r#"version = 2
# This plugin would create /opt/containerd.
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE_IMAGE}"
stream_server_address = "127.0.0.1"
restrict_oom_score_adj = true
disable_apparmor = true
# Containers then stay below the test's own control groups, and within its limits.
disable_cgroup = true
containerd.snapshotter = "native"
cni = {{ bin_dir = "/usr/lib/cni", conf_dir = {cni:?} }}
"#
    );
    home.write("containerd.toml", config);
}

fn configure_kubelet(home: &Sandbox, cluster: &Cluster) {
    fs::copy(&cluster.kubeconfig, home.path("kubeconfig")).unwrap();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let config = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "address": "127.0.0.1",
        "port": port,
        "healthzPort": 0,
        // The API server trusts only its own authority, and this certificate names 127.0.0.1.
        "tlsCertFile": cluster.dir.join("serving.crt"),
        "tlsPrivateKeyFile": cluster.dir.join("serving.key"),
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "cgroupDriver": "cgroupfs",
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "makeIPTablesUtilChains": false,
        "failSwapOn": false,
        "resolvConf": "",
        "volumePluginDir": home.path("volume-plugins"),
        // On a full disk the kubelet would delete images that it cannot pull again.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "1Mi"},
    });
    home.write("kubelet.json", config.to_string());
}

/// A kubelet refuses to report a loopback address, but with an external cloud provider it keeps one.
fn register(home: &Sandbox, cluster: &Cluster) {
    let node = json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": Node::NAME},
        "status": {"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}]},
    });
    let file = home.write("node.json", node.to_string());
    cluster.kubectl(&["create", "--filename", file.to_str().unwrap()]).exits(0);
}
