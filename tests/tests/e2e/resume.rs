//! `resume`, and a second run where there is one already.

use rustix::process::Signal;
use soakloop_tests::{Cluster, Sandbox, process_state, signal, survives_kills};

#[test]
fn a_killed_run_goes_on_with_its_baseline_numbers_limits_and_seed() {
    let sandbox = Sandbox::new();
    let scenario = r#"
        iterations = 14
        host = { files = ["disk"] }
        settle = { quiet = "0s", timeout = "1s" }
        on_anomaly = { default = "capture", slow = "warn" }
        setup = { steps = [
            { run = "mkdir disk; echo setup >> trace; setsid sleep 600 & echo $! > daemon" },
            { start = { name = "agent", run = "echo agent >> trace; echo ready; exec sleep 600", ready = { log = "ready" } } },
        ] }
        down = { run = "echo down $SOAKLOOP_ITERATION $SOAKLOOP_SEED $FLAG >> trace; rm -f disk/app" }
        [up]
        run = '''
        touch disk/app
        case $SOAKLOOP_ITERATION in
            2) touch disk/early ;;
            12) setsid sleep 600 & echo $! > stray; echo 1 > waiting; sleep 600 ;;
            14) touch disk/late ;;
        esac
        '''
    "#;
    let run = sandbox.start(scenario, &["--seed=5", "--env=FLAG=kept"]);
    sandbox.number("waiting");
    sandbox.soakloop(&["resume", "out"]).exits(2).says("is still running");
    let id = run.printed("stderr");
    sandbox.soakloop(&["run", "soak.toml", "--out", "out"]).exits(2).says("it belongs to run 20");
    signal(run.pid(), Signal::KILL);
    run.wait();
    sandbox.soakloop(&["status"]).says("killed");

    let ran = sandbox.soakloop(&["resume", "out"]).exits(1);
    assert!(
        !ran.stderr.contains("not yet learned") && !ran.stderr.contains("joined"),
        "{id}{}",
        ran.stderr
    );
    let leaks =
        Vec::from_iter(ran.findings().into_iter().filter(|finding| finding.contains("leftover")));
    assert!(
        leaks.len() == 2 && leaks[0].starts_with("2 ") && leaks[1].starts_with("14 "),
        "{leaks:?}"
    );
    assert_eq!(ran.outcomes()[10..], ["ok", "interrupted", "ok", "anomaly"]);
    let trace = sandbox.read("trace");
    assert!(
        trace.ends_with("down 11 5 kept\nagent\ndown 12 5 kept\ndown 13 5 kept\ndown 14 5 kept\n"),
        "{trace}"
    );
    assert_eq!((trace.matches("setup").count(), process_state(sandbox.number("stray"))), (1, None));
    assert!(process_state(sandbox.number("daemon")).is_some());
    assert!(
        ran.stdout.lines().any(|line| line.starts_with("up ") && line.contains(" 13 ")),
        "{}",
        ran.stdout
    );
    sandbox.soakloop(&["resume", "out"]).exits(2).says("it has ended");
}

#[test]
fn a_frozen_embedded_cluster_goes_on_even_after_all_its_processes_have_died() {
    let sandbox = Sandbox::new();
    let scenario = r#"
        iterations = 3
        cluster = { embedded = true, nodes = 1 }
        settle = { quiet = "0s" }
        setup = { run = "kubectl create deployment old --image=x && kubectl rollout status deployment/old" }
        up = { run = "kubectl create deployment app --image=x && kubectl rollout status deployment/app" }
        test = { run = "kubectl get deployment old && [ $SOAKLOOP_ITERATION = 3 ]" }
        down = { run = "kubectl delete deployment app" }
    "#;
    sandbox.run(scenario, &[]).exits(1).says("soakloop resume out");
    sandbox.soakloop(&["resume", "out"]).exits(1).says("are blocked");
    // As in a reboot, nothing gets to say goodbye.
    let dir = sandbox.cluster_dir("main");
    for name in ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"] {
        signal(
            std::fs::read_to_string(dir.join(format!("{name}.pid")))
                .unwrap()
                .trim()
                .parse()
                .unwrap(),
            Signal::KILL,
        );
    }
    let ran =
        sandbox.soakloop(&["resume", "out"]).exits(1).finds(&["1 failed test", "2 failed test"]);
    assert_eq!(ran.outcomes(), ["anomaly", "anomaly", "ok"]);
    assert!(ran.result()["state"] == "finished" && sandbox.states().is_empty());
}

#[test]
fn controllers_that_back_off_after_a_thaw_are_waited_for_and_a_second_run_is_refused() {
    let (cluster, sandbox, other) = (Cluster::start(), Sandbox::new(), Sandbox::new());
    // Just before the freeze, a pod of the baseline goes, and its controller cannot replace it yet.
    let phases = r#"
        [setup]
        run = "kubectl create deployment old --image=x && kubectl rollout status deployment/old && echo 1 > ready && until [ -e go ]; do sleep 0.1; done"
        [up]
        run = '''
        if [ $SOAKLOOP_ITERATION = 2 ]; then kubectl get pods | grep Running; exit; fi
        kubectl create quota none --hard=pods=0
        kubectl delete pods --all
        false
        '''
        [down]
        run = "kubectl delete quota none --ignore-not-found"
    "#;
    let idle = cluster.table("") + "[up]\nrun = 'true'\n[down]\nrun = 'true'";
    let run =
        sandbox.start(&format!("iterations = 2\n{}{phases}", cluster.table("lock = true")), &[]);
    sandbox.number("ready");
    let id = sandbox.states()[0].file_name().unwrap().to_string_lossy().into_owned();
    other.run(&idle, &[]).exits(2).says(&format!("in use by run {id}"));
    sandbox.write("go", "");
    run.wait().exits(1);
    other.run(&idle, &[]).exits(2).says("soakloop thaw --context");
    std::thread::sleep(std::time::Duration::from_secs(8));
    let ran = sandbox
        .soakloop(&["resume", "out"])
        .exits(1)
        .says("for controllers that the lock made back off");
    assert_eq!(ran.finds(&["1 failed up"]).outcomes(), ["anomaly", "ok"]);
    other.run(&idle, &["--iterations=1"]).exits(0);
}

#[test]
fn several_loops_are_resumed_together() {
    let sandbox = Sandbox::new();
    let scenario = "iterations = 8\nup = { run = '[ $SOAKLOOP_ITERATION != 2 ]' }\ndown = { run = 'sleep 0.2' }";
    sandbox.run(scenario, &["--jobs=2"]).exits(1);
    let ran =
        sandbox.soakloop(&["resume", "out", "--iterations=20"]).exits(1).finds(&["2 failed up"]);
    assert!(ran.outcomes().len() == 20 && sandbox.states().is_empty());
}

#[test]
fn a_dozen_kills_lose_nothing_and_leave_nothing() {
    assert_eq!(survives_kills(12).len(), 12);
}
