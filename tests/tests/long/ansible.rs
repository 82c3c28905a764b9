//! The roles in `ansible/`, applied over ssh to hosts that run systemd.

use serde_json::{Value, json};
use soakloop_tests::{Ran, SoakHost, SoakHosts, binary, eventually};

const RUNS: &str = "/var/lib/soakloop/runs";

const SCENARIO: &str = r#"
iterations = 1
[up]
run = "./up.sh"
timeout = "TIMEOUT"
[down]
run = "touch /tmp/down"
[settle]
quiet = "0s"
"#;

/// It hangs while `/tmp/hang` exists.
const UP: &str = r#"#!/bin/sh
echo "$(id -un) $(ulimit -n) $GREETING $FROM_FLAG" >/tmp/seen
[ -e /tmp/hang ] || exit 0
echo $$ >/tmp/pid
exec sleep 1000
"#;

/// Applies the playbook with a small scenario, and with `changes` on top of the usual variables.
fn apply(all: &SoakHosts, changes: Value) -> Ran {
    for (file, timeout) in [("soak.toml", "10m"), ("impatient.toml", "2s")] {
        all.controller.write(&format!("scenario/{file}"), SCENARIO.replace("TIMEOUT", timeout));
    }
    all.controller.write("scenario/up.sh", UP);
    let variables = json!({
        "soakloop_host_binary": binary(),
        "soakloop_nightly_scenario_dir": all.controller.path("scenario"),
        // The timer must not start a night in the middle of a test.
        "soakloop_nightly_schedule": "2199-01-01 02:00",
    });
    all.play("nightly.yml", variables, changes)
}

#[track_caller]
fn assert_unchanged(play: Ran, hosts: usize) {
    let printed = play.exits(0).stdout;
    assert_eq!(printed.matches(" changed=0 ").count(), hosts, "{printed}");
}

fn property(host: &SoakHost, name: &str) -> String {
    host.output(&format!("systemctl show --value --property={name} soakloop-nightly"))
}

/// Runs one night. The result has the job's exit status and its log.
fn night(host: &SoakHost) -> Ran {
    let mut ran = host.run(
        "journalctl --sync && journalctl --cursor-file=/run/cursor >/dev/null
         systemctl reset-failed
         systemctl start soakloop-nightly || true
         journalctl --sync && journalctl --cursor-file=/run/cursor --output=cat",
    );
    ran.code = property(host, "ExecMainStatus").parse().ok();
    ran
}

fn latest(host: &SoakHost) -> String {
    host.output(&format!("realpath {RUNS}/latest"))
}

fn runs(host: &SoakHost) -> Vec<String> {
    host.output(&format!("ls -d {RUNS}/*Z")).lines().map(str::to_owned).collect()
}

fn verdict(host: &SoakHost) -> Value {
    let result = host.output(&format!("cat {RUNS}/latest/result.json"));
    serde_json::from_str::<Value>(&result).unwrap()["verdict"].clone()
}

/// The verdict that the metrics file gives.
fn exported_verdict(host: &SoakHost) -> String {
    host.output(r#"sed -n 's/^soakloop_verdict{.*verdict="\(.*\)"} 1$/\1/p' /tmp/soak.prom"#)
}

/// The state letter of the last `up` that hung, or nothing if it is gone.
fn hung_state(host: &SoakHost) -> String {
    host.output("ps -o state= -p $(cat /tmp/pid) || true")
}

/// Runs a night that freezes, and returns its folder.
fn freeze(host: &SoakHost) -> String {
    host.output("touch /tmp/hang");
    night(host).exits(1);
    host.output("rm /tmp/hang");
    assert_eq!(property(host, "ActiveState"), "failed");
    assert_eq!(hung_state(host), "T", "the held process outlives the unit");
    latest(host)
}

#[test]
fn two_plain_hosts_become_soak_hosts_and_a_second_play_changes_nothing() {
    let own_limit = || std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").unwrap();
    let before = own_limit();
    let all = SoakHosts::start(2);
    let variables = json!({
        "soakloop_host_open_files": 3456,
        "soakloop_host_inotify_watches": 654321,
        "soakloop_nightly_env": {"GREETING": "it's $HOME"},
        "soakloop_nightly_args": ["--env", "FROM_FLAG=two words"],
    });
    apply(&all, variables.clone()).exits(0);
    assert_unchanged(apply(&all, variables), 2);
    assert_eq!(own_limit(), before);

    for host in &all.hosts {
        assert_eq!(host.output("systemctl is-enabled soakloop-nightly.timer"), "enabled");
        assert_eq!(host.output("systemctl is-active soakloop-nightly.timer"), "active");
        let inotify = "sysctl -n fs.inotify.max_user_instances fs.inotify.max_user_watches";
        assert_eq!(host.output(inotify), "1024\n654321");
        assert_eq!(host.output("su - soak -c 'ulimit -n'"), "3456");
        host.run("command -v podman").exits(1);

        night(host).exits(0).says("no earlier night holds anything");
        assert_eq!(property(host, "Result"), "success");
        assert_eq!(verdict(host), "clean");
        assert_eq!(host.output("cat /tmp/seen"), "soak 3456 it's $HOME two words");
    }
}

#[test]
fn the_timer_starts_a_night_and_stopping_the_unit_uninstalls() {
    let all = SoakHosts::start(1);
    let host = &all.hosts[0];
    host.output("touch /tmp/hang");
    apply(&all, json!({})).exits(0);
    apply(&all, json!({"soakloop_nightly_schedule": "*:*:0/5"})).exits(0);
    eventually("the timer fires", || (host.run("test -s /tmp/pid").code == Some(0)).then_some(()));

    host.output("systemctl stop soakloop-nightly.timer; systemctl stop soakloop-nightly");
    assert_eq!(verdict(host), "interrupted");
    assert_eq!(property(host, "ActiveState"), "inactive");
    assert_eq!(hung_state(host), "");
    host.output("test -e /tmp/down");
}

#[test]
fn a_kept_freeze_skips_nights_until_its_limit_and_a_known_fault_passes() {
    let all = SoakHosts::start(1);
    let host = &all.hosts[0];
    let mut variables = json!({
        "soakloop_nightly_scenario": "impatient.toml",
        "soakloop_nightly_freeze_days": 2,
        "soakloop_nightly_cleanup": "test ! -e /tmp/refuse",
        "soakloop_nightly_metrics_file": "/tmp/soak.prom",
    });
    apply(&all, variables.clone()).exits(0);
    let frozen = freeze(host);
    host.run("sudo -iu soak soakloop status").exits(0).says("frozen").says(&frozen);

    host.output(&format!("touch -d '2 days ago' {frozen}/journal.jsonl"));
    night(host).exits(75).says(&format!("kept {frozen}")).says("day 2 of 2").says("skipping");
    assert_eq!(property(host, "ActiveState"), "failed");
    assert_eq!((hung_state(host), runs(host)), ("T".into(), vec![frozen.clone()]));

    host.output(&format!("touch -d '3 days ago' {frozen}/journal.jsonl; touch /tmp/refuse"));
    night(host).exits(3).says(&format!("stopped {frozen}")).says("the cleanup command failed");
    assert_eq!(hung_state(host), "");

    host.output("rm /tmp/refuse");
    night(host).exits(0).says("running the cleanup command");
    assert_eq!(runs(host).len(), 2);
    assert!(!night(host).exits(0).stdout.contains("cleanup"));

    let frozen = freeze(host);
    assert_eq!(exported_verdict(host), "anomaly");
    host.output(&format!("sudo -iu soak soakloop stop {frozen}"));
    night(host).exits(0).says("no earlier night holds").says("running the cleanup command");

    variables["soakloop_nightly_known_run"] = json!(frozen);
    apply(&all, variables).exits(0);
    host.output("touch /tmp/hang");
    night(host).exits(0);
    host.output(&format!(r#"grep -q '"known":true' {RUNS}/latest/journal.jsonl"#));
    assert_eq!(exported_verdict(host), "clean");
}

#[test]
fn the_stop_policy_ends_a_freeze_and_retention_deletes_old_runs() {
    let all = SoakHosts::start(1);
    let host = &all.hosts[0];
    let variables = json!({
        "soakloop_nightly_scenario": "impatient.toml",
        "soakloop_nightly_on_freeze": "stop",
        "soakloop_nightly_keep_runs": 1,
    });
    apply(&all, variables).exits(0);
    let frozen = freeze(host);
    let damaged = format!("{RUNS}/2001-01-01T020000Z");
    host.output(&format!(
        "runuser -u soak -- mkdir {RUNS}/saved {damaged}; printf 'x\\nx\\n' >{damaged}/journal.jsonl"
    ));

    night(host).exits(0).says(&format!("stopped {frozen}: it was frozen, and the policy is stop"));
    assert_eq!(hung_state(host), "");
    let second = latest(host);
    assert_eq!(runs(host), [damaged.clone(), frozen.clone(), second.clone()]);

    night(host)
        .exits(0)
        .says(&format!("deleted {frozen}"))
        .says(&format!("not deleting {damaged}: soakloop stop failed"));
    assert_eq!(runs(host), [damaged, second, latest(host)]);
    host.output(&format!("test -d {RUNS}/saved"));
}

#[test]
fn the_podman_option_gives_the_job_rootless_podman() {
    let all = SoakHosts::start(1);
    let host = &all.hosts[0];
    let scenario = SCENARIO.replace("TIMEOUT", "10m")
        + "[setup]\nrun = 'podman --storage-driver=vfs unshare cat /proc/self/uid_map >/tmp/uid_map'";
    all.controller.write("scenario/podman.toml", scenario);
    let variables =
        json!({"soakloop_host_podman": true, "soakloop_nightly_scenario": "podman.toml"});
    apply(&all, variables.clone()).exits(0);
    assert_unchanged(apply(&all, variables), 1);

    night(host).exits(0);
    assert!(host.output("cat /tmp/uid_map").ends_with("65536"));
    // podman leaves a process that keeps its user namespace open. The next night must still run.
    night(host).exits(0).says("it was finished and still owned processes");
}

/// A script that records its arguments stands for soakloop here.
#[test]
fn a_download_must_match_its_checksum_and_the_optional_flags_reach_soakloop() {
    let all = SoakHosts::start(1);
    let host = &all.hosts[0];
    let digest = host.output(
        r#"printf '#!/bin/sh\n[ "$1" = --version ] || echo "$*" >>/tmp/calls\n' >/srv/soakloop
           systemd-run --quiet python3 -m http.server --bind 127.0.0.1 --directory /srv 8000
           sha256sum </srv/soakloop | cut -d ' ' -f 1"#,
    );
    eventually("the server listens", || {
        (host.run(": </dev/tcp/127.0.0.1/8000").code == Some(0)).then_some(())
    });
    let known = format!("{RUNS}/2001-01-01T020000Z");
    let variables = |digest: &str| {
        json!({
            "soakloop_host_binary": "",
            "soakloop_host_binary_url": "http://127.0.0.1:8000/soakloop",
            "soakloop_host_binary_checksum": format!("sha256:{digest}"),
            "soakloop_nightly_known_run": known,
            "soakloop_nightly_metrics_file": "/tmp/soak.prom",
            "soakloop_nightly_keep_runs": 1,
        })
    };
    apply(&all, variables(&"0".repeat(64))).exits(2).says("did not match");
    host.run("test -e /usr/local/bin/soakloop").exits(1);
    apply(&all, variables(&digest)).exits(0);
    assert_unchanged(apply(&all, variables(&digest)), 1);

    host.output(&format!(
        "rm /tmp/calls; runuser -u soak -- mkdir {known} {RUNS}/2002-01-01T020000Z"
    ));
    night(host).exits(0).says(&format!("not deleting {known}: it is the known run"));
    let expected = format!(
        "status\nrun soak.toml --out {} --known {known}\n\
         report {RUNS}/latest --format prometheus --output /tmp/soak.prom",
        latest(host)
    );
    assert_eq!(host.output("cat /tmp/calls"), expected);
}

#[test]
fn bad_variables_are_named() {
    let all = SoakHosts::start(1);
    all.play("nightly.yml", json!({}), json!({}))
        .exits(2)
        .says("Set exactly one of soakloop_host_binary");
    all.play("nightly.yml", json!({}), json!({"soakloop_host_binary": binary()}))
        .exits(2)
        .says("missing required arguments: soakloop_nightly_scenario_dir");
    all.controller.write("scenario/broken.toml", "surprise = 1");
    for (variables, complaint) in [
        (
            json!({"soakloop_host_binary": "", "soakloop_host_binary_url": "http://127.0.0.1/x"}),
            "needs soakloop_host_binary_checksum",
        ),
        (json!({"soakloop_nightly_on_freeze": "thaw"}), "must be one of: keep, stop"),
        (json!({"soakloop_nightly_schedule": "at dusk"}), "Failed to parse calendar"),
        (json!({"soakloop_nightly_scenario": "broken.toml"}), "surprise"),
    ] {
        apply(&all, variables).exits(2).says(complaint);
    }
    all.hosts[0].run("test -e /etc/systemd/system/soakloop-nightly.timer").exits(1);
}
