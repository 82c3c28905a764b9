//! What a run says of the pods that its simulated nodes did not run.

use serde_json::json;
use soakloop_tests::Sandbox;

/// `store` needs a Secret that comes only once it is ready. `web` has all that it needs.
const TEMPLATE: &str = r#"
{{ $suffix := randAlphaNum 5 | lower }}
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {user: store-owner}
---
apiVersion: v1
kind: Secret
metadata:
  name: store-tls
  annotations: {helm.sh/hook: post-install}
{{ range $name, $secret := dict "store-owner" "store-tls" "web" "login" }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $name }}}
spec:
  replicas: 2
  selector: {matchLabels: {app: {{ $name }}}}
  template:
    metadata: {labels: {app: {{ $name }}}}
    spec:
      volumes: [{name: files, secret: {secretName: {{ $secret }}}}]
      containers:
      - name: main
        image: none
        volumeMounts: [{name: files, mountPath: /files}]
        envFrom: [{configMapRef: {name: extras, optional: true}}]
        env: [{name: USER, valueFrom: {secretKeyRef: {name: login, key: user}}}]
{{ end }}
{{ range list 1 2 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: step-{{ . }}-{{ $suffix }}
  annotations: {helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: none}]}}}
{{ end }}
---
apiVersion: v1
kind: Pod
metadata:
  name: check-{{ $suffix }}
  annotations: {helm.sh/hook: test, helm.sh/hook-delete-policy: hook-succeeded}
spec: {restartPolicy: Never, containers: [{name: main, image: none, command: ["false"]}]}
"#;

#[test]
fn simulated_nodes_say_once_what_they_did_not_run_and_what_could_not_have_started() {
    let sandbox = Sandbox::new();
    sandbox.write("chart/Chart.yaml", "{apiVersion: v2, name: app, version: 0.1.0}");
    sandbox.write("chart/templates/app.yaml", TEMPLATE);
    let scenario = r#"
        iterations = 2
        cluster = { embedded = true, nodes = 1 }
        settle.quiet = "0s"
        up.helm = { install = "app", chart = "./chart" }
        test.run = "helm test app"
        down.run = "helm uninstall app --wait && kubectl delete secret store-tls"
    "#;
    let caveats = [
        "2 Jobs and 1 test pod were not run; use `--pods real`",
        "2 Deployments were only simulated, with no container started; use `--pods real`",
        "Deployment default/store-owner was reported as started when no kubelet would have \
         started it: Secret store-tls did not exist",
    ];
    let ran = sandbox.run(scenario, &[]).stays_green(2).says(caveats[0]);
    assert_eq!(ran.result()["caveats"], json!(caveats));
    let report = |format| sandbox.soakloop(&["report", "out", "--format", format]).exits(0).stdout;
    let pages = ["out/report.html", "out/junit.xml"].map(|file| sandbox.read(file));
    for text in ["text", "json", "markdown"].map(report).into_iter().chain(pages) {
        assert!(caveats.iter().all(|caveat| text.contains(caveat)), "{text}");
    }
}
