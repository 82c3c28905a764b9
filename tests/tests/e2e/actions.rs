//! Timeouts, the four actions, signals and the hold, on real processes.

use rustix::process::Signal;
use soakloop_tests::{Sandbox, eventually, process_state, signal};

/// Every phase notes its name in `trace`. `up` then runs `script`.
fn traced(script: &str, up: &str) -> String {
    let note = "echo $SOAKLOOP_PHASE >> trace";
    let others = ["setup", "test", "down", "reset", "teardown"]
        .map(|phase| format!("[{phase}]\nrun = '{note}'\n"));
    format!(
        "iterations = 2\n[settle]\nquiet = '0s'\ntimeout = '1s'\n{}[up]\n{up}\nrun = '''\n{note}\n{script}\n'''\n",
        others.concat()
    )
}

fn trace(sandbox: &Sandbox) -> String {
    sandbox.read("trace").split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn each_action_runs_the_phases_of_its_row() {
    for (action, code, state, bundles, expected) in [
        ("freeze", 1, "frozen", 1, "setup up"),
        ("abort", 1, "finished", 1, "setup up down teardown"),
        ("capture", 1, "finished", 1, "setup up down reset up test down teardown"),
        ("warn", 0, "finished", 0, "setup up down up test down teardown"),
    ] {
        let sandbox = Sandbox::new();
        let scenario = traced("echo the reason; [ $SOAKLOOP_ITERATION != 1 ]", "");
        let ran = sandbox
            .run(&scenario, &["--on-anomaly", action])
            .exits(code)
            .finds(&["1 failed up"])
            .says("| the reason");
        assert_eq!(trace(&sandbox), expected, "{action}");
        assert_eq!(ran.result()["state"], state);
        assert_eq!(ran.result()["bundles"].as_array().unwrap().len(), bundles);
    }
}

#[test]
fn a_timeout_captures_first_and_then_ends_the_whole_tree() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "stubborn",
        "#!/bin/sh\ntrap '' TERM\necho $$ > stubborn.pid\nwhile :; do sleep 1; done\n",
    );
    let script = "trap 'ls out/bundles > at-term; exit' TERM\n(setsid env -i ./stubborn &)\nprintf 'waiting for ever'\nsleep 600 & wait";
    let ran = sandbox
        .run(&traced(script, "timeout = '3s'"), &["--on-anomaly", "abort"])
        .exits(1)
        .finds(&["1 timeout up"]);
    assert_eq!(sandbox.read("at-term"), "iteration-1.tar.gz\n");
    assert_eq!(process_state(sandbox.number("stubborn.pid")), None);
    assert_eq!(ran.bundle()["logs/up.log"], "waiting for ever");
}

#[test]
fn a_freeze_holds_the_phase_until_thaw_and_stop_ends_it() {
    let sandbox = Sandbox::new();
    let script = "echo $$ > pid\nwhile [ ! -e go ]; do sleep 0.1; done\necho still has its pipe\necho 1 > went-on\nsleep 600";
    let ran = sandbox.run(&traced(script, "slow = '2s'"), &[]).exits(1).finds(&["1 slow up"]);
    assert_eq!(ran.result()["iterations"][0]["phases"][0]["outcome"], "held");
    let pid = sandbox.number("pid");
    assert_eq!(process_state(pid), Some('T'));
    sandbox.soakloop(&["status"]).exits(0).says("frozen");
    sandbox.write("go", "");
    sandbox.soakloop(&["thaw", "out"]).exits(0);
    sandbox.number("went-on");
    sandbox.soakloop(&["stop", "out"]).exits(0);
    assert_eq!(process_state(pid), None);
    assert_eq!((trace(&sandbox).as_str(), sandbox.states().len()), ("setup up", 0));
    assert_eq!(ran.result()["verdict"], "anomaly");
}

#[test]
fn a_down_that_hangs_is_judged_and_its_own_processes_are_no_leftovers() {
    let sandbox = Sandbox::new();
    let scenario = "host.files = ['opt']\nup.run = 'touch opt'\ndown.run = 'sleep 600; rm opt'\ndown.timeout = '1s'\n";
    let file = sandbox.path("opt").display().to_string();
    sandbox
        .run(scenario, &[])
        .exits(1)
        .finds(&["1 timeout down", &format!("1 leftover File {file}")]);
}

#[test]
fn a_daemon_that_keeps_the_pipe_open_does_not_hang_the_run() {
    let sandbox = Sandbox::new();
    let scenario = "[settle]\nquiet = '0s'\n[setup]\nrun = '(while :; do echo tick; sleep 0.05; done) & echo $! > pid'\n[up]\nrun = 'true'\n[down]\nrun = 'true'\n";
    sandbox.run(scenario, &[]).exits(0);
    assert!(process_state(sandbox.number("pid")).is_some());
    sandbox.soakloop(&["stop", "out"]).exits(0);
    assert_eq!(process_state(sandbox.number("pid")), None);
}

#[test]
fn a_signal_writes_the_reports_then_uninstalls_and_a_second_ends_it_now() {
    for second in [false, true] {
        let sandbox = Sandbox::new();
        let down = "[down]\nrun = 'echo $$ > down.pid; while [ ! -e go ]; do sleep 0.1; done; echo $SOAKLOOP_PHASE >> trace'";
        let scenario = traced("echo $$ > up.pid; sleep 600", "")
            .replace("[down]\nrun = 'echo $SOAKLOOP_PHASE >> trace'", down);
        let run = sandbox.start(&scenario, &[]);
        let up = sandbox.number("up.pid");
        signal(run.pid(), Signal::TERM);
        let down = sandbox.number("down.pid");
        assert!(sandbox.read("out/result.json").contains("\"interrupted\""));
        if second {
            // soakloop ignores a second signal that comes right after the first.
            std::thread::sleep(std::time::Duration::from_millis(300));
            signal(run.pid(), Signal::INT);
        } else {
            sandbox.write("go", "");
        }
        assert_eq!(run.wait().exits(130).outcomes(), ["interrupted"]);
        assert_eq!(trace(&sandbox), if second { "setup up" } else { "setup up down teardown" });
        assert_eq!([up, down].map(process_state), [None, None]);
    }
}

#[test]
fn a_killed_run_takes_its_running_phase_with_it() {
    let sandbox = Sandbox::new();
    let run = sandbox.start(&traced("echo $$ > pid; sleep 600", ""), &[]);
    let pid = sandbox.number("pid");
    signal(run.pid(), Signal::KILL);
    assert!(run.wait().result()["verdict"].is_null());
    eventually("the phase has ended", || process_state(pid).is_none().then_some(()));
}

#[test]
fn a_failed_setup_or_teardown_is_unknown() {
    for (phase, expected) in [("setup", "teardown"), ("teardown", "setup up test down")] {
        let sandbox = Sandbox::new();
        let scenario = traced("", "")
            .replace(&format!("[{phase}]\nrun = '"), &format!("[{phase}]\nrun = 'exit 7; "));
        sandbox.run(&scenario, &["--iterations", "1"]).exits(3).says("status 7").finds(&[]);
        assert_eq!(trace(&sandbox), expected);
    }
}

#[test]
fn a_used_run_directory_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("out/precious", "x");
    sandbox.run(&traced("", ""), &[]).exits(2).says("not empty");
    assert_eq!((trace(&sandbox).as_str(), sandbox.states().len()), ("", 0));
}
