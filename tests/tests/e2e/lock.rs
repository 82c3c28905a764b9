//! A lock is on record for as long as it may be set, and evidence is never given up in silence.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};
use soakloop_tests::{Cluster, Sandbox, eventually, signal};

const OWN_MOUNTS: [&str; 3] = ["unshare", "--map-root-user", "--mount"];
const WRITE: [&str; 4] = ["create", "configmap", "trial", "--dry-run=server"];

fn failing(cluster: &Cluster, up: &str) -> String {
    format!("up.run = '{up}; false'\ndown.run = 'true'\n{}", cluster.table("lock = true"))
}

fn await_lock(cluster: &Cluster) {
    eventually("writes are refused", || (cluster.kubectl(&WRITE).code == Some(1)).then_some(()));
}

#[test]
fn however_a_freeze_is_cut_short_its_lock_is_on_record_and_stop_lifts_it() {
    let cluster = Cluster::with_nodes(0);
    for (signals, state) in [(&[Signal::TERM; 2][..], "frozen"), (&[Signal::KILL], "running")] {
        let sandbox = Sandbox::new();
        let collect = "[[collect]]\nname = 'slow'\nrun = 'sleep 5'";
        let run = sandbox.start(&(failing(&cluster, "true") + collect), &[]);
        let is_freezing = || sandbox.read("out/result.json").contains(r#"["soakloop-main"]"#);
        eventually("the lock is recorded", || is_freezing().then_some(()));
        for one in signals {
            signal(run.pid(), *one);
            std::thread::sleep(Duration::from_millis(150));
        }
        let result = run.wait().result();
        assert_eq!(result["locked"], json!(["soakloop-main"]));
        // On a busy machine the freeze may be complete before the kill.
        assert!([state, "frozen"].contains(&result["state"].as_str().unwrap()), "{result}");
        sandbox.soakloop(&["stop", "out"]).exits(0);
        let kinds = "validatingadmissionpolicies,validatingadmissionpolicybindings";
        assert_eq!(cluster.kubectl(&["get", kinds, "-oname"]).exits(0).stdout, "");
    }

    // `stop` asks the cluster, whatever the record says.
    let sandbox = Sandbox::new();
    sandbox.run(&failing(&cluster, "true"), &[]).exits(1);
    let state = sandbox.states().remove(0);
    let mut record: Value =
        serde_json::from_slice(&std::fs::read(state.join("run.json")).unwrap()).unwrap();
    record["clusters"] = json!([]);
    std::fs::write(state.join("run.json"), record.to_string()).unwrap();
    std::fs::remove_file(state.join("clusters/main/locked")).unwrap();
    await_lock(&cluster);
    sandbox.soakloop(&["stop", "out"]).exits(0);
    cluster.kubectl(&WRITE).exits(0);

    // The private folder's disk is full from the failure on.
    let sandbox = Sandbox::new();
    sandbox.write("soak.toml", failing(&cluster, "cat /dev/zero > state/filler"));
    let script = r#"mkdir state; mount -t tmpfs -o size=4m none state; "$0" run soak.toml --out out
        echo $? > frozen; until [ -e go ]; do sleep 0.05; done; "$0" stop out"#;
    let run = sandbox.spawn(sandbox.script(&OWN_MOUNTS, script));
    assert_eq!(sandbox.number("frozen"), 1);
    await_lock(&cluster);
    sandbox.write("go", "");
    run.wait().exits(0);
    cluster.kubectl(&WRITE).exits(0);
}

#[test]
fn stop_ends_a_run_whose_journal_is_damaged_and_warns_that_it_could_not_scrub() {
    let sandbox = Sandbox::new();
    sandbox.run("up.run = 'false'\ndown.run = 'true'", &[]).exits(1);
    sandbox.edit("out/journal.jsonl", "iteration_started", "damage");
    sandbox.soakloop(&["stop", "out"]).exits(0).says("journal cannot be read, so secrets");
    assert!(sandbox.states().is_empty());
}

#[test]
fn a_scrub_that_fails_on_a_full_disk_is_done_by_a_later_stop() {
    let (cluster, sandbox) = (Cluster::with_nodes(0), Sandbox::new());
    let up = "echo late-canary-value; until grep -q canary disk/out/iterations/1/up.log; do sleep 0.05; done; \
              cat /dev/zero > disk/filler 2> /dev/null; kubectl create secret generic a --from-literal=a=late-canary-value > /dev/null; sleep 1";
    let phases = format!("iterations = 1\nup.run = '{up}'\ndown.run = 'kubectl delete secret a'\n");
    sandbox.write("soak.toml", phases + &cluster.table(""));
    let script = r#"mkdir disk; mount -t tmpfs -o size=2m none disk; "$0" run soak.toml --out disk/out
        echo $? > ran; "$0" status; grep -rl canary-value disk/out > before
        rm disk/filler; "$0" stop disk/out; code=$?; cp -r disk/out out; exit $code"#;
    let ran = sandbox.finish(sandbox.script(&OWN_MOUNTS, script)).exits(0).says("unscrubbed");
    assert_eq!(sandbox.number("ran"), 3);
    assert_ne!(sandbox.read("before"), "");
    assert_eq!(ran.files_holding("canary-value"), [""; 0]);
    assert!(sandbox.states().is_empty());
}

#[test]
fn an_anomaly_whose_bundle_cannot_be_written_freezes_the_run_and_says_so() {
    for action in ["abort", "capture"] {
        let sandbox = Sandbox::new();
        let scenario =
            "up.run = 'cat /dev/zero > disk/filler; false'\ndown.run = 'echo down > trace'";
        sandbox.write("soak.toml", scenario);
        let script = format!(
            r#"mkdir disk; mount -t tmpfs -o size=1m none disk; "$0" run soak.toml --out disk/out --on-anomaly {action}"#
        );
        let ran = sandbox.finish(sandbox.script(&OWN_MOUNTS, &script)).exits(1);
        ran.says("cannot write the bundle").says("no bundle has the evidence").says("frozen: ");
        assert_eq!(sandbox.read("trace"), "");
    }
}
