//! The Indexed Job of `ci-examples/`, whose shards each start a control plane inside a pod.

use soakloop_tests::{Machine, User, repo};

use super::testing;

#[test]
fn as_root_its_shards_run_and_their_reports_merge() {
    assert_shards_run_and_merge(User::Root);
}

#[test]
fn as_an_ordinary_user_they_do_too() {
    assert_shards_run_and_merge(User::Ordinary);
}

fn assert_shards_run_and_merge(user: User) {
    let script = r#"
        kubectl apply -f indexed-job.yaml
        until kubectl get job soak -o jsonpath='{.status.conditions[*].type}' | grep 'Complete\|Failed'; do sleep 2; done
        kubectl logs --selector job-name=soak --tail 40
        kubectl wait job/soak --for condition=Complete --timeout 0
        kubectl run reader --image reference:1 --override-type strategic --overrides '{"spec": {
            "terminationGracePeriodSeconds": 0,
            "containers": [{"name": "reader", "volumeMounts": [{"name": "results", "mountPath": "/results"}]}],
            "volumes": [{"name": "results", "persistentVolumeClaim": {"claimName": "soak-results"}}]}}' -- sleep 600
        kubectl wait pod/reader --for condition=Ready --timeout 2m
        kubectl exec reader -- tar -C / -c results | tar -x
        kubectl delete pod reader
        kubectl delete -f indexed-job.yaml"#;
    let machine = Machine::private(user);
    let job = std::fs::read(repo().join("ci-examples/indexed-job.yaml")).unwrap();
    machine.sandbox.write("indexed-job.yaml", job);
    // Other tests come and go on this machine, which a learned limit would take for a slow phase.
    machine.sandbox.edit(
        "indexed-job.yaml",
        "    [down]\n",
        "    slow = false\n\n    [down]\n    slow = false\n",
    );
    machine.sh("./job-image.sh").exits(0);
    let scenario = testing(script).replace("'5m'", "'20m'");
    machine.run(&scenario, "--image job.tar").stays_green(1);

    let merged = machine.sh("soakloop report results/*/shard-* --format json").exits(0);
    let merged: serde_json::Value = serde_json::from_str(&merged.stdout).unwrap();
    assert_eq!(merged["verdict"], "clean");
    assert_eq!(merged["iterations"].as_array().unwrap().len(), 80);
}
