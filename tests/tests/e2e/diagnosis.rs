//! A phase that fails, hangs or is slow says what the cluster was waiting for.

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

#[test]
fn a_slow_phase_names_the_object_that_took_longer_and_a_timeout_leads_to_its_leftover() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "up.sh",
        r#"#!/bin/bash
        [ "$SOAKLOOP_ITERATION" = 1 ] && delay=0s || delay=1h
        kubectl run web --image example.invalid/web --annotations soakloop.dev/start-delay=$delay
        kubectl create configmap a-routine-leak-$SOAKLOOP_ITERATION
        kubectl wait pod/web --for condition=Ready --timeout 25s || kubectl patch pod web -p '{"metadata": {"finalizers": ["example.com/hold"]}}' --field-manager holder
        "#,
    );
    let scenario = r#"
        iterations = 2
        cluster = { embedded = true, nodes = 1 }
        on_anomaly.default = "warn"
        settle = { quiet = "0s", timeout = "1s" }
        allow = [{ name = "a-routine-leak-1" }]
        up = { run = "./up.sh", slow = "15s" }
        down = { run = "kubectl delete pod web --grace-period 1", timeout = "12s" }
    "#;
    let ran = sandbox.run(scenario, &[]).exits(0).says("waiting: Pod default/web is not ready");
    let ran = ran.finds(&[
        "2 slow up",
        "2 timeout down",
        "2 stuck Pod default/web",
        "2 leftover ConfigMap default/a-routine-leak-2",
    ]);
    let findings = &ran.result()["findings"];
    assert!(text(&findings[0], "message").contains("Pod default/web has so far taken"));
    assert!(text(&findings[1], "message").contains("held by the finalizer example.com/hold"));
    assert_eq!(findings[1]["began_with"][0]["name"], "a-routine-leak-1");
    assert_eq!([&findings[2]["held_up"], &findings[2]["writer"]], ["down", "holder"]);
}
