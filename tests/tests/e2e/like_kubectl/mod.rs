//! kubectl and soakloop get the same inputs, and must make the same of them.

mod helm;
mod kubeconfigs;
mod manifests;
mod plugins;
mod proxies;

use serde_json::{Value, json};

use crate::user_shell::UserShell;

/// A command of each program that works only for a user with rights. The file `row` is its kubeconfig.
const BOTH: [&str; 2] = [
    "soakloop thaw --kubeconfig row --context row",
    "kubectl --kubeconfig row get --raw /api/v1/namespaces/default",
];

fn kubeconfig(cluster: &Value, user: &Value) -> String {
    let context = json!({"cluster": "row", "user": "row", "namespace": ""});
    json!({
        "current-context": "row",
        "contexts": [{"name": "row", "context": context}],
        "clusters": [{"name": "row", "cluster": cluster}],
        "users": [{"name": "row", "user": user}],
    })
    .to_string()
}

/// The administrator's cluster entry and token.
fn admin(shell: &UserShell) -> (Value, String) {
    let config = shell.kubeconfig();
    let token = config["users"][0]["user"]["token"].as_str().unwrap().to_owned();
    (config["clusters"][0]["cluster"].clone(), token)
}

/// An entry with more keys.
fn with(entry: &Value, more: Value) -> Value {
    let mut all = entry.clone();
    all.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    all
}

/// Asserts of each kubeconfig that both programs can use it, or that neither can.
#[track_caller]
fn assert_both(shell: &UserShell, works: bool, rows: impl IntoIterator<Item = String>) {
    let mut wrong = Vec::new();
    for (number, row) in rows.into_iter().enumerate() {
        shell.home.write("row", row);
        for command in BOTH {
            let ran = shell.sh(command);
            if (ran.code == Some(0)) != works || ran.stderr.contains("panicked") {
                wrong.push(format!("row {}, {command}: {:?} {}", number + 1, ran.code, ran.stderr));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// Writes a plugin that prints `status` after running `script`, and returns its `exec` entry.
fn plugin(shell: &UserShell, name: &str, script: &str, status: Value) -> Value {
    let version = "client.authentication.k8s.io/v1";
    let answer = json!({"apiVersion": version, "kind": "ExecCredential", "status": status});
    shell
        .home
        .write(name, format!("#!/bin/sh\ncd ${{0%/*}}\n{script}\ncat <<END\n{answer}\nEND\n"));
    json!({"apiVersion": version, "command": format!("./{name}"), "interactiveMode": "IfAvailable"})
}
