//! What a slow phase and a timeout say of the objects that held them up.

use soakloop_tests::Sandbox;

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
    assert!(findings[0]["message"].to_string().contains("Pod default/web has so far taken"));
    assert!(findings[1]["message"].to_string().contains("held by the finalizer example.com/hold"));
    assert_eq!(findings[1]["began_with"][0]["name"], "a-routine-leak-1");
    assert_eq!([&findings[2]["held_up"], &findings[2]["writer"]], ["down", "holder"]);
}
