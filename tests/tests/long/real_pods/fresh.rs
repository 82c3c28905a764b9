//! Putting real nodes back.

use soakloop_tests::Machine;

use super::USERS;

/// The installer fails unless the node is as `setup` left it, and the web server has to be back.
const SCENARIO: &str = r#"
iterations = 3
cluster = { embedded = true, pods = "real", images = ["image.tar"], network = false, fresh = true }
settle = { quiet = "0s", timeout = "30s" }
allow = [{ source = "main/*" }, { kind = "Pod", name = "installer" }]
down.run = "true"
setup.run = """
kubectl create deployment web --image reference:1 -- httpd -f -h /app
kubectl expose deployment web --port 80; kubectl rollout status deployment/web"""

[up]
timeout = "2m"
run = """
kubectl create -f installer.yaml
kubectl wait pod/installer --for condition=Ready --timeout 2m
kubectl exec installer -- sh -ec '
    test ! -e /host/opt/shim; test ! -e /host/usr/local/bin/shim; test -e /host/usr/bin/env; test -s /host/etc/hosts
    mkdir /host/opt/shim; touch /host/opt/shim/file /host/usr/local/bin/shim; chown -R 1234 /host/opt/shim
    rm /host/usr/bin/env; : >/host/etc/hosts
    until timeout 2 wget -qO- web/responder.py; do sleep 1; done'
"""
"#;

const INSTALLER: &str = "
apiVersion: v1
kind: Pod
metadata: {name: installer}
spec:
  containers:
  - {name: main, image: 'reference:1', command: [sleep, '3600'], ports: [{containerPort: 80, hostPort: 8080}], volumeMounts: [{name: host, mountPath: /host}]}
  volumes: [{name: host, hostPath: {path: /}}]
";

#[test]
fn files_and_pods_that_an_iteration_left_on_a_node_are_gone_in_the_next() {
    for user in USERS {
        let machine = Machine::private(user);
        machine.sandbox.write("installer.yaml", INSTALLER);
        let ran = machine.run(SCENARIO, "").stays_green(3);
        assert!(!ran.stderr.contains("not everything"), "{}", ran.stderr);
    }
}
