//! Provocations that reach pods, and the gauges of containers.

use soakloop_tests::Machine;

use super::{CLUSTER, USERS};

/// Prints the status of a list of pods and of one of Secrets. Its account may do only the first.
const ASK: &str = r#"
import sys, kube
client = kube.Client("asker")
print(*(client._send("GET", kube.path("v1", it, "default"), None)[0] for it in sys.argv[1:]))
"#;

#[test]
fn a_pods_requests_pass_the_proxy_under_its_own_name() {
    for user in USERS {
        let machine = Machine::private(user);
        machine.sandbox.write("ask.py", ASK);
        let scenario = format!(
            r#"{CLUSTER}
            iterations = 1
            provoke = [{{ type = "refuse", phase = "test", client = "asker", resource = "pods", status = 500, count = 1 }}]
            setup.run = """
                kubectl create role reader --verb list --resource pods
                kubectl create rolebinding reader --role reader --serviceaccount default:default
                kubectl run asker --image reference:1 -- sleep inf; kubectl wait pod/asker --for condition=Ready --timeout 2m
                kubectl cp scenarios/reference/kube.py asker:/app; kubectl cp ask.py asker:/app"""
            up.run = "true"
            test.run = "kubectl exec asker -- python3 ask.py pods pods secrets >answers"
            down.run = "true""#
        );
        machine.run(&scenario, "").stays_green(1);
        assert_eq!(machine.sandbox.read("answers"), "500 200 403\n");
    }
}

#[test]
fn a_container_is_paused_killed_and_restarted() {
    for user in USERS {
        let machine = Machine::private(user);
        let named = "namespace = 'default', selector = 'app=web'";
        let scenario = format!(
            r#"{CLUSTER}
            iterations = 1
            provoke = [
                {{ type = "pause", phase = "up", time = "5s", {named} }},
                {{ type = "restart", phase = "test", {named} }},
                {{ type = "kill", phase = "down", container = "reference", {named} }},
            ]
            setup.run = """
                kubectl create deployment web --image reference:1 -- sh -c 'trap "exit 7" TERM; sleep inf & wait'
                kubectl rollout status deployment/web"""
            up = {{ timeout = "2m", run = "until kubectl exec deployment/web -- cat /proc/1/stat | grep ') T '; do :; done" }}
            test.run = "./ended-with.sh 7"
            down.run = "./ended-with.sh 137""#
        );
        let code = "{.status.containerStatuses[0].lastState.terminated.exitCode}";
        let wait =
            format!("#!/bin/sh\nkubectl wait pod -lapp=web --timeout 2m --for jsonpath={code}=$1");
        machine.sandbox.write("ended-with.sh", wait);
        machine.run(&scenario, "").stays_green(1);
    }
}

#[test]
fn a_container_that_keeps_memory_grows_and_one_that_does_not_stays_quiet() {
    let machine = Machine::private(USERS[1]);
    let keep = "import signal as s; k = []; s.signal(s.SIGUSR1, lambda *_: k.append(b'x' * 2**21))";
    machine.sandbox.write("keep.py", format!("{keep}\nprint('ready')\nwhile True: s.pause()"));
    let scenario = format!(
        r#"{CLUSTER}
        iterations = 25
        settle.quiet = "0s"
        setup.run = """
            for name in leaky steady; do
                kubectl create deployment $name --image reference:1 -- python3 -c "$(cat keep.py)"
                until kubectl logs deployment/$name | grep ready; do sleep 0.5; done
            done"""
        up.run = "kubectl exec deployment/leaky -- kill -USR1 1"
        down.run = "true""#
    );
    let findings = machine.run(&scenario, "").exits(0).findings();
    let grown = Vec::from_iter(findings.iter().filter_map(|it| it.split_once(" growth ")));
    assert!(
        matches!(grown[..], [(_, "Gauge default/leaky/reference/memory_bytes")]),
        "{findings:?}"
    );
}
