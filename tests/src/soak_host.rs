//! Plain Debian hosts for Ansible to set up: real systemd and sshd in private namespaces.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::{Map, Value, json};

use crate::{Ran, Sandbox, binary, eventually, repo};

/// Each tool with its Debian package.
const TOOLS: [(&str, &str); 5] = [
    ("ansible-playbook", "ansible-core"),
    ("ip", "iproute2"),
    ("mmdebstrap", "mmdebstrap"),
    ("nsenter", "util-linux"),
    ("ssh-keygen", "openssh-client"),
];

/// Hosts in the inventory group `soak_hosts`, and their controller. They need root.
///
/// The controller has a network namespace of its own, with one veth link to each host and no other
/// route. Dropping this ends every process, mount and link, and so does the end of the test process.
pub struct SoakHosts {
    /// The hosts, named `soak-1`, `soak-2` and so on.
    pub hosts: Vec<SoakHost>,
    network: Child,
    /// The controller's working folder.
    pub controller: Sandbox,
}

/// One booted host. What it writes is kept in memory.
pub struct SoakHost {
    /// Its name in the inventory.
    pub name: String,
    init: i32,
    supervisor: Child,
    home: Sandbox,
}

impl SoakHosts {
    /// Boots `count` hosts and waits for their sshd. The first call builds their root file system.
    pub fn start(count: usize) -> Self {
        assert!(rustix::process::geteuid().is_root(), "a test host needs root");
        let controller = Sandbox::new();
        for (tool, package) in TOOLS {
            let found = shell(&controller, &format!("command -v {tool}")).code == Some(0);
            assert!(found, "{tool} is missing; install it with `apt-get install {package}`");
        }
        shell(&controller, "ssh-keygen -q -t ed25519 -N '' -f key").exits(0);
        let image = image(&controller);

        let network = Command::new("unshare")
            .args(["--net", "sh", "-c", "ip link set lo up && echo 1 >network && exec cat"])
            .current_dir(controller.path(""))
            .stdin(Stdio::piped())
            .spawn()
            .expect("unshare starts");
        let mut all = Self { hosts: Vec::new(), network, controller };
        all.controller.number("network");

        let key = all.controller.read("key.pub");
        all.hosts =
            (1..=count).map(|n| SoakHost::boot(format!("soak-{n}"), &image, &key)).collect();
        let entries: Map<_, _> = (all.hosts.iter().enumerate())
            .map(|(index, host)| {
                (host.name.clone(), json!({"ansible_host": all.link(index, host)}))
            })
            .collect();
        all.write_inventory(&entries);
        all
    }

    /// Runs a playbook from `ansible/` on all hosts, with `changes` on top of `variables`. What it
    /// prints goes to the controller's `ansible.log` meanwhile.
    pub fn play(&self, playbook: &str, mut variables: Value, changes: Value) -> Ran {
        variables.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        self.controller.write("variables.json", variables.to_string());
        let mut command = self.on_controller();
        command.args(["ansible-playbook", "--inventory=inventory.json"]);
        command.arg("--extra-vars=@variables.json").arg(repo().join("ansible").join(playbook));
        command.env("ANSIBLE_CONFIG", self.controller.path("ansible.cfg"));
        command.env("ANSIBLE_LOG_PATH", self.controller.path("ansible.log"));
        command.env("ANSIBLE_HOME", self.controller.path("ansible")).env("LC_ALL", "C.UTF-8");
        self.controller.finish(command)
    }

    fn on_controller(&self) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--net=/proc/{}/ns/net", self.network.id()));
        command.current_dir(self.controller.path("")).stdin(Stdio::null());
        command
    }

    /// Joins a host to the controller, and returns its address.
    fn link(&self, index: usize, host: &SoakHost) -> String {
        let [near, far] = [1, 2].map(|end| format!("192.0.2.{}", 4 * index + end));
        let mut command = self.on_controller();
        command.args(["sh", "-ec"]).arg(format!(
            "ip link add host{index} type veth peer name eth0 netns {init}
             ip address add {near}/30 dev host{index}
             ip link set host{index} up
             nsenter --target {init} --net ip address add {far}/30 dev eth0
             nsenter --target {init} --net ip link set eth0 up",
            init = host.init
        ));
        self.controller.finish(command).exits(0);
        eventually("sshd runs", || {
            (host.run("systemctl is-active ssh").code == Some(0)).then_some(())
        });
        let key = host.output("cat /etc/ssh/ssh_host_ed25519_key.pub");
        let known = self.controller.read("known_hosts");
        self.controller.write("known_hosts", format!("{known}{far} {key}\n"));
        far
    }

    fn write_inventory(&self, hosts: &Map<String, Value>) {
        let variables = json!({
            "ansible_user": "root",
            "ansible_ssh_private_key_file": self.controller.path("key"),
            "ansible_python_interpreter": "/usr/bin/python3",
        });
        let inventory = json!({"soak_hosts": {"hosts": hosts, "vars": variables}});
        self.controller.write("inventory.json", inventory.to_string());
        // Every controller uses the same addresses, so a shared control socket would lead its plays
        // to the hosts of another test.
        let settings = format!(
            "[ssh_connection]\npipelining = true\ncontrol_path_dir = {}\nssh_args = -F none -o IdentitiesOnly=yes \
             -o ControlMaster=auto -o ControlPersist=30s -o UserKnownHostsFile={}\n",
            self.controller.path("sockets").display(),
            self.controller.path("known_hosts").display()
        );
        self.controller.write("ansible.cfg", settings);
    }
}

impl Drop for SoakHosts {
    fn drop(&mut self) {
        // The hosts go first, because their end closes the connections that ssh keeps open.
        self.hosts.clear();
        let _ = self.network.wait();
    }
}

impl SoakHost {
    fn boot(name: String, image: &std::path::Path, key: &str) -> Self {
        let home = Sandbox::new();
        home.write("authorized_keys", key);
        let mut boot = Command::new(repo().join("tests/src/soak_host_boot.sh"));
        let supervisor = home.spawn_until_eof(boot.arg(image).arg(&name), "boot.log");
        let mut host = Self { name, init: 0, supervisor, home };
        // Until systemd runs, a command sent to the host could still see this machine's files.
        host.init = eventually("systemd runs", || {
            assert_eq!(host.home.read("boot.log"), "", "{} did not boot", host.name);
            let pid = host.home.read("pid").trim().parse().ok()?;
            (fs::read_to_string(format!("/proc/{pid}/comm")).ok()? == "systemd\n").then_some(pid)
        });
        host
    }

    /// Runs a bash script on the host as root, without ssh. It ends at the first command that fails.
    pub fn run(&self, script: &str) -> Ran {
        let mut command = Command::new("nsenter");
        command.args(["--target", &self.init.to_string(), "--all"]);
        command.args(["env", "-i", "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"]);
        command.args(["bash", "-ec", script]).stdin(Stdio::null());
        self.home.finish(command)
    }

    /// What a script that must succeed prints, without the space around it.
    #[track_caller]
    pub fn output(&self, script: &str) -> String {
        self.run(script).exits(0).stdout.trim().to_owned()
    }
}

impl Drop for SoakHost {
    fn drop(&mut self) {
        if std::thread::panicking() && self.init != 0 {
            eprintln!("--- {}\n{}", self.name, self.run("journalctl --lines=40").stdout);
        }
        // Waiting closes the input first.
        let _ = self.supervisor.wait();
    }
}

/// The root file system, cached in the target folder under a name that changes with its recipe.
fn image(controller: &Sandbox) -> PathBuf {
    let recipe = repo().join("tests/src/soak_host_image.sh");
    let mut hasher = DefaultHasher::new();
    fs::read(&recipe).expect("the recipe").hash(&mut hasher);
    let target = binary().ancestors().nth(2).expect("the binary lies in target/PROFILE").to_owned();
    let image = target.join(format!("soak-hosts/{:016x}", hasher.finish()));
    let mut build = Command::new(recipe);
    build.arg(&image).stdin(Stdio::null());
    controller.finish(build).exits(0);
    image
}

fn shell(sandbox: &Sandbox, script: &str) -> Ran {
    let mut command = Command::new("sh");
    command.args(["-c", script]).current_dir(sandbox.path(""));
    sandbox.finish(command)
}
