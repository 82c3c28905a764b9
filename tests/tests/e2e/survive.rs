//! Trouble with the connection, the disk, the output and the clock gives no false `clean` and no false finding.

use std::process::Command;

use soakloop_tests::{Cluster, FaultyProxy, Ran, Sandbox, binary};

/// Both iterations create objects during the fault, and only the second leaks.
fn scenario(cluster: &Cluster, table: &str, begin: &str, end: &str) -> String {
    let kubectl = format!("env -u LD_PRELOAD kubectl --kubeconfig {:?}", cluster.kubeconfig);
    let create = format!("{kubectl} create --field-manager=operator configmap");
    let up =
        format!("{begin}; {create} brief; sleep 3.5; [ $SOAKLOOP_ITERATION = 1 ] || {create} leak");
    let down = format!("{kubectl} delete configmap brief; {end}");
    format!(
        "iterations = 2\non_anomaly = {{ default = 'abort' }}\nenv = {{ PATH = {:?} }}\ncluster = {{ {table} }}\n\
         up = {{ run = {up:?} }}\ndown = {{ run = {down:?} }}\nteardown = {{ run = {:?} }}\n",
        Cluster::path(),
        format!("{kubectl} delete configmap leak --ignore-not-found"),
    )
}

/// Starts a faulty proxy, and writes the kubeconfig `config` for it. `user` is the entry there.
fn faulty_proxy(cluster: &Cluster, sandbox: &Sandbox, user: &str) -> FaultyProxy {
    let proxy = FaultyProxy::start(cluster, sandbox);
    sandbox.write("config", proxy.kubeconfig(user));
    proxy
}

/// Runs through a faulty proxy. `begin` and `end` are the scripts that start and end its fault.
fn through_proxy(
    cluster: &Cluster,
    sandbox: &Sandbox,
    user: &str,
    (begin, end): (&str, &str),
    settle_timeout: &str,
) -> Ran {
    let _proxy = faulty_proxy(cluster, sandbox, user);
    let settle = format!("settle = {{ quiet = '1s', timeout = '{settle_timeout}' }}");
    sandbox.run(&(scenario(cluster, "kubeconfig = 'config'", begin, end) + &settle), &[])
}

#[track_caller]
fn assert_only_the_leak(ran: Ran) {
    let ran = ran.exits(1).finds(&["2 leftover ConfigMap default/leak"]);
    assert_eq!(ran.outcomes(), ["ok", "anomaly"]);
}

#[test]
fn an_outage_a_storm_and_an_expired_watch_are_ridden_out_or_reported_as_blindness() {
    let cluster = Cluster::with_nodes(0);
    for fault in ["down", "storm", "expired"] {
        let (sandbox, begin) = (Sandbox::new(), format!("echo {fault} > fault"));
        assert_only_the_leak(through_proxy(&cluster, &sandbox, "{}", (&begin, "rm fault"), "4s"));
        if fault == "expired" {
            assert!(sandbox.read("out/iterations/1/history.jsonl").contains("\"record\":\"gap\""));
            continue;
        }
        let sandbox = Sandbox::new();
        let ran = through_proxy(&cluster, &sandbox, "{}", (&begin, "true"), "1s");
        assert_eq!(ran.exits(3).finds(&["1 blind main"]).outcomes(), ["unknown"]);
    }
}

#[test]
fn connections_that_hang_without_closing_are_replaced() {
    let (cluster, sandbox) = (Cluster::with_nodes(0), Sandbox::new());
    let begin = "[ $SOAKLOOP_ITERATION = 2 ] || echo hang > fault";
    // `settle` must outlast the deadline of each unanswered request. With the leak it runs to its timeout.
    let ran = through_proxy(&cluster, &sandbox, "{}", (begin, "rm -f fault"), "45s");
    assert_only_the_leak(ran);
}

#[test]
fn credentials_that_expire_are_fetched_again() {
    let (cluster, sandbox) = (Cluster::with_nodes(0), Sandbox::new());
    sandbox.write("token", "first-token");
    let status = r#"{\"token\": \"$(cat ${0%/*}/token)\", \"expirationTimestamp\": \"2099-01-01T00:00:00Z\"}"#;
    let answer = format!(
        r#"{{\"apiVersion\": \"client.authentication.k8s.io/v1\", \"kind\": \"ExecCredential\", \"status\": {status}}}"#
    );
    sandbox.write("login", format!("#!/bin/sh\necho \"{answer}\"\n"));
    let user = "{exec: {apiVersion: client.authentication.k8s.io/v1, command: ./login, interactiveMode: Never}}";
    let rotate = "echo token-number-$SOAKLOOP_ITERATION > token";
    assert_only_the_leak(through_proxy(&cluster, &sandbox, user, (rotate, "true"), "4s"));

    // The API proxy has a connection of its own. Its first request after a rotation is refused.
    let _proxy = faulty_proxy(&cluster, &sandbox, user);
    let get = "kubectl get --raw /api";
    let proxied = format!(
        "iterations = 1\nenv = {{ PATH = {:?} }}\ncluster = {{ kubeconfig = 'config' }}\nprovoke = [{{ type = 'delay', time = '1ms' }}]\n\
         up = {{ run = '{get} && echo last-token > token && {{ {get} || {get}; }}' }}\ndown = {{ run = 'true' }}",
        Cluster::path()
    );
    sandbox.write("proxied.toml", proxied);
    sandbox.soakloop(&["run", "proxied.toml", "--out", "proxied"]).exits(0);
}

#[test]
fn a_jump_of_the_wall_clock_changes_no_verdict_and_no_time() {
    let (cluster, sandbox) = (Cluster::with_nodes(0), Sandbox::new());
    let library =
        format!("/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", std::env::consts::ARCH);
    assert!(
        std::fs::exists(&library).unwrap(),
        "libfaketime is missing; install it with `apt-get install libfaketime`"
    );
    let table = format!(
        "kubeconfig = {:?}, audit_log = {:?}",
        cluster.kubeconfig,
        cluster.dir.join("audit.log")
    );
    let jump = |to: &str| format!("echo {to} > next; mv next clock");
    let text = scenario(
        &cluster,
        &table,
        &jump("+${SOAKLOOP_ITERATION}d"),
        &jump("-${SOAKLOOP_ITERATION}d"),
    );
    sandbox.write("soak.toml", text + "duration = '1h'\nsettle = { quiet = '1s', timeout = '2s' }");
    let mut command = sandbox.command(&["run", "soak.toml", "--out", "out"]);
    command.env("LD_PRELOAD", library).env("FAKETIME_TIMESTAMP_FILE", sandbox.write("clock", "+0"));
    command.envs([
        ("FAKETIME_NO_CACHE", "1"),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
        ("NO_FAKE_STAT", "1"),
    ]);
    let ran = sandbox.finish(command);
    let result = ran.result();
    let iterations = &result["iterations"];
    assert!(
        iterations[1]["started_at"].as_str() < iterations[0]["started_at"].as_str(),
        "{iterations}"
    );
    assert!(iterations[0]["phases"][0]["seconds"].as_f64().unwrap() < 3600.0);
    assert_only_the_leak(ran);
}

#[test]
fn a_restart_of_the_api_server_and_a_crd_that_goes_mid_watch_hide_no_leak() {
    let sandbox = Sandbox::new();
    sandbox.copy_scenarios();
    sandbox.edit(
        "scenarios/reference/b-recreated-child/pool.yaml",
        "fleet.example.com/containers",
        "",
    );
    let scenario = r#"
        iterations = 2
        cluster = { embedded = true, nodes = 0 }
        settle = { quiet = "1s", timeout = "15s" }
        provoke = [{ type = "restart-api-server", phase = "test" }]
        up = { apply = ["scenarios/reference/b-recreated-child/crds.yaml", "scenarios/reference/b-recreated-child/pool.yaml"] }
        test = { run = "sleep 1" }
        [down]
        run = "kubectl delete crd --all --timeout=2m && { [ $SOAKLOOP_ITERATION = 1 ] || kubectl create configmap leak; }"
    "#;
    assert_only_the_leak(sandbox.run(scenario, &["--on-anomaly=abort"]));
}

#[test]
fn settle_waits_for_a_controller_that_is_late_after_a_restart_of_the_api_server() {
    let scenario = r#"
        iterations = 1
        cluster = { embedded = true, nodes = 0 }
        settle = { quiet = "0s", timeout = "1s" }
        provoke = [{ type = "restart-api-server", phase = "test" }]
        setup.start = { name = "late", run = "until [ -e down ]; do sleep 0.1; done; sleep 5; kubectl delete cm a; sleep inf" }
        up.run = "kubectl create cm a"
        test.run = "sleep 1"
        down.run = "until kubectl get cm a; do sleep 1; done; touch down"
    "#;
    Sandbox::new().run(scenario, &[]).stays_green(1);
}

#[test]
fn a_full_disk_is_unknown_and_still_uninstalls() {
    let sandbox = Sandbox::new();
    let up = "[ $SOAKLOOP_ITERATION != 2 ] || cat /dev/zero > disk/filler; seq 9000";
    sandbox.write(
        "soak.toml",
        format!("up = {{ run = '{up}' }}\ndown = {{ run = 'echo down >> trace' }}"),
    );
    let script = "mkdir disk; mount -t tmpfs -o size=1m none disk; \"$0\" run soak.toml --out disk/out; \
                  code=$?; cp -r disk/out out; exit $code";
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c", script]).arg(binary());
    command.current_dir(sandbox.path("")).env("SOAKLOOP_STATE_DIR", sandbox.path("disk/state"));
    sandbox.finish(command).exits(3).says("No space left");
    assert_eq!(sandbox.read("trace"), "down\ndown\n");
    let report = sandbox.soakloop(&["report", "out"]).exits(0).stdout;
    assert!(!report.starts_with("clean") && !report.starts_with("anomaly"), "{report}");
}

#[test]
fn a_closed_stdout_changes_no_exit_code() {
    for (up, code) in [("true", 0), ("false", 1)] {
        let sandbox = Sandbox::new();
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command =
            sandbox.command(&["run", "--no-cluster", "--up", up, "--down", "true", "--out", "out"]);
        command.stdout(writer);
        assert!(sandbox.finish(command).exits(code).result()["verdict"].is_string());
    }
}
