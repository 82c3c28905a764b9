//! The first process of a node: it enters the node's root, and starts its three components.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use super::mounts;
use super::processes::{reap, run, wait_for};
use crate::embedded::component::Component;
use crate::embedded::folder::Spec;
use crate::embedded::images::Given;
use crate::embedded::real::ARGUMENT;
use crate::embedded::real::credentials::KUBELET_KUBECONFIG;
use crate::embedded::real::files::{KUBE_PROXY_SETTINGS, KUBELET_SETTINGS};
use crate::embedded::real::layout::{
    CLUSTER_ON_NODE, Node, PROGRAMS_ON_NODE, REGISTRY_HOSTS, SANDBOX_ARCHIVE,
};
use crate::process::{control_groups, remove_tree};

const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// What a real node's restart would clear.
const OF_EARLIER_START: [&str; 3] = ["/run/containerd", "/run/netns", "/run/cni"];

/// Enters the node's control groups, and starts over in a namespace that has them as its top.
pub fn join(node: Node) -> Result<()> {
    let groups = control_groups::recorded(Path::new("."))?;
    for group in groups.iter().map(|group| group.folder.join(node.name())) {
        let joined = control_groups::add(&group).and_then(|()| control_groups::join(&group));
        joined.with_context(|| format!("cannot enter {}", group.display()))?;
    }
    let mut command = Command::new("unshare");
    command.args((!groups.is_empty()).then_some("--cgroup")).arg(std::env::current_exe()?);
    Err(command.args([ARGUMENT, "node", &node.0.to_string()]).exec().into())
}

pub fn serve(spec: &Spec, node: Node) -> Result<()> {
    let (name, dir) = (node.name(), Path::new(CLUSTER_ON_NODE));
    rustix::process::umask(rustix::fs::Mode::from(0o022));
    rustix::system::sethostname(name.as_bytes())?;
    mounts::enter(spec, node)?;
    fs::write("/proc/sys/net/ipv4/ip_forward", "1")?;
    OF_EARLIER_START.iter().try_for_each(|folder| remove_tree(folder.as_ref()))?;

    let start = |program: &str, arguments: &[String]| {
        let mut command = command(program);
        command.args(arguments);
        Component::spawn(dir, &format!("{name}-{program}"), command)
    };
    let kube_proxy = start("kube-proxy", &[format!("--config={KUBE_PROXY_SETTINGS}")])?;
    let mut components = vec![kube_proxy, start("containerd", &[])?];
    wait_for("/run/containerd/containerd.sock".as_ref(), &mut components)?;
    import_images(dir)?;
    let kubelet = [
        format!("--config={KUBELET_SETTINGS}"),
        format!("--kubeconfig={}", node.folder(dir).join(KUBELET_KUBECONFIG).display()),
        format!("--node-ip={}", node.address()),
    ];
    components.push(start("kubelet", &kubelet)?);
    reap(dir, &components)
}

fn command(program: &str) -> Command {
    let mut command = Command::new(Path::new(PROGRAMS_ON_NODE).join(program));
    command.env("PATH", format!("{PROGRAMS_ON_NODE}:{SYSTEM_PATH}"));
    command
}

/// A pod whose pull policy is `Never` needs its image there already.
fn import_images(dir: &Path) -> Result<()> {
    let images = |arguments: &[&str]| {
        run(
            command("ctr").args(["-n", "k8s.io", "images"]).args(arguments).stdout(Stdio::null()),
            "",
        )
    };
    images(&["import", &dir.join(SANDBOX_ARCHIVE).to_string_lossy()])?;
    for names in Given::load(dir)?.names() {
        images(&["pull", "--hosts-dir", REGISTRY_HOSTS, names[0]])?;
        if names.len() > 1 {
            images(&[&["tag", "--force"], &names[..]].concat())?;
        }
    }
    Ok(())
}
