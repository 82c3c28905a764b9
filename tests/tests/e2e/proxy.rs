//! The API proxy, and the provocations that act on a cluster.

use soakloop_tests::{Cluster, Sandbox};

/// Each check is a script that passes only if its provocation has had its effect. Times are lower bounds.
const CHECKS: [(&str, &str); 13] = [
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
        "kubectl create cm a; kubectl label cm a b=c; kubectl get cm a -o json > a
         kubectl replace -f a 2>&1 | grep Conflict; kubectl replace -f a",
    ),
    (
        "type = 'refuse', status = 500, verb = 'get', count = 1, on = { verb = 'patch', name = 'a', nth = 2 }",
        "kubectl create cm a; for n in 1 2; do kubectl label cm a b$n=c; done; kubectl get cm a 2>&1 | grep InternalError",
    ),
    (
        "type = 'refuse', status = 500, verb = 'create', count = 1, on = { verb = 'create', when = 'before' }",
        "kubectl create cm a 2>&1 | grep provoked; kubectl create cm a",
    ),
    ("type = 'lose-reply'", "kubectl create cm a 2>&1 | grep EOF; kubectl get cm a"),
    // A write that the server refuses does not count.
    (
        "type = 'lose-reply', status = 504, skip = 1",
        "kubectl create cm a; kubectl create cm a 2>&1 | grep exists
         kubectl label cm a b=c 2>&1 | grep Timeout; kubectl get cm -l b=c -o name | grep /a",
    ),
    (
        "type = 'miss-events', resource = 'configmaps', skip = 1, time = '100ms'",
        "maps=/api/v1/namespaces/default/configmaps
         made=$(kubectl create cm a -o 'jsonpath={.metadata.resourceVersion}'); kubectl label cm a b=c; kubectl delete cm a
         [ $(kubectl get --raw \"$maps?watch=1&resourceVersion=$made\" | grep -o '\"type\":\"[A-Z]*' | cut -c9-) = MODIFIED ]
         kubectl get --raw \"$maps?watch=1&resourceVersion=$made\" | grep ERROR | grep Expired | grep 410",
    ),
    // Only a list that allows it is stale, and only once.
    (
        "type = 'stale-list', resource = 'configmaps', skip = 0, time = '100ms'",
        "maps=/api/v1/namespaces/default/configmaps
         made=$(kubectl create cm a -o 'jsonpath={.metadata.resourceVersion}'); kubectl label cm a newer=yes
         kubectl get --raw \"$maps?watch=1&timeoutSeconds=1&resourceVersion=$made\" | grep newer
         kubectl get --raw $maps | grep newer
         kubectl get --raw $maps?resourceVersion=0 | grep '\"name\":\"a\"' | grep -v newer
         kubectl get --raw $maps?resourceVersion=0 | grep newer",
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
fn each_provocation_of_requests_and_watches_has_its_effect() {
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
        assert!(ran.result()["iterations"][0]["missed"].is_null(), "{rule}");
    }
}

#[test]
fn what_matches_nothing_does_nothing_and_is_reported_as_missed() {
    let scenario = r#"
        iterations = 1
        cluster = { embedded = true, nodes = 0 }
        settle = { quiet = "0s" }
        up = { run = "kubectl create cm a && kubectl label cm a b=c && kubectl get cm" }
        down = { run = "kubectl delete cm a" }
        provoke = [
            { type = "delay", phase = "up", verb = "patch", time = "1ms" },
            { type = "refuse", phase = "up", status = 409 },
            { type = "lose-reply", phase = "up", resource = "secrets" },
            { type = "miss-events", phase = "up", resource = "secrets" },
            { type = "stale-list", phase = "up", resource = "configmaps" },
            { type = "kill", phase = "up", on = { verb = "create", nth = 2 } },
            { type = "cpu", phase = "up", on = { verb = "create" }, after = "1h" },
        ]
    "#;
    let sandbox = Sandbox::new();
    let result = sandbox.run(scenario, &[]).exits(0).says("matched nothing").result();
    let [all, missed] = ["provocations", "missed"].map(|key| &result["iterations"][0][key]);
    assert_eq!(missed.as_array().unwrap()[..], all.as_array().unwrap()[1..]);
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

#[test]
fn what_stays_armed_lengthens_a_timeout_only_once_it_has_acted() {
    let scenario = |resource: &str| {
        format!(
            "iterations = 1\ncluster = {{ embedded = true, nodes = 0 }}\nsettle.quiet = '0s'\n\
             up.run = 'kubectl create cm a || true'\ndown.run = 'kubectl delete cm a'\n\
             test = {{ run = 'sleep 2', timeout = '1s' }}\n\
             provoke = [{{ type = 'lose-reply', resource = '{resource}' }}]"
        )
    };
    Sandbox::new().run(&scenario("configmaps"), &[]).exits(0);
    Sandbox::new().run(&scenario("secrets"), &["--on-anomaly=abort"]).finds(&["1 timeout test"]);
}

#[test]
fn a_sender_is_killed_unless_its_daemons_would_end_with_it() {
    for (first, is_missed) in [("true", false), ("(sleep inf &)", true)] {
        let scenario = format!(
            "iterations = 1\ncluster = {{ embedded = true, nodes = 0 }}\nsettle.quiet = '0s'\n\
             up.start = {{ name = 'agent', run = '{first}; echo ready; kubectl create cm a || true; touch made; sleep inf', ready = {{ log = 'ready' }} }}\n\
             test.run = 'until [ -e made ]; do sleep 0.1; done'\n\
             down.steps = [{{ stop = 'agent' }}, {{ run = 'kubectl delete cm a' }}]\n\
             provoke = [{{ type = 'kill', on = {{ verb = 'create' }} }}]"
        );
        let sandbox = Sandbox::new();
        let result = sandbox.run(&scenario, &[]).exits(0).result();
        assert_eq!(result["iterations"][0]["missed"].is_array(), is_missed, "{first}");
    }
}
