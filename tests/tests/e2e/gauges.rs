//! `drift`, `growth`, and the sources of gauges.

use std::net::TcpListener;

use serde_json::Value;
use soakloop_tests::{Ran, Sandbox};

const IDLE: &str = "up = { run = 'true' }\ndown = { run = 'true' }\nsettle = { quiet = '0s' }\n";

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn case(name: &str, more: &str, env: &[&str], iterations: &str) -> (Sandbox, Ran) {
    let (sandbox, file) = (Sandbox::new(), format!("scenarios/cases/{name}/soak.toml"));
    sandbox.copy_scenarios();
    sandbox.write(&file, sandbox.read(&file) + more);
    let ran = sandbox.run_file(&file, env, &["--iterations", iterations]);
    (sandbox, ran)
}

fn signatures(ran: &Ran) -> Vec<Value> {
    ran.result()["findings"].as_array().unwrap().iter().map(|f| f["signature"].clone()).collect()
}

#[test]
fn a_creeping_phase_is_drift_and_a_steady_one_is_not() {
    std::thread::scope(|scope| {
        scope.spawn(|| case("16-creeping-phase", "", &["FIXED=1"], "25").1.exits(0).finds(&[]));
        let (_sandbox, ran) = case("16-creeping-phase", "[on_anomaly]\ndrift = 'abort'", &[], "80");
        assert_eq!(signatures(&ran.exits(1).says("ms longer each iteration")), ["drift:up"]);
    });
}

#[test]
fn a_service_that_keeps_its_inotify_instances_grows() {
    let port = format!("PORT={}", free_port());
    let (_sandbox, ran) = case("21-inotify-leak", "", &[&port], "25");
    let ran = ran.exits(0).says("grows by 1 each iteration");
    assert_eq!(signatures(&ran), ["growth:gauges/Gauge/runtime/inotify_instances"]);
    case("21-inotify-leak", "", &[&port, "FIXED=1"], "50").1.exits(0).finds(&[]);
}

#[test]
fn commands_and_prometheus_endpoints_are_gauges() {
    let (sandbox, port) = (Sandbox::new(), free_port());
    let scenario = format!(
        r#"
        iterations = 20
        settle = {{ quiet = "0s" }}
        up = {{ run = 'printf "depth{{q=\"a\"}} $SOAKLOOP_ITERATION\ndepth{{q=\"b\"}} 7\n" > metrics' }}
        down = {{ run = "true" }}
        gauge = [
            {{ name = "rising", run = "echo $SOAKLOOP_ITERATION" }},
            {{ name = "flat", run = "echo ' 2.5e1 '" }},
            {{ name = "a", prometheus = "http://127.0.0.1:{port}/metrics", metric = 'depth{{q="a"}}' }},
            {{ name = "b", prometheus = "http://127.0.0.1:{port}/metrics", metric = 'depth{{q="b"}}' }},
        ]
        [setup]
        start = {{ name = "web", run = "python3 -m http.server -b 127.0.0.1 {port}", ready = {{ port = {port} }} }}
        "#
    );
    sandbox.run(&scenario, &[]).exits(0).finds(&["16 growth Gauge rising", "16 growth Gauge a"]);
    sandbox
        .soakloop(&["report", "out"])
        .says("web/memory_bytes")
        .says("web/descriptors")
        .says("web/threads");
}

#[test]
fn a_path_is_read_from_the_api_server() {
    let gauge = "[[gauge]]\nname = 'go'\nprometheus = '/metrics'\nmetric = 'go_goroutines'";
    let sandbox = Sandbox::new();
    sandbox.run(&format!("{IDLE}{gauge}"), &[]).exits(2).says("no place to read metrics from");
    sandbox
        .soakloop(&["run", "soak.toml", "--embedded", "--iterations=1", "--out", "out"])
        .exits(0);
    let report = sandbox.soakloop(&["report", "out", "--format=json"]).stdout;
    let report: Value = serde_json::from_str(&report).unwrap();
    assert!(report["gauges"][0]["samples"][0][1].as_f64().unwrap() > 100.0, "{report}");
}

#[test]
fn a_gauge_that_cannot_be_read_is_blindness_until_it_is_allowed() {
    let scenario = format!("iterations = 2\n{IDLE}[[gauge]]\nname = 'rows'\nrun = 'echo 3 rows'\n");
    let sandbox = Sandbox::new();
    let ran = sandbox.run(&scenario, &[]).exits(3).finds(&["1 blind Gauge rows"]);
    assert_eq!(ran.outcomes(), ["unknown"; 2]);
    let rule = ran.says("must print one number").result()["findings"][0]["allow"].clone();
    Sandbox::new().run(&(scenario + rule.as_str().unwrap()), &[]).exits(0).finds(&[]);
}
