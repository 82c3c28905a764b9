//! Services, log rules, and the reference failure that needs both.

use std::net::TcpListener;

use soakloop_tests::{Reference, Sandbox, eventually, process_state};

const IDLE: &str = "up.run = 'true'\ndown.run = 'true'\n";
const SLEEPER: &str = "start = { name = 'a', run = 'echo $$ >pid; echo last words; exec sleep 600', ready.log = 'words' }";
const ONCE: [&str; 2] = ["--iterations", "1"];
const TWICE: [&str; 2] = ["--iterations", "2"];

#[test]
fn each_check_waits_for_its_service_and_stop_ends_the_whole_tree() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let scenario = format!(
        r#"
        [[up.steps]]
        start = {{ name = "web", run = "python3 -m http.server -b 127.0.0.1 {port}", ready.port = {port} }}
        [[up.steps]]
        start = {{ name = "talker", run = "setsid sleep 600 & echo $! >child; printf 'ready> '; wait", ready.log = "^ready" }}
        [[up.steps]]
        start = {{ name = "slow", run = "sleep 0.2; touch flag; sleep 600", ready.run = "test -e flag" }}
        [test]
        run = "rm flag && kill -0 $(cat child) && echo >/dev/tcp/127.0.0.1/{port}"
        [down]
        steps = [{{ stop = "web" }}, {{ stop = "talker" }}, {{ stop = "slow" }}, {{ stop = "slow" }},
                 {{ run = "! kill -0 $(cat child)" }}]
        "#
    );
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.run(&scenario, &TWICE).exits(0).finds(&[]).outcomes(), ["ok"; 2]);
    assert!(sandbox.read("out/iterations/2/service-talker.log").starts_with("ready> "));
}

#[test]
fn a_start_that_goes_wrong_is_one_finding_that_says_why() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let on_taken =
        format!("run = 'sleep 600', ready.port = {}", taken.local_addr().unwrap().port());
    for (keys, finding, why) in [
        (
            "run = 'echo oops; exit 4', ready.log = 'never'",
            "1 failed up",
            "status 4 before it was ready; it last printed: oops",
        ),
        (
            "run = 'sleep 600', ready.log = 'never', timeout = '200ms'",
            "1 timeout up",
            "service a to print a line matching `never`",
        ),
        (&on_taken, "1 failed up", "is open before service a has started"),
        ("run = 'sleep 600'", "2 failed up", "service a is running already"),
    ] {
        // Nothing stops the service, which would make it a leftover as well.
        let scenario = format!(
            "host.processes = false\nup.start = {{ name = 'a', {keys} }}\ndown.run = 'true'"
        );
        Sandbox::new()
            .run(&scenario, &["--on-anomaly", "abort"])
            .exits(1)
            .finds(&[finding])
            .says(why);
    }
}

#[test]
fn a_service_from_setup_logs_into_each_iteration_and_ends_after_teardown() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "echo.sh",
        "#!/bin/sh\necho $$ >pid; mkfifo in; exec 3<>in; echo hello\nwhile read -r line <&3; do echo \"$line $API_TOKEN\"; done\n",
    );
    let scenario = r#"
        env.API_TOKEN = "canary-value"
        setup.start = { name = "echo", run = "./echo.sh", ready.log = "hello" }
        up.run = "echo turn $SOAKLOOP_ITERATION >in"
        down.run = "until grep -q turn out/iterations/$SOAKLOOP_ITERATION/service-echo.log; do sleep 0.05; done"
        down.timeout = "2m"
        teardown.run = "kill -0 $(cat pid)"
    "#;
    let ran = sandbox.run(scenario, &TWICE).exits(0).finds(&[]);
    assert!(sandbox.read("out/service-echo.log").starts_with("hello\n"));
    assert!(sandbox.read("out/iterations/2/service-echo.log").starts_with("turn 2 [redacted:"));
    assert_eq!(ran.files_holding("canary-value"), [""; 0]);
    assert_eq!(process_state(sandbox.number("pid")), None);
}

#[test]
fn a_death_is_a_finding_unless_down_asked_for_it() {
    for (phase, signal, findings) in [
        ("test", "TERM", &["1 failed Service a"][..]),
        ("down", "KILL", &["1 failed Service a"]),
        ("down", "TERM", &[]),
    ] {
        let other = if phase == "test" { "down" } else { "test" };
        let scenario = format!(
            "up.{SLEEPER}
             {phase}.run = 'kill -{signal} $(cat pid); while kill -0 $(cat pid); do sleep 0.02; done'
             {other}.run = 'true'
             on_anomaly.default = 'abort'"
        );
        let sandbox = Sandbox::new();
        let ran = sandbox.run(&scenario, &TWICE).exits(findings.len() as i32).finds(findings);
        if !findings.is_empty() {
            assert_eq!(ran.result()["findings"][0]["details"][0], "| last words");
            assert_eq!(ran.result()["findings"][0]["phase"], phase);
            ran.says(&format!("a service died in {phase}"));
        }
    }
}

#[test]
fn a_line_freezes_a_running_phase_and_suspends_services_until_stop() {
    let sandbox = Sandbox::new();
    let scenario = format!(
        "setup.{SLEEPER}\nup.run = 'echo boom; sleep 600'\ndown.run = 'true'\nlog = [{{ pattern = 'boom' }}]"
    );
    sandbox.run(&scenario, &ONCE).exits(1).finds(&["1 log phase/up"]);
    let pid = sandbox.number("pid");
    assert_eq!(process_state(pid), Some('T'));
    sandbox.soakloop(&["stop", "out"]).exits(0);
    eventually("the service is gone", || process_state(pid).is_none().then_some(()));
}

#[test]
fn with_capture_a_rule_fires_once_an_iteration_and_reset_runs() {
    let scenario = r#"
        env.API_TOKEN = "canary-value"
        up.run = "echo retry; echo retry; echo elsewhere"
        test.run = 'echo retry; echo retry; printf "retry $SOAKLOOP_ITERATION $API_TOKEN"'
        down.run = "echo bad; echo bad"
        reset.run = "echo $SOAKLOOP_ITERATION >>resets"
        on_anomaly.log = "capture"
        log = [{ pattern = "^retry", count = 3 }, { pattern = "bad|elsewhere", source = "phase/d*" }]
    "#;
    let sandbox = Sandbox::new();
    let expected = ["1 log phase/test", "1 log phase/down", "2 log phase/test", "2 log phase/down"];
    let ran = sandbox.run(scenario, &TWICE).exits(1).finds(&expected);
    let findings = &ran.result()["findings"];
    assert_eq!(findings[0]["signature"], findings[2]["signature"]);
    assert!(findings[2]["details"][0].as_str().unwrap().starts_with("| retry 2 [redacted:"));
    assert_eq!(sandbox.read("resets"), "1\n2\n");
    assert_eq!(ran.files_holding("canary-value"), [""; 0]);
}

#[test]
fn rules_read_old_and_new_pods_and_a_freeze_in_settle_suspends_services() {
    let sandbox = Sandbox::new();
    let pod = |name: &str| {
        format!(
            "---\n{{apiVersion: v1, kind: Pod, metadata: {{name: {name}}}, spec: {{terminationGracePeriodSeconds: 0, containers: [{{name: c, image: i}}]}}}}\n"
        )
    };
    sandbox.write("old.yaml", pod("unnamed") + &pod("old"));
    sandbox.write("new.yaml", pod("new"));
    let scenario = r#"
        cluster.embedded = true
        setup.steps = [{ apply = "old.yaml" }, { wait.resource = "pod/old" },
                       { start = { name = "a", run = "echo $$ >pid; exec sleep 600" } }]
        up.apply = "new.yaml"
        test.run = "until [ $(grep -c 'simulated node\"' out/journal.jsonl) -ge 2 ]; do sleep 0.1; done"
        test.timeout = "2m"
        down.run = "true"
        settle = { timeout = "1s", quiet = "0s" }
        on_anomaly.log = "warn"
        log = [{ pattern = "^no container", source = ["pod/default/old", "pod/*/n?w"] },
               { pattern = "panic", source = "pod/*" }]
    "#;
    let mut findings = sandbox.run(scenario, &ONCE).exits(1).findings();
    findings.sort();
    assert_eq!(
        findings,
        ["1 leftover Pod default/new", "1 log Pod default/new", "1 log Pod default/old"]
    );
    assert_eq!(process_state(sandbox.number("pid")), Some('T'));
}

#[test]
fn mistakes_are_refused_with_the_fix() {
    for (lines, fix) in [
        (
            "setup.start = { name = 'agent', run = 'x' }\ntest.stop = 'agnet'",
            "did you mean `agent`?",
        ),
        ("test.start = { name = '../a', run = 'x' }", "cannot name a service"),
        ("test.start = { name = 'a', run = 'x', ready.port = 70000 }", "1 to 65535"),
        ("test.start = { name = 'a', run = 'x', ready = {} }", "exactly one check"),
        ("log = [{ pattern = '(' }]", "unclosed group"),
        (r"log = [{ pattern = '(\w{999}){999}' }]", "too large"),
        ("log = [{ pattern = 'a', count = 0 }]", "at least 1"),
        ("log = [{ pattern = 'a', source = 'phase/tset' }]", "did you mean `phase/test`?"),
        ("log = [{ pattern = 'a', source = 'pod/web' }]", "pod/NAMESPACE/NAME"),
        ("log = [{ pattern = 'a', source = 'pod/a/b' }]", "need a [cluster]"),
    ] {
        Sandbox::new().run(&format!("{IDLE}{lines}"), &[]).exits(2).says(fix);
    }
}

#[test]
fn the_invalid_workload_leaves_its_volume_and_a_warning() {
    let reference = Reference::new("c-stale-volume");
    let expected = ["1 log Service agent", "1 leftover Volume report.911b1efb.config"];
    let ran = reference.run(2, &[]).exits(1).finds(&expected);
    let bundle = ran.bundle();
    let log = bundle.iter().find(|(name, _)| name.ends_with("service-agent.log"));
    assert!(log.unwrap().1.contains("WARN cannot start report"));
}

#[test]
fn the_stale_volume_costs_the_healthy_workload() {
    let reference = Reference::new("c-stale-volume").variant("healthy-workload.toml");
    reference.run(2, &[]).exits(1).finds(&["1 lost Container web"]);
}

#[test]
fn the_fixed_agent_is_clean() {
    Reference::new("c-stale-volume").assert_fixed(2);
    Reference::new("c-stale-volume").variant("healthy-workload.toml").assert_fixed(2);
}
