//! A phase that fails says what the cluster was waiting for.

use serde_json::Value;
use soakloop_tests::{Sandbox, repo};

fn text(finding: &Value, key: &str) -> String {
    finding[key].as_str().unwrap_or_default().to_owned()
}

#[test]
fn each_failure_is_followed_to_its_root_and_a_healthy_install_has_none() {
    let scenario = repo().join("tests/fixtures/waiting/soak.toml");
    let sandbox = Sandbox::new();
    let ran = sandbox.run_file(scenario.to_str().unwrap(), &[], &[]).exits(0);
    let expected = [
        ("Job strict/migrate: FailedCreate", "violates PodSecurity"),
        ("Pod default/web-*: container main crashes", "Deployment default/web -> Pod default/web-"),
        ("PersistentVolumeClaim default/data: ProvisioningFailed", r#""fast" not found"#),
        ("Pod default/web-*: its claim is missing", "because its claim data does not exist"),
        (
            "ValidatingWebhookConfiguration guard: its webhook does not answer",
            "Service default/guard is gone",
        ),
        ("exited with status 1: error: gave up", "exited with status 1"),
    ];
    let findings = ran.result()["findings"].as_array().unwrap().clone();
    assert_eq!(findings.len(), expected.len(), "{}", ran.stdout);
    for (finding, (cause, words)) in findings.iter().zip(expected) {
        assert_eq!(text(finding, "cause"), cause, "{finding}");
        assert!(text(finding, "message").contains(words), "{finding}");
    }
}
