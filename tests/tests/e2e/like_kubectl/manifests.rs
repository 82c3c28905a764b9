//! The same manifests, applied by each to a real server.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::user_shell::UserShell;

const DEFINITION: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: rows.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: rows, kind: Row}
  versions:
  - name: v1
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
";

/// What follows `spec:` in a custom resource that takes anything.
const TAKEN: &[&str] = &[
    " [12e4567, 12e3, 1e400, 1e-400, 1.0, 2.50, -0.0, .5, 1., +1, 1e21, 1e-7, .5_0, ._5, 1e, -.5e+1]",
    " [0644, 0o17, 0O17, 08, 09.5, 0x1F, 0X1f, -0x1f, 0b101, 0B1, 1_000, 1__0, _1, 0x, 0x+1, +-1, 00]",
    " [9223372036854775807, -9223372036854775808, 9223372036854775808, 123456789012345678901234]",
    " [y, Y, n, yes, yEs, NO, on, oN, Off, TRUE, tRUE, ~, Null, nULL, inf, nan, -inf, .iNf, +.nan, =, <<]",
    " [12:30:45, 1:2, 2026-01-05, 2026-01-05T01:02:03Z, 2026-01-05 01:02:03, 1.2.3, '1', \"on\"]",
    " [!!str 1, !!int '1', !!float 1, !!bool 'yes', !!binary aGk=, !own 1, ! 1, !!timestamp 2026-01-05]",
    " [{on: 1}, {y: 1}, {no: 1}, {'on': 1}, {0x10: 1}, {1.0: 1}, {1.10: 1}, {1e9: 1}, {3.14159265: 1}]",
    "\n  a: \"a\"#c\n  b: 'b'#c\n  c: [1]#c\n  d: |#c\n    d\n  e: e#e\n  f: [1,#c\n    2]",
    "\n  m: &m {a: 1, b: 1}\n  late: {a: 2, <<: *m}\n  early: {<<: *m, a: 2}\n  text: {'<<': *m}",
    "\n  list: {<<: [{a: 1}, {a: 2, b: 2}], <<: {c: 3}}\n  k: &k key\n  by: {*k : 1}\n  k: last",
    " [\"\\N\\x85\\x7f\\x9f\\L\\P\\_\\e\\0\\ \\uFEFF\\uFFFE\\U0001F600\", \"it\\'s\\\\'\\'\", é😀]",
    " [\"a\u{85}b\", 'a\u{2028}b', a\u{a0}]",
    "\n  command: [cat, -, -a, a:b, http://a:1/b, a b]",
    "\n  a: |\n      text\n    # comment\n  b: >+\n    one\n    two\n\n  c: |2-\n      x\n  d: |\n    end",
    "\n  a: [\n1,\n]\n  b: \"one\ntwo\"\n  c:\tafter a tab\n  d: {a, b: , \"c\":1}\n  ? e\n  : f",
    "\r\n  a: |\r\n    b\r\n    c\r\n...\r\n---#comment\r\n--- # nothing\r\n",
    " [echo, done:, a b:, {c: }, d: , e: f, [g:]]",
    "\n  a: |\n    x\u{2028}    y\n  b: a\u{2029}    b\n  c: 'a\u{2028}    b'",
    "\n  a: {\n\t\"b\": [\n\t\t\"1\"\n\t]\n  }\n---\n\u{feff}# the next file\n",
    " {a: null, b: {}, c: [], d: [null, {a: null}], e: ''}",
];

const REFUSED: &[&str] = &[
    " .inf",
    " .nan",
    " {~: 1}",
    " {[a]: 1}",
    " {<<: 1}",
    " &a [*a]",
    " *a",
    "\n  a:\n\tb: 1",
    " !!int a",
    " \"\\q\"",
    " \x7f",
];

/// Whole files: objects that server-side apply refuses, an exported one, and JSON.
const FILES: &[&str] = &[
    "---\n{apiVersion: v1, kind: PodTemplate, metadata: {name: repeats}, template: {spec: {containers: [
      {name: a, image: a, env: [{name: A, value: '1'}, {name: A, value: '2'}],
       ports: [{containerPort: 80, name: a}, {containerPort: 80, name: b}]}]}}}",
    "---\n{apiVersion: example.com/v1, kind: Row, spec: 1, metadata: {name: exported, resourceVersion: '7',
      uid: 11111111-1111-1111-1111-111111111111, creationTimestamp: null,
      managedFields: [{manager: a, operation: Update, apiVersion: example.com/v1}]}}",
    "{\"apiVersion\": \"example.com/v1\", \"kind\": \"Row\", \"metadata\": {\"name\": \"json\"},
      \"spec\": {\"a\": 1, \"a\": [\"\x7f\u{85}\\ud83d\\ude00\", 1.0, 1E2]}}
     {\"apiVersion\": \"example.com/v1\", \"kind\": \"RowList\", \"items\": [{\"metadata\": {\"name\": \"item\"}}]}",
    "# nothing\n",
];

fn row(number: usize, spec: &str) -> String {
    format!("apiVersion: example.com/v1\nkind: Row\nmetadata: {{name: r{number}}}\nspec:{spec}")
}

/// The objects of a list by name, without their metadata.
fn contents(list: &str) -> BTreeMap<String, Value> {
    let list: Value = serde_json::from_str(list).unwrap();
    let named = |mut item: Value| (item["metadata"].take()["name"].to_string(), item);
    list["items"].as_array().unwrap().iter().cloned().map(named).collect()
}

#[test]
fn manifests_mean_the_same_to_both() {
    let shell = UserShell::start();
    let home = &shell.home;
    home.write("definition.yaml", DEFINITION);
    let long_key = format!("\n  ? {}\n  : 1", "k".repeat(2000));
    let specs = TAKEN.iter().copied().chain([&*long_key]).enumerate();
    let files = specs.map(|(number, spec)| row(number, spec));
    for (number, file) in files.chain(FILES.iter().map(|it| it.to_string())).enumerate() {
        home.write(&format!("taken/{number}.yaml"), file);
    }
    let get = "kubectl get rows,podtemplates -o json";
    shell
        .sh(&format!(
            "kubectl apply -f definition.yaml; kubectl wait --for condition=Established -f definition.yaml
             kubectl apply -f taken; {get} >theirs; kubectl delete --wait=false rows,podtemplates --all"
        ))
        .exits(0);
    home.write("deep.yaml", row(99, &format!(" {}1{}", "{a: ".repeat(200), "}".repeat(200))));
    let scenario = format!(
        "cluster.context = 'staging'\ndown.delete = ['taken', 'deep.yaml']\ntest.apply = 'deep.yaml'\n\
         up.steps = [{{ apply = 'taken' }}, {{ run = '{get} >created' }}, {{ apply = 'taken' }}, {{ run = '{get} >updated' }}]"
    );
    shell.run("taken-run", &scenario).exits(0);
    let theirs = contents(&home.read("theirs"));
    assert_eq!(theirs.len(), TAKEN.len() + 5);
    for file in ["created", "updated"] {
        let ours = contents(&home.read(file));
        let pairs = theirs.iter().map(|(name, theirs)| (name, theirs, &ours[name]));
        let wrong = pairs.filter(|it| it.1 != it.2).map(|(a, b, c)| format!("{a}\n{b}\n{c}\n"));
        assert_eq!(String::from_iter(wrong), "", "{file}");
    }

    let unknown_field =
        "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, date: {}}".into();
    let files = Vec::from_iter(REFUSED.iter().map(|spec| row(0, spec)).chain([unknown_field]));
    for (index, file) in files.iter().enumerate() {
        home.write(&format!("refused/{}.yaml", index + 1), file);
        shell.sh(&format!("kubectl apply -f refused/{}.yaml", index + 1)).exits(1);
    }
    home.write(
        "refused.toml",
        "cluster.context = 'staging'\nsettle.quiet = '0s'\non_anomaly.default = 'warn'\ndown.run = 'true'\n\
         up.steps = [{ run = 'cp refused/$SOAKLOOP_ITERATION.yaml now.yaml' }, { apply = 'now.yaml' }]",
    );
    let ran =
        shell.sh(&format!("soakloop run refused.toml --out out --iterations {}", files.len()));
    let result = soakloop_tests::Ran { out: home.path("out"), ..ran }.exits(0).result();
    let iterations = result["iterations"].as_array().unwrap();
    let outcomes = Vec::from_iter(iterations.iter().map(|it| &it["phases"][0]["outcome"]));
    assert_eq!(outcomes, vec!["failed"; files.len()]);
}
