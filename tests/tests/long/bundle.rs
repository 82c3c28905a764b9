//! Logs that only a real kubelet has.

use soakloop_tests::{Cluster, Node, Sandbox};

#[test]
fn a_deleted_pods_log_and_a_crashed_containers_are_in_the_bundle() {
    let cluster = Cluster::with_nodes(0);
    let _node = Node::join(&cluster);
    let sandbox = Sandbox::new();
    let pod = |name: &str, script: &str| {
        let container = serde_json::json!({"name": "main", "image": Node::IMAGE, "imagePullPolicy": "Never", "command": ["sh", "-c", script], "volumeMounts": [{"name": "kept", "mountPath": "/kept"}]});
        let spec = serde_json::json!({"hostNetwork": true, "containers": [container], "volumes": [{"name": "kept", "emptyDir": {}}]});
        let pod = serde_json::json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
        sandbox.write(&format!("{name}.json"), pod.to_string());
    };
    pod(
        "brief",
        "trap 'echo last words; exit' TERM; echo first words; while :; do sleep 0.2; done",
    );
    pod("crashing", "echo about to crash; exit 1");
    pod("restarted", "[ -e /kept/ran ] && exec sleep 999; : > /kept/ran; echo first try; exit 1");
    let phases = r#"
[[up.steps]]
apply = ["brief.json", "crashing.json", "restarted.json"]
[[up.steps]]
wait = { resource = "pod/brief" }
[[up.steps]]
run = "kubectl wait pod/restarted --for=jsonpath='{.status.containerStatuses[0].restartCount}'=1 --timeout=3m"
[[up.steps]]
run = "kubectl wait pod/crashing --for=jsonpath='{.status.containerStatuses[0].state.waiting.reason}'=CrashLoopBackOff --timeout=3m"
[[up.steps]]
delete = "brief.json"
[[up.steps]]
run = "false"
[down]
run = "true"
"#;
    let bundle =
        sandbox.run(&(cluster.table("") + phases), &[]).exits(1).finds(&["1 failed up"]).bundle();
    assert!(!bundle["cluster-resources/pods/default.json"].contains("first words"));
    // The kubelet may end the stream with a complaint of its own that the file has gone.
    let log = &bundle["cluster-resources/pods/logs/default/brief/main.log"];
    assert!(log.starts_with("first words\nlast words\n"), "{log}");
    let log = |file: &str| &bundle[&format!("cluster-resources/pods/logs/default/{file}.log")];
    assert_eq!(log("restarted/main-previous"), "first try\n");
    // Which of the two holds the crash depends on where the container is in its loop.
    let both = [log("crashing/main"), log("crashing/main-previous")];
    assert!(both.iter().any(|log| *log == "about to crash\n"), "{both:?}");
}
