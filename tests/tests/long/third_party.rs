//! Software that was not written for these tests, over many iterations.

use soakloop_tests::Sandbox;

fn assert_clean_for_fifty_iterations(scenario: &str, env: &[&str]) {
    let sandbox = Sandbox::new();
    sandbox.copy_scenarios();
    let ran = sandbox.run_file(scenario, env, &["--iterations", "50"]).stays_green(50);
    println!("{}", ran.stdout);
}

#[test]
fn the_chart_of_helm_create_is_clean_once_its_test_pod_has_a_delete_policy() {
    assert_clean_for_fifty_iterations("scenarios/helm-create/soak.toml", &["FIXED=1"]);
}

#[test]
fn an_operator_on_kopf_stays_clean() {
    assert_clean_for_fifty_iterations("scenarios/kopf/soak.toml", &[]);
}
