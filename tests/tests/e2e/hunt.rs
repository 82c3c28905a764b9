//! `hunt`, from a scenario with no switch to a file that reproduces its flaw.

use soakloop_tests::Sandbox;

#[test]
fn the_uninstall_race_is_found_shrunk_and_reproduced() {
    let (sandbox, file) = (Sandbox::new(), "scenarios/reference/a-daemonset/soak.toml");
    sandbox.copy_scenarios();
    sandbox.edit(file, "timeout = \"10s\"", "timeout = \"2s\"");
    // The longer grace keeps a busy machine from losing the race unprovoked.
    let flags = [
        "--out",
        "out",
        "--seed=1",
        "--trials=1",
        "--env=GRACE=0.7",
        "--env=API_TOKEN=canary-0f3a9c11",
    ];
    let ran = sandbox
        .soakloop(&[&["hunt", file], &flags[..]].concat())
        .exits(1)
        .says("reproduced it in 1 in 1");
    let (result, repro) = (ran.result(), sandbox.read("out/repro.toml"));
    assert_eq!(
        (&result["state"], &result["repro"]["rate"]["trials"]),
        (&"finished".into(), &1.into())
    );
    assert!(
        repro.matches("[[provoke]]").count() <= 1 && repro.contains("needs --env API_TOKEN"),
        "{repro}"
    );
    assert!(ran.files_holding("canary-0f3a9c11").is_empty() && !ran.bundle().is_empty());
    assert!(sandbox.states().is_empty());

    let again =
        sandbox.soakloop(&["run", "out/repro.toml", "--out", "again"]).exits(1).says("frozen");
    assert_eq!(again.result()["findings"][0]["signature"], result["findings"][0]["signature"]);
    sandbox
        .soakloop(&["run", "out/repro.toml", "--out", "fixed", "--iterations=2", "--env=FIXED=1"])
        .exits(0);
}

#[test]
fn a_hunt_that_finds_nothing_is_clean_and_keeps_to_its_limits() {
    let sandbox = Sandbox::new();
    sandbox.write("soak.toml", "up = { run = 'true' }\ndown = { run = 'true' }");
    let ran = sandbox
        .soakloop(&["hunt", "soak.toml", "--out", "out", "--iterations=3"])
        .exits(0)
        .says("provoked");
    assert_eq!(ran.outcomes(), ["ok"; 3]);
    assert!(
        ran.result()["iterations"][0]["provocations"].is_null()
            && !sandbox.path("out/repro.toml").exists()
    );
    let brief = sandbox.soakloop(&["hunt", "soak.toml", "--out", "brief", "--duration=1ms"]);
    assert_eq!(brief.exits(0).outcomes(), ["ok"]);
}

#[test]
fn a_failure_that_needs_no_provocation_gets_its_rate_within_the_count() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "soak.toml",
        "up = { run = '[ $((SOAKLOOP_ITERATION % 2)) = 0 ]' }\ndown = { run = 'true' }",
    );
    let ran = sandbox.soakloop(&["hunt", "soak.toml", "--out", "out", "--iterations=5"]).exits(1);
    let ran = ran.says("with 0 provocations, reproduced it in 2 in 4");
    assert_eq!(ran.result()["bundles"].as_array().unwrap().len(), 1);
    sandbox.soakloop(&["check", "out/repro.toml"]).exits(0);
    sandbox.soakloop(&["hunt", "out/repro.toml"]).exits(2).says("only adds provocations");
}
