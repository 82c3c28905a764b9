//! What helm is given: its values, its context and its namespace.

use serde_json::{Value, json};

use crate::user_shell::UserShell;

const SCENARIO: &str = r#"
cluster.context = "staging"
test.run = "helm get values app -o json >values; helm get manifest app >manifest"
down.helm.uninstall = "app"

[up.helm]
install = "app"
chart = "./chart"
values = "more.yaml"
set = { old = { "a.b" = "true", tag = "20260105", text = "a,b" } }

[up.helm.set_literal]
podAnnotations = { "prometheus.io/scrape" = "true", 'a,b=c[0]\' = "{x,y}" }
tag = "20260105"
new = { number = 20260105, ratio = 0.5, on = false, none = "null", list = [1, { a = "" }], empty = {} }
"#;

/// What the kubelet gives a pod, in a mount namespace.
const IN_A_POD: &str = r#"
mount -t tmpfs none /var/run
mkdir -p /var/run/secrets/kubernetes.io/serviceaccount
(cd /var/run/secrets/kubernetes.io/serviceaccount; echo ci >namespace; echo token >token)
export KUBERNETES_SERVICE_HOST=127.0.0.1 KUBERNETES_SERVICE_PORT=1
soakloop run --embedded --helm ./chart --iterations 1
"#;

#[test]
fn helm_gets_its_values_and_stays_on_the_pinned_context() {
    let shell = UserShell::start();
    let home = &shell.home;
    home.write("chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}");
    let map = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: app}\n\
               data: {number: '{{ (.Values.new).number }}'}";
    home.write("chart/templates/map.yaml", map);
    home.write("more.yaml", "podAnnotations: {kept: kept}");
    home.write("soak.toml", format!("iterations = 1\nsettle.quiet = '0s'\n{SCENARIO}"));
    let inherited = "HELM_KUBECONTEXT=other HELM_KUBEAPISERVER=https://127.0.0.1:1 \
        HELM_KUBETOKEN=wrong HELM_KUBEASUSER=nobody HELM_KUBEASGROUPS=none HELM_KUBECAFILE=absent \
        HELM_KUBETLS_SERVER_NAME=other.test HELM_KUBEINSECURE_SKIP_TLS_VERIFY=true";
    shell.sh(&format!("{inherited} soakloop run soak.toml")).exits(0);
    let expected = json!({
        "old": {"a": {"b": true}, "tag": 20260105, "text": "a,b"},
        "podAnnotations": {"kept": "kept", "prometheus.io/scrape": "true", "a,b=c[0]\\": "{x,y}"},
        "tag": "20260105",
        "new": {"number": 20260105, "ratio": 0.5, "on": false, "none": "null",
            "list": [1, {"a": ""}], "empty": {}},
    });
    assert_eq!(serde_json::from_str::<Value>(&home.read("values")).unwrap(), expected);
    assert!(home.read("manifest").contains("number: '20260105'"), "{}", home.read("manifest"));

    home.write("pod", IN_A_POD);
    shell.sh("unshare --map-root-user --mount sh -e pod").exits(0);
}
