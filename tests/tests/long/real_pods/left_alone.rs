//! Whatever pods do and however a run ends, the machine stays as it was.

use rustix::process::Signal;
use soakloop_tests::{Machine, eventually, signal};

use super::USERS;

/// Other tests make control groups and files too, so the run gets groups of its own to start in, and
/// only the folders that the installer writes to are listed.
const SNAPSHOT: &str = r#"
    sysctl --all --ignore 2>/dev/null | grep -Ev \
        '^(fs\.(aio-nr|dentry-state|file-nr|inode-|quota)|kernel\.(ns_last_pid|pty\.nr|random\.|perf_event_max_sample_rate)|net\.netfilter\.nf_conntrack_count|vm\.stat_refresh)'
    nft list ruleset; iptables-save | grep -v '^#' || true
    ip -brief link; ip -brief address; ip route show table all
    findmnt --raw --output TARGET | grep -v ^/tmp/; findmnt --raw --output TARGET | grep "^$PWD"
    while read -r group; do find "$group" -type d; done <groups
    find /opt /usr/local/bin /etc/containerd /etc/cni /etc/kubernetes /var/lib/kubelet /var/lib/containerd \
        /var/log/pods /run/containerd -maxdepth 2 -printf '%p %s %T@\n' 2>&1 || true
    ls -A state
    grep -ls "$PWD/state" /proc/[0-9]*/mountinfo || true"#;

/// Makes a group below this process's own in each hierarchy, and lists them in `groups`.
const MAKE_GROUPS: &str = r#"
    mkdir -m 700 state; chown --reference=. state
    for top in $(findmnt --raw --noheadings --types cgroup,cgroup2 --output TARGET); do
        own=$(dirname "$(grep -rlx --include=cgroup.procs $$ "$top" 2>/dev/null)")
        group=$own/test-$(basename "$PWD"); mkdir "$group"; echo "$group" >>groups
        for file in cpuset.cpus cpuset.mems; do [ ! -e "$group/$file" ] || cat "$own/$file" >"$group/$file"; done
    done"#;

fn as_root(machine: &Machine, script: &str) -> String {
    machine.sandbox.finish(machine.root_script(script)).exits(0).stdout
}

/// Starts a command once its process is in the test's groups.
fn start(machine: &Machine, command: &str) -> soakloop_tests::Running {
    let script = format!("until rm go 2>/dev/null; do sleep 0.05; done; exec {command}");
    let run = machine.sandbox.spawn(machine.script(&script));
    let join = format!("while read -r it; do echo {} >$it/cgroup.procs; done <groups", run.pid());
    as_root(machine, &format!("{join}; touch go"));
    run
}

#[track_caller]
fn assert_same(before: &str, machine: &Machine) {
    let after = as_root(machine, SNAPSHOT);
    let only_in = |one: &str, other: &str| {
        Vec::from_iter(one.lines().filter(|it| !other.lines().any(|its| its == *it))).join("\n")
    };
    assert!(
        before == after,
        "gone:\n{}\nnew:\n{}",
        only_in(before, &after),
        only_in(&after, before)
    );
}

#[test]
fn a_privileged_installer_changes_only_its_node_however_the_run_ends() {
    for user in USERS {
        let machine = Machine::private(user);
        as_root(&machine, MAKE_GROUPS);
        let before = as_root(&machine, SNAPSHOT);
        assert!(before.contains("vm.max_map_count") && before.contains("/test-soak"), "{before}");

        let run = "soakloop run installer.toml --out out";
        start(&machine, &format!("{run} --on-anomaly abort")).wait().exits(1);
        assert_same(&before, &machine);

        machine.sh("rm -r out").exits(0);
        Machine::assert_installer_was_caught(&start(&machine, run).wait().exits(1));
        machine.sh("soakloop stop out; rm -r out").exits(0);
        assert_same(&before, &machine);

        let hanging = "down.run = \"touch installed; sleep 600; ";
        machine.sandbox.edit("installer.toml", "down.run = \"", hanging);
        let killed = start(&machine, run);
        eventually("it is installed", || machine.sandbox.path("installed").exists().then_some(()));
        signal(killed.pid(), Signal::KILL);
        killed.wait();
        machine.sh("soakloop stop out").exits(0);
        assert_same(&before, &machine);
        as_root(&machine, "xargs rmdir <groups");
    }
}
