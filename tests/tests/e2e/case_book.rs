//! Each Kubernetes case in `scenarios/cases` gives exactly its findings, and its twin gives none.

use std::fs;

use soakloop_tests::{Case, Cluster, Ran, Sandbox, repo};

/// What the first iteration of a flawed case must give.
struct Flaw {
    case: &'static str,
    exit: i32,
    finds: &'static [&'static str],
    says: &'static [&'static str],
    /// Further checks, on the cluster as the flawed run left it.
    then: fn(&Case, &Ran),
}

const ANOMALY: Flaw = Flaw { case: "", exit: 1, finds: &[], says: &[], then: |_, _| {} };

const HELM: &[Flaw] = &[
    Flaw {
        case: "01-failed-hook",
        finds: &["1 failed up", "1 leftover Job default/gateway-bootstrap"],
        says: &["(+ 1 Pod)", "post-install hook"],
        ..ANOMALY
    },
    Flaw {
        case: "02-chart-crds",
        finds: &["1 leftover CustomResourceDefinition certificates.issuer.example.com"],
        says: &["by helm"],
        then: an_allow_rule_accepts_the_crd,
        ..ANOMALY
    },
    Flaw { case: "09-hanging-uninstall", finds: &["1 failed up", "1 timeout down"], ..ANOMALY },
    Flaw { case: "22-slow-pods", exit: 0, then: the_wait_is_settle_time, ..ANOMALY },
];

const EDITS: &[Flaw] = &[
    Flaw {
        case: "10-node-marks",
        finds: &[
            r#"1 changed Node node-2 metadata.labels["example.com/gpu"]"#,
            r#"1 changed Node node-2 spec.taints[key="example.com/agent-not-ready"]"#,
        ],
        says: &["by gpu-agent"],
        ..ANOMALY
    },
    Flaw {
        case: "11-wrong-label",
        finds: &[
            r#"1 changed Namespace kube-system metadata.labels["example.com/validate"]"#,
            r#"1 changed Namespace kube-system metadata.labels["name"]"#,
        ],
        says: &[r#""skip" was added"#, r#""kube-system" was removed"#],
        ..ANOMALY
    },
    Flaw {
        case: "12-corefile",
        finds: &["1 changed ConfigMap kube-system/coredns data.Corefile"],
        says: &["+ mesh:53 {", "+     kubernetes mesh"],
        ..ANOMALY
    },
    Flaw {
        case: "13-default-class",
        finds: &[
            r#"1 changed StorageClass standard metadata.annotations["storageclass.kubernetes.io/is-default-class"]"#,
        ],
        says: &[r#"from "true" to "false""#],
        ..ANOMALY
    },
    Flaw { case: "14-shared-namespace", finds: &["1 lost Namespace shared"], ..ANOMALY },
    Flaw {
        case: "15-two-writers",
        exit: 0,
        finds: &["1 churn ConfigMap default/webhook-trust data.caBundle"],
        says: &["cert-injector", "chart-syncer"],
        ..ANOMALY
    },
];

/// What the last cases leave would disturb the ones before them: no pod starts, no namespace goes.
const OPERATORS: &[Flaw] = &[
    Flaw {
        case: "03-leader-lease",
        finds: &["1 leftover Lease default/manager-leader"],
        says: &["by manager"],
        ..ANOMALY
    },
    Flaw {
        case: "05-late-write",
        finds: &["1 leftover ConfigMap default/policy-cache"],
        says: &["re-created", "by policy-controller"],
        then: only_the_quiet_window_catches_it,
        ..ANOMALY
    },
    Flaw {
        case: "08-terminating-crd",
        finds: &["1 failed test"],
        says: &["object is being deleted"],
        then: the_history_has_the_deletion,
        ..ANOMALY
    },
    Flaw {
        case: "07-orphaned-finalizer",
        finds: &["1 stuck ServiceAccount default/network-node"],
        says: &["finalizer example.com/cni-protector"],
        ..ANOMALY
    },
    Flaw {
        case: "04-dead-webhook",
        finds: &["1 leftover MutatingWebhookConfiguration pod-binder"],
        says: &["Service default/pod-binder is gone", "blocks CREATE of pods"],
        ..ANOMALY
    },
    Flaw {
        case: "06-dead-apiservice",
        finds: &["1 leftover APIService v1.virt.example.com", "1 blind virt.example.com"],
        says: &["no working backend", "holds up the deletion of Namespace virt"],
        then: the_stuck_namespace_is_folded_in,
        ..ANOMALY
    },
];

fn check(flaws: &[Flaw]) {
    let cluster = Cluster::start();
    for flaw in flaws {
        eprintln!("case {}", flaw.case);
        let case = Case::new(&cluster, flaw.case);
        case.assert_fixed(2);
        let ran = case.run("soak.toml", "flawed", 1, &[]).exits(flaw.exit).finds(flaw.finds);
        println!("{}", ran.stdout);
        (flaw.then)(&case, &flaw.says.iter().fold(ran, |ran, words| ran.says(words)));
    }
}

fn an_allow_rule_accepts_the_crd(case: &Case, _: &Ran) {
    // A CRD that is in the baseline needs no rule.
    case.kubectl(&["delete", "crd", "certificates.issuer.example.com"]).exits(0);
    case.run("allowed.toml", "allowed", 2, &[]).exits(0).finds(&[]);
    case.kubectl(&["get", "crd", "certificates.issuer.example.com"]).exits(0);
}

fn the_wait_is_settle_time(_: &Case, ran: &Ran) {
    let result = ran.result();
    let phases = result["iterations"][0]["phases"].as_array().unwrap();
    let seconds = |name: &str| {
        phases.iter().find(|phase| phase["name"] == name).unwrap()["seconds"].as_f64().unwrap()
    };
    // The pods take 5 s, and helm exits soon after it has deleted their Deployment.
    assert!(seconds("settle") >= 1.0, "{phases:?}");
}

/// Without the window, settle ends before the write, because nothing else keeps it waiting.
fn only_the_quiet_window_catches_it(case: &Case, _: &Ran) {
    case.kubectl(&["delete", "configmap", "policy-cache"]).exits(0);
    let scenario = fs::read_to_string(case.folder.join("soak.toml")).unwrap();
    let hasty = scenario.replace(r#"quiet = "3s""#, r#"quiet = "0s""#);
    assert_ne!(hasty, scenario);
    let hasty = case.sandbox.write("cases/hasty/soak.toml", hasty);
    for file in ["controller.py", "release.yaml"] {
        fs::copy(case.folder.join(file), hasty.with_file_name(file)).unwrap();
    }
    let client = fs::read(repo().join("scenarios/reference/kube.py")).unwrap();
    case.sandbox.write("reference/kube.py", client);
    // The longer delay keeps a loaded machine from catching the write by being slow.
    case.run(hasty, "hasty", 1, &["LINGER_SECONDS=600"]).exits(0).finds(&[]);
}

fn the_history_has_the_deletion(case: &Case, _: &Ran) {
    let history = case.sandbox.soakloop(&["history", "flawed", "crd/databases.store.example.com"]);
    let history = history.exits(0).stdout;
    let is_deletion_in_test =
        |line: &str| line.contains("test") && line.contains("deletion requested");
    assert!(history.lines().any(is_deletion_in_test), "{history}");
}

fn the_stuck_namespace_is_folded_in(_: &Case, ran: &Ran) {
    let result = ran.result();
    let folded = result["findings"][0]["folded"].as_array().unwrap();
    let is_namespace = |one: &serde_json::Value| one["type"] == "stuck" && one["name"] == "virt";
    assert!(folded.iter().any(is_namespace), "{folded:?}");
}

#[test]
fn flawed_charts_are_caught() {
    check(HELM);
}

#[test]
fn edits_to_what_was_there_are_caught() {
    check(EDITS);
}

#[test]
fn flawed_operators_are_caught() {
    check(OPERATORS);
}

#[test]
fn what_controllers_do_every_day_is_no_finding() {
    let scenario = repo().join("scenarios/everyday/soak.toml");
    let sandbox = Sandbox::new();
    let args = ["run", scenario.to_str().unwrap(), "--out", "out", "--iterations", "1"];
    assert_eq!(sandbox.soakloop(&args).exits(0).finds(&[]).outcomes(), ["ok"]);
}
