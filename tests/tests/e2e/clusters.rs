//! Reaching a cluster through a kubeconfig, the safety rules, and the lock.

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};
use std::{io, thread};

use serde_json::{Value, json};
use soakloop_tests::Ran;

use crate::user_shell::UserShell;

const IDLE: &str = "up.run = 'true'\ndown.run = 'true'";
const FAILING: &str = "up.run = 'false'\ndown.run = 'true'";
const WRITE: &str = "kubectl create configmap trial --dry-run=server";

/// Starts a CONNECT proxy that leads only to `server`. Returns its URL and its request lines.
fn proxy(server: &str) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let server = server.trim_start_matches("https://").to_owned();
    let (sender, requests) = channel();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            sender.send(head.join("\n")).ok();
            let upstream = TcpStream::connect(&server).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").ok();
            relay(client.try_clone().unwrap(), upstream.try_clone().unwrap());
            relay(upstream, client);
        }
    });
    (url, requests)
}

fn relay(mut from: TcpStream, mut to: TcpStream) {
    thread::spawn(move || {
        io::copy(&mut from, &mut to).ok();
        to.shutdown(Shutdown::Both).ok();
    });
}

/// Runs a scenario through the administrator's kubeconfig with one part replaced.
fn run_with(shell: &UserShell, name: &str, pointer: &str, value: Value, rest: &str) -> Ran {
    let mut config = shell.kubeconfig();
    *config.pointer_mut(pointer).unwrap() = value;
    shell.home.write(&format!("{name}.json"), config.to_string());
    shell.run(name, &format!("cluster.kubeconfig = '{name}.json'\n{rest}"))
}

#[test]
fn plugins_oidc_and_proxies_work_and_the_context_stays_pinned() {
    let shell = UserShell::start();
    let admin = shell.kubeconfig();
    let version = "client.authentication.k8s.io/v1";
    let status = json!({"token": admin["users"][0]["user"]["token"]});
    let answer = json!({"apiVersion": version, "kind": "ExecCredential", "status": status});
    shell.home.write("login", format!("#!/bin/sh\necho '{answer}'"));
    let plugin = json!({"apiVersion": version, "command": "./login", "interactiveMode": "Never"});
    let elsewhere = "up.run = 'cd / && kubectl get nodes'\ndown.run = 'true'";
    run_with(&shell, "plugin", "/users/0/user", json!({"exec": plugin}), elsewhere).exits(0);

    // A service account's token is a JWT with an expiry, as an identity provider's is.
    shell
        .sh("kubectl create clusterrolebinding jwt --clusterrole cluster-admin \
             --serviceaccount default:default; kubectl create token default >jwt")
        .exits(0);
    let oidc = json!({"name": "oidc", "config": {"id-token": shell.home.read("jwt").trim()}});
    run_with(&shell, "oidc", "/users/0/user", json!({"auth-provider": oidc}), IDLE).exits(0);

    let mut cluster = admin["clusters"][0]["cluster"].clone();
    let (url, requests) = proxy(cluster["server"].as_str().unwrap());
    let idle = "soakloop run --context staging --up true --down true --iterations 1";
    shell.sh(&format!("HTTPS_PROXY={url} NO_PROXY= no_proxy= {idle} --out direct")).exits(0);
    assert_eq!(requests.try_recv().ok(), None);
    cluster["proxy-url"] = json!(url);
    run_with(&shell, "proxied", "/clusters/0/cluster", cluster, IDLE).exits(0);
    assert!(requests.try_recv().unwrap().starts_with("CONNECT 127.0.0.1:"));

    let switching = r#"
cluster.context = "staging"
up.run = "export KUBECONFIG=config; kubectl config set-context other && kubectl config use-context other"
down.run = "kubectl get nodes && kubectl config current-context >seen"
"#;
    shell.run("pinned", switching).exits(0);
    assert_eq!(shell.home.read("seen"), "staging\n");
    shell.sh("kubectl config current-context").says("other");
}

#[test]
fn a_cluster_that_is_not_disposable_is_used_and_locked_only_when_asked() {
    let shell = UserShell::start();
    let unnamed = "cluster = {}\nup.run = 'touch ran'\ndown.run = 'true'";
    shell.run("unnamed", unnamed).exits(2).says("--context");
    assert!(!shell.home.path("ran").exists());

    let held = shell.run("held", &format!("cluster.context = 'staging'\n{FAILING}")).exits(1);
    assert_eq!(held.result()["state"], "frozen");
    shell.sh(WRITE).exits(0);
    shell.sh("soakloop stop held").exits(0);

    shell
        .sh("kubectl create clusterrole reader --verb get,list,watch --resource '*.*'
             kubectl create clusterrolebinding reader --clusterrole reader --user reader")
        .exits(0);
    let mut reader = shell.kubeconfig()["users"][0]["user"].clone();
    reader["as"] = json!("reader");
    let locking = format!("cluster.lock = true\n{FAILING}");
    run_with(&shell, "reader", "/users/0/user", reader, &locking).exits(1).says("no right to lock");
    shell.sh(WRITE).exits(0);
    shell.sh("soakloop stop reader").exits(0);

    shell.run("locked", &format!("cluster.context = 'staging'\n{locking}")).exits(1);
    shell
        .sh(WRITE)
        .exits(1)
        .says("frozen by the soakloop run")
        .says(" since 2")
        .says("kubectl delete validatingadmission");
    shell.sh("kubectl annotate namespace default a=b").exits(1).says("frozen");
    shell
        .sh("kubectl patch namespace default --subresource status -p '{}'")
        .exits(1)
        .says("frozen");
    shell.sh("kubectl -n kube-node-lease delete lease node-1").exits(1).says("frozen");
    shell
        .sh("kubectl -n kube-node-lease annotate lease node-1 a=b
             kubectl auth can-i get pods
             kubectl create token default")
        .exits(0);
    shell.sh("soakloop thaw --context staging").exits(0);
    shell.sh(WRITE).exits(0);
    shell.sh("soakloop stop locked").exits(0);

    shell
        .sh(r#"for node in $(kubectl get nodes -o name); do
                 kubectl patch $node -p '{"metadata":{"labels":{"minikube.k8s.io/name":"m"}}}'
               done"#)
        .exits(0);
    shell.run("disposable", &format!("cluster = {{}}\n{FAILING}")).exits(1);
    shell.sh(WRITE).exits(1).says("frozen");
}
