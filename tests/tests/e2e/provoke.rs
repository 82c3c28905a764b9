//! Provocations that need no cluster: load, services, interruptions, and what follows from the seed.

use rustix::process::Signal;
use serde_json::Value;
use soakloop_tests::{Sandbox, eventually, process_state, signal};

fn scenario(up: &str, more: &str) -> String {
    format!(
        "iterations = 1\nsettle = {{ quiet = '0s', timeout = '5s' }}\ndown = {{ run = 'echo down >> trace' }}\n\
         up = {{ run = {up:?}, timeout = '2m' }}\n{more}\n"
    )
}

/// Waits for the three processes of this run's load, and saves their pids.
const AWAIT_LOAD: &str = "until for p in $(pgrep -f '__load (cpu|memory|disk) '); do \
                          readlink /proc/$p/cwd | grep -q \"^$PWD/.*/load$\" && echo $p; done > seen; \
                          [ $(wc -l < seen) -ge 3 ]; do sleep 0.05; done; mv seen pids";

fn assert_load_ends(sandbox: &Sandbox) {
    for pid in sandbox.read("pids").lines().map(|line| line.parse().unwrap()) {
        eventually("the load has ended", || process_state(pid).is_none().then_some(()));
    }
}

const LOAD: &str = "provoke = [{ type = 'cpu', phase = 'up', count = 1 }, \
                    { type = 'memory', phase = 'up', mib = 8 }, { type = 'disk', phase = 'up', mib = 1 }]";

#[test]
fn load_needs_no_other_program_and_ends_with_its_phase() {
    let sandbox = Sandbox::new();
    let up = format!("PATH={}; {AWAIT_LOAD}", std::env::var("PATH").unwrap());
    std::fs::create_dir(sandbox.path("bin")).unwrap();
    std::os::unix::fs::symlink("/bin/bash", sandbox.path("bin/bash")).unwrap();
    let path = format!("--env=PATH={}", sandbox.path("bin").display());
    sandbox.run(&scenario(&up, LOAD), &[&path]).exits(0).finds(&[]);
    assert_load_ends(&sandbox);
}

#[test]
fn load_outlives_neither_a_freeze_nor_a_kill() {
    let sandbox = Sandbox::new();
    sandbox.run(&scenario(&format!("{AWAIT_LOAD}; false"), LOAD), &[]).exits(1).says("frozen");
    assert_load_ends(&sandbox);

    let sandbox = Sandbox::new();
    let run = sandbox.start(&scenario(&format!("{AWAIT_LOAD}; sleep 600"), LOAD), &[]);
    eventually("the load runs", || sandbox.path("pids").exists().then_some(()));
    signal(run.pid(), Signal::KILL);
    assert_load_ends(&sandbox);
}

#[test]
fn a_service_is_paused_killed_and_restarted_with_no_finding() {
    let service = "setup = { start = { name = 'agent', ready = { log = 'up' }, run = \
                   'trap \"echo term >> trace; exit\" TERM; echo $$ > pid; echo start >> trace; echo up; while :; do sleep 0.05; done' } }";
    let again = "until [ $(grep -c start trace) = 2 ]; do sleep 0.05; done";
    for (act, up, trace) in [
        (
            "'pause', time = '1m'",
            "until ps -o stat= -p $(cat pid) | grep -q T; do sleep 0.05; done",
            "start down term",
        ),
        ("'kill'", again, "start start down term"),
        ("'restart'", again, "start term start down term"),
    ] {
        let sandbox = Sandbox::new();
        let provoke =
            format!("{service}\nprovoke = [{{ type = {act}, phase = 'up', service = 'agent' }}]");
        sandbox.run(&scenario(up, &provoke), &[]).exits(0).finds(&[]);
        assert_eq!(sandbox.read("trace").trim().replace('\n', " "), trace);
    }
}

#[test]
fn a_service_that_cannot_start_twice_fails_under_a_kill() {
    let more = "setup = { start = { name = 'agent', ready = { log = 'up' }, run = 'mkdir lock && echo up && sleep 600' } }\n\
                provoke = [{ type = 'kill', phase = 'up', service = 'agent' }]";
    let ran = Sandbox::new().run(&scenario("sleep 600", more), &[]);
    ran.exits(1).says("did not come back from a provoked restart");
}

#[test]
fn a_phase_is_interrupted_and_run_again_and_a_reinstall_does_not_wait() {
    let sandbox = Sandbox::new();
    let up = "echo up >> trace; [ -e tried ] || { touch tried; sleep 600; }";
    let provoke =
        "provoke = [{ type = 'interrupt', phase = 'up', after = '3s' }, { type = 'reinstall' }]";
    let ran = sandbox.run(&scenario(up, provoke), &[]).exits(0).finds(&[]);
    assert_eq!(sandbox.read("trace"), "up\nup\ndown\nup\ndown\n");
    let phases = ran.result()["iterations"][0]["phases"].clone();
    assert_eq!(
        Vec::from_iter(phases.as_array().unwrap().iter().map(|p| &p["name"])),
        ["up", "down", "up", "down", "settle"]
    );
}

#[test]
fn the_seed_chooses_and_provoked_iterations_are_timed_apart_and_never_slow() {
    let text = r#"
        iterations = 12
        settle = { quiet = "0s" }
        setup = { start = { name = "agent", run = "sleep 600" } }
        up = { run = "sleep 0.05", slow = "10ms" }
        down = { run = "true", slow = false }
        on_anomaly = { slow = "warn" }
        provoke = [{ type = "pause", service = "agent", phase = "up", chance = 0.5, time = ["1ms", "900ms"] }]
    "#;
    let chosen = |seed: &str| {
        let sandbox = Sandbox::new();
        let ran = sandbox.run(text, &["--seed", seed]).exits(0).says("up (provoked)");
        let all: Vec<Value> = ran.result()["iterations"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["provocations"].clone())
            .collect();
        let calm: Vec<String> = (1..)
            .zip(&all)
            .filter(|(_, it)| it.is_null())
            .map(|(n, _)| format!("{n} slow up"))
            .collect();
        assert_eq!(ran.findings(), calm);
        let report = sandbox.soakloop(&["report", "out", "--format=json"]).stdout;
        let series = serde_json::from_str::<Value>(&report).unwrap()["percentiles"].clone();
        assert_eq!([&series[0]["count"], &series[3]["count"]], [calm.len(), 12 - calm.len()]);
        assert_eq!(
            sandbox.read("out/journal.jsonl").matches("pause in up").count(),
            12 - calm.len()
        );
        all
    };
    assert_eq!(chosen("1"), chosen("1"));
    assert_ne!(chosen("1"), chosen("2"));
}

#[test]
fn a_bad_table_is_refused_with_the_fix() {
    for (table, help) in [
        ("type = 'dealy'", "did you mean `delay`"),
        ("type = 'delay'", "needs a [cluster]"),
        ("type = 'cpu', time = '1s'", "it takes phase, chance, on, after, count"),
        ("type = 'cpu', chance = 2.0", "from 0 to 1"),
        ("type = 'cpu', phase = 'test'", "it can in: up, down"),
        ("type = 'cpu', after = ['2s', '1s']", "the shorter first"),
        ("type = 'kill'", "needs `service`"),
    ] {
        Sandbox::new()
            .run(&scenario("true", &format!("provoke = [{{ {table} }}]")), &[])
            .exits(2)
            .says(help);
    }
    let pods = scenario("true", "provoke = [{ type = 'delete-pods' }]");
    Sandbox::new().run(&pods, &["--embedded"]).exits(2).says("needs its pods named");
}

#[test]
fn a_signal_does_not_wait_for_a_restart_that_never_ends() {
    let sandbox = Sandbox::new();
    let more = "setup = { start = { name = 'agent', ready = { log = 'up' }, run = 'mkdir lock && echo up || echo 1 > again; sleep 600' } }\n\
                provoke = [{ type = 'kill', phase = 'up', service = 'agent' }]";
    let run = sandbox.start(&scenario("sleep 600", more).replace("'2m'", "'1h'"), &[]);
    sandbox.number("again");
    signal(run.pid(), Signal::TERM);
    run.wait().exits(130);
    assert_eq!(sandbox.read("trace"), "down\n");
}
