//! `hunt` with no cluster. The second tier hunts operators.

use soakloop_tests::Sandbox;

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
