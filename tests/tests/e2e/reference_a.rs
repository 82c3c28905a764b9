//! An uninstall that leaves a DaemonSet and a node label, on simulated nodes.

use soakloop_tests::{Reference, Sandbox};

const SCENARIO: &str = "scenarios/reference/a-daemonset/soak.toml";
const LEFTOVER: &str = "1 leftover DaemonSet runtime-system/pre-install";
const CHANGED: &str = r#"1 changed Node node-1 metadata.labels["example.com/done"]"#;

/// For a run whose first iteration cannot come clean, however long it waits.
fn with_short_settle() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy_scenarios();
    sandbox.edit(SCENARIO, r#"timeout = "10s""#, r#"timeout = "2s""#);
    // The operator has to be stopped within this pause, even on a very busy machine.
    sandbox.edit(
        &SCENARIO.replace("soak.toml", "runtime_operator.py"),
        "GRACE + 2)",
        "GRACE + 60)",
    );
    sandbox
}

#[test]
fn the_failed_uninstall_is_reported_with_what_it_left_and_who_wrote_it() {
    let sandbox = with_short_settle();
    // The long grace and settling keep a busy machine from failing earlier. They also make `down` slow.
    sandbox.edit(SCENARIO, r#"timeout = "2s""#, r#"timeout = "5s""#);
    sandbox.edit(SCENARIO, "[down]\n", "[down]\nslow = false\n");
    let ran = sandbox.run_file(SCENARIO, &["WIDEN_FROM=4", "GRACE=4"], &[]).exits(1);
    let [leftover, changed] = [LEFTOVER, CHANGED].map(|finding| finding.replacen('1', "4", 1));
    let ran = ran.finds(&["4 failed down", &leftover, &changed]);
    let cause = "DaemonSet runtime-system/pre-install removed by runtime-operator";
    sandbox.diverges_at(&ran, &["down", "missing", cause]);
    sandbox.soakloop(&["diverge", "out", "--iteration", "9"]).exits(2).says("one of 1, 2, 3, 4");
    sandbox.soakloop(&["diverge", "nowhere"]).exits(2).says("nowhere");
    let result = ran.result();
    assert_eq!(result["state"], "frozen");
    let (leftover, changed) = (&result["findings"][1], &result["findings"][2]);
    let folded = leftover["folded"].as_array().unwrap();
    assert_eq!(folded.iter().filter(|finding| finding["kind"] == "Pod").count(), 1, "{leftover}");
    assert_eq!(leftover["writer"], "runtime-operator");
    assert_eq!(changed["writer"], "pre-install");
}

#[test]
fn the_same_things_are_found_when_down_exits_zero() {
    let sandbox = with_short_settle();
    sandbox
        .run_file(SCENARIO, &["WIDEN=1", "IGNORE_FAILURE=1"], &[])
        .exits(1)
        .finds(&[LEFTOVER, CHANGED]);
    sandbox.soakloop(&["diverge", "out"]).exits(0).says("no passing iteration");
}

#[test]
fn a_check_that_passes_because_the_api_server_is_down_gives_unknown() {
    let sandbox = with_short_settle();
    let outage = r#"run = 'kill -KILL "$(cat "$(dirname "$KUBECONFIG")/kube-apiserver.pid")"'"#;
    let check = r#"name = "check""#;
    sandbox.edit(SCENARIO, check, &format!("{outage}\n[[down.steps]]\n{check}"));
    let ran = sandbox.run_file(SCENARIO, &["WIDEN=1", "IGNORE_FAILURE=1"], &[]).exits(3);
    assert_eq!(ran.result()["verdict"], "unknown");
    assert_eq!(ran.finds(&["1 blind main"]).outcomes(), ["unknown"]);
}

#[test]
fn the_fixed_operator_is_clean_with_the_window_wide_open() {
    Reference::new("a-daemonset").assert_fixed(2);
}
