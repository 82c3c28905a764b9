//! The embedded cluster's add-ons through locks and restarts, and over minutes.

use rustix::process::Signal;
use soakloop_tests::{Sandbox, eventually, kubectl, signal};

const APP: &str = "
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {type: LoadBalancer, ports: [{port: 80}]}
";

const SERVED: &str = "#!/bin/sh -e
kubectl wait --timeout=3m --for='jsonpath={.status.phase}=Bound' pvc/data
kubectl wait --timeout=3m --for='jsonpath={.status.loadBalancer.ingress}' service/web
";

#[test]
fn claims_and_balancers_are_served_after_a_lock_a_reboot_and_a_new_api_server() {
    let sandbox = Sandbox::new();
    sandbox.write("app.yaml", APP);
    sandbox.write("served.sh", SERVED);
    let scenario = r#"
        iterations = 2
        cluster = { embedded = true, nodes = 1 }
        settle.quiet = "0s"
        provoke = [{ type = "restart-api-server", phase = "test", after = "0s" }]
        up.run = "kubectl create -f app.yaml && [ $SOAKLOOP_ITERATION = 2 ]"
        test.run = '''
        sleep 5
        until kubectl get nodes && ./served.sh; do sleep 1; done
        '''
        down.run = "kubectl delete -f app.yaml"
    "#;
    sandbox.run(scenario, &[]).exits(1).says("are blocked");
    let dir = sandbox.cluster_dir("main");
    eventually("the lock has refused a volume", || {
        let log = std::fs::read_to_string(dir.join("audit.log")).unwrap();
        let is_it = |line: &&str| line.contains("/persistentvolumes?fieldManager=soakloop-addons");
        log.lines().find(is_it).map(drop)
    });
    sandbox.soakloop(&["thaw", "out"]).exits(0);
    let bound = ["wait", "--timeout=3m", "--for=jsonpath={.status.phase}=Bound", "pvc/data"];
    kubectl(&dir.join("kubeconfig"), &bound).exits(0);

    let pid = std::fs::read_to_string(dir.join("etcd.pid")).unwrap();
    signal(pid.trim().parse().unwrap(), Signal::KILL);
    let ran = sandbox.soakloop(&["resume", "out", "--wait=0s"]).exits(1).finds(&["1 failed up"]);
    assert_eq!(ran.outcomes(), ["anomaly", "ok"]);
}

#[test]
fn the_second_garbage_collector_passes_the_proxy_and_ends_by_itself() {
    let sandbox = Sandbox::new();
    sandbox.copy_scenarios();
    let scenario = r#"
        iterations = 1
        cluster = { embedded = true, nodes = 0, proxy_controllers = true }
        provoke = [{ type = "delay", phase = "down", verb = "patch", time = "10ms" }]
        up.apply = "scenarios/kopf/crd.yaml"
        down.delete = "scenarios/kopf/crd.yaml"
        [test]
        timeout = "3m"
        run = '''
        file=${KUBECONFIG%/proxy/*}/garbage-collector.pid
        until pid=$(cat "$file"); do sleep 0.1; done
        ps -ww -o args= -p "$pid" > arguments
        while kill -0 "$pid"; do sleep 1; done
        '''
    "#;
    sandbox.run(scenario, &[]).stays_green(1);
    assert!(sandbox.read("arguments").contains("--kubeconfig=proxy/"));
}
