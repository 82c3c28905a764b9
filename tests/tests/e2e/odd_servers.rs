//! Answers that no real API server here can be made to give. None of them reads as "nothing there".

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::thread;

use serde_json::{Value, json};
use soakloop_tests::{Ran, Sandbox};

const WIDGETS: &str = "/apis/example.com/v1/widgets";
const EMPTY: &str = r#"{"kind": "List", "metadata": {"resourceVersion": "1"}, "items": []}"#;
const LEAK: &str = r#"{"kind": "List", "items": [{"metadata": {"name": "leak", "uid": "1"}}]}"#;

/// Paths, each with the text that it gets.
type Answers<'a> = &'a [(&'a str, &'a str)];

/// The file from which the server answers for a path.
fn file(path: &str) -> String {
    format!("served{}", path.replace('/', "_"))
}

/// A read gets the path's file, or 404 if there is none. A patch makes the file and a delete removes
/// it. Watches stay silent.
fn answer(mut client: TcpStream, home: &Path) -> io::Result<()> {
    let mut reader = BufReader::new(client.try_clone()?);
    let lines = (&mut reader).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let Some(request) = head.first() else { return Ok(()) };
    let words: Vec<_> = request.split([' ', '?']).collect();
    let stored = home.join(file(words[1]));
    if request.contains("watch=true") {
        client.write_all(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")?;
        return io::copy(&mut reader, &mut io::sink()).map(drop);
    }
    if words[0] == "PATCH" {
        std::fs::write(&stored, body)?;
    }
    let text = std::fs::read_to_string(&stored);
    if words[0] == "DELETE" {
        std::fs::remove_file(&stored).ok();
    }
    let (code, text) = text.map_or((404, "not found".into()), |text| (200, text));
    let length = text.len();
    write!(
        client,
        "HTTP/1.1 {code} -\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{text}"
    )
}

/// A group of aggregated discovery. Each resource is `PLURAL KIND VERB...`.
fn group(name: &str, resources: &[&str]) -> Value {
    let resource = |line: &&str| {
        let words: Vec<_> = line.split(' ').collect();
        json!({"resource": words[0], "responseKind": {"kind": words[1]}, "scope": "Cluster", "verbs": words[2..]})
    };
    let resources: Value = resources.iter().map(resource).collect();
    json!({"metadata": {"name": name}, "versions": [{"version": "v1", "resources": resources}]})
}

fn discovery(groups: &[Value]) -> String {
    json!({"kind": "APIGroupDiscoveryList", "items": groups}).to_string()
}

/// Runs one iteration on a server that has no widgets. `answers` replace its own; `404` is one.
fn run(answers: Answers, phases: &str) -> (Sandbox, Ran) {
    let sandbox = Sandbox::new();
    let core = discovery(&[group("", &["nodes Node get list watch"])]);
    let groups = discovery(&[group("example.com", &["widgets Widget get list watch"])]);
    let usual = [("/api", &*core), ("/apis", &groups), ("/api/v1/nodes", EMPTY), (WIDGETS, EMPTY)];
    for (path, text) in usual.iter().chain(answers) {
        let written = sandbox.write(&file(path), text);
        if *text == "404" {
            std::fs::remove_file(written).unwrap();
        }
    }
    let (listener, home) = (TcpListener::bind("127.0.0.1:0").unwrap(), sandbox.path(""));
    let server = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let home = home.clone();
            thread::spawn(move || answer(client, &home));
        }
    });
    let config = json!({"current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": server}}], "users": [{"name": "a", "user": {}}]});
    sandbox.write("config", config.to_string());
    sandbox.write("leak", LEAK);
    let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    sandbox.write("widget.yaml", widget.to_string());
    let scenario = format!(
        "iterations = 1\ncluster.kubeconfig = 'config'\non_anomaly.default = 'capture'\n\
         settle = {{ quiet = '0s', timeout = '200ms' }}\n{phases}"
    );
    let ran = sandbox.run(&scenario, &[]);
    (sandbox, ran)
}

fn leaking(path: &str) -> String {
    format!("up.run = 'mv leak {}'\ndown.run = 'true'", file(path))
}

#[test]
fn an_answer_that_is_missing_or_garbled_is_blindness() {
    let old_style = r#"{"groups": [{"name": "example.com", "versions": [{"version": "v1", "groupVersion": "example.com/v1"}]}]}"#;
    let resources = r#"{"resources": [{"name": "widgets", "kind": "Widget", "verbs": ["list"]}]}"#;
    let definitions = "customresourcedefinitions CustomResourceDefinition list";
    let only_definitions = discovery(&[group("apiextensions.k8s.io", &[definitions])]);
    let defined = json!({"items": [{"metadata": {"name": "widgets.example.com"},
        "spec": {"names": {"kind": "Widget"}, "versions": [{"served": true}]},
        "status": {"conditions": [{"type": "Established", "status": "True"}]}}]})
    .to_string();
    let crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    let cases: [(Answers, &[&str]); 11] = [
        (&[], &[]),
        (&[("/apis", old_style), ("/apis/example.com/v1", resources)], &[]),
        (&[(WIDGETS, "404")], &["1 blind Widget"]),
        (&[(WIDGETS, "{}")], &["1 blind Widget"]),
        (&[(WIDGETS, r#"{"kind": "Status", "metadata": {}}"#)], &["1 blind Widget"]),
        (&[(WIDGETS, r#"{"items": [{"metadata": {}}]}"#)], &["1 blind Widget"]),
        (&[(WIDGETS, r#"{"items": [], "metadata": {"continue": "a"}}"#)], &["1 blind Widget"]),
        (&[("/apis", old_style)], &["1 blind example.com"]),
        (&[("/apis", old_style), ("/apis/example.com/v1", "{}")], &["1 blind example.com"]),
        (&[("/apis", &only_definitions), (crds, &defined)], &["1 blind Widget"]),
        (&[("/apis", "{}")], &["null blind main"]),
    ];
    thread::scope(|scope| {
        for (answers, findings) in cases {
            scope.spawn(move || {
                let (_home, ran) = run(answers, "up.run = 'true'\ndown.run = 'true'");
                ran.finds(findings).exits(if findings.is_empty() { 0 } else { 3 });
            });
        }
    });
}

#[test]
fn a_leak_is_found_though_reading_it_alone_gets_404_and_the_core_group_has_older_discovery() {
    let nodes = r#"{"resources": [{"name": "nodes", "kind": "Node", "verbs": ["list"]}]}"#;
    let core = [("/api", r#"{"versions": ["v1"]}"#), ("/api/v1", nodes)];
    let (_home, ran) = run(&core, &leaking(WIDGETS));
    ran.exits(1).finds(&["1 leftover Widget leak"]);
}

#[test]
fn each_resource_of_one_kind_is_observed_and_steps_use_one_that_stores() {
    let resources = [
        "processedwidgets Widget create",
        "widgets Widget create delete get list patch watch",
        "sparewidgets Widget list",
    ];
    let (groups, spare) =
        (discovery(&[group("example.com", &resources)]), "/apis/example.com/v1/sparewidgets");
    let answers = [("/apis", &*groups), (spare, EMPTY)];
    for path in [WIDGETS, spare] {
        let (_home, ran) = run(&answers, &leaking(path));
        ran.exits(1).finds(&["1 leftover Widget leak"]);
    }
    let stored = file(&format!("{WIDGETS}/w"));
    let steps = format!(
        "up.apply = 'widget.yaml'\ndown.delete = 'widget.yaml'\n\
         test.steps = [{{ run = 'test -e {stored}' }}, {{ wait = {{ resource = 'widget/w', for = 'ready' }} }}]\n\
         test.timeout = '1m'"
    );
    let (home, ran) = run(&answers, &steps);
    ran.stays_green(1);
    assert!(!home.path(stored).exists());
}

#[test]
fn openshifts_project_requests_are_no_gap() {
    let groups =
        discovery(&[group("project.openshift.io", &["projectrequests ProjectRequest list"])]);
    let allowed = r#"{"kind": "Status", "metadata": {}, "status": "Success"}"#;
    let answers = [("/apis", &*groups), ("/apis/project.openshift.io/v1/projectrequests", allowed)];
    let (_home, ran) = run(&answers, "up.run = 'true'\ndown.run = 'true'");
    ran.stays_green(1);
}
