//! A user's shell beside a real cluster that soakloop knows only through a kubeconfig.

use std::process::Command;

use serde_json::{Value, json};
use soakloop_tests::{Cluster, Ran, Sandbox, binary, copy_env, repo};

/// Its kubeconfig, `config`, has one context, `staging`.
pub struct UserShell {
    /// Dropped first, so that frozen runs are stopped while the cluster still answers.
    pub home: Sandbox,
    pub cluster: Cluster,
}

impl UserShell {
    pub fn start() -> Self {
        let shell = Self { home: Sandbox::new(), cluster: Cluster::start() };
        shell.home.write("config", shell.kubeconfig().to_string());
        shell
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> Value {
        let bytes = std::fs::read(&self.cluster.kubeconfig).unwrap();
        let mut config: Value = serde_json::from_slice(&bytes).unwrap();
        config["contexts"][0]["name"] = json!("staging");
        config["current-context"] = json!("staging");
        config
    }

    /// Runs a script, with soakloop, kubectl and helm on its `PATH`.
    pub fn sh(&self, script: &str) -> Ran {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(self.home.path(""));
        copy_env(&self.home.command(&[]), &mut command);
        command
            .env("PATH", format!("{}:{}", binary().parent().unwrap().display(), Cluster::path()))
            .env("KUBECONFIG", self.home.path("config"))
            .env("KUBECACHEDIR", self.home.path("cache"))
            .env("REPO", repo());
        self.home.finish(command)
    }

    /// Runs one iteration of a scenario into the run directory `name`.
    pub fn run(&self, name: &str, scenario: &str) -> Ran {
        self.home.write(&format!("{name}.toml"), format!("settle.quiet = '0s'\n{scenario}"));
        let ran = self.sh(&format!("soakloop run {name}.toml --iterations 1 --out {name}"));
        Ran { out: self.home.path(name), ..ran }
    }
}
