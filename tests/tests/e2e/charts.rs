//! A first run on a chart or on manifests, with flags alone.

use soakloop_tests::{Cluster, Ran, Sandbox, config_map, widgets};

const KEPT_KEY: &str = "apiVersion: v1\nkind: Secret\nmetadata: {name: key, annotations: {helm.sh/resource-policy: keep}}";
const HOOK: &str = "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: setup, annotations: {helm.sh/hook: pre-install}}";

fn sh(sandbox: &Sandbox, script: &str) -> Ran {
    let mut command = sandbox.script(&[], &format!("soakloop() {{ \"$0\" \"$@\"; }}; {script}"));
    command.env("PATH", Cluster::path()).env("HOME", sandbox.path("home")).env("CI", "1");
    sandbox.finish(command)
}

#[test]
fn what_helm_keeps_is_told_at_once_and_the_flags_that_it_names_accept_it() {
    let (sandbox, cluster) = (Sandbox::new(), Cluster::start());
    let definition = widgets(&["size"]);
    let files = [
        ("crds/a.yaml", &*definition),
        ("templates/key.yaml", KEPT_KEY),
        ("templates/hook.yaml", HOOK),
    ];
    sandbox.write_chart("app", "1.2.3", &files);
    let run = format!(
        "soakloop run --helm app --kubeconfig {:?} --on-anomaly capture --settle 1h --set size=3",
        cluster.kubeconfig
    );
    let ran = sh(&sandbox, &format!("{run} --iterations 2 --out out")).exits(1);
    let ran = ran.finds(&[
        "1 leftover ServiceAccount default/setup",
        "1 leftover CustomResourceDefinition widgets.example.com",
        "2 leftover ServiceAccount default/setup",
    ]);
    let ran = ran
        .says("crds/ folder")
        .says("Secret default/key stays too: its helm.sh/resource-policy")
        .says("pre-install hook");
    let ran = ran
        .says("chart: app 1.2.3 from app, with --set size=3")
        .says("external, context soakloop-main, Kubernetes v1.34");
    assert!(
        ran.stdout
            .lines()
            .any(|row| row.contains("/widgets.example.com") && row.contains(" 1 in 1:")),
        "{}",
        ran.stdout
    );
    for format in ["text", "json", "junit", "markdown", "html"] {
        sandbox
            .soakloop(&["report", "out", "--format", format])
            .exits(0)
            .says("app 1.2.3 from app");
    }

    let mut advice = Vec::from_iter(
        ran.stdout.lines().map(str::trim).filter(|line| line.starts_with("--allow")),
    );
    advice.truncate(2);
    assert!(
        advice[1] == "--allow-kept" && !ran.stdout.contains("add to the scenario"),
        "{}",
        ran.stdout
    );
    cluster.kubectl(&["delete", "crd/widgets.example.com", "secret/key", "sa/setup"]).exits(0);
    let again =
        sh(&sandbox, &format!("{run} --iterations 1 --out again {}", advice.join(" "))).exits(0);
    assert!(!again.stderr.contains("found "), "{}", again.stderr);

    cluster.kubectl(&["delete", "crd/widgets.example.com", "secret/key", "sa/setup"]).exits(0);
    sandbox.write("app/templates/more.yaml", KEPT_KEY.replace("name: key", "name: more"));
    let known = sh(&sandbox, &format!("{run} --iterations 1 --out more --known out")).exits(1);
    known
        .says("default/setup  (known)")
        .says("this is known, but leftover:main/Secret/default/more is not");
}

#[test]
fn a_kustomization_is_built_and_settle_says_what_it_waits_for() {
    let (sandbox, cluster) = (Sandbox::new(), Cluster::start());
    sandbox.write("all/base/settings.yaml", config_map("settings", "a: b"));
    sandbox.write("all/base/kustomization.yaml", "resources: [settings.yaml]");
    sandbox.write("all/shop/kustomization.yml", "resources: [../base]\nnamePrefix: shop-");
    sandbox.write("broken/Kustomization", "resources: [absent.yaml]");
    let run = |flags: &str| {
        let common = format!(
            "--kubeconfig {:?} --iterations 1 --on-anomaly abort --out out",
            cluster.kubeconfig
        );
        sh(&sandbox, &format!("rm -rf out; soakloop run {common} {flags}"))
    };
    let test = "kubectl get configmap shop-settings && kubectl create configmap stray";
    run(&format!("--apply all/shop --test '{test}' --settle 4s"))
        .exits(1)
        .finds(&["1 leftover ConfigMap default/stray"])
        .says("settle is waiting for ConfigMap default/stray to go");
    run("--apply broken --settle 1ms").exits(1).says("kubectl kustomize").says("absent.yaml");
    run("--apply all --settle 1ms").exits(1).says("has a kustomization below it");

    let stalled = "{apiVersion: v1, kind: Pod, metadata: {name: big}, spec: {nodeSelector: {a: b}, containers: [{name: a, image: a}]}}";
    sandbox.write("pod.yaml", stalled);
    let ran = run("--apply pod.yaml --timeout 3s --settle 1s")
        .exits(1)
        .says("Pod default/big to be ready");
    assert_eq!(ran.findings()[0], "1 timeout up");
}

#[test]
fn init_writes_the_scenario_that_the_flags_mean() {
    let sandbox = Sandbox::new();
    sandbox.write_chart(
        "charts/app",
        "2.0.0",
        &[("ci/ha-values.yaml", ""), ("ci/tls-values.yaml", ""), ("more.yaml", "")],
    );
    let flags = "init soak --helm charts/app -f charts/app/more.yaml -n shop --upgrade-from stable/app --upgrade-from-version 1.0.0 \
        --rollback --kubernetes 1.31 --timeout 5m --settle 30s --iterations 4 --env A=b --allow-kept --on-anomaly abort --seed 7 \
        --each-values charts/app/ci/ha-values.yaml charts/app/ci/tls-values.yaml";
    let init = |flags: &str| sandbox.soakloop(&Vec::from_iter(flags.split_whitespace()));
    init(flags).exits(0).says("soakloop run soak/soakloop.toml --seed 7");
    let checked = sandbox.soakloop(&["check", "soak/soakloop.toml"]).exits(0);
    assert_eq!(checked.stderr, "");
    for part in [
        "app: 4 iterations",
        "starts fresh",
        "tls-values/upgrade: ../charts/app/ci/tls-values.yaml",
        "from: helm install app from stable/app in shop",
        "to: helm upgrade app from ../charts/app in shop",
        "helm rollback app",
        "create namespace shop",
        "timeout 5m",
        "timeout 30s",
        "1 rule",
        "abort     on failed",
    ] {
        assert!(checked.stdout.contains(part), "no {part:?} in\n{}", checked.stdout);
    }
    init(flags).exits(2).says("exists already");
    init("init other --embedded").exits(2).says("say what to loop");
    init("init other --helm ./absent").exits(2).says("does not exist");
    init("init other --up a --down b --allow kind=Pod")
        .exits(2)
        .says(r#"--allow 'kind = "Secret""#);
    init("init other --helm charts/app --upgrade-from-version 1").exits(2).says("which is on disk");
    init("init other --apply charts/app/more.yaml --each-values charts/app/more.yaml")
        .exits(2)
        .says("no effect");
    assert!(!sandbox.path("other").exists());

    sandbox.write("up.sh", "#!/bin/sh\ntouch ran");
    init("init deep/down --up ./up.sh --down true --no-cluster --iterations 1").exits(0);
    init("run deep/down/soakloop.toml").exits(0);
    assert!(sandbox.path("ran").exists());
}
