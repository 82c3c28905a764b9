//! `clean` needs proof: every planned iteration ran, and every source answered.

use soakloop_tests::{Cluster, FaultyProxy, Sandbox, fail_file_reads, fail_requests};

const QUICK: &str = "settle = { quiet = '0s', timeout = '1s' }\n";

#[test]
fn no_failed_request_hides_a_leak() {
    assert!(fail_requests(1, 100) > 10);
}

#[test]
fn no_failed_file_read_hides_a_leak() {
    assert!(fail_file_reads(1, 10) > 10);
}

#[test]
fn no_allow_rule_makes_a_run_clean_that_has_lost_its_cluster() {
    let (cluster, sandbox) = (Cluster::with_nodes(0), Sandbox::new());
    let proxy = FaultyProxy::start(&cluster, &sandbox);
    sandbox.write("config", proxy.kubeconfig("{}"));
    let kill = r#"kill -9 $(cat "${KUBECONFIG%/*}/kube-apiserver.pid")"#;
    for (table, outage, sandbox) in [
        ("kubeconfig = 'config'", "echo down > fault", sandbox),
        ("embedded = true, nodes = 0", kill, Sandbox::new()),
    ] {
        let scenario = format!(
            "{QUICK}cluster = {{ {table} }}\nallow = [{{ type = 'blind', reason = 'any gap' }}]\n\
             up.run = '[ $SOAKLOOP_ITERATION != 2 ] || {outage}'\ndown.run = 'true'"
        );
        let ran = sandbox.run(&scenario, &[]).exits(3).says("cannot go on without cluster main");
        assert_eq!(ran.outcomes(), ["ok", "unknown"]);
    }
}

#[test]
fn a_transient_cluster_has_gone_only_if_its_server_or_its_kubeconfig_has() {
    let (cluster, home) = (Cluster::with_nodes(0), Sandbox::new());
    let proxy = FaultyProxy::start(&cluster, &home);
    let unset = "sed -i /current-context/d made";
    let elsewhere = "sed -i s/127.0.0.1:[0-9]*/127.0.0.1:1/ made";
    let stop = format!("{unset}; echo down > {}", home.path("fault").display());
    for (down, is_left) in [(unset, true), (elsewhere, true), (": > made", true), (&stop, false)] {
        let sandbox = Sandbox::new();
        sandbox.write("real", proxy.kubeconfig("{}"));
        let scenario = format!(
            "{QUICK}iterations = 1\ncluster = {{ kubeconfig = 'made', transient = true }}\n\
             up.run = 'cp real made'\ndown.run = '{down}'"
        );
        let leftover = Vec::from_iter(is_left.then_some("1 leftover Cluster main"));
        sandbox.run(&scenario, &["--on-anomaly=abort"]).exits(is_left.into()).finds(&leftover);
    }
}
