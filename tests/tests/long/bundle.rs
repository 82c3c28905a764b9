//! Logs that only a real kubelet has.

use soakloop_tests::{Cluster, Node, Sandbox};

#[test]
fn a_deleted_pods_log_and_a_crashed_containers_are_in_the_bundle() {
    let cluster = Cluster::with_nodes(0);
    let _node = Node::join(&cluster);
    let sandbox = Sandbox::new();
    let pod = |name: &str, script: &str| {
        let container = serde_json::json!({"name": "main", "image": Node::IMAGE, "imagePullPolicy": "Never", "command": ["sh", "-c", script]});
        let pod = serde_json::json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {"hostNetwork": true, "containers": [container]}});
        sandbox.write(&format!("{name}.json"), pod.to_string());
    };
    pod(
        "brief",
        "trap 'echo last words; exit' TERM; echo first words; while :; do sleep 0.2; done",
    );
    pod("crashing", "echo about to crash; exit 1");
    let phases = r#"
[[up.steps]]
apply = ["brief.json", "crashing.json"]
[[up.steps]]
wait = { resource = "pod/brief" }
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
    assert_eq!(
        bundle["cluster-resources/pods/logs/default/crashing/main-previous.log"],
        "about to crash\n"
    );
}
