//! Freezing, resuming and `--jobs`, with pods that run.

use rustix::process::Signal;
use soakloop_tests::{Machine, eventually, signal};

use super::{CLUSTER, USERS};

/// Each iteration asks a pod of the baseline for a page. `more` is the rest of `down`.
fn serving(more: &str) -> String {
    format!(
        r#"{CLUSTER}
        iterations = 3
        settle = {{ quiet = "300ms", timeout = "2s" }}
        setup.run = """
            kubectl create deployment web --image reference:1 -- httpd -f -h /app
            kubectl expose deployment web --port 80; kubectl rollout status deployment/web"""
        up.run = "kubectl exec deployment/web -- sh -c 'until timeout 2 wget -qO- web/responder.py; do sleep 1; done'"
        down.run = "{more}""#
    )
}

#[test]
fn a_frozen_cluster_keeps_its_pods_and_goes_on_when_resumed() {
    for user in USERS {
        let machine = Machine::private(user);
        let scenario = serving("[ $SOAKLOOP_ITERATION != 2 ] || kubectl create configmap left");
        machine.run(&scenario, "").exits(1).finds(&["2 leftover ConfigMap default/left"]);
        machine.kubectl("delete configmap left").exits(1).says("soakloop-freeze");
        machine
            .kubectl("exec deployment/web -- wget -qO- web/responder.py")
            .exits(0)
            .says("webhook");
        machine.sh("soakloop thaw out").exits(0);
        machine.kubectl("delete configmap left").exits(0);
        let ran = machine.sh("soakloop resume out").finds(&["2 leftover ConfigMap default/left"]);
        assert_eq!(ran.outcomes(), ["ok", "anomaly", "ok"]);
        assert!(machine.sandbox.states().is_empty());
    }
}

#[test]
fn a_killed_run_is_resumed_with_its_pods_running() {
    for user in USERS {
        let machine = Machine::private(user);
        let run =
            machine.start(&serving("[ $SOAKLOOP_ITERATION != 2 ] || ! mkdir once || sleep 600"));
        eventually("it is in `down`", || machine.sandbox.path("once").exists().then_some(()));
        signal(run.pid(), Signal::KILL);
        run.wait();
        let ran = machine.sh("soakloop resume out").exits(0).finds(&[]);
        assert_eq!(ran.outcomes(), ["ok", "interrupted", "ok"]);
    }
}

#[test]
fn several_clusters_run_pods_at_once() {
    for user in USERS {
        let machine = Machine::private(user);
        let scenario = serving(
            "echo $KUBECONFIG >>used; until [ $(sort -u used | wc -l) = 2 ]; do sleep 1; done",
        );
        machine.run(&scenario, "--jobs 2 --iterations 4").stays_green(4);
    }
}
