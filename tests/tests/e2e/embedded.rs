//! The embedded cluster: its programs, its nodes, and the example scenarios that run on it.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::{Value, json};
use soakloop_tests::{Cluster, Ran, Sandbox, binary, eventually, repo};

const IDLE: &str = "[up]\nrun = 'true'\n[down]\nrun = 'true'\n";

/// Runs kubectl with arguments that hold no spaces, and gives what it printed.
#[track_caller]
fn kubectl(cluster: &Cluster, line: &str) -> String {
    cluster.kubectl(&line.split(' ').collect::<Vec<_>>()).exits(0).stdout
}

#[track_caller]
fn await_field(cluster: &Cluster, object: &str, path: &str, value: &str) {
    eventually(&format!("{path} of {object} is {value}"), || {
        (kubectl(cluster, &format!("get {object} -o jsonpath={{{path}}}")) == value).then_some(())
    });
}

/// Runs an embedded cluster whose programs can come only from `assets` and `mirror`.
fn run_with_empty_cache(sandbox: &Sandbox, assets: &str, mirror: &str) -> Ran {
    sandbox.write("soak.toml", format!("[cluster]\nembedded = true\n{IDLE}"));
    let mut command = sandbox.command(&["run", "soak.toml", "--out", "out"]);
    command
        .env("SOAKLOOP_CACHE_DIR", sandbox.path("cache"))
        .env("SOAKLOOP_CONDA_CHANNEL", mirror)
        .env("KUBEBUILDER_ASSETS", assets)
        .env("NO_PROXY", "127.0.0.1");
    sandbox.finish(command)
}

/// Gives the URL of a channel on loopback, in which every file has the wrong content.
fn corrupt_mirror() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/conda-forge", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let response = "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 4\r\n\r\njunk";
            stream.write_all(response.as_bytes()).unwrap();
        }
    });
    url
}

/// Puts the programs and the examples where any user can read them, as root's home is private.
fn copy_for_another_user(sandbox: &Sandbox) {
    let spec = fs::read(Cluster::start().dir.join("cluster.json")).unwrap();
    let spec: Value = serde_json::from_slice(&spec).unwrap();
    let programs = spec["assets"].as_object().unwrap().values().filter_map(Value::as_str);
    fs::create_dir(sandbox.path("bin")).unwrap();
    for program in programs.map(Into::into).chain([binary()]) {
        let copy = sandbox.path("bin").join(program.file_name().unwrap());
        fs::hard_link(&program, &copy).or_else(|_| fs::copy(&program, &copy).map(drop)).unwrap();
    }
    let mut copy = Command::new("cp");
    assert!(
        copy.arg("-R")
            .arg(repo().join("scenarios"))
            .arg(sandbox.path(""))
            .status()
            .unwrap()
            .success()
    );
}

#[test]
fn the_quickstart_is_clean_without_root() {
    const NOBODY: u32 = 65534;
    let sandbox = Sandbox::new();
    copy_for_another_user(&sandbox);
    let mut command = Command::new(sandbox.path("bin/soakloop"));
    command
        .args(["run", "scenarios/quickstart.toml", "--out", "out"])
        .current_dir(sandbox.path(""))
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .env("HOME", sandbox.path(""))
        .env("SOAKLOOP_STATE_DIR", sandbox.path("state"))
        .env("KUBEBUILDER_ASSETS", sandbox.path("bin"));
    if rustix::process::geteuid().is_root() {
        chown(sandbox.path(""), Some(NOBODY), Some(NOBODY)).unwrap();
        command.uid(NOBODY).gid(NOBODY);
    }
    assert_eq!(sandbox.finish(command).exits(0).finds(&[]).outcomes(), ["ok"; 5]);
}

#[test]
fn the_leaky_chart_leaks_its_hook_in_the_third_iteration() {
    let scenario = repo().join("scenarios/leaky-chart.toml");
    let sandbox = Sandbox::new();
    let ran = sandbox.soakloop(&["run", scenario.to_str().unwrap(), "--out", "out"]);
    ran.exits(1).finds(&["3 leftover ConfigMap default/demo-migration-settings"]);
}

#[test]
fn annotations_make_pods_slow_or_failing() {
    let cluster = Cluster::start();
    for pod in [
        "late --annotations=soakloop.dev/start-delay=1h",
        "brief --annotations=soakloop.dev/start-delay=1s",
        "typo --annotations=soakloop.dev/start-delay=5",
        "crash --annotations=soakloop.dev/fail=true",
        "failed --annotations=soakloop.dev/fail=true --restart=Never",
        "lingers --annotations=soakloop.dev/stop-delay=1h",
    ] {
        kubectl(&cluster, &format!("run {pod} --image=none"));
    }
    let reason = ".status.containerStatuses[0].state.*.reason";
    await_field(&cluster, "pod/late", reason, "ContainerCreating");
    await_field(&cluster, "pod/typo", reason, "CreateContainerConfigError");
    await_field(&cluster, "pod/crash", reason, "CrashLoopBackOff");
    await_field(&cluster, "pod/failed", ".status.phase", "Failed");
    kubectl(&cluster, "wait --for=condition=Ready --timeout=3m pod/brief pod/lingers");
    assert!(kubectl(&cluster, "logs brief").contains("no container runs"));

    kubectl(&cluster, "delete pod lingers --grace-period=3600 --wait=false");
    kubectl(&cluster, "delete pod brief late typo crash failed --timeout=3m");
    assert_eq!(kubectl(&cluster, "get pods -o jsonpath={.items[*].status.phase}"), "Running");
    kubectl(&cluster, "annotate pod lingers --overwrite soakloop.dev/stop-delay=1s");
    await_field(&cluster, "pods", ".items[*].metadata.name", "");
}

#[test]
fn nodes_heal_themselves_and_leave_the_rest_alone() {
    let cluster = Cluster::start();
    let elsewhere = json!({"spec": {"nodeName": "foreign"}});
    let sandbox = Sandbox::new();
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "foreign"}});
    let node = sandbox.write("node.json", node.to_string());
    cluster.kubectl(&["create", "-f", node.to_str().unwrap()]).exits(0);
    kubectl(&cluster, &format!("run foreign --image=none --overrides={elsewhere}"));
    kubectl(&cluster, "create job own --image=none");
    kubectl(&cluster, "label node node-1 example.com/done=true");
    kubectl(&cluster, "taint node node-1 example.com/busy:PreferNoSchedule");
    let conditions = json!({"status": {"conditions": [
        {"type": "Ready", "status": "Unknown"},
        {"type": "Patched", "status": "True"},
    ]}});
    kubectl(&cluster, &format!("patch node node-1 --subresource=status -p {conditions}"));

    kubectl(&cluster, "wait --for=condition=Ready --timeout=3m node/node-1");
    kubectl(&cluster, "wait --for=condition=Complete --timeout=3m job/own");
    kubectl(&cluster, "wait --for=condition=Patched --timeout=3m node/node-1");
    await_field(&cluster, "node/node-1", ".spec.taints[*].key", "example.com/busy");
    assert!(kubectl(&cluster, "get nodes -l example.com/done=true -o name").contains("node-1"));
    assert_eq!(kubectl(&cluster, "get pod foreign -o jsonpath={.status.phase}"), "Pending");
}

#[test]
fn two_clusters_run_at_once_and_share_nothing() {
    let (first, second) = std::thread::scope(|scope| {
        let first = scope.spawn(Cluster::start);
        let second = Cluster::start();
        (first.join().unwrap(), second)
    });
    kubectl(&first, "create configmap only-here");
    second.kubectl(&["get", "configmap", "only-here"]).exits(1).says("NotFound");
    let token = kubectl(&first, "config view --raw -o jsonpath={.users[0].user.token}");
    second.kubectl(&["get", "nodes", &format!("--token={token}")]).exits(1).says("logged in");

    for (path, mode) in [(&first.dir, 0o700), (&first.kubeconfig, 0o600)] {
        assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o777, mode);
    }
    eventually("the audit log names the writer", || {
        let log = fs::read_to_string(first.dir.join("audit.log")).unwrap();
        let mut writes = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        writes
            .find(|it| it["objectRef"]["name"] == "only-here" && it["user"]["username"] == "admin")
    });
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn a_corrupt_download_is_refused_and_not_kept() {
    let sandbox = Sandbox::new();
    run_with_empty_cache(&sandbox, "", &corrupt_mirror()).exits(3).says("not the pinned");
    let kept = fs::read_dir(sandbox.path("cache")).unwrap().map(|it| it.unwrap().file_name());
    assert_eq!(kept.collect::<Vec<_>>(), ["lock"]);
}

#[test]
fn a_missing_assets_folder_is_named() {
    run_with_empty_cache(&Sandbox::new(), "nowhere", &corrupt_mirror())
        .exits(3)
        .says("KUBEBUILDER_ASSETS names nowhere, which is not a folder");
}

#[test]
fn a_component_that_cannot_start_shows_its_log() {
    let sandbox = Sandbox::new();
    sandbox.write("bin/kube-apiserver", "#!/bin/sh\necho 'unknown flag: --new' >&2\nexit 1\n");
    sandbox
        .run(&format!("[cluster]\nembedded = true\nassets = 'bin'\n{IDLE}"), &[])
        .exits(3)
        .says("kube-apiserver ended while starting")
        .says("unknown flag: --new");
}
