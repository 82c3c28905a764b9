//! What a slow or failed phase says of its cause, and what the baseline waits for.

use soakloop_tests::{Cluster, Sandbox};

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

#[test]
fn diverge_takes_another_runs_iterations_and_knows_what_an_iteration_began_with() {
    let cluster = Cluster::with_nodes(0);
    let scenario = format!(
        r#"
        iterations = 2
        on_anomaly.default = "warn"
        settle = {{ quiet = "0s", timeout = "1s" }}
        allow = [{{ name = "kept" }}]
        up.run = '''
        kubectl get configmap kept || kubectl create configmap kept
        [ "$SOAKLOOP_ITERATION" != "$FAILS" ]
        kubectl create configmap app
        '''
        down.run = "kubectl delete configmap app --ignore-not-found"
        teardown.run = "kubectl delete configmap kept"
        {}"#,
        cluster.table("")
    );
    let sandbox = Sandbox::new();
    sandbox.run(&scenario, &["--env=FAILS=2"]).exits(0).finds(&["2 failed up"]);
    let own = sandbox.soakloop(&["diverge", "out"]).exits(0).says("missing  ConfigMap default/app");
    assert!(!own.stdout.contains("kept"), "{}", own.stdout);

    sandbox
        .soakloop(&["run", "soak.toml", "--out", "bad", "--iterations=1", "--env=FAILS=1"])
        .exits(0);
    sandbox.soakloop(&["diverge", "bad"]).exits(0).says("--against");
    sandbox
        .soakloop(&["diverge", "bad", "--against", "out"])
        .exits(0)
        .says("missing  ConfigMap default/app");
}

#[test]
fn the_baseline_waits_for_a_node_that_is_starting() {
    let scenario = r#"
        iterations = 1
        cluster = { embedded = true, nodes = 0 }
        settle = { quiet = "0s", timeout = "40s" }
        setup.run = '''
        ready() { echo "{\"conditions\": [{\"type\": \"Ready\", \"status\": \"$1\"}]}"; }
        echo "{\"apiVersion\": \"v1\", \"kind\": \"Node\", \"metadata\": {\"name\": \"late\"}, \"status\": $(ready False)}" | kubectl create -f -
        (sleep 6; kubectl patch node late --subresource status -p "{\"status\": $(ready True)}") >/dev/null 2>&1 &
        '''
        up.run = "kubectl wait node/late --for condition=Ready --timeout 0"
        down.run = "true"
    "#;
    Sandbox::new().run(scenario, &["--on-anomaly", "abort"]).stays_green(1);
}
