//! What helm and troubleshoot's tools find in a bundle.

use serde_json::{Value, json};
use soakloop_tests::{Sandbox, tool};

use super::Served;

const SCENARIO: &str = r#"
iterations = 1
cluster = { embedded = true, nodes = 1 }
settle = { quiet = '0s', timeout = '100ms' }
test = { run = 'true' }
down = { run = 'helm uninstall shop' }
[up]
run = """
helm install shop chart --set motto=never-to-be-shown
HELM_DRIVER=configmap helm install plain chart
kubectl create poddisruptionbudget spare --selector a=b --min-available 1
"""
"#;

#[test]
fn helm_lists_the_releases_of_a_moment_and_files_have_troubleshoots_names() {
    let sandbox = Sandbox::new();
    sandbox.write("chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
    let ran = sandbox.run(SCENARIO, &["--on-anomaly", "abort"]).exits(1);
    let helm = |served: &Served, driver: &str, line: &str| {
        let mut helm = tool("helm");
        helm.args(line.split(' ')).env("KUBECONFIG", &served.kubeconfig);
        helm.env("HELM_DRIVER", driver).env("KUBECACHEDIR", sandbox.path("cache"));
        sandbox.finish(helm).exits(0).stdout
    };
    let list = |served: &Served, driver: &str| {
        let releases: Vec<Value> =
            serde_json::from_str(&helm(served, driver, "list -A -o json")).unwrap();
        let row = |it: &Value| json!([it["namespace"], it["name"], it["revision"], it["status"]]);
        Value::from_iter(releases.iter().map(row))
    };
    let bundle = "out/bundles/iteration-1.tar.gz";
    let during = Served::start(&sandbox, bundle, &["--at", "test"]);
    assert_eq!(list(&during, "secret"), json!([["default", "shop", "1", "deployed"]]));
    for line in ["status shop", "history shop", "get values shop", "get manifest shop"] {
        let text = helm(&during, "secret", line);
        assert!(text.contains("redacted") && !text.contains("never-to-be-shown"), "{text}");
    }
    assert!(during.server.printed("stderr").contains("release records are redacted"));
    let after = Served::start(&sandbox, bundle, &[]);
    assert_eq!(list(&after, "secret"), json!([]));
    assert_eq!(list(&after, "configmap"), json!([["default", "plain", "1", "deployed"]]));

    let files = ran.bundle();
    for names in [
        ["clusterRoleBindings", "clusterrolebindings"],
        ["poddisruptionbudgets/default", "pod-disruption-budgets/default"],
        ["validatingwebhookconfigurations", "validating-webhook-configurations"],
        ["mutatingwebhookconfigurations", "mutating-webhook-configurations"],
        ["ingressclasses", "ingress-classes"],
    ] {
        let [sbctl, troubleshoot] =
            names.map(|name| &files[&format!("cluster-resources/{name}.json")]);
        assert!(sbctl == troubleshoot && sbctl.contains("List"), "{names:?}");
    }
    assert_eq!(after.output("get pdb -o name"), "poddisruptionbudget.policy/spare\n");
}
