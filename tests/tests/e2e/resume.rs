//! `resume`, and a second run where there is one already.

use rustix::process::Signal;
use soakloop_tests::{Cluster, Sandbox, eventually, process_state, signal, survives_kills};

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
    sandbox.soakloop(&["run", "soak.toml", "--out", "out"]).exits(2).says("it belongs to run 20");
    signal(run.pid(), Signal::KILL);
    run.wait();
    sandbox.soakloop(&["status"]).says("killed");

    let ran = sandbox.soakloop(&["resume", "out"]).exits(1);
    assert!(
        !ran.stderr.contains("not yet learned") && !ran.stderr.contains("joined"),
        "{}",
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
    // As in a reboot, no process gets to clean up.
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
    let waits = "for controllers that the lock made back off";
    let first = sandbox.spawn(sandbox.command(&["resume", "out"]));
    eventually("the resume waits", || {
        sandbox.read("out/journal.jsonl").contains(waits).then_some(())
    });
    signal(first.pid(), Signal::KILL);
    first.wait();
    let ran = sandbox.soakloop(&["resume", "out"]).exits(1).says(waits);
    assert_eq!(ran.finds(&["1 failed up"]).outcomes(), ["anomaly", "ok"]);
    other.run(&idle, &["--iterations=1"]).exits(0);
}

#[test]
fn several_loops_are_resumed_together() {
    let sandbox = Sandbox::new();
    let scenario = "duration = '1h'\nsetup = { run = 'sleep 600 &' }\ndown = { run = 'true', slow = false }\n\
                    up = { run = '[ $SOAKLOOP_WORKER = 1 ] || ! mkdir once', slow = false }";
    let first = sandbox.run(scenario, &["--jobs=2"]).exits(1);
    let total = first.outcomes().len() + 9;
    let ran = sandbox.soakloop(&["resume", "out", &format!("--iterations={total}")]).exits(1);
    assert_eq!((ran.outcomes().len(), ran.findings().len()), (total, 1));
}

/// Starts a scenario whose first iteration writes `waiting` and hangs, and kills the run then.
fn killed(sandbox: &Sandbox, scenario: &str) {
    let run = sandbox.start(scenario, &[]);
    sandbox.number("waiting");
    signal(run.pid(), Signal::KILL);
    run.wait();
}

const HANG: &str = "[ -e waiting ] || { echo 1 > waiting; sleep 600; }";

#[test]
fn a_kill_hides_no_leak_and_leaves_no_clean_run_without_a_verdict() {
    let sandbox = Sandbox::new();
    let host = "host = { files = ['leak'] }\nsettle = { quiet = '0s', timeout = '50ms' }";
    killed(
        &sandbox,
        &format!("{host}\nup = {{ run = 'touch leak; {HANG}' }}\ndown = {{ run = 'true' }}"),
    );
    sandbox.soakloop(&["resume", "out"]).exits(3).finds(&[]).says("joined the baseline");

    let sandbox = Sandbox::new();
    let rule = "iterations = 1\nlog = [{ pattern = 'ERROR' }]";
    killed(
        &sandbox,
        &format!("{rule}\nup = {{ run = '{HANG}' }}\ndown = {{ run = 'echo ERROR; false' }}"),
    );
    sandbox
        .soakloop(&["resume", "out"])
        .exits(3)
        .finds(&[])
        .says("no iteration has come to a verdict");
}

#[test]
fn a_resume_that_fails_does_not_turn_a_kill_into_a_freeze_and_status_keeps_a_moved_run() {
    let sandbox = Sandbox::new();
    let agent =
        "name = 'agent', run = '[ ! -e broken ] && echo up && sleep 600', ready = { log = 'up' }";
    killed(
        &sandbox,
        &format!(
            "host = {{ files = ['leak'] }}\nsettle = {{ quiet = '0s', timeout = '50ms' }}\nsetup = {{ start = {{ {agent} }} }}\n\
             up = {{ run = 'touch leak; {HANG}' }}\ndown = {{ run = 'true' }}"
        ),
    );
    eventually("the run's processes have ended", || {
        sandbox.soakloop(&["status"]).stdout.contains("0 processes").then_some(())
    });
    std::fs::rename(sandbox.path("out"), sandbox.path("moved")).unwrap();
    sandbox.soakloop(&["status"]).says("killed");
    std::fs::rename(sandbox.path("moved"), sandbox.path("out")).unwrap();
    sandbox.write("broken", "");
    sandbox.soakloop(&["resume", "out"]).says("cannot resume: service agent");
    std::fs::remove_file(sandbox.path("broken")).unwrap();
    let troubles = sandbox.soakloop(&["resume", "out"]).exits(3).result()["troubles"].to_string();
    assert!(troubles.contains("joined the baseline"), "{troubles}");
}

#[test]
fn what_is_logged_while_a_resume_waits_is_no_finding() {
    let sandbox = Sandbox::new();
    let scenario = r#"
        iterations = 2
        log = [{ pattern = "ERROR" }]
        setup = { start = { name = "agent", run = "echo up; [ ! -e resumed ] || echo ERROR; sleep 600", ready = { log = "up" } } }
        up = { run = "[ $SOAKLOOP_ITERATION = 1 ] || sleep 0.2" }
        down = { run = "true" }
        probe = [{ name = "leak", run = "[ ! -e out/iterations/1 ] || echo leak" }]
        settle = { quiet = "0s", timeout = "50ms" }
    "#;
    sandbox.run(scenario, &[]).exits(1);
    sandbox.write("resumed", "");
    let ran = sandbox.soakloop(&["resume", "out", "--wait=2s"]).exits(1).says("ERROR");
    assert_eq!(ran.outcomes(), ["anomaly", "ok"]);
}

#[test]
fn a_secret_of_the_last_iteration_is_scrubbed_by_stop_and_by_resume() {
    let cluster = Cluster::with_nodes(0);
    let canary = "canary-5be1d7a0";
    let scenario = format!(
        "iterations = 1\nsettle = {{ quiet = '0s' }}\ndown = {{ run = 'kubectl delete secret late' }}\n\
         up = {{ run = '''cat value; until grep -qf value out/iterations/1/up.log; do sleep 0.1; done
           kubectl create secret generic late --from-file=value
           until grep -q '\"late\"' out/iterations/1/history.jsonl; do sleep 0.1; done; {HANG}''' }}\n{}",
        cluster.table("")
    );
    let sandbox = Sandbox::new();
    sandbox.write("value", format!("{canary}\n"));
    killed(&sandbox, &scenario);
    let ran = sandbox.soakloop(&["resume", "out", "--iterations=1"]);
    assert!(ran.files_holding(canary).is_empty());

    let sandbox = Sandbox::new();
    sandbox.write("value", format!("{canary}\n"));
    let run = sandbox.start(&scenario, &[]);
    sandbox.number("waiting");
    sandbox.soakloop(&["stop", "out"]).exits(0);
    assert!(run.wait().files_holding(canary).is_empty());
    cluster.kubectl(&["get", "secret", "late"]).exits(0);
}

#[test]
fn a_freeze_without_a_lock_keeps_other_runs_off_and_the_proxy_keeps_its_address() {
    let (cluster, sandbox) = (Cluster::with_nodes(0), Sandbox::new());
    let scenario = format!(
        "iterations = 2\nsettle = {{ quiet = '0s' }}\nprovoke = [{{ type = 'delay', time = '1ms' }}]\n\
         setup = {{ run = 'cp \"$KUBECONFIG\" kept' }}\ndown = {{ run = 'true' }}\n\
         up = {{ run = 'kubectl --kubeconfig kept get ns && [ $SOAKLOOP_ITERATION = 2 ]' }}\n{}",
        cluster.table("")
    );
    sandbox.run(&scenario, &[]).exits(1).says("is not locked");
    let id = sandbox.states()[0].file_name().unwrap().to_string_lossy().into_owned();
    let second = ["run", "soak.toml", "--out", "second"];
    sandbox.soakloop(&second).exits(2).says(&format!("soakloop stop {id}"));
    assert_eq!(sandbox.soakloop(&["resume", "out"]).exits(1).outcomes(), ["anomaly", "ok"]);
    sandbox.soakloop(&second).exits(1);
    sandbox.soakloop(&["thaw", "second"]).exits(0);
    sandbox.soakloop(&["run", "soak.toml", "--out", "third"]).exits(1);
}

#[test]
fn a_run_that_is_killed_while_it_cleans_up_can_still_be_resumed() {
    let sandbox = Sandbox::new();
    let run = sandbox.start(&format!("up = {{ run = '[ -e begun ] || {{ echo 1 > begun; sleep 600; }}' }}\ndown = {{ run = '{HANG}' }}"), &[]);
    sandbox.number("begun");
    signal(run.pid(), Signal::TERM);
    sandbox.number("waiting");
    signal(run.pid(), Signal::KILL);
    run.wait();
    sandbox.soakloop(&["status"]).says("killed");
    sandbox.soakloop(&["resume", "out"]).exits(0);
}

#[test]
fn a_resume_that_cannot_start_loses_nothing_and_a_later_one_keeps_secrets_and_trends() {
    let sandbox = Sandbox::new();
    let scenario = r#"
        iterations = 16
        settle = { quiet = "0s" }
        gauge = [{ name = "count", run = "echo $SOAKLOOP_ITERATION" }]
        setup = { steps = [
            { run = "echo $MY_TOKEN > stored" },
            { start = { name = "agent", run = "[ ! -e broken ] && echo up >> trace && echo up && sleep 600", ready = { log = "up" } } },
        ] }
        up = { run = "cat stored; [ $SOAKLOOP_ITERATION != 9 ]", slow = false }
        down = { run = "true", slow = false }
        teardown = { run = "echo teardown >> trace" }
    "#;
    sandbox.write("soak.toml", scenario);
    let mut command = sandbox.command(&["run", "soak.toml", "--out", "out"]);
    command.env("MY_TOKEN", "canary-71c09e4d");
    sandbox.finish(command).exits(1);
    sandbox.write("broken", "");
    sandbox.soakloop(&["resume", "out"]).says("cannot resume: service agent");
    std::fs::remove_file(sandbox.path("broken")).unwrap();
    let ran = sandbox.soakloop(&["resume", "out", "--iterations=17"]).exits(1);
    let ran = ran.finds(&["9 failed up", "17 growth Gauge count"]);
    assert!(ran.files_holding("canary-71c09e4d").is_empty());
    assert_eq!(sandbox.read("trace"), "up\nup\nteardown\n");
}

#[test]
fn a_dozen_kills_lose_nothing_and_leave_nothing() {
    assert_eq!(survives_kills(0, 12).len(), 12);
}

#[test]
fn a_damaged_file_in_the_private_folder_is_named_and_not_taken_for_absent() {
    let sandbox = Sandbox::new();
    let scenario = "up = { run = 'test -e mended' }\ndown = { run = 'true' }";
    sandbox.run(scenario, &["--iterations=2"]).exits(1);
    let state = sandbox.states().remove(0);
    for (file, command) in [
        ("run.json", &["status"][..]),
        ("run.json", &["stop", "out"]),
        ("origin.json", &["resume", "out"]),
        ("installed", &["resume", "out"]),
    ] {
        let whole = std::fs::read(state.join(file)).unwrap();
        std::fs::write(state.join(file), "{").unwrap();
        // The run's own anomaly outranks a resume that fails after it has begun.
        let code = if file == "installed" { 1 } else { 3 };
        sandbox.soakloop(command).exits(code).says(&format!("{file} is damaged"));
        std::fs::write(state.join(file), whole).unwrap();
    }
    sandbox.write("mended", "");
    assert_eq!(sandbox.soakloop(&["resume", "out"]).outcomes(), ["anomaly", "ok"]);
}
