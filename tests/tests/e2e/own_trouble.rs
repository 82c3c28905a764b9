//! What goes wrong in soakloop itself, or around it, is never the software's anomaly.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;
use soakloop_tests::{Cluster, FaultyProxy, Sandbox, eventually, process_state, signal};

const RUN: &str = r#"exec "$0" run soak.toml --out out"#;

/// `down` and `teardown` leave their names in `trace`.
fn traced(up: &str) -> String {
    let trace = "'echo $SOAKLOOP_PHASE >> trace'";
    format!(
        "iterations = 2\nsettle.quiet = '0s'\ndown.run = {trace}\nteardown.run = {trace}\n{up}\n"
    )
}

#[test]
fn a_keeper_that_is_killed_makes_the_verdict_unknown() {
    for up in [
        // Once its output arrives, the keeper has told the run of the command.
        "up.run = 'echo $$ | tee pid; until [ -s out/iterations/1/up.log ]; do sleep 0.05; done; kill -9 $PPID; exec sleep 600'",
        "up.steps = [{ start = { name = 'a', run = 'echo $$ > pid; sleep 1; kill -9 $PPID; exec sleep 600' } }, { run = 'sleep 600' }]",
    ] {
        let sandbox = Sandbox::new();
        let ran = sandbox.run(&traced(up), &[]).exits(3).says("soakloop-keeper").finds(&[]);
        assert_eq!(ran.outcomes(), ["unknown"]);
        assert_eq!(sandbox.read("trace"), "down\nteardown\n");
        assert_eq!(process_state(sandbox.number("pid")), None);
    }
    Sandbox::new().run(&traced("up.run = 'kill -9 $$'"), &[]).exits(1).finds(&["1 failed up"]);
    Sandbox::new()
        .run(&traced("up.run = ['no-such-program']"), &[])
        .exits(1)
        .finds(&["1 failed up"]);
}

#[test]
fn a_daemon_is_not_taken_for_gone_when_its_keeper_is() {
    let sandbox = Sandbox::new();
    let scenario = "iterations = 1\nup.run = 'echo $PPID > keeper; sleep 600 & echo $! > daemon'\n\
                    down.run = 'kill -9 $(cat keeper)'";
    let ran = sandbox.run(scenario, &[]);
    signal(sandbox.number("daemon"), Signal::KILL);
    ran.exits(3).says("soakloop-keeper");
}

#[test]
fn a_dead_part_of_the_embedded_cluster_is_not_blamed_on_the_software() {
    let up = r#"cluster = { embedded = true, nodes = 0 }
        up.run = 'kill -9 $(cat "${KUBECONFIG%/*}/kube-controller-manager.pid"); kubectl create namespace stays; false'"#;
    let ran = Sandbox::new().run(&traced(up), &[]).exits(3).finds(&[]);
    ran.says("its kube-controller-manager has ended").says("not judged: leftover Namespace stays");
}

#[test]
fn a_step_that_cannot_reach_its_cluster_is_unknown_and_one_that_is_refused_has_failed() {
    let cluster = Cluster::with_nodes(0);
    for (before, name, code) in [("true", "Not_A_Name", 1), ("echo down > fault", "fine", 3)] {
        let sandbox = Sandbox::new();
        let proxy = FaultyProxy::start(&cluster, &sandbox);
        sandbox.write("config", proxy.kubeconfig("{}"));
        sandbox.write(
            "app.yaml",
            format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}"),
        );
        let up = format!(
            "cluster.kubeconfig = 'config'\nup.steps = [{{ run = '{before}' }}, {{ apply = 'app.yaml' }}]"
        );
        sandbox.run(&traced(&up), &["--on-anomaly=abort"]).exits(code);
    }
}

#[test]
fn time_for_which_soakloop_is_suspended_counts_against_no_limit() {
    let wait = "echo 1 > began; until [ -e go ]; do sleep 0.05; done";
    let suspend = |scenario: String| {
        let sandbox = Sandbox::new();
        let run = sandbox.start(&scenario, &["--iterations=1"]);
        sandbox.number("began");
        signal(run.pid(), Signal::STOP);
        sandbox.write("go", "");
        std::thread::sleep(Duration::from_secs(6));
        signal(run.pid(), Signal::CONT);
        let ran = run.wait();
        (ran.result(), ran)
    };
    let limits = "up.timeout = '5s'\nup.slow = '4s'";
    let (result, ran) = suspend(traced(&format!("up.run = '{wait}'\n{limits}")));
    ran.exits(0);
    assert!(result["iterations"][0]["phases"][0]["seconds"].as_f64().unwrap() < 5.0, "{result}");
    let steps =
        format!("up.steps = [{{ run = '{wait}; seq 300000' }}, {{ run = 'true' }}]\n{limits}");
    suspend(traced(&steps)).1.exits(0);
    suspend(traced("up.run = 'echo 1 > began; sleep 600'\nup.timeout = '1s'"))
        .1
        .exits(1)
        .says("timeout");
}

#[test]
fn a_low_limit_on_open_files_is_raised_for_soakloop_alone() {
    let (cluster, sandbox) = (Cluster::with_nodes(0), Sandbox::new());
    let up = format!("up.run = 'ulimit -n > limit'\n{}", cluster.table(""));
    sandbox.write("soak.toml", traced(&up));
    // The cluster has some sixty kinds.
    sandbox.finish(sandbox.script(&[], &format!("ulimit -Sn 40; {RUN}"))).stays_green(2);
    assert_eq!(sandbox.number("limit"), 40);
}

#[test]
fn a_file_that_reaches_its_size_limit_is_unknown_and_still_uninstalls() {
    let sandbox = Sandbox::new();
    sandbox.write("soak.toml", traced("up.run = 'seq 300000'"));
    let ran = sandbox.finish(sandbox.script(&[], &format!("ulimit -f 1000; {RUN}")));
    assert_eq!(ran.exits(3).says("File too large").result()["verdict"], json!("unknown"));
    assert_eq!(sandbox.read("trace"), "down\nteardown\n");
}

#[test]
fn a_hangup_ends_the_run_in_good_order_unless_it_is_ignored() {
    for (wrapper, code, trace) in [
        ("--default-signal=HUP", 130, "down\nteardown\n"),
        ("--ignore-signal=HUP", 0, "down\ndown\nteardown\n"),
    ] {
        let sandbox = Sandbox::new();
        let wait = "echo 1 > began; until [ -e go ]; do sleep 0.05; done";
        let scenario = traced(&format!("up.run = '{wait}'"))
            .replace("down.run = '", "down.run = 'sleep 0.5; ");
        sandbox.write("soak.toml", scenario);
        let run = sandbox.spawn(sandbox.script(&[wrapper], RUN));
        sandbox.number("began");
        signal(run.pid(), Signal::HUP);
        if code == 130 {
            eventually("it is heard", || {
                run.printed("stderr").contains("interrupted").then_some(())
            });
        }
        std::thread::sleep(Duration::from_millis(200));
        signal(run.pid(), Signal::HUP);
        sandbox.write("go", "");
        run.wait().exits(code);
        assert_eq!(sandbox.read("trace"), trace);
    }
}
