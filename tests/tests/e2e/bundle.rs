//! What a bundle holds, and what becomes of collectors that fail.

use serde_json::Value;
use soakloop_tests::{Cluster, Reference, Sandbox, read_bundle};

fn problems(bundle: &std::collections::BTreeMap<String, String>) -> Vec<String> {
    let manifest: Value = serde_json::from_str(&bundle["manifest.json"]).unwrap();
    let line = |problem: &Value| {
        format!("{}: {}", problem["what"].as_str().unwrap(), problem["why"].as_str().unwrap())
    };
    let mut lines: Vec<String> =
        manifest["problems"].as_array().unwrap().iter().map(line).collect();
    // Only root may read the kernel's log on most machines.
    lines.retain(|line| !line.starts_with("host/kernel-log"));
    lines.sort();
    lines
}

#[test]
fn it_holds_the_iteration_a_passing_one_and_the_log_of_a_deleted_pod() {
    let sandbox = Sandbox::new();
    let scenario = r#"
iterations = 2
[cluster]
embedded = true
[settle]
quiet = "0s"
timeout = "2s"
[up]
run = '''
echo "seed $SOAKLOOP_SEED" > "$SOAKLOOP_ARTIFACTS/note"
kubectl run "brief-$SOAKLOOP_ITERATION" --image=none
for _ in $(seq 600); do grep -qs "no container" state/*/pod-logs/* && exit; sleep 0.1; done
'''
[down]
run = '''
kubectl delete pod "brief-$SOAKLOOP_ITERATION"
[ "$SOAKLOOP_ITERATION" = 1 ] || kubectl create configmap leak
'''
"#;
    let bundle = sandbox
        .run(scenario, &["--seed", "42"])
        .exits(1)
        .finds(&["2 leftover ConfigMap default/leak"])
        .bundle();
    for (file, text) in [
        ("summary.txt", "ConfigMap default/leak"),
        ("difference.txt", "ConfigMap default/leak"),
        ("scenario.toml", "brief-"),
        ("versions.txt", "Client Version"),
        ("manifest.json", "\"seed\": 42"),
        ("artifacts/note", "seed 42"),
        ("logs/down.log", "configmap/leak created"),
        ("logs/passing/down.log", "brief-1"),
        ("history/iteration-2.jsonl", "brief-2"),
        ("history/iteration-1.jsonl", "brief-1"),
        ("history/audit-2.jsonl", "brief-2"),
        ("cluster-resources/events/default.json", "brief-2"),
        ("cluster-resources/pods/logs/default/brief-2/brief-2.log", "no container runs"),
        ("control-plane/kube-apiserver.log", "Serving securely"),
        ("host/load.txt", "/proc/loadavg"),
        ("host/memory.txt", "MemAvailable"),
        ("host/disk.txt", "MiB free"),
        ("host/limits.txt", "kube-apiserver"),
    ] {
        assert!(
            bundle.get(file).is_some_and(|content| content.contains(text)),
            "no {text:?} in {file}, of {:?}",
            bundle.keys()
        );
    }
    assert!(!bundle.keys().any(|file| file.contains("brief-1")));
    assert_eq!(problems(&bundle), [""; 0]);
}

#[test]
fn a_hung_phase_shows_what_it_waits_on_and_failed_collectors_are_listed() {
    let sandbox = Sandbox::new();
    sandbox.write("etc/nested/app.conf", "setting");
    sandbox.write("etc/old.gz", b"\x1f\x8b...");
    let scenario = r#"
[up]
run = "mkfifo door etc/pipe; cat door; true"
timeout = "3s"
[down]
run = "true"
[[collect]]
name = "hangs"
run = "echo so far; sleep 600"
timeout = "3s"
[[collect]]
name = "fails"
run = "echo why >&2; exit 3"
[[collect]]
name = "floods"
run = "seq 300000"
limit_mib = 1
[[collect]]
name = "files"
files = ["etc", "missing"]
"#;
    let bundle = sandbox.run(scenario, &[]).exits(1).finds(&["1 timeout up"]).bundle();
    let processes = &bundle["host/processes.txt"];
    assert!(
        processes.contains("cat door") && processes.contains("state S (sleeping)"),
        "{processes}"
    );
    let collected = |name: &str| bundle[&format!("collected/{name}")].as_str();
    assert_eq!(
        ["hangs.txt", "fails.txt", "files/etc/nested/app.conf"].map(collected),
        ["so far\n", "why\n", "setting"]
    );
    assert!(
        collected("floods.txt").ends_with("\n300000\n") && collected("floods.txt").len() <= 1 << 20
    );
    let expected = [
        "fails.txt: exited with status 3",
        "files/etc/old.gz: it is compressed",
        "files/missing: ",
        "floods.txt: its first",
        "hangs.txt: did not finish in 3s",
    ];
    let problems = problems(&bundle);
    assert_eq!(problems.len(), expected.len(), "{problems:?}");
    for (problem, start) in problems.iter().zip(expected) {
        assert!(problem.starts_with(&format!("collected/{start}")), "{problems:?}");
    }
}

#[test]
fn it_holds_the_container_engines_state_and_logs() {
    let reference = Reference::new("c-stale-volume");
    reference.sandbox.write(
        "soak.toml",
        r#"
[host]
containers = "podman"
[settle]
quiet = "0s"
timeout = "1s"
[up]
run = '''
tar -C "$(dirname "$(command -v busybox)")" -ch busybox | podman import --quiet - localhost/box
podman run --network none --name talker localhost/box /busybox echo last words
'''
[down]
run = "true"
"#,
    );
    let bundle = reference
        .soakloop(&["run", "soak.toml", "--out", "out"])
        .exits(1)
        .finds(&["1 leftover Container talker"])
        .bundle();
    assert!(bundle["podman/containers/talker.log"].contains("last words"));
    assert!(bundle["podman/containers/talker.json"].contains("\"ExitCode\""));
    assert!(bundle["podman/images.txt"].contains("localhost/box"));
}

#[test]
fn capture_makes_one_on_demand_and_says_when_the_cluster_did_not_answer() {
    let (cluster, sandbox) = (Cluster::start(), Sandbox::new());
    cluster
        .kubectl(&["create", "secret", "generic", "s", "--from-literal=k=canary-on-demand"])
        .exits(0);
    sandbox.write("config", std::fs::read(&cluster.kubeconfig).unwrap());
    let capture = |out: &str, code: i32| {
        let mut ran =
            sandbox.soakloop(&["capture", "--kubeconfig", "config", "--out", out]).exits(code);
        let bundle = read_bundle(&sandbox.path(std::mem::take(&mut ran.stdout).trim()));
        assert_eq!(ran.files_holding("Y2FuYXJ5LW9uLWRlbWFuZA"), [""; 0]);
        bundle
    };
    assert!(
        capture("live", 0)["cluster-resources/secrets/default.json"].contains("\"name\": \"s\"")
    );
    drop(cluster);
    assert!(problems(&capture("dead", 3))[0].contains("does not answer"));
    sandbox.soakloop(&["capture", "--context", "nowhere"]).exits(2);
}
