//! Runs scenarios that change the host, cut off from the machine's own state.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::process::Command;

use crate::{Ran, Sandbox, copy_env, repo};

/// What keeps a run apart from the machine.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Isolation {
    /// Only its folder.
    Folder,
    /// User, mount and network namespaces.
    Namespaces,
    /// Its own podman store. Dropping the host removes the containers.
    Podman,
    /// Its own Docker engine, which ends with each command.
    Docker,
    /// The same, through a current version of the `docker` command.
    DockerWithNewClient,
}

/// The programs that `tests/run` unpacks, then the system's.
fn docker_path(isolation: Isolation) -> OsString {
    let tools = repo().join("target/tools");
    let new_client = (isolation == Isolation::DockerWithNewClient).then(|| {
        let folder = tools.join("docker-client/bin");
        assert!(folder.exists(), "{} is missing; `tests/run` installs it", folder.display());
        folder
    });
    let unpacked = ["debian/usr/bin", "debian/usr/sbin"].map(|folder| tools.join(folder));
    let system = std::env::var_os("PATH").unwrap_or_default();
    let all = new_client.into_iter().chain(unpacked).chain(std::env::split_paths(&system));
    std::env::join_paths(all).expect("no folder has a colon in its name")
}

/// A sandbox that stands for a host.
pub struct Host {
    /// Where runs happen. It has a copy of `scenarios`.
    pub sandbox: Sandbox,
    isolation: Isolation,
}

impl Host {
    /// The cases in `scenarios/cases` that concern the host, with what each needs.
    pub const CASES: [(&str, Isolation); 4] = [
        ("17-stale-file", Isolation::Folder),
        ("18-stacked-mounts", Isolation::Namespaces),
        ("19-nat-rule", Isolation::Namespaces),
        ("20-random-network", Isolation::Podman),
    ];

    /// Fails if a tool that such a host needs is missing.
    pub fn new(isolation: Isolation) -> Self {
        let tools: &[_] = match isolation {
            Isolation::Folder => &[],
            Isolation::Namespaces => {
                &[("ip", "iproute2"), ("iptables", "iptables"), ("nft", "nftables")]
            }
            Isolation::Podman => &[("podman", "podman runc"), ("busybox", "busybox-static")],
            Isolation::Docker | Isolation::DockerWithNewClient => {
                &[("dockerd", "docker.io"), ("busybox", "busybox-static")]
            }
        };
        for (tool, packages) in tools {
            let found =
                Command::new(tool).env("PATH", docker_path(isolation)).arg("--help").output();
            let found = found.is_ok();
            assert!(found, "{tool} is missing; install it with `apt-get install {packages}`");
        }
        let sandbox = Sandbox::new();
        sandbox.copy_scenarios();
        Self { sandbox, isolation }
    }

    /// Runs a case with switches such as `FIXED=1`.
    pub fn case(&self, name: &str, iterations: usize, switches: &[&str]) -> Ran {
        let mut command = self.sandbox.command(&["run", "--out", "out", "--on-anomaly", "capture"]);
        command.arg(format!("scenarios/cases/{name}/soak.toml"));
        command.args(["--iterations", &iterations.to_string()]);
        command.args(switches.iter().flat_map(|switch| ["--env", switch]));
        self.sandbox.finish(self.wrap(&command))
    }

    /// Runs a scenario for two iterations, whatever it finds.
    pub fn run(&self, scenario: &str) -> Ran {
        self.sandbox.write("soak.toml", scenario);
        let flags = ["--out", "out", "--on-anomaly", "capture", "--iterations", "2"];
        let command = self.sandbox.command(&[&["run", "soak.toml"], &flags[..]].concat());
        self.sandbox.finish(self.wrap(&command))
    }

    /// Asserts that the fixed twin of each case stays green.
    pub fn assert_twins_are_green(iterations: usize) {
        for (name, isolation) in Self::CASES {
            let host = Self::new(isolation);
            host.case(name, iterations, &["FIXED=1"]).stays_green(iterations);
        }
    }

    /// The different signatures among a run's findings.
    pub fn signatures(ran: &Ran) -> Vec<String> {
        let result = ran.result();
        let findings = result["findings"].as_array().expect("findings").iter();
        let all: BTreeSet<_> = findings.filter_map(|one| one["signature"].as_str()).collect();
        all.into_iter().map(str::to_owned).collect()
    }

    fn wrap(&self, inner: &Command) -> Command {
        let mut outer = Command::new("env");
        match self.isolation {
            Isolation::Folder => &mut outer,
            // In two steps, because /proc/net belongs to the real root unless the user is mapped first.
            Isolation::Namespaces => {
                outer.args(["unshare", "--map-root-user", "unshare", "--mount", "--net"])
            }
            Isolation::Podman => outer
                .arg(repo().join("scenarios/reference/scratch-podman.sh"))
                .arg(self.sandbox.path("podman")),
            Isolation::Docker | Isolation::DockerWithNewClient => outer
                .env("PATH", docker_path(self.isolation))
                .args(
                    "unshare --map-root-user --mount --net --pid --kill-child --mount-proc"
                        .split(' '),
                )
                .arg(repo().join("tests/src/docker.sh"))
                .arg(self.sandbox.path("docker")),
        };
        outer.arg(inner.get_program()).args(inner.get_args()).current_dir(self.sandbox.path(""));
        copy_env(inner, &mut outer);
        outer.env("XTABLES_LOCKFILE", self.sandbox.path("xtables.lock"));
        outer
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if self.isolation == Isolation::Podman {
            let mut remove = Command::new("podman");
            let _ = self.wrap(remove.args(["rm", "--all", "--force", "--time=0"])).output();
        }
    }
}
