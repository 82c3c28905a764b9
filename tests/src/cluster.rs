//! A real cluster that a scenario reaches as it would a user's own.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use crate::{Ran, Running, Sandbox, eventually};

/// The embedded cluster of a run that does nothing. Other runs treat it as a shared cluster.
pub struct Cluster {
    /// Its administrator's kubeconfig. The context is `soakloop-main`.
    pub kubeconfig: PathBuf,
    /// Its private folder, with `audit.log` and the components' pid files.
    pub dir: PathBuf,
    _run: Running,
    _home: Sandbox,
}

static PATH: OnceLock<String> = OnceLock::new();

impl Cluster {
    /// Starts one and waits until it works.
    pub fn start() -> Self {
        Self::with_nodes(2)
    }

    /// Like [`Self::start`], with this many simulated nodes.
    pub fn with_nodes(nodes: u32) -> Self {
        let home = Sandbox::new();
        let scenario = format!(
            "[cluster]\nembedded = true\nnodes = {nodes}\n[setup]\nrun = 'echo \"$PATH\" > path; exec sleep 7200'\ntimeout = '2h'\n[up]\nrun = 'true'\n[down]\nrun = 'true'\n"
        );
        let mut run = home.start(&scenario, &[]);
        let path = eventually("the cluster is up", || {
            assert!(!run.has_exited(), "the cluster did not start:\n{}", run.printed("stderr"));
            home.read("path").strip_suffix('\n').map(str::to_owned)
        });
        PATH.get_or_init(|| path);
        let dir = home.cluster_dir("main");
        Self { kubeconfig: dir.join("kubeconfig"), dir, _run: run, _home: home }
    }

    /// Runs kubectl against it.
    pub fn kubectl(&self, args: &[&str]) -> Ran {
        kubectl(&self.kubeconfig, args)
    }

    /// The `[cluster]` table of a scenario that uses it, and an `[env]` that finds kubectl and helm.
    pub fn table(&self, more: &str) -> String {
        format!(
            "[env]\nPATH = {:?}\n[cluster]\nkubeconfig = {:?}\n{more}\n",
            Self::path(),
            self.kubeconfig
        )
    }

    /// A `PATH` that has kubectl and helm. soakloop fetches them along with the control plane.
    pub fn path() -> &'static str {
        if PATH.get().is_none() {
            Self::start();
        }
        PATH.get().expect("a cluster has started")
    }
}

/// kubectl or helm.
pub fn tool(name: &str) -> Command {
    let mut command = Command::new(name);
    command.env("PATH", Cluster::path());
    command
}

/// Runs kubectl with a kubeconfig.
pub fn kubectl(kubeconfig: &Path, args: &[&str]) -> Ran {
    let cache = tempfile::tempdir().unwrap();
    let output = tool("kubectl")
        .env("KUBECONFIG", kubeconfig)
        .env("KUBECACHEDIR", cache.path())
        .args(args)
        .output()
        .expect("kubectl starts");
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ran {
        code: output.status.code(),
        stdout: text(&output.stdout),
        stderr: text(&output.stderr),
        out: PathBuf::new(),
    }
}
