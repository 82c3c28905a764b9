//! The history of changes, writers and several clusters, on a real API server.

use soakloop_tests::{Cluster, Sandbox};

const QUICK: &str =
    "iterations = 1\n[settle]\nquiet = '0s'\ntimeout = '1s'\n[on_anomaly]\ndefault = 'abort'\n";

#[test]
fn writers_come_from_the_audit_log_else_from_managed_fields_else_are_unknown() {
    let cluster = Cluster::start();
    let phases = r#"
[up]
run = '''
kubectl create deployment web --image=none --field-manager=first
kubectl delete deployment web --cascade=foreground
kubectl create configmap "kept-$TAG" --from-literal=a=b --field-manager=maker
'''
[down]
run = '''
kubectl label configmap "old-$TAG" added=1 --field-manager=adder
kubectl label configmap "old-$TAG" removed- --field-manager=remover
'''
[setup]
run = 'kubectl create configmap "old-$TAG" --from-literal=a=b; kubectl label configmap "old-$TAG" removed=1'
"#;
    let audited = format!("audit_log = {:?}", cluster.dir.join("audit.log"));
    for (tag, log, evidence, remover) in
        [("a", audited.as_str(), "audit log", Some("remover")), ("b", "", "managedFields", None)]
    {
        let sandbox = Sandbox::new();
        let scenario = format!("{QUICK}{phases}{}", cluster.table(log))
            .replace("timeout = '1s'", "timeout = '3s'");
        let ran = sandbox.run(&scenario, &["--env", &format!("TAG={tag}")]).exits(1).finds(&[
            &format!("1 leftover ConfigMap default/kept-{tag}"),
            &format!(r#"1 changed ConfigMap default/old-{tag} metadata.labels["added"]"#),
            &format!(r#"1 changed ConfigMap default/old-{tag} metadata.labels["removed"]"#),
        ]);
        let findings = ran.result()["findings"].take();
        assert_eq!(
            [0, 1, 2].map(|n| findings[n]["writer"].as_str()),
            [Some("maker"), Some("adder"), remover]
        );
        assert_eq!(findings[0]["evidence"], evidence);
        assert_eq!(ran.stdout.contains("nothing tried to delete it"), remover.is_some());

        let life = sandbox.soakloop(&["history", "out", "deploy/default/web"]).exits(0);
        life.says(&format!("created by first ({evidence})"))
            .says("event Normal ScalingReplicaSet")
            .says("deletion requested")
            .says("removed by");
        sandbox.soakloop(&["history", "out", "deploy/default/other"]).exits(2).says("iterations 1");
        sandbox.soakloop(&["history", "out", "web"]).exits(2).says("KIND/NAME");
    }
}

#[test]
fn a_cluster_may_come_with_setup_or_come_and_go_within_an_iteration() {
    let cluster = Cluster::start();
    let env = format!("[env]\nPATH = {:?}\nREAL = {:?}\n", Cluster::path(), cluster.kubeconfig);

    let sandbox = Sandbox::new();
    let late = "[cluster]\nkubeconfig = 'made'\n[setup]\nrun = 'cp \"$REAL\" made'\n[up]\nrun = 'kubectl create configmap late'\n[down]\nrun = 'true'\n";
    sandbox
        .run(&format!("{QUICK}{env}{late}"), &[])
        .exits(1)
        .finds(&["1 leftover ConfigMap default/late"]);

    let sandbox = Sandbox::new();
    sandbox.write("inner.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: inner}\n");
    let passing = r#"
[[cluster]]
name = "workload"
kubeconfig = "made"
transient = true
lock = true
[[up.steps]]
run = 'cp "$REAL" "$SOAKLOOP_KUBECONFIG_WORKLOAD"'
[[up.steps]]
wait = { resource = "namespace/default" }
[[up.steps]]
run = 'sleep 3'
[[up.steps]]
apply = "inner.yaml"
[[test.steps]]
delete = "inner.yaml"
[[test.steps]]
run = 'until grep -q "\"delete\"" out/iterations/$SOAKLOOP_ITERATION/history.jsonl; do sleep 0.1; done'
[down]
run = '[ "$SOAKLOOP_ITERATION" = 2 ] || rm made'
"#;
    let ran = sandbox
        .run(&format!("{QUICK}{env}{passing}"), &["--iterations", "2", "--on-anomaly", "freeze"])
        .exits(1)
        .finds(&["2 leftover Cluster workload"]);
    assert!(ran.bundle().contains_key("cluster-resources/nodes.json"));
    cluster.kubectl(&["create", "configmap", "refused"]).exits(1);
    sandbox
        .soakloop(&["history", "out", "cm/inner"])
        .exits(0)
        .says("iteration 1: ConfigMap default/inner in workload")
        .says("removed");
    sandbox.soakloop(&["stop", "out"]).exits(0);
    cluster.kubectl(&["create", "configmap", "taken"]).exits(0);

    // A cluster whose kubeconfig cannot be copied must not count as removed.
    let blocked = r#"
        cluster = { name = "workload", kubeconfig = "made", transient = true }
        up = { run = 'cd "$SOAKLOOP_STATE_DIR"/*/clusters/workload; mkdir kubeconfig; cd -; cp "$REAL" made' }
        down = { run = "true" }
    "#;
    Sandbox::new().run(&format!("{blocked}{QUICK}{env}"), &[]).exits(3);
}
