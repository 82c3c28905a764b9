//! Volumes, load balancers' addresses and garbage collection on the embedded cluster.

use rustix::process::Signal;
use serde_json::{Value, json};
use soakloop_tests::{Cluster, Sandbox, eventually, signal};

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn claim(name: &str, class: Option<&str>) -> Value {
    let size = json!({"requests": {"storage": "1Gi"}});
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": size, "storageClassName": class});
    object("v1", "PersistentVolumeClaim", name, spec)
}

fn balancer(name: &str, class: Option<&str>) -> Value {
    let spec = json!({"type": "LoadBalancer", "ports": [{"port": 80}], "loadBalancerClass": class});
    object("v1", "Service", name, spec)
}

fn list(items: &[Value]) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()
}

#[track_caller]
fn create(cluster: &Cluster, items: &[Value]) {
    let sandbox = Sandbox::new();
    let file = sandbox.write("all.json", list(items));
    cluster.kubectl(&["create", "--validate=false", "-f", file.to_str().unwrap()]).exits(0);
}

#[track_caller]
fn field(cluster: &Cluster, object: &str, path: &str) -> String {
    cluster.kubectl(&["get", object, "-o", &format!("jsonpath={{{path}}}")]).exits(0).stdout
}

#[track_caller]
fn awaited(cluster: &Cluster, object: &str, path: &str) -> String {
    let value = || Some(field(cluster, object, path)).filter(|value| !value.is_empty());
    eventually(&format!("{object} has {path}"), value)
}

#[test]
fn the_addons_serve_only_what_the_scenario_does_not() {
    let cluster = Cluster::with_nodes(1);
    own_volumes_and_addresses_come_first(&cluster);
    an_external_cluster_gives_no_caveats(&cluster);
    a_new_kind_is_collected_without_the_controller_manager(&cluster);
}

fn own_volumes_and_addresses_come_first(cluster: &Cluster) {
    const VOLUME: &str = ".spec.volumeName";
    const ADDRESS: &str = ".status.loadBalancer.ingress[*].ip";
    let disk = json!({
        "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/disk"},
    });
    let early = [
        claim("static", None),
        object("v1", "PersistentVolume", "disk", disk),
        claim("fast", Some("fast")),
        balancer("classed", Some("example.com/own")),
        balancer("own", None),
    ];
    create(cluster, &early);
    let status = r#"{"status": {"loadBalancer": {"ingress": [{"ip": "127.0.0.9"}]}}}"#;
    cluster.kubectl(&["patch", "service/own", "--subresource=status", "-p", status]).exits(0);
    assert_eq!(awaited(cluster, "pvc/static", VOLUME), "disk");

    create(cluster, &[claim("manual", Some(""))]);
    create(cluster, &[claim("plain", None), balancer("first", None), balancer("second", None)]);
    assert!(awaited(cluster, "pvc/plain", VOLUME).starts_with("pvc-"));
    let [first, second] =
        ["service/first", "service/second"].map(|it| awaited(cluster, it, ADDRESS));
    assert!(first != second && first.starts_with("127."), "{first} {second}");
    assert_eq!(["pvc/manual", "pvc/fast"].map(|it| field(cluster, it, VOLUME)), ["", ""]);
    let others = ["service/classed", "service/own"].map(|it| field(cluster, it, ADDRESS));
    assert_eq!(others, ["", "127.0.0.9"]);
    assert_eq!(field(cluster, "storageclasses", ".items"), "[]");
}

fn an_external_cluster_gives_no_caveats(cluster: &Cluster) {
    let phases = "[settle]\nquiet = '0s'\n[up]\nrun = 'kubectl run x --image=none'\n\
                  [down]\nrun = 'kubectl delete pod x'";
    let sandbox = Sandbox::new();
    let ran = sandbox.run(&(cluster.table("") + phases), &["--iterations=1"]).exits(0);
    assert_eq!(ran.result()["caveats"], json!([]));
}

fn a_new_kind_is_collected_without_the_controller_manager(cluster: &Cluster) {
    assert!(!cluster.dir.join("garbage-collector.pid").exists());
    let pid = std::fs::read_to_string(cluster.dir.join("kube-controller-manager.pid")).unwrap();
    let pid = pid.trim().parse().unwrap();
    signal(pid, Signal::STOP);
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let spec = json!({
        "group": "example.com", "scope": "Cluster", "names": {"kind": "Gear", "plural": "gears"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    let definitions = "apiextensions.k8s.io/v1";
    create(cluster, &[object(definitions, "CustomResourceDefinition", "gears.example.com", spec)]);
    eventually("gears are served", || {
        cluster.kubectl(&["get", "gears"]).code.filter(|it| *it == 0)
    });
    create(cluster, &[object("example.com/v1", "Gear", "big", Value::Null)]);
    let uid = field(cluster, "gear/big", ".metadata.uid");
    let mut child = object("v1", "ConfigMap", "child", Value::Null);
    child["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "example.com/v1", "kind": "Gear", "name": "big", "uid": uid}]);
    create(cluster, &[child]);
    cluster.kubectl(&["delete", "gear/big"]).exits(0);
    cluster.kubectl(&["wait", "--for=delete", "configmap/child", "--timeout=3m"]).exits(0);
    signal(pid, Signal::CONT);
}

#[test]
fn a_volume_goes_with_its_claim_and_is_folded_under_one_that_stays() {
    let sandbox = Sandbox::new();
    sandbox.write("old.json", list(&[claim("old", None)]));
    sandbox.write("app.json", list(&[claim("data", None), balancer("web", None)]));
    sandbox.write("late.json", list(&[claim("late", None)]));
    // Nothing waits for `old` or `late`, whose volumes must not count against a later iteration.
    let scenario = r#"
        iterations = 2
        cluster = { embedded = true, nodes = 1 }
        settle = { quiet = "0s", timeout = "1s" }
        setup.apply = "old.json"
        up.run = '''
        kubectl create -f app.json --validate=false
        [ $SOAKLOOP_ITERATION = 1 ] || kubectl wait --timeout=3m --for='jsonpath={.status.phase}=Bound' pvc/data
        '''
        down.run = '''
        volume=$(kubectl get pvc/data -o 'jsonpath={.spec.volumeName}')
        kubectl delete -f app.json
        [ -z "$volume" ] || kubectl wait --timeout=3m --for=delete "pv/$volume"
        [ $SOAKLOOP_ITERATION = 2 ] || kubectl create -f late.json --validate=false
        '''
    "#;
    let found = ["1 leftover PersistentVolumeClaim default/late"];
    let ran = sandbox.run(scenario, &[]).exits(1).finds(&found);
    let folded = &ran.result()["findings"][0]["folded"];
    assert_eq!((&folded[0]["kind"], &folded[1]), (&json!("PersistentVolume"), &Value::Null));
    let ran = sandbox.soakloop(&["resume", "out", "--wait=0s"]).exits(1).finds(&found);
    assert_eq!(ran.outcomes(), ["anomaly", "ok"]);
}
