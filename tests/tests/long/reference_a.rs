//! An uninstall that leaves a DaemonSet and a node label: long runs, and a real node.

use soakloop_tests::{Cluster, Node, Ran, Reference, Sandbox, eventually};

const SCENARIO: &str = "scenarios/reference/a-daemonset/soak.toml";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy_scenarios();
    sandbox
}

#[test]
fn the_fixed_operator_is_clean_for_fifty_iterations() {
    Reference::new("a-daemonset").assert_fixed(50);
}

#[test]
fn the_flawed_operator_passes_until_the_window_widens() {
    let sandbox = sandbox();
    // The long grace keeps a busy machine from losing the race earlier. It also makes `down` slow.
    sandbox.edit(SCENARIO, "[down]\n", "[down]\nslow = false\n");
    let ran = sandbox.run_file(SCENARIO, &["WIDEN_FROM=4", "GRACE=4"], &[]).exits(1).finds(&[
        "4 failed down",
        "4 leftover DaemonSet runtime-system/pre-install",
        r#"4 changed Node node-1 metadata.labels["example.com/done"]"#,
    ]);
    assert_eq!(ran.outcomes(), ["ok", "ok", "ok", "anomaly"]);
    sandbox.diverges_at(&ran, &["missing", "DaemonSet runtime-system/pre-install removed"]);
    println!("{}", ran.stdout);
}

#[test]
fn on_a_real_node_the_twin_is_clean_and_the_flaw_is_frozen_with_its_pod_alive() {
    let cluster = Cluster::with_nodes(0);
    let _node = Node::join(&cluster);
    let run = |sandbox: &Sandbox, switch: &str| {
        let (kubeconfig, audit_log) = (&cluster.kubeconfig, cluster.dir.join("audit.log"));
        let table = format!("kubeconfig = {kubeconfig:?}\naudit_log = {audit_log:?}\nlock = true");
        sandbox.edit(SCENARIO, "embedded = true\nnodes = 1", &table);
        let (image, path) = (format!("IMAGE={}", Node::IMAGE), format!("PATH={}", Cluster::path()));
        sandbox.run_file(SCENARIO, &[switch, "WIDEN=1", &image, &path], &["--iterations", "2"])
    };
    let (fixed, flawed) = (sandbox(), sandbox());
    assert_eq!(run(&fixed, "FIXED=1").exits(0).finds(&[]).outcomes(), ["ok"; 2]);

    let ran = run(&flawed, "FIXED=0").exits(1).finds(&[
        "1 failed down",
        "1 leftover DaemonSet runtime-system/pre-install",
        r#"1 changed Node localhost metadata.labels["example.com/done"]"#,
    ]);
    println!("{}", ran.stdout);
    assert_the_pod_wrote_the_label(&cluster, &ran);
    assert_the_node_works_under_the_lock(&cluster);
}

fn assert_the_pod_wrote_the_label(cluster: &Cluster, ran: &Ran) {
    assert_eq!(ran.result()["findings"][2]["writer"], "pre-install");
    let audit = std::fs::read_to_string(cluster.dir.join("audit.log")).unwrap();
    assert!(audit.lines().any(|line| line.contains("/api/v1/nodes/localhost")
        && line.contains("system:serviceaccount:runtime-system:pre-install")));
    let bundle = ran.bundle();
    let logs = "cluster-resources/pods/logs/runtime-system/pre-install-";
    let log = bundle.iter().find(|(name, _)| name.starts_with(logs)).expect("the pod's log");
    assert!(log.1.contains("node/localhost labeled"), "{log:?}");
}

fn assert_the_node_works_under_the_lock(cluster: &Cluster) {
    let refuses =
        || cluster.kubectl(&["create", "configmap", "late"]).exits(1).says("soakloop-freeze");
    refuses();
    let pod = ["--namespace=runtime-system", "daemonset/pre-install"];
    cluster.kubectl(&[&["logs"], &pod[..]].concat()).exits(0).says("node/localhost labeled");
    let exec = [&["exec"], &pod[..], &["--", "cat", "/proc/1/cmdline"]].concat();
    cluster.kubectl(&exec).exits(0).says("kubectl label node");

    // Renewals are 10 s apart, so seven span more than the 50 s that a silent node stays Ready.
    let lease = ["get", "lease", Node::NAME, "-nkube-node-lease", "-ojsonpath={.spec.renewTime}"];
    let mut renewals = std::collections::BTreeSet::new();
    eventually("the node has renewed its Lease seven times", || {
        assert!(Node::is_ready(&cluster.kubeconfig));
        renewals.insert(cluster.kubectl(&lease).exits(0).stdout);
        std::thread::sleep(std::time::Duration::from_secs(2));
        (renewals.len() > 7).then_some(())
    });
    refuses();
}
