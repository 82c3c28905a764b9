//! Software that was not written for these tests.

use soakloop_tests::Sandbox;

#[test]
fn the_chart_of_helm_create_leaves_its_test_pod() {
    let sandbox = Sandbox::new();
    let scenario = "scenarios/helm-create/soak.toml";
    sandbox.copy_scenarios();
    sandbox.edit(scenario, r#"timeout = "10s""#, r#"timeout = "3s""#);
    let ran = sandbox.run_file(scenario, &[], &[]);
    ran.exits(1).finds(&["1 leftover Pod default/demo-test-connection"]);
}

#[test]
fn an_operator_on_kopf_is_clean() {
    let sandbox = Sandbox::new();
    sandbox.copy_scenarios();
    let ran = sandbox.run_file("scenarios/kopf/soak.toml", &[], &["--iterations", "2"]);
    assert_eq!(ran.exits(0).finds(&[]).outcomes(), ["ok"; 2]);
}
