//! The files of a real node, without those that its runtime keeps for itself.

use std::path::Path;

use super::RunContext;
use super::files::{self, Sieved};
use crate::embedded::real::RealNode;
use crate::embedded::real::layout::FROM_MACHINE;
use crate::observe::Source;

/// The folders of containerd, the kubelet and the network plugins, separated by spaces.
const OF_THE_RUNTIME: &str = "/run/containerd /run/netns /run/cni /run/mount /run/soakloop /run/xtables.lock \
    /var/lib/containerd /var/lib/cni /var/lib/soakloop /var/log/pods /var/log/containers";
/// Those parts of the kubelet's folder that installers write to. The rest is its own.
const GIVEN_TO_KUBELET: [&str; 5] =
    ["config.yaml", "plugins", "plugins_registry", "seccomp", "volume-plugins"];

/// Its name is `CLUSTER/NODE`.
pub fn source(cluster: &str, node: &RealNode, run: &RunContext) -> impl Source + use<> {
    files::of_system(&format!("{cluster}/{}", node.name), &node.root, sieve, run)
}

fn sieve(path: &Path) -> Sieved {
    let in_kubelet = path.strip_prefix("/var/lib/kubelet").ok().and_then(|rest| rest.iter().next());
    if OF_THE_RUNTIME.split_whitespace().any(|own| path.starts_with(own))
        || in_kubelet.is_some_and(|name| GIVEN_TO_KUBELET.iter().all(|given| name != *given))
    {
        Sieved::Ignored
    } else if FROM_MACHINE.iter().any(|folder| path.starts_with(Path::new("/").join(folder))) {
        // Writing below one of these copies each folder on the way, and a file that is put back stays copied.
        Sieved::UnlessAsOnMachine
    } else {
        Sieved::Observed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_installers_write_is_observed_and_what_the_runtime_writes_is_not() {
        for (path, expected) in [
            ("/opt/cni/bin/calico", Sieved::Observed),
            ("/etc/containerd/config.toml", Sieved::Observed),
            ("/run/containerd-extra", Sieved::Observed),
            ("/var/lib/kubelet", Sieved::Observed),
            ("/var/lib/kubelet/plugins_registry/csi.sock", Sieved::Observed),
            ("/var/lib/kubelet/pods/1/etc-hosts", Sieved::Ignored),
            ("/run/containerd/s", Sieved::Ignored),
            ("/usr/local/bin/shim", Sieved::UnlessAsOnMachine),
        ] {
            assert_eq!(sieve(path.as_ref()), expected, "{path}");
        }
    }
}
