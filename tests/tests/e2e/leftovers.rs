//! Leftovers, the lock and blindness, on a real API server.

use soakloop_tests::{Cluster, Sandbox, eventually, kubectl, process_state, repo};

#[test]
fn the_leaky_chart_freezes_on_its_third_iteration_and_stop_leaves_nothing() {
    let sandbox = Sandbox::new();
    let scenario = repo().join("scenarios/leaky-chart.toml");
    let ran = sandbox
        .soakloop(&["run", scenario.to_str().unwrap(), "--out", "out"])
        .exits(1)
        .finds(&["3 leftover ConfigMap default/demo-migration-settings"]);
    assert!(
        ran.bundle()["cluster-resources/configmaps/default.json"]
            .contains("demo-migration-settings")
    );

    let dir = sandbox.cluster_dir("main");
    let kubectl = |args: &[&str]| kubectl(&dir.join("kubeconfig"), args);
    kubectl(&["delete", "configmap", "demo-migration-settings"])
        .exits(1)
        .says(ran.result()["run"].as_str().unwrap());
    kubectl(&["get", "configmap", "demo-migration-settings"]).exits(0);
    sandbox.soakloop(&["thaw", "out"]).exits(0);
    kubectl(&["delete", "configmap", "demo-migration-settings"]).exits(0);

    let pids =
        ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"].map(|name| {
            std::fs::read_to_string(dir.join(format!("{name}.pid")))
                .unwrap()
                .trim()
                .parse()
                .unwrap()
        });
    sandbox.soakloop(&["stop", "out"]).exits(0);
    assert_eq!(pids.map(process_state), [None; 4]);
    assert!(sandbox.states().is_empty());
}

const FLAWS: &str = r#"#!/bin/bash
set -e
case $SOAKLOOP_ITERATION in
1) kubectl apply -f crd.yaml; kubectl wait --for=condition=Established -f crd.yaml
   kubectl apply -f widget.yaml || { sleep 2; kubectl apply -f widget.yaml; } ;;
2) kubectl label node node-1 example.com/done=true; kubectl delete configmap old ;;
3) echo canary-learned-late; sleep 0.5; kubectl create secret generic leak --from-literal=password=canary-learned-late ;;
4) kubectl patch widget w --type merge -p '{"metadata":{"finalizers":["example.com/x"]}}'; kubectl delete secret leak
   kubectl create configmap held; kubectl patch configmap held -p '{"metadata":{"finalizers":["example.com/x"]}}'
   kubectl delete configmap held --wait=false ;;
esac
"#;

const CRD: &str = "apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
";

/// `setup` waits for a new second, since that is all the precision that the server keeps.
const NEW_DEFINITION: &str = r#"
iterations = 1
cluster = { embedded = true, nodes = 0 }
settle = { quiet = "0s", watch = "0s" }
setup.run = "until date +%N | grep -q ^0; do sleep 0.02; done; kubectl create -f crd.yaml"
down.run = "true"

[up]
run = """
now=$(date +%s)
since=$(kubectl get -f crd.yaml -o 'jsonpath={.status.conditions[?(@.type=="Established")].lastTransitionTime}')
[ $((now - $(date -d "$since" +%s))) -ge 2 ]
"""
"#;

#[test]
fn the_first_iteration_waits_until_the_server_no_longer_stalls_a_new_kind() {
    let sandbox = Sandbox::new();
    sandbox.write("crd.yaml", CRD);
    sandbox.run(NEW_DEFINITION, &[]).stays_green(1);
}

#[test]
fn each_kind_of_difference_is_found_once_and_its_pasted_rule_accepts_it() {
    let run = |rules: &str| {
        let sandbox = Sandbox::new();
        sandbox.write("flaws", FLAWS);
        sandbox.write("crd.yaml", CRD);
        sandbox.write(
            "widget.yaml",
            "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: w}\n",
        );
        let scenario = "iterations = 5\n[cluster]\nembedded = true\n[settle]\nquiet = '0s'\ntimeout = '1s'\n[setup]\nrun = 'kubectl create configmap old'\n[up]\nrun = 'true'\n[down]\nrun = './flaws'\nslow = false\n";
        (sandbox.run(&format!("{scenario}{rules}"), &["--on-anomaly", "capture"]), sandbox)
    };
    let (ran, _sandbox) = run("");
    let ran = ran.exits(1).finds(&[
        "1 leftover CustomResourceDefinition widgets.example.com",
        r#"2 changed Node node-1 metadata.labels["example.com/done"]"#,
        "2 lost ConfigMap default/old",
        "3 leftover Secret default/leak",
        "4 stuck ConfigMap default/held",
    ]);
    assert_eq!(ran.outcomes(), ["anomaly", "anomaly", "anomaly", "anomaly", "ok"]);
    for secret in ["canary-learned-late", "Y2FuYXJ5LWxlYXJuZWQtbGF0ZQ", "client-key-data"] {
        assert_eq!(ran.files_holding(secret), [""; 0]);
    }
    let rules: Vec<String> = ran.result()["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| finding["allow"].as_str().unwrap().to_owned())
        .collect();
    let (ran, _sandbox) = run(&format!("{}\n[[allow]]\nkind = 'Ingress'\n", rules.join("\n")));
    assert_eq!(ran.exits(0).stderr.matches("matched nothing").count(), 1);
}

#[test]
fn an_api_server_that_stops_during_settle_makes_the_verdict_unknown() {
    let sandbox = Sandbox::new();
    let run = sandbox.start("[cluster]\nembedded = true\n[settle]\nquiet = '4s'\ntimeout = '4s'\n[up]\nrun = 'true'\n[down]\nrun = 'true'\n", &[]);
    eventually("settle begins", || {
        sandbox.read("out/journal.jsonl").contains("\"settle\"").then_some(())
    });
    let pid =
        std::fs::read_to_string(sandbox.cluster_dir("main").join("kube-apiserver.pid")).unwrap();
    soakloop_tests::signal(pid.trim().parse().unwrap(), rustix::process::Signal::KILL);
    let ran = run.wait().exits(3);
    assert_eq!(ran.outcomes().last().unwrap(), "unknown");
    assert!(
        matches!(&ran.findings()[..], [only] if only.ends_with("blind main")),
        "{:?}",
        ran.findings()
    );
    assert!(ran.bundle().contains_key("cluster-resources/nodes.json"));
}

#[test]
fn a_forbidden_kind_is_unknown_unless_a_rule_accepts_the_gap() {
    let (cluster, sandbox) = (Cluster::start(), Sandbox::new());
    let kinds = cluster.kubectl(&["api-resources", "--verbs=list", "-o", "name"]).exits(0).stdout;
    let kinds: Vec<&str> = kinds.lines().filter(|kind| *kind != "secrets").collect();
    cluster
        .kubectl(&[
            "create",
            "clusterrole",
            "most",
            "--verb=get,list,watch",
            "--resource",
            &kinds.join(","),
        ])
        .exits(0);
    cluster
        .kubectl(&["create", "clusterrolebinding", "most", "--clusterrole=most", "--user=reader"])
        .exits(0);
    let config = sandbox.write("reader", std::fs::read(&cluster.kubeconfig).unwrap());
    kubectl(&config, &["config", "set", "users.admin.act-as", "reader"]).exits(0);

    let scenario = "iterations = 2\n[cluster]\nkubeconfig = 'reader'\n[settle]\nquiet = '0s'\ntimeout = '1s'\n[up]\nrun = 'true'\n[down]\nrun = 'true'\n";
    let ran = sandbox.run(scenario, &[]).exits(3).finds(&["1 blind Secret"]);
    assert_eq!(ran.outcomes(), ["unknown", "unknown"]);
    sandbox.write(
        "allowed.toml",
        format!("{scenario}{}", ran.result()["findings"][0]["allow"].as_str().unwrap()),
    );
    sandbox.soakloop(&["run", "allowed.toml", "--out", "allowed"]).exits(0);
}
