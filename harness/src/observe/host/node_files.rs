//! The files of a real node, without those that its runtime keeps for itself.

use std::path::Path;

use super::RunContext;
use super::files::{self, Sieved};
use crate::embedded::real::RealNode;
use crate::embedded::real::layout::FROM_MACHINE;
use crate::embedded::real::own_files::is_of_the_runtime;
use crate::observe::Source;

/// Its name is `CLUSTER/NODE`.
pub fn source(cluster: &str, node: &RealNode, run: &RunContext) -> impl Source + use<> {
    files::of_system(&format!("{cluster}/{}", node.name), &node.root, sieve, run)
}

fn sieve(path: &Path) -> Sieved {
    if is_of_the_runtime(path) {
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
