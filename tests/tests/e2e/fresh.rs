//! Putting an embedded cluster back.

use soakloop_tests::{Sandbox, widgets};

/// `up` fails unless the cluster is as `setup` left it. No uninstall could undo what it does.
const SCENARIO: &str = r#"
iterations = 3
cluster = { embedded = true, fresh = true }
settle = { quiet = "0s", timeout = "300ms" }
allow = [{ type = "leftover", kind = ["CustomResourceDefinition", "Widget"] }]
on_anomaly = { default = "capture" }
setup.run = "for name in edited lost replaced; do kubectl create configmap $name --from-literal a=1; done"
down.run = "true"

[up]
run = """
[ "$(kubectl get configmap edited lost replaced -o 'jsonpath={..data.a}')" = '1 1 1' ]
kubectl create -f widgets.yaml
kubectl wait crd/widgets.example.com --for condition=Established
kubectl create -f rest.yaml
kubectl patch configmap edited -p '{"data": {"a": "2"}}'
kubectl delete configmap lost replaced
kubectl create configmap replaced
"""
"#;

const REST: &str = "---
{apiVersion: example.com/v1, kind: Widget, metadata: {name: held, finalizers: [example.com/never]}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: NodePort, clusterIP: 127.96.0.77, ports: [{port: 80, nodePort: 30077}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector: {matchLabels: {app: shop}}
  template: {metadata: {labels: {app: shop}}, spec: {containers: [{name: web, image: web}]}}
";

#[test]
fn each_iteration_begins_at_the_baseline_and_so_does_a_resumed_run() {
    let sandbox = Sandbox::new();
    sandbox.write("widgets.yaml", widgets(&[]));
    sandbox.write("rest.yaml", REST);
    let frozen = sandbox.run(SCENARIO, &["--on-anomaly", "freeze"]).exits(1);
    assert_eq!(frozen.outcomes(), ["anomaly"]);
    let each = [
        "leftover Service default/web",
        "leftover Deployment default/web",
        "changed ConfigMap default/edited data.a",
        "lost ConfigMap default/lost",
        "lost ConfigMap default/replaced",
    ];
    sandbox.edit(
        "soak.toml",
        r#"{ default = "capture" }"#,
        r#"{ leftover = "capture", changed = "capture", lost = "capture" }"#,
    );
    let expected =
        Vec::from_iter((1..=3).flat_map(|number| each.map(|it| format!("{number} {it}"))));
    let ran = sandbox.soakloop(&["resume", "out", "--wait", "0s"]).exits(1);
    let ran = ran.finds(&Vec::from_iter(expected.iter().map(String::as_str))).says("3 in 3");
    assert!(!ran.stderr.contains("not everything"), "{}", ran.stderr);
    assert!(
        ran.bundle().values().any(|file| file.contains("example.com/never")),
        "the evidence comes first"
    );
}

#[test]
fn without_it_a_leak_that_stays_has_had_one_trial() {
    let scenario = r#"
        iterations = 4
        settle = { quiet = "0s", timeout = "100ms" }
        host.files = ["root"]
        on_anomaly.default = "capture"
        setup.run = "mkdir root"
        up.run = "touch root/always; [ $SOAKLOOP_ITERATION != 2 ] || touch root/once-2"
        down.run = "true"
    "#;
    let sandbox = Sandbox::new();
    let ran = sandbox.run(scenario, &[]).exits(1);
    let rate = |name: &str| {
        ran.stdout.lines().find(|row| row.starts_with("leftover:") && row.contains(name)).unwrap()
    };
    assert!(
        rate("/always").contains(" 1 in 1:") && rate("/once-").contains(" 1 in 4:"),
        "{}",
        ran.stdout
    );
}
