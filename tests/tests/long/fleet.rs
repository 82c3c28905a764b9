//! `ansible/fleet.yml`, run over ssh on two hosts.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use soakloop_tests::{Ran, SoakHost, SoakHosts, binary, eventually};

const SCENARIO: &str = r#"
iterations = 3
[up]
run = "./up.sh"
timeout = "20m"
[down]
run = "touch /tmp/down"
[teardown]
run = "touch /tmp/teardown"
[settle]
quiet = "0s"
"#;

/// It waits while `/tmp/wait` exists, and then fails if `/tmp/fail` does.
const UP: &str = r#"#!/bin/sh
echo "$(id -un) $SOAKLOOP_SHARD $GREETING" >/tmp/seen
while [ -e /tmp/wait ]; do sleep 0.1; done
[ ! -e /tmp/fail ]
"#;

/// Runs the playbook with `changes` on top of the usual variables.
fn soak(all: &SoakHosts, changes: Value) -> Ran {
    all.controller.write("scenario/soak.toml", SCENARIO);
    all.controller.write("scenario/up.sh", UP);
    let variables = json!({
        "soakloop_host_binary": binary(),
        "soakloop_fleet_scenario_dir": all.controller.path("scenario"),
        "soakloop_fleet_poll_seconds": 1,
    });
    all.play("fleet.yml", variables, changes)
}

/// Lets the shards end if a test fails, because the test would otherwise wait for them.
struct UnblockOnPanic<'a>(&'a SoakHosts);

impl Drop for UnblockOnPanic<'_> {
    fn drop(&mut self) {
        for host in self.0.hosts.iter().filter(|_| std::thread::panicking()) {
            host.run("rm -f /tmp/wait");
        }
    }
}

/// Like [`soak`], and calls `meanwhile` once both hosts wait in their first `up`.
fn soak_while(all: &SoakHosts, changes: Value, meanwhile: impl FnOnce()) -> Ran {
    for host in &all.hosts {
        host.output("touch /tmp/wait");
    }
    std::thread::scope(|scope| {
        let play = scope.spawn(|| soak(all, changes));
        let _release = UnblockOnPanic(all);
        // The play ends by itself if it cannot start the shards, so this wait needs no limit.
        while !play.is_finished() {
            if all.hosts.iter().all(|host| host.run("test -e /tmp/seen").code == Some(0)) {
                meanwhile();
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(500));
        }
        play.join().unwrap()
    })
}

/// Ends ssh on a host while the play watches it, and waits until the play has noticed.
fn cut_off(all: &SoakHosts, host: &SoakHost) {
    eventually("the play watches", || {
        (host.run("journalctl | grep -q 'shard.sh.*state'").code == Some(0)).then_some(())
    });
    host.output("systemctl stop ssh");
    // Shared connections outlive the service. After this they take no further commands.
    for socket in fs::read_dir(all.controller.path("sockets")).unwrap() {
        let mut ssh = Command::new("ssh");
        ssh.args(["-F", "none", "-O", "stop", "-S"]).arg(socket.unwrap().path()).arg(&host.name);
        all.controller.finish(ssh);
    }
    let noticed = format!("[{}]: UNREACHABLE", host.name);
    eventually(&noticed, || all.controller.read("ansible.log").contains(&noticed).then_some(()));
}

/// A path in the results of the latest fleet.
fn path(all: &SoakHosts, file: &str) -> PathBuf {
    let fleets = fs::read_dir(all.controller.path("soakloop-runs")).unwrap();
    fleets.map(|entry| entry.unwrap().path()).max().unwrap().join(file)
}

fn read(all: &SoakHosts, file: &str) -> String {
    fs::read_to_string(path(all, file)).unwrap()
}

fn result(all: &SoakHosts, folder: &str) -> Value {
    serde_json::from_str(&read(all, &format!("{folder}/result.json"))).unwrap()
}

#[test]
fn a_clean_fleet_outlasts_a_broken_connection_and_is_merged() {
    let all = SoakHosts::start(2);
    let variables = json!({
        "soakloop_fleet_seed": 7,
        "soakloop_fleet_args": ["--iterations", 4],
        "soakloop_fleet_env": {"GREETING": "it's $HOME"},
    });
    let play = soak_while(&all, variables, || {
        cut_off(&all, &all.hosts[0]);
        for host in &all.hosts {
            host.output("systemctl start ssh; rm /tmp/wait");
        }
    });
    play.exits(0).says("clean: soak, 8 iterations").says("seed: 7");

    let mut seeds = Vec::new();
    for (index, host) in (1..).zip(&all.hosts) {
        assert_eq!(host.output("cat /tmp/seen"), format!("soak {index}/2 it's $HOME"));
        let seed = result(&all, &format!("shard-{index}-{}", host.name))["seed"].clone();
        let again = format!(
            "run --no-cluster --up true --down true --iterations 1 --seed 7 --shard {index}/2 --out {index}"
        );
        let again = all.controller.soakloop(&Vec::from_iter(again.split(' '))).exits(0);
        assert_eq!(seed, again.result()["seed"], "the shard's seed comes from the fleet's");
        seeds.push(seed);
    }
    assert_ne!(seeds[0], seeds[1]);
    assert_eq!(result(&all, ".")["iterations"].as_array().unwrap().len(), 8);
    assert!(read(&all, "report.txt").starts_with("clean: soak, 8 iterations"));
    assert!(read(&all, "report.html").contains("shard-2-soak-2"));
    let junit = read(&all, "junit.xml");
    assert!(junit.contains("<testcase") && !junit.contains("<failure"), "{junit}");
}

#[test]
fn an_anomaly_freezes_its_host_and_stops_the_other() {
    let all = SoakHosts::start(2);
    let [healthy, failing] = &all.hosts[..] else { unreachable!() };
    let play = soak_while(&all, json!({"soakloop_fleet_stop_on_anomaly": true}), || {
        failing.output("touch /tmp/fail; rm /tmp/wait");
    });
    play.exits(2)
        .says("shard 1/2 on soak-1: interrupted")
        .says("shard 2/2 on soak-2: anomaly")
        .says("The fleet is not clean");

    // Nothing but a signal could have ended the first `up` here.
    assert_eq!(result(&all, "shard-1-soak-1")["iterations"].as_array().unwrap().len(), 1);
    healthy.output("test -e /tmp/down -a -e /tmp/teardown");
    failing.output("test ! -e /tmp/down -a ! -e /tmp/teardown");
    assert_eq!(result(&all, ".")["verdict"], "anomaly");
    assert!(read(&all, "junit.xml").contains("<failure"));
    assert!(path(&all, "shard-2-soak-2/bundles/iteration-1.tar.gz").exists());

    let summary = read(&all, "fleet.txt");
    let release = summary.lines().find_map(|line| line.split_once("run there: ")).unwrap().1;
    healthy.output("rm /tmp/wait");
    soak(&all, json!({}))
        .exits(2)
        .says("Another run holds this host")
        .says("shard 1/2 on soak-1: clean")
        .says("shard 2/2 on soak-2: MISSING");

    let is_frozen =
        || failing.output("sudo -iu soak soakloop status").contains("/var/lib/soakloop/");
    assert!(is_frozen());
    failing.output(release);
    assert!(!is_frozen());
}

#[test]
fn a_captured_anomaly_stops_its_own_shard_too() {
    let all = SoakHosts::start(2);
    let variables = json!({
        "soakloop_fleet_stop_on_anomaly": true,
        "soakloop_fleet_args": ["--on-anomaly", "capture", "--iterations", 1_000_000],
    });
    let play = soak_while(&all, variables, || {
        all.hosts[0].output("touch /tmp/fail; rm /tmp/wait");
    });
    play.exits(2).says("shard 1/2 on soak-1: anomaly").says("shard 2/2 on soak-2: interrupted");
    assert!(path(&all, "shard-1-soak-1/bundles/iteration-1.tar.gz").exists());
    for host in &all.hosts {
        host.output("test -e /tmp/teardown");
    }
}

#[test]
fn a_lost_host_is_named_and_keeps_the_fleet_from_being_clean() {
    let all = SoakHosts::start(2);
    let [lost, kept] = &all.hosts[..] else { unreachable!() };
    let play = soak_while(&all, json!({"soakloop_fleet_reconnect_seconds": 1}), || {
        cut_off(&all, lost);
        kept.output("rm /tmp/wait");
    });
    play.exits(2).says("shard 1/2 on soak-1: MISSING").says("shard 2/2 on soak-2: clean");

    assert_eq!(result(&all, ".")["verdict"], Value::Null);
    assert_eq!(result(&all, ".")["iterations"].as_array().unwrap().len(), 3);
    assert!(!read(&all, "report.txt").starts_with("clean"));
    assert!(read(&all, "report.html").contains("missing-shard-1-soak-1"));
    assert!(read(&all, "junit.xml").contains("<error"));
}
