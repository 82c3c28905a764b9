//! What is seen on a shared cluster: with rights in one namespace, and of unusual objects.

use serde_json::{Value, json};
use soakloop_tests::Ran;

use crate::user_shell::UserShell;

const PASSWORD: &str = "quiet-orchard-lantern";

/// Makes a Secret in `up`, prints its value in `test` and deletes it in `down`, with rights in `team-a` alone.
fn as_tenant(shell: &UserShell, name: &str, user: &str, [table, up, down]: [&str; 3]) -> Ran {
    let mut config = shell.kubeconfig();
    config["users"][0]["user"]["as"] = json!(user);
    config["contexts"][0]["context"]["namespace"] = json!("team-a");
    shell.home.write("tenant.json", config.to_string());
    shell.home.write("value", format!("{PASSWORD}-{name}"));
    let scenario = format!(
        "settle.timeout = '1s'\non_anomaly.default = 'capture'\nallow = [{{ type = 'blind' }}]\n\
         cluster.kubeconfig = 'tenant.json'\n{table}\n\
         up.run = '''{up}\nkubectl create secret generic login --from-file=value'''\n\
         test.run = 'kubectl get secret login -o jsonpath={{.data.value}} | base64 -d; echo'\n\
         down.run = '''kubectl delete secret login\n{down}'''"
    );
    let ran = shell.run(name, &scenario);
    assert_eq!(ran.files_holding(PASSWORD), [""; 0], "{}", ran.stderr);
    assert!(shell.home.read(&format!("{name}/iterations/1/test.log")).contains("[redacted:"));
    shell.sh(&format!("soakloop history {name} secret/team-a/login")).exits(0).says("created");
    ran
}

#[test]
fn rights_in_one_namespace_give_watches_history_redaction_and_pod_logs_there() {
    let shell = UserShell::start();
    shell
        .sh("kubectl create namespace team-a
             kubectl -n team-a create rolebinding owner --clusterrole cluster-admin --user owner --user granter
             kubectl -n team-a create role lister --verb get,list,create,delete --resource secrets
             kubectl -n team-a create rolebinding lister --role lister --user lister
             kubectl create clusterrole names --verb list,watch --resource namespaces
             kubectl create clusterrolebinding names --clusterrole names --user granter
             until kubectl -n team-a get serviceaccount default; do sleep 0.1; done")
        .exits(0);
    let literal = "cluster.namespaces = ['team-a']";
    let rule = format!(
        "{literal}\non_anomaly.log = 'warn'\nlog = [{{ pattern = '^no container', source = 'pod/*' }}]"
    );
    let pod = "kubectl run web --image web
        timeout 120 sh -c 'until grep -q \"simulated node\" named/journal.jsonl; do sleep 0.1; done'";
    let down = "kubectl delete pod web --now";
    let ran = as_tenant(&shell, "named", "owner", [&rule, pod, down]);
    ran.exits(0).finds(&["1 log Pod team-a/web"]);
    shell.sh("soakloop history named secret/team-a/login").says("removed");

    // Without a list of namespaces, the context's own is still observed.
    for (name, table) in [("unnamed", ""), ("pattern", "cluster.namespaces = ['team-*']")] {
        let leak = format!("kubectl create configmap {name}");
        let ran = as_tenant(&shell, name, "owner", [table, &leak, ""]);
        ran.exits(1).finds(&[&format!("1 leftover ConfigMap team-a/{name}")]);
    }
    as_tenant(&shell, "unwatched", "lister", [literal, "", ""]).exits(0);

    // The namespace and the rights in it come during `up`.
    let up = "admin='kubectl --kubeconfig config'; $admin create namespace team-b
        $admin -n team-b create rolebinding owner --clusterrole cluster-admin --user granter
        kubectl -n team-b create configmap late";
    let ran = as_tenant(&shell, "late", "granter", ["cluster.namespaces = ['team-*']", up, ""]);
    ran.exits(1).finds(&["1 leftover Namespace team-b"]);
    shell.sh("soakloop history late configmap/team-b/late").exits(0).says("created");
}

fn definition(group: &str, kind: &str) -> Value {
    let plural = kind.to_lowercase() + "s";
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {"group": group, "scope": "Cluster", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]}})
}

#[test]
fn a_deep_object_is_compared_and_projects_follow_the_namespaces_filter() {
    let shell = UserShell::start();
    let definitions =
        [definition("example.com", "Tree"), definition("project.openshift.io", "Project")];
    shell.home.write("crds.json", definitions.map(|crd| crd.to_string()).concat());
    let spec = format!("{}1{}", r#"{"a":"#.repeat(130), "}".repeat(130));
    let tree = |name| {
        format!(
            r#"{{"apiVersion": "example.com/v1", "kind": "Tree", "metadata": {{"name": "{name}"}},
                "password": "{PASSWORD}", "spec": {spec}}}"#
        )
    };
    shell.home.write("trees.json", ["labelled", "untouched"].map(tree).concat());
    let project = |name| {
        json!({"apiVersion": "project.openshift.io/v1", "kind": "Project", "metadata": {"name": name}})
            .to_string()
    };
    shell.home.write("projects.json", ["team-a", "others"].map(project).concat());
    shell
        .sh("kubectl create -f crds.json; kubectl wait --for condition=established crd --all
             kubectl create -f trees.json")
        .exits(0);
    let scenario = "cluster = { context = 'staging', namespaces = ['team-*'] }
        settle.timeout = '1s'
        on_anomaly.default = 'capture'
        up.run = 'kubectl label tree --all done=yes; kubectl create -f projects.json'
        down.run = 'kubectl label tree untouched done-'";
    let ran = shell.run("out", scenario).exits(1);
    let label = r#"1 changed Tree labelled metadata.labels["done"]"#;
    let ran = ran.finds(&["1 leftover Project team-a", label]);
    assert!(
        ran.bundle()["cluster-resources/custom-resources/trees.example.com.json"].contains("done")
    );
    assert_eq!(ran.files_holding(PASSWORD), [""; 0]);
    shell.sh("soakloop history out tree/labelled").exits(0).says("was added");
}
