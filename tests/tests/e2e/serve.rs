//! Real kubectl on a served bundle, beside the frozen cluster that it was made from.

mod archives;
mod other_tools;

use std::io::Write;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::process::Signal;
use serde_json::Value;
use soakloop_tests::{Ran, Running, Sandbox, eventually, kubectl, read_bundle, signal, tool};

const SCENARIO: &str = r#"
iterations = 1
[cluster]
embedded = true
[settle]
quiet = '0s'
timeout = '1s'
[[up.steps]]
apply = 'app.yaml'
[[up.steps]]
wait = { resource = 'deployment/default/web', for = 'ready' }
[[up.steps]]
wait = { resource = 'pod/default/doomed', for = 'ready' }
[down]
run = '''
kubectl patch configmap settings --patch '{"data": {"stage": "removed", "more": "1"}}'
kubectl delete pod doomed
kubectl delete ingress web
kubectl create ingress other --rule=other.example.com/=web:80
'''
"#;

/// The kinds whose rows `serve` can compute.
const PRINTED: &str = "pods,deployments,replicasets,daemonsets,statefulsets,jobs,cronjobs,services,\
                       nodes,namespaces,configmaps,secrets,serviceaccounts,events,pvc,pv,leases,widgets";

/// `soakloop serve` in the background.
struct Served {
    kubeconfig: PathBuf,
    server: Running,
}

impl Served {
    fn start(sandbox: &Sandbox, bundle: &str, flags: &[&str]) -> Self {
        let kubeconfig = tempfile::tempdir_in(sandbox.path("")).unwrap().keep().join("kubeconfig");
        let mut command = sandbox.command(&[&["serve", bundle], flags].concat());
        command.arg("--write-kubeconfig").arg(&kubeconfig);
        let mut server = sandbox.spawn(command);
        eventually("the bundle is served", || {
            assert!(!server.has_exited(), "{}", server.printed("stderr"));
            kubeconfig.exists().then_some(())
        });
        Self { kubeconfig, server }
    }

    fn kubectl(&self, line: &str) -> Ran {
        ask(&self.kubeconfig, line)
    }

    #[track_caller]
    fn output(&self, line: &str) -> String {
        self.kubectl(line).exits(0).stdout
    }

    /// Asserts that another server gives the same answer, ages aside.
    #[track_caller]
    fn agrees(&self, other: &Path, line: &str) {
        let (ours, theirs) = (self.kubectl(line), ask(other, line));
        assert_eq!(ours.code, theirs.code, "{line}: {}{}", ours.stderr, theirs.stderr);
        let said =
            |ran: &Ran| without_ages(if ran.code == Some(0) { &ran.stdout } else { &ran.stderr });
        let (ours, theirs) = (said(&ours), said(&theirs));
        assert!(!theirs.is_empty(), "{line} prints nothing");
        for (ours, theirs) in ours.iter().zip(&theirs) {
            assert_eq!(ours, theirs, "{line}");
        }
        assert_eq!(ours.len(), theirs.len(), "{line}");
    }
}

fn ask(kubeconfig: &Path, line: &str) -> Ran {
    kubectl(kubeconfig, &line.split(' ').collect::<Vec<_>>())
}

/// The lines with single spaces, and with `AGE` for each word such as `5s` or `2m3s`.
fn without_ages(text: &str) -> Vec<String> {
    let is_age = |word: &str| {
        let word = word.trim_matches(['(', ')']);
        word.starts_with(|first: char| first.is_ascii_digit())
            && word.ends_with(['s', 'm'])
            && word.chars().all(|character| "0123456789ms".contains(character))
    };
    let line = |line: &str| {
        let words = line.split_whitespace().map(|word| if is_age(word) { "AGE" } else { word });
        words.collect::<Vec<_>>().join(" ")
    };
    text.lines().map(line).collect()
}

/// The objects of a list, without the fields that are redacted or still change under the lock.
fn stable_fields(list: &str) -> Vec<Value> {
    let mut list: Value = serde_json::from_str(list).unwrap();
    let mut objects = std::mem::take(list["items"].as_array_mut().unwrap());
    for object in &mut objects {
        let moving: &[&str] = match object["kind"].as_str().unwrap() {
            "Lease" => &["/metadata/resourceVersion", "/spec/renewTime"],
            "Node" => &["/metadata/resourceVersion", "/status/conditions"],
            "Secret" => &["/data/password"],
            _ => &[],
        };
        for field in moving {
            object.pointer_mut(field).map(Value::take);
        }
    }
    objects
}

#[test]
fn kubectl_gives_the_same_answers_from_a_frozen_cluster_and_from_its_bundle() {
    let sandbox = Sandbox::new();
    sandbox.write("app.yaml", include_str!("serve/app.yaml"));
    let ran = sandbox.run(SCENARIO, &[]).exits(1);
    let bundle = format!("out/{}", ran.result()["bundles"][0].as_str().unwrap());
    let live = sandbox.cluster_dir("main").join("kubeconfig");
    let served = Served::start(&sandbox, &bundle, &[]);

    every_kind_agrees(&served, &live);
    for line in [
        "version",
        "api-resources -o wide",
        "api-versions",
        "get all --show-labels",
        "get pods --sort-by=.metadata.uid",
        "get deployment web -o yaml",
        "get namespace default",
        "get clusterrole system:kube-scheduler -o name",
        "get deployment nothing",
        "get wd",
        "get widgets.v1beta1.example.com",
        "get widgets.v1beta1.example.com gear -o yaml",
        "get pods -l app,tier!=back",
        "get pods -l !app",
        "get pods --field-selector spec.nodeName=node-1,status.phase!=Succeeded",
        "get events --field-selector involvedObject.name=doomed",
        "describe deployments,pods,services,widgets,jobs,pvc",
        "events --for pod/doomed",
        "logs deployment/web -c helper --tail=1",
    ] {
        served.agrees(&live, line);
    }
    let set = ["get", "pods", "-o", "name", "-l", "tier in (back, none),app notin (web)"];
    assert_eq!(kubectl(&served.kubeconfig, &set).stdout, "pod/db-0\n");
    served.kubectl("describe node node-1").exits(0).says("Non-terminated Pods");
    served
        .kubectl("get horizontalpodautoscalers.v1.autoscaling")
        .exits(1)
        .says("as autoscaling/v2");
    served.kubectl("get componentstatuses").says("does not store componentstatuses");
    only_reads_are_answered(&sandbox, &served);

    // Without the stored tables, the rows are soakloop's own.
    for (path, content) in read_bundle(&sandbox.path(&bundle)) {
        if !path.starts_with("tables/") {
            sandbox.write(&format!("unpacked/{path}"), content);
        }
    }
    let computed = Served::start(&sandbox, "unpacked", &[]);
    computed.agrees(&served.kubeconfig, &format!("get {PRINTED} -A -o wide"));
    computed.agrees(&served.kubeconfig, &format!("get {PRINTED} -A"));

    the_past_is_shown(&sandbox, &bundle, &served);
    signal(served.server.pid(), Signal::TERM);
    served.server.wait().exits(0);
    assert!(!served.kubeconfig.exists());
}

fn every_kind_agrees(served: &Served, live: &Path) {
    let kinds = ask(live, "api-resources --verbs=list -o name").exits(0).stdout;
    let kinds: Vec<_> = kinds.lines().filter(|kind| *kind != "componentstatuses").collect();
    assert!(kinds.len() > 50, "{kinds:?}");
    let get = format!("get {} -A", kinds.join(","));
    served.agrees(live, &format!("{get} -o wide"));
    let ours = stable_fields(&served.output(&format!("{get} -o json")));
    let theirs = stable_fields(&ask(live, &format!("{get} -o json")).exits(0).stdout);
    for (ours, theirs) in ours.iter().zip(&theirs) {
        assert!(ours == theirs, "the bundle has\n{ours}\nand the cluster has\n{theirs}");
    }
    assert_eq!(ours.len(), theirs.len());
}

fn only_reads_are_answered(sandbox: &Sandbox, served: &Served) {
    for line in [
        "delete pod db-0",
        "label pod db-0 a=b",
        "create configmap new",
        &format!("apply -f {}", sandbox.path("app.yaml").display()),
        "exec db-0 -- true",
        "port-forward db-0 :80",
    ] {
        served.kubectl(line).exits(1).says("it is read-only");
    }
    let mode = std::fs::metadata(&served.kubeconfig).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);

    let url = served.output("config view -o jsonpath={.clusters[0].cluster.server}");
    let (origin, secret) = url.rsplit_once('/').unwrap();
    let address = origin.strip_prefix("http://").unwrap();
    let path = format!("/{secret}/api");
    for (host, path, status) in
        [(address, &*path, "200"), ("example.com", &path, "403"), (address, "/api", "403")]
    {
        let mut stream = TcpStream::connect(address).unwrap();
        write!(stream, "GET {path} HTTP/1.0\r\nHost: {host}\r\n\r\n").unwrap();
        let response = std::io::read_to_string(stream).unwrap();
        assert_eq!(response.split(' ').nth(1), Some(status), "{response}");
    }

    let mut watch = tool("kubectl");
    watch.args(["get", "pod", "db-0", "--watch", "-v=6"]);
    watch.env("KUBECONFIG", &served.kubeconfig).env("KUBECACHEDIR", sandbox.path("cache"));
    let mut watch = sandbox.spawn(watch);
    eventually("kubectl watches", || watch.printed("stderr").contains("watch=true").then_some(()));
    served.output("get pods");
    assert!(!watch.has_exited(), "{}", watch.printed("stderr"));
    assert_eq!(watch.printed("stdout").matches("db-0").count(), 1);
    assert_eq!(watch.printed("stderr").matches("watch=true").count(), 1);
}

fn the_past_is_shown(sandbox: &Sandbox, bundle: &str, last: &Served) {
    let stage = "get configmap settings -o jsonpath={.data.stage}";
    assert_eq!(last.output(stage), "removed");
    last.kubectl("get pod doomed").exits(1).says("not found");

    let down = Served::start(sandbox, bundle, &["--at", "down", "--cluster", "main"]);
    assert_eq!(down.output(stage), "installed");
    assert_eq!(without_ages(&down.output("get configmap settings"))[1], "settings 1 AGE");
    assert_eq!(without_ages(&down.output("get pod doomed"))[1], "doomed 1/1 Running 0 AGE");
    down.kubectl("logs doomed").exits(0).says("no container");
    assert_eq!(
        without_ages(&down.output("get ingress")),
        ["NAME CLASS HOSTS ADDRESS PORTS AGE", "web <unknown> <unknown> <unknown> <unknown> AGE"]
    );

    let up = Served::start(sandbox, bundle, &["--at", "up"]);
    assert_eq!(up.output("get all -o name"), "service/kubernetes\n");
    up.kubectl("get widgets").exits(1).says("doesn't have a resource type");

    let history = |of: &str| sandbox.soakloop(&["history", of, "cm/default/settings"]).exits(0);
    let life = history(bundle).stdout;
    assert_eq!(life, history("out").stdout);
    for (change, expected) in [("created by", "installed"), ("updated by", "removed")] {
        let line = life.lines().find(|line| line.contains(change)).unwrap();
        let time = line.split_whitespace().next().unwrap();
        assert_eq!(Served::start(sandbox, bundle, &["--at", time]).output(stage), expected);
    }
    for (flag, value, error) in [
        ("--at", "2001-01-01T00:00:00Z", "outside the recorded iteration"),
        ("--at", "noon", "neither a recorded phase"),
        ("--cluster", "other", "one of: main"),
    ] {
        let serve = ["serve", bundle, "--write-kubeconfig", "unused", flag, value];
        sandbox.soakloop(&serve).exits(2).says(error);
    }
}
