//! Runs the scenarios in `scenarios/cases` on a control plane that they share.

use std::path::{Path, PathBuf};

use crate::{Cluster, Ran, Sandbox, repo};

/// One case. Its runs follow each other, and each takes a baseline of its own.
pub struct Case<'a> {
    /// Holds the run directories, which are named after the runs.
    pub sandbox: Sandbox,
    /// The case's folder.
    pub folder: PathBuf,
    cluster: &'a Cluster,
}

impl<'a> Case<'a> {
    /// The case in the folder of this name.
    pub fn new(cluster: &'a Cluster, name: &str) -> Self {
        Self { sandbox: Sandbox::new(), folder: repo().join("scenarios/cases").join(name), cluster }
    }

    /// Runs a scenario file of the case into `out`. It aborts where it would freeze the cluster.
    pub fn run(&self, file: impl AsRef<Path>, out: &str, iterations: usize, env: &[&str]) -> Ran {
        let mut command = self.sandbox.command(&["run", "--out", out, "--on-anomaly", "abort"]);
        command.arg(self.folder.join(file)).args(["--iterations", &iterations.to_string()]);
        command.arg("--kubeconfig").arg(&self.cluster.kubeconfig);
        command.args(env.iter().flat_map(|variable| ["--env", variable]));
        command.env("PATH", Cluster::path()).env("KUBECACHEDIR", self.sandbox.path("cache"));
        self.sandbox.finish(command)
    }

    /// Runs kubectl against its cluster.
    pub fn kubectl(&self, args: &[&str]) -> Ran {
        self.cluster.kubectl(args)
    }

    /// Asserts that the fixed twin stays green.
    #[track_caller]
    pub fn assert_fixed(&self, iterations: usize) {
        self.run("soak.toml", "fixed", iterations, &["FIXED=1"]).stays_green(iterations);
    }
}
