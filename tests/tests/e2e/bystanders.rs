//! Harm that heals, the work of neighbours, and what comes back late. In each scenario one
//! iteration is the flawless twin.

use soakloop_tests::Sandbox;

const CLUSTER: &str = "cluster = { embedded = true, nodes = 1 }\non_anomaly.default = 'abort'\n";

fn scenario(head: &str, setup: &str, [up, test, down]: [&str; 3]) -> String {
    let phase = |name, script| format!("{name}.run = '''\nn=$SOAKLOOP_ITERATION\n{script}\n'''\n");
    let phases = [("setup", setup), ("up", up), ("test", test), ("down", down)];
    format!("{CLUSTER}{head}\n{}", phases.map(|(name, script)| phase(name, script)).concat())
}

#[test]
fn crashes_overwrites_and_data_that_goes_with_a_crd_are_harm() {
    let sandbox = Sandbox::new();
    sandbox.copy_scenarios();
    let setup = "kubectl create configmap dns --from-literal upstream=ours";
    let up = r#"
        kubectl create -f scenarios/kopf/crd.yaml
        kubectl wait crd --all --for condition=Established
        kubectl run ui --image example.invalid/ui --annotations soakloop.dev/fail=$([ $n = 2 ] && echo true || echo false)
        kubectl wait pod/ui --for jsonpath='{.status.phase}'=Running
        as=$([ $n = 2 ] && echo agent || echo kubectl-patch)
        for value in theirs ours; do kubectl patch configmap dns --field-manager $as -p "data: {upstream: $value}"; done"#;
    let test = "kubectl create -f scenarios/kopf/greeting.yaml --field-manager a-user; sleep 1";
    let down = "[ $n = 2 ] || kubectl delete greeting hello
        kubectl delete pod ui; kubectl delete -f scenarios/kopf/crd.yaml";
    let head = "iterations = 2\nsettle.quiet = '0s'";
    let ran = sandbox.run(&scenario(head, setup, [up, test, down]), &[]).exits(0);
    let ran = ran.finds(&[
        "2 harm Pod default/ui",
        "2 harm ConfigMap default/dns data.upstream",
        "2 harm Greeting default/hello",
    ]);
    ran.says("was made by a-user and went with CustomResourceDefinition");
}

#[test]
fn a_neighbours_rotation_is_one_warning_but_an_operator_that_leaks_is_an_anomaly() {
    let sandbox = Sandbox::new();
    let setup = "kubectl create secret generic login --from-literal token=first-value --field-manager rotator
        kubectl create configmap registry --from-literal since=setup --field-manager operator";
    let up = r#"kubectl create configmap shop
        kubectl patch configmap registry --field-manager operator -p 'data: {shop: registered}'"#;
    let test = r#"kubectl patch secret login --field-manager rotator -p "stringData: {token: value-number-$n}"
        kubectl create configmap audit-$n --field-manager auditor"#;
    let down = r#"kubectl delete configmap shop
        [ $n != 3 ] || exit 0
        kubectl patch configmap registry --field-manager operator -p 'data: {shop: null}'"#;
    let head = "iterations = 3\nsettle = { quiet = '0s', timeout = '2s' }\nallow = [{ writer = 'audit*' }]";
    let ran = sandbox.run(&scenario(head, setup, [up, test, down]), &[]).exits(1);
    let ran = ran.finds(&[
        "1 changed Secret default/login data.token",
        "3 changed ConfigMap default/registry data.shop",
    ]);
    assert_eq!(ran.outcomes(), ["ok", "ok", "anomaly"]);
    assert!(ran.stdout.contains("[redacted:") && !ran.stdout.contains("W3Jl"), "{}", ran.stdout);
}

#[test]
fn what_comes_back_in_a_later_iteration_is_blamed_on_its_own() {
    let up = "kubectl create secret generic key-$n";
    let test = "[ $n != 3 ] || kubectl create secret generic key-2";
    let head = "iterations = 3\nsettle = { quiet = '0s', timeout = '1s' }";
    let text = scenario(head, "true", [up, test, "kubectl delete secret key-$n"]);
    let sandbox = Sandbox::new();
    let ran = sandbox.run(&text, &[]).exits(1).finds(&["2 leftover Secret default/key-2"]);
    assert_eq!(ran.result()["findings"][0]["seen_in"], 3);
    assert!(ran.bundle()["summary.txt"].contains("came back"));
}

#[test]
fn the_longer_watch_sees_what_comes_after_quiet() {
    let run = |watch: &str| {
        let scenario = format!(
            "iterations = 1\nhost = {{ files = ['data'], processes = false }}\nup.run = 'true'\n\
             down.run = '(sleep 3; touch data) >/dev/null 2>&1 &'\n\
             settle = {{ quiet = '100ms', timeout = '100ms', watch = '{watch}' }}"
        );
        Sandbox::new().run(&scenario, &["--on-anomaly", "abort"]).code
    };
    assert_eq!(["8s", "0s"].map(run), [Some(1), Some(0)]);
}
