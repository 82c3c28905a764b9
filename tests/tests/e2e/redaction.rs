//! Canaries planted by every route, and searched for in the whole run directory.

use serde_json::Value;
use soakloop_tests::{Cluster, Ran, Sandbox, read_bundle, signal};

/// Each route has its own canary, `Cnry-ROUTE-7x`. No script holds one whole, so a canary can get
/// into the run directory only by its route.
const SCRIPT: &str = r#"#!/bin/bash
set -eu
c() { printf 'Cnry-%s-7x' "$1"; }
b() { base64 | tr -d '\n'; }
k() { kubectl --namespace "$NS" --cache-dir cache "$@"; }
pem() { printf -- '-----BEGIN PRIVATE KEY-----\n%s\n-----END PRIVATE KEY-----\n' "$(c "$1" | b)MIIEvQIBADANBgkqhkiG9w0B"; }
case $SOAKLOOP_PHASE$1 in
setup*)
  mkdir watched; echo plain >watched/config; : >lines
  k create -f - <<END
{"apiVersion": "v1", "kind": "List", "items": [
 {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "$NS"}},
 {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "app"}},
 {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "edited"}, "data": {"password": "$(c before)"}},
 {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "rotated"}, "stringData": {"k": "$(c old)"}},
 {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "known"}, "stringData": {
  "a": "$(c phase)", "b": "$(c service)", "c": "$(c artifact)", "d": "$(c event)", "e": "$(c annotation)",
  "f": "$(c dataname)", "g": "x$(c aligned)", "pod": "runs on a simulated node",
  ".dockerconfigjson": "{\"auths\":{\"r\":{\"auth\":\"$(printf me:%s "$(c docker)" | b)\"}}}"}}]}
END
  ;;
up1)
  echo "$(c phase) $(c docker) $(c late) $(c env) token=$(c logged) ACME-$(c pattern)"
  echo "https://me:$(c url)@example.com/ $(printf 'ab x%s' "$(c aligned)" | b)"
  pem key | while read -r line; do echo "$line"; done
  echo "{\"a\": \"$(c artifact)\", \"name\": \"$(c late)\"}" >"$SOAKLOOP_ARTIFACTS/a.json"
  echo "$(c probe) of a probe" >lines
  printf '%0228d %s\nsecond line\n' 0 "$(c file)" >watched/config
  k apply -f - <<END
{"apiVersion": "v1", "kind": "List", "items": [
 {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "applied"}, "data": {"apiKey": "$(c applied)"}}]}
END
  k create -f - <<END
{"apiVersion": "v1", "kind": "List", "items": [
 {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "plain", "annotations": {"a": "$(c annotation)"}},
  "data": {"name": "$(c dataname)", "early": "$(c late)", "app.yaml": "db:\n  password: $(c config)\n"},
  "binaryData": {"store": "$(c binary | b)"}},
 {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "release", "labels": {"owner": "helm"}},
  "data": {"release": "$(c helmmap)"}},
 {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "release"}, "type": "helm.sh/release.v1",
  "stringData": {"release": "$(c helmsecret)"}},
 {"apiVersion": "v1", "kind": "Event", "metadata": {"name": "said"}, "message": "saw $(c event)",
  "involvedObject": {"kind": "Pod", "namespace": "$NS", "name": "app"}},
 {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "app"}, "spec": {"serviceAccountName": "app",
  "containers": [{"name": "app", "image": "app", "args": ["--password=$(c argument)"],
  "env": [{"name": "DB_PASSWORD", "value": "$(c env)"}]}]}}]}
END
  k patch configmap edited --patch "{\"data\": {\"password\": \"$(c patch)\"}}"
  k patch secret rotated --patch "{\"stringData\": {\"k\": \"$(c new)\"}}"
  k wait pod/app --for condition=Ready --timeout 2m
  ;;
up3)
  k create secret generic late --from-literal "a=$(c late)" --from-literal "b=$(c probe)" --from-literal "c=$(c file)"
  k delete secret late
  ;;
esac
"#;

const SCENARIO: &str = r#"
    [[setup.steps]]
    run = "./plant.sh 0"
    [[setup.steps]]
    start = { name = "echo", run = "printf 'Cnry-%s-7x\\n' service; exec sleep 600", ready.log = "." }
    [up]
    run = "./plant.sh $SOAKLOOP_ITERATION # --password=Cnry-scenario-7x"
    [down]
    run = "true"
    [settle]
    timeout = "1s"
    quiet = "0s"
    [host]
    files = ["watched"]
    [[probe]]
    name = "lines"
    run = "cat lines"
    [redact]
    patterns = ['ACME-(\S+)']
    [on_anomaly]
    default = "capture"
"#;

const ROUTES: &str = "before patch old new phase service artifact event annotation dataname aligned \
    docker late env logged pattern url key probe file applied config binary helmmap helmsecret \
    argument scenario";

/// What the pod prints, which is also the value of a Secret.
const POD_OUTPUT: &str = "runs on a simulated node";

/// The base64 characters that depend only on `text`, at each of the three alignments.
fn in_base64(text: &str) -> [String; 3] {
    let digits = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let bits: Vec<usize> = text
        .bytes()
        .flat_map(|byte| (0..8).rev().map(move |n| usize::from(byte >> n & 1)))
        .collect();
    let digit = |six: &[usize]| char::from(digits[six.iter().fold(0, |all, bit| all * 2 + bit)]);
    [0, 2, 4].map(|skipped| bits[skipped..].chunks_exact(6).map(digit).collect())
}

/// The routes whose canary is in the run directory. Its end is left off, since findings cut values.
fn leaks(ran: &Ran) -> Vec<String> {
    let mut all = String::new();
    for entry in walkdir::WalkDir::new(&ran.out).into_iter().flatten() {
        if entry.path().extension().is_some_and(|ending| ending == "gz") {
            all.extend(read_bundle(entry.path()).into_values());
        } else {
            all += &String::from_utf8_lossy(&std::fs::read(entry.path()).unwrap_or_default());
        }
    }
    let is_there = |route: &&str| {
        let canary = format!("Cnry-{route}-");
        all.contains(&canary) || in_base64(&canary).iter().any(|digits| all.contains(digits))
    };
    ROUTES.split(' ').filter(is_there).map(str::to_owned).collect()
}

fn plant(sandbox: &Sandbox, cluster: &Cluster, namespace: &str, flags: &[&str]) -> Ran {
    sandbox.write("plant.sh", SCRIPT);
    let scenario = cluster.table(&format!("namespaces = ['{namespace}']")) + SCENARIO;
    sandbox.run(&scenario, &[&["--env", &format!("NS={namespace}")], flags].concat()).exits(1)
}

#[test]
fn no_canary_is_in_the_run_directory_unless_redaction_is_off() {
    let (cluster, on, off) = (Cluster::with_nodes(1), Sandbox::new(), Sandbox::new());
    let ran = plant(&on, &cluster, "on", &["--iterations", "3"]);
    assert_eq!(leaks(&ran), [""; 0], "in {:?}", ran.files_holding("Cnry-"));
    assert_eq!(ran.files_holding(POD_OUTPUT), [""; 0]);
    let findings = ran.findings();
    assert!(findings.contains(&"1 changed Secret on/rotated data.k".into()), "{findings:?}");
    assert!(findings.contains(&"1 changed ConfigMap on/edited data.password".into()));
    assert!(findings.iter().all(|finding| finding.starts_with("1 ")), "{findings:?}");
    assert!(!ran.stderr.contains("REDACTION IS OFF"));

    let bundle = read_bundle(&ran.out.join("bundles/iteration-1.tar.gz"));
    for (name, content) in bundle.iter().filter(|(name, _)| name.ends_with(".json")) {
        serde_json::from_str::<Value>(content).unwrap_or_else(|error| panic!("{name}: {error}"));
    }
    let artifact: Value = serde_json::from_str(&bundle["artifacts/a.json"]).unwrap();
    let late = artifact["name"].as_str().unwrap();
    assert!(late.starts_with("[redacted:") && bundle["logs/up.log"].contains(late));
    assert!(bundle["cluster-resources/configmaps/on.json"].contains(late));
    on.soakloop(&["history", "out", "configmap/on/edited"]).exits(0).says("data.password");

    let ran = plant(&off, &cluster, "off", &["--iterations", "1", "--no-redact"]);
    assert_eq!(leaks(&ran).join(" "), ROUTES);
    assert!(!ran.files_holding(POD_OUTPUT).is_empty());
    ran.says("REDACTION IS OFF");

    a_late_value_is_scrubbed_when_the_run_ends_otherwise(&cluster);
}

fn a_late_value_is_scrubbed_when_the_run_ends_otherwise(cluster: &Cluster) {
    for (name, then, code) in [("frozen", "exit 1", 1), ("interrupted", "sleep 600", 130)] {
        let sandbox = Sandbox::new();
        // The run knows the value once its own log shows a mark for it.
        let script = format!(
            "#!/bin/sh\nv=Cnry-{name}-7x; echo $v; [ $SOAKLOOP_ITERATION = 2 ] || exit 0\n\
             kubectl create secret generic {name} --cache-dir cache --from-literal a=$v\n\
             until grep -q redacted out/iterations/2/up.log; do echo $v; sleep 0.1; done\n\
             echo 1 >learned; {then}\n"
        );
        sandbox.write("up.sh", script);
        let phases = "[up]\nrun = './up.sh'\n[down]\nrun = 'true'\n[settle]\nquiet = '0s'";
        let run = sandbox.start(&(cluster.table("namespaces = ['default']") + phases), &[]);
        sandbox.number("learned");
        if code == 130 {
            signal(run.pid(), rustix::process::Signal::INT);
        }
        let ran = run.wait().exits(code);
        assert!(sandbox.read("out/iterations/1/up.log").starts_with("[redacted:"));
        assert_eq!(ran.files_holding("Cnry-"), [""; 0]);
    }
}

#[test]
fn the_scenario_switches_redaction_off_and_its_patterns_are_checked() {
    let phases = "up.run = 'echo password=canary'\ndown.run = 'true'\nsettle.quiet = '0s'\n";
    let sandbox = Sandbox::new();
    for (pattern, why) in [("(", "not a regular expression"), ("x*", "matches empty text")] {
        sandbox.run(&format!("{phases}redact.patterns = ['{pattern}']"), &[]).exits(2).says(why);
    }
    let off = format!("{phases}redact.enabled = false");
    sandbox.run(&off, &["--iterations", "1"]).exits(0).says("REDACTION IS OFF");
    assert_eq!(sandbox.read("out/iterations/1/up.log"), "password=canary\n");
}
