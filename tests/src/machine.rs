//! Where a test runs real pods: as whoever runs the tests, or as a chosen user with no network.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::Mutex;

use crate::{Ran, Running, Sandbox, binary, copy_env, eventually, repo};

/// Who runs soakloop on a private [`Machine`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum User {
    /// The machine's root.
    Root,
    /// `nobody`, with a range of subordinate IDs.
    Ordinary,
}

/// A sandbox with the files of `tests/fixtures/real-pods`, and the image `reference:1` in `image.tar`.
pub struct Machine {
    /// Where runs happen.
    pub sandbox: Sandbox,
    /// The process that keeps the namespaces, if there are any.
    private: Option<(Child, User)>,
}

impl Machine {
    /// On the machine's own network, so scenarios must set `network = false` and pull nothing.
    pub fn shared() -> Self {
        let sandbox = Sandbox::new();
        sandbox.copy_scenarios();
        let fixtures = repo().join("tests/fixtures/real-pods/.");
        let script = "cp -R \"$1\" . && scenarios/reference/pod-image.sh image.tar responder.py";
        let mut prepare = sandbox.script(&[], script);
        prepare.arg(fixtures);
        sandbox.finish(prepare).exits(0);
        Self { sandbox, private: None }
    }

    /// With only loopback, and a cache of images of its own. The tests must run as root.
    pub fn private(user: User) -> Self {
        Self::private_with(user, "1.34")
    }

    /// Like [`Self::private`], with the programs of this version of Kubernetes.
    pub fn private_with(user: User, kubernetes: &'static str) -> Self {
        assert!(rustix::process::geteuid().is_root(), "a private machine needs root");
        download(kubernetes);
        let mut machine = Self::shared();
        let sandbox = &machine.sandbox;
        let mut unshare = Command::new("unshare");
        unshare.args(["--mount", "--net"]).arg(repo().join("tests/src/machine.sh"));
        let mut keeper = sandbox.spawn_until_eof(unshare.arg(binary()).arg(cache()), "machine.log");
        eventually("the namespaces are prepared", || {
            assert!(keeper.try_wait().unwrap().is_none(), "{}", sandbox.read("machine.log"));
            sandbox.path("prepared").exists().then_some(())
        });
        if user == User::Ordinary {
            sandbox.finish(sandbox.script(&[], "chown -R nobody: .")).exits(0);
        }
        machine.private = Some((keeper, user));
        machine
    }

    /// A shell script with `soakloop` on its `PATH`.
    pub fn script(&self, script: &str) -> Command {
        self.command_as(self.private.as_ref().map(|(_, user)| *user), &["sh", "-ec", script])
    }

    /// Runs [`Self::script`] to its end.
    pub fn sh(&self, script: &str) -> Ran {
        self.sandbox.finish(self.script(script))
    }

    /// Like [`Self::script`], as root whoever the machine's user is.
    pub fn root_script(&self, script: &str) -> Command {
        self.command_as(Some(User::Root), &["sh", "-ec", script])
    }

    /// Saves `scenario` as `soak.toml` and runs it into `out`.
    pub fn run(&self, scenario: &str, flags: &str) -> Ran {
        self.sandbox.write("soak.toml", scenario);
        self.sh(&format!("exec soakloop run soak.toml --out out {flags}"))
    }

    /// Like [`Self::run`], in the background.
    pub fn start(&self, scenario: &str) -> Running {
        self.sandbox.write("soak.toml", scenario);
        self.sandbox.spawn(self.script("exec soakloop run soak.toml --out out"))
    }

    /// Runs kubectl on the cluster of the one run that is alive.
    pub fn kubectl(&self, arguments: &str) -> Ran {
        let kubeconfig = self.sandbox.cluster_dir("main").join("kubeconfig");
        let path = crate::Cluster::path();
        let mut script = self.root_script(&format!("kubectl --cache-dir=kube-cache {arguments}"));
        script.env("KUBECONFIG", kubeconfig).env("PATH", path);
        self.sandbox.finish(script)
    }

    /// Asserts the findings and the bundle of `installer.toml`.
    #[track_caller]
    pub fn assert_installer_was_caught(ran: &Ran) {
        let expected = [
            "1 leftover Directory /opt/soaked",
            "1 leftover File /usr/local/bin/soaked",
            "1 changed File /etc/containerd/config.toml content",
        ];
        assert_eq!(ran.findings(), expected, "{}", ran.stdout);
        assert_eq!(ran.result()["findings"][0]["source"], "main/node-1");
        let bundle = ran.bundle();
        for log in ["node-1-kubelet.log", "node-1-containerd.log"] {
            let text = bundle.iter().find(|(name, _)| name.ends_with(log)).map(|(_, text)| text);
            assert!(text.is_some_and(|it| it.contains("installer")), "{log}: {:?}", bundle.keys());
        }
        assert!(!std::path::Path::new("/opt/soaked").exists());
    }

    fn command_as(&self, user: Option<User>, words: &[&str]) -> Command {
        let home = self.sandbox.path("");
        let mut command = Command::new("env");
        copy_env(&self.sandbox.command(&[]), &mut command);
        let mut programs = binary().parent().expect("a binary has a folder").to_owned();
        if let Some((keeper, _)) = &self.private {
            command.args(["nsenter", "--mount", "--net", "--wd", &format!("-t{}", keeper.id())]);
            command.env("SOAKLOOP_CACHE_DIR", home.join("cache")).env("HOME", &home);
            for proxy in ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"] {
                command.env_remove(proxy);
            }
            programs = home.join("bin");
        }
        if user == Some(User::Ordinary) {
            command.args(["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]);
        }
        let unpacked = repo().join("target/tools/debian/usr");
        let (programs, unpacked) = (programs.display(), unpacked.display());
        let path = format!("{programs}:{unpacked}/bin:{unpacked}/sbin:/usr/bin:/bin:/usr/sbin");
        command.args(words).env("PATH", path).current_dir(home).stdin(std::process::Stdio::null());
        command
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        for state in self.sandbox.states() {
            self.sh(&format!("soakloop stop {}", state.file_name().unwrap_or_default().display()));
        }
        if let Some((keeper, _)) = &mut self.private {
            // Waiting closes the input first.
            let _ = keeper.wait();
        }
    }
}

fn cache() -> PathBuf {
    let variable = |name: &str| std::env::var_os(name).map(PathBuf::from);
    let user_cache = variable("XDG_CACHE_HOME").or(variable("HOME").map(|it| it.join(".cache")));
    let user_cache = user_cache.map(|it| it.join("soakloop"));
    variable("SOAKLOOP_CACHE_DIR").or(user_cache).expect("HOME is set")
}

/// Fills the cache, which a private machine cannot.
fn download(kubernetes: &'static str) {
    static DONE: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut done = DONE.lock().expect("an earlier download failed");
    if done.insert(kubernetes) {
        let scenario = "cluster = { embedded = true, pods = 'real', network = false }\n\
            iterations = 1\nsettle.quiet = '0s'\nup.run = 'true'\ndown.run = 'true'";
        Machine::shared().run(scenario, &format!("--kubernetes {kubernetes}")).exits(0);
    }
}
