//! The API proxy, and the provocations that act on a cluster.

use soakloop_tests::{Cluster, Sandbox};

/// Each check is a script that passes only if its provocation has had its effect. Times are lower bounds.
const CHECKS: [(&str, &str); 7] = [
    (
        "type = 'delay', client = 'kubectl', verb = 'list', resource = 'nodes', time = '2s', count = 1",
        "kubectl get nodes; [ $SECONDS -ge 2 ]",
    ),
    (
        "type = 'refuse', status = 500, verb = 'read', name = 'kube-*', count = 1",
        "kubectl get ns default; kubectl get ns kube-system 2>&1 | grep InternalError; kubectl get ns kube-system",
    ),
    (
        "type = 'refuse', status = 409, count = 1",
        "kubectl create cm a; kubectl label cm a b=c 2>&1 | grep Conflict; kubectl label cm a b=c",
    ),
    (
        "type = 'refuse', status = 429, resource = 'nodes', count = 1",
        "kubectl get nodes -v6 2>&1 | grep 429",
    ),
    (
        "type = 'lag', resource = 'namespaces', time = '3s'",
        "kubectl get --raw '/api/v1/namespaces?watch=1&timeoutSeconds=1&resourceVersion=0' | grep -c ADDED; [ $SECONDS -ge 3 ]",
    ),
    (
        "type = 'break-watch', after = '5s'",
        "kubectl get --raw '/api/v1/namespaces?watch=1&resourceVersion=0' | grep -c ADDED",
    ),
    // The write is still held when `up` ends, and has landed by the time that `down` can see it.
    (
        "type = 'hold', resource = 'configmaps', time = '1m', release = '0s'",
        "touch held; kubectl create cm a -v8 > log 2>&1 & until grep -q POST log; do sleep 0.1; done; sleep 1; [ -z \"$(kubectl get cm a --ignore-not-found)\" ]",
    ),
];

#[test]
fn requests_are_delayed_refused_and_held_and_watches_lag_and_break() {
    let cluster = Cluster::start();
    for (rule, check) in CHECKS {
        let down = "while [ -e held ] && ! kubectl get cm a; do sleep 0.1; done; kubectl delete cm a --ignore-not-found";
        let scenario = format!(
            "iterations = 1\nprovoke = [{{ phase = 'up', {rule} }}]\nsettle = {{ quiet = '0s' }}\n\
             up = {{ run = {:?}, timeout = '1m' }}\ndown = {{ run = {down:?} }}\non_anomaly = {{ race = 'warn' }}\n{}",
            format!("set -e; {check}"),
            cluster.table("")
        );
        let sandbox = Sandbox::new();
        let ran = sandbox.run(&scenario, &[]);
        assert_eq!(
            ran.code,
            Some(0),
            "{rule}\n{}{}",
            ran.stdout,
            sandbox.read("out/iterations/1/up.log")
        );
    }
}

#[test]
fn the_proxy_wants_its_own_token_on_loopback_and_observation_goes_around_it() {
    let cluster = Cluster::start();
    let up = format!(
        "set -e; kubectl config view --raw > given; grep -q 'server: https://127.0.0.1:' given
         [ $(kubectl config current-context) = soakloop-main ]
         real=$(kubectl --kubeconfig {:?} config view --raw -o 'jsonpath={{.users[0].user.token}}')
         if grep -qF -- $real given; then exit 1; fi
         for token in wrong $real; do kubectl --token=$token get --raw /api 2>&1 | grep 'logged in'; done",
        cluster.kubeconfig
    );
    let scenario = format!(
        "iterations = 1\nup = {{ run = {up:?} }}\ndown = {{ run = 'true' }}\nsettle = {{ quiet = '0s' }}\n\
         provoke = [{{ type = 'refuse', status = 500, count = 1000 }}]\n\
         test = {{ wait = {{ resource = 'node/node-1' }} }}\nprobe = [{{ name = 'p', run = 'kubectl get ns -o name' }}]\n{}",
        cluster.table("")
    );
    let sandbox = Sandbox::new();
    let ran = sandbox.run(&scenario, &[]).exits(0).finds(&[]);
    let given = sandbox.read("given");
    assert!(ran.files_holding(given.rsplit("token: ").next().unwrap().trim()).is_empty());
}

#[test]
fn a_good_chart_passes_while_pods_go_controllers_are_refused_and_the_api_server_restarts() {
    let sandbox = Sandbox::new();
    sandbox.copy_scenarios();
    let scenario = r#"
        iterations = 1
        cluster = { embedded = true, proxy_controllers = true }
        up = { helm = { install = "demo", chart = "scenarios/charts/web" } }
        down = { helm = { uninstall = "demo" } }
        provoke = [
            { type = "refuse", phase = "up", client = "kube-controller-manager", verb = "create", resource = "pods", status = 500, count = 1 },
            { type = "delete-pods", phase = "test", namespace = "default", name = "*" },
            { type = "restart-api-server", phase = "test", after = "2s" },
        ]
        [test]
        timeout = "3m"
        run = '''
        kubectl get events > events
        first=$(cat "${KUBECONFIG%/proxy/*}/kube-apiserver.pid")
        while kill -0 "$first"; do sleep 0.1; done
        grep '"verb":"delete".*"userAgent":"soakloop.*"resource":"pods"' "${KUBECONFIG%/proxy/*}/audit.log"
        '''
    "#;
    sandbox.run(scenario, &[]).exits(0).finds(&[]);
    assert!(sandbox.read("events").contains("provoked by soakloop"), "{}", sandbox.read("events"));
}
