//! Flawed and correct software under provocation, and what passes through the proxy to a real node.

use soakloop_tests::{Cluster, Node, Reference, Sandbox};

#[test]
fn twin_a_survives_a_whole_hunt() {
    Reference::new("a-daemonset").assert_survives_a_hunt();
}

#[test]
fn twin_b_survives_a_whole_hunt() {
    Reference::new("b-recreated-child").assert_survives_a_hunt();
}

#[test]
fn twin_d_survives_a_whole_hunt() {
    Reference::new("d-vanishing-owner").assert_survives_a_hunt();
}

#[test]
fn twin_a_passes_under_every_type_of_provocation() {
    let sandbox = Sandbox::new();
    sandbox.copy_scenarios();
    let file = "scenarios/reference/a-daemonset/provoked.toml";
    let ran = sandbox.run_file(file, &[], &["--seed=1"]).exits(0);
    let journal = sandbox.read("out/journal.jsonl");
    for line in sandbox.read(file).lines().filter_map(|line| line.split_once("type = \"")) {
        assert!(
            journal.contains(&format!("\"{} in ", line.1.split('"').next().unwrap())),
            "{line:?}"
        );
    }
    assert_eq!(ran.result()["notes"].to_string(), "[]");
}

#[test]
fn exec_and_port_forward_pass_through_the_proxy() {
    let cluster = Cluster::with_nodes(0);
    let _node = Node::join(&cluster);
    let sandbox = Sandbox::new();
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let script = format!("while :; do echo served | busybox nc -l -p {port}; done");
    let container =
        serde_json::json!({"name": "main", "image": Node::IMAGE, "command": ["sh", "-c", script]});
    let spec = serde_json::json!({"hostNetwork": true, "terminationGracePeriodSeconds": 1, "containers": [container]});
    sandbox.write("pod.json", serde_json::json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": spec}).to_string());
    let test = format!(
        "for sockets in true false; do
           export KUBECTL_REMOTE_COMMAND_WEBSOCKETS=$sockets KUBECTL_PORT_FORWARD_WEBSOCKETS=$sockets
           echo echoed | kubectl exec -i web -- cat >> heard
           kubectl port-forward --address 127.0.0.1 web :{port} > $sockets &
           until grep -q Forwarding $sockets; do sleep 0.1; done
           until head -1 < /dev/tcp/127.0.0.1/$(grep -oP '127.0.0.1:\\K\\d+' $sockets) | grep served >> heard; do sleep 0.2; done
           kill $!
         done"
    );
    let scenario = format!(
        "iterations = 1\nprovoke = [{{ type = 'delay', time = '10ms' }}]\ntest = {{ run = {test:?}, timeout = '2m' }}\n\
         up = {{ steps = [{{ apply = 'pod.json' }}, {{ wait = {{ resource = 'pod/web' }} }}] }}\n\
         down = {{ delete = 'pod.json' }}\n{}",
        cluster.table("")
    );
    sandbox.run(&scenario, &[]).exits(0);
    assert_eq!(sandbox.read("heard"), "echoed\nserved\n".repeat(2));
}

#[test]
fn the_uninstall_race_is_found_shrunk_and_reproduced() {
    let (sandbox, file) = (Sandbox::new(), "scenarios/reference/a-daemonset/soak.toml");
    sandbox.copy_scenarios();
    sandbox.edit(file, "timeout = \"10s\"", "timeout = \"2s\"");
    // The longer grace keeps a busy machine from losing the race unprovoked.
    let flags = [
        "--out",
        "out",
        "--seed=1",
        "--trials=1",
        "--env=GRACE=0.7",
        "--env=API_TOKEN=canary-0f3a9c11",
    ];
    let ran = sandbox
        .soakloop(&[&["hunt", file], &flags[..]].concat())
        .exits(1)
        .says("reproduced it in 1 in 1");
    let (result, repro) = (ran.result(), sandbox.read("out/repro.toml"));
    assert_eq!(
        (&result["state"], &result["repro"]["rate"]["trials"]),
        (&"finished".into(), &1.into())
    );
    assert!(
        repro.matches("[[provoke]]").count() <= 1 && repro.contains("needs --env API_TOKEN"),
        "{repro}"
    );
    assert!(ran.files_holding("canary-0f3a9c11").is_empty() && !ran.bundle().is_empty());
    assert!(sandbox.states().is_empty());

    let again =
        sandbox.soakloop(&["run", "out/repro.toml", "--out", "again"]).exits(1).says("frozen");
    assert_eq!(again.result()["findings"][0]["signature"], result["findings"][0]["signature"]);
    sandbox
        .soakloop(&["run", "out/repro.toml", "--out", "fixed", "--iterations=2", "--env=FIXED=1"])
        .exits(0);
}
