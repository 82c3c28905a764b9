//! Bundles that soakloop did not make: troubleshoot's, and broken ones.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use soakloop_tests::Sandbox;
use tar::EntryType;

use super::{Served, without_ages};

/// 2026-01-05T12:00:00Z, two hours after the objects were created.
const COLLECTED: u64 = 1_767_614_400;

/// A tar entry. The header is filled by hand, because the library refuses bad paths.
fn entry(path: &str, type_: EntryType, size: u64, content: &str) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
    header.set_entry_type(type_);
    header.set_size(size);
    header.set_mtime(COLLECTED);
    let is_link = type_.is_symlink() || type_.is_hard_link();
    if is_link {
        header.set_link_name(content).unwrap();
    }
    header.set_cksum();
    let mut bytes =
        [header.as_bytes().as_slice(), if is_link { &[][..] } else { content.as_bytes() }].concat();
    bytes.resize(bytes.len().next_multiple_of(512), 0);
    bytes
}

fn file(path: &str, content: impl ToString) -> Vec<u8> {
    let content = content.to_string();
    entry(&format!("support/{path}"), EntryType::Regular, content.len() as u64, &content)
}

fn pack(entries: &[Vec<u8>]) -> Vec<u8> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(&[entries.concat(), vec![0; 1024]].concat()).unwrap();
    gzip.finish().unwrap()
}

fn troubleshoot_bundle() -> Vec<u8> {
    let resource = |name: &str, kind: &str, short: &str| json!({"name": name, "kind": kind, "namespaced": true, "shortNames": [short], "verbs": ["get", "list", "watch"]});
    let resources = json!([
        {"groupVersion": "v1", "resources": [resource("pods", "Pod", "po"), resource("pods/log", "Pod", ""),
            resource("persistentvolumeclaims", "PersistentVolumeClaim", "pvc"), resource("secrets", "Secret", "s")]},
        {"groupVersion": "policy/v1", "resources": [resource("poddisruptionbudgets", "PodDisruptionBudget", "pdb")]},
        {"groupVersion": "example.com/v1", "resources": [resource("widgets", "Widget", "wd")]},
    ]);
    let named = |name: &str| -> Value {
        json!({"name": name, "namespace": "default", "creationTimestamp": "2026-01-05T10:00:00Z"})
    };
    let pod = json!({"metadata": named("web"), "spec": {"containers": [{"name": "app"}, {"name": "side"}]},
        "status": {"phase": "Running", "containerStatuses": [
            {"name": "app", "restartCount": 3, "state": {"waiting": {"reason": "CrashLoopBackOff"}},
                "lastState": {"terminated": {"finishedAt": "2026-01-05T11:55:00Z"}}},
            {"name": "side", "ready": true, "state": {"running": {}}}]}});
    let widget =
        json!([{"apiVersion": "example.com/v1", "kind": "Widget", "metadata": named("gear")}]);
    let log = "../../../cluster-resources/pods/logs/default/web/app.log";
    let stored = |path: &str, content: &dyn ToString| {
        file(&format!("cluster-resources/{path}"), content.to_string())
    };
    pack(&[
        file("version.yaml", "apiVersion: troubleshoot.sh/v1beta2\nkind: SupportBundle\n"),
        stored("resources.json", &resources),
        stored(
            "pods/default.json",
            &json!({"kind": "PodList", "apiVersion": "v1", "items": [pod]}),
        ),
        stored("pvcs/default.json", &json!([{"metadata": named("data")}])),
        stored("pvcs/broken.json", &"[{"),
        stored("nodes-errors.json", &json!(["nodes is forbidden"])),
        stored("auth-cani-list/default.json", &json!([{"verbs": ["get"]}])),
        stored("custom-resources/widgets.example.com/default.json", &widget),
        stored("custom-resources/widgets.example.com/default.yaml", &"- metadata: {name: twin}\n"),
        stored("custom-resources/widgets.example.com/new.json", &"[]"),
        entry(
            "support/cluster-resources/custom-resources/widgets.example.com/new.yaml",
            EntryType::Symlink,
            0,
            "new.json",
        ),
        stored("pod-disruption-budgets/default.json", &json!([{"metadata": named("spare")}])),
        stored(
            "custom-resources/widgets.example.com/old.yaml",
            &"- metadata: {name: cog, namespace: old}\n",
        ),
        stored("pods/logs/default/web/app.log", &"one\ntwo\nthree\n"),
        stored("pods/logs/default/web/app-previous.log", &"crashed\n"),
        entry("support/app/logs/web/app.log", EntryType::Symlink, 0, log),
    ])
}

#[test]
fn a_bundle_in_the_shape_of_troubleshoots_is_served() {
    let sandbox = Sandbox::new();
    sandbox.write("support.tar.gz", troubleshoot_bundle());
    let served = Served::start(&sandbox, "support.tar.gz", &[]);
    let pods = served.output("get pods");
    assert_eq!(without_ages(&pods)[1], "web 1/2 CrashLoopBackOff 3 AGE ago) AGE");
    assert!(pods.contains("(5m ago)") && pods.ends_with("120m\n"), "{pods}");
    assert_eq!(
        served.output("get pvc,wd -A -o name"),
        "persistentvolumeclaim/data\nwidget.example.com/gear\nwidget.example.com/cog\n"
    );
    assert_eq!(served.output("get pdb -o name"), "poddisruptionbudget.policy/spare\n");
    assert_eq!(served.output("logs web -c app --tail=2"), "two\nthree\n");
    assert_eq!(served.output("logs web -c app --previous"), "crashed\n");
    served.kubectl("logs web -c side").exits(1).says("has no log of container side");
    served.kubectl("get secrets").says("does not store secrets");
    let warnings = served.server.printed("stderr");
    assert!(warnings.contains("nodes-errors.json") && warnings.contains("broken.json is damaged"));

    let serve = |flags: &[&str]| {
        sandbox.soakloop(&[&["serve", "support.tar.gz", "--write-kubeconfig"], flags].concat())
    };
    serve(&["new", "--at", "down"]).exits(2).says("no recorded iteration");
    sandbox.write("mine", "kind: Config\n");
    serve(&["mine"]).exits(2).says("did not write it");
    assert_eq!(sandbox.read("mine"), "kind: Config\n");
}

#[test]
fn a_bad_archive_is_refused_with_the_reason() {
    let sandbox = Sandbox::new();
    let whole = troubleshoot_bundle();
    let one = |path, type_, size, content| pack(&[entry(path, type_, size, content)]);
    let long_name = "x".repeat(100_000);
    for (archive, error) in [
        (whole[..whole.len() / 2].to_vec(), "truncated"),
        (whole[..whole.len() - 4].to_vec(), "truncated"),
        (b"plain text".to_vec(), "not a .tar.gz"),
        (pack(&[file("notes.txt", "")]), "neither manifest.json nor"),
        (pack(&[file("manifest.json", json!({"format": 99}))]), "use a newer soakloop"),
        (pack(&[file("manifest.json", json!({"format": 1}))]), "holds no cluster"),
        (pack(&[file("../../escaped", "")]), "leads out of the bundle"),
        (one("/escaped", EntryType::Regular, 0, ""), "leads out of the bundle"),
        (one("support/link", EntryType::Symlink, 0, "../../outside"), "is a link"),
        (
            one("cluster-resources/x.yaml", EntryType::Symlink, 0, "/cluster-resources/x"),
            "is a link",
        ),
        (
            one("cluster-resources/x.yaml", EntryType::Symlink, 0, "../../cluster-resources/x"),
            "is a link",
        ),
        (one("support/link", EntryType::Link, 0, "support/other"), "is a link"),
        (one("support/huge", EntryType::Regular, 1 << 32, ""), "limit of 512 MiB"),
        (one("././@LongLink", EntryType::GNULongName, 100_000, &long_name), "oversized"),
    ] {
        sandbox.write("bad.tar.gz", archive);
        sandbox.soakloop(&["serve", "bad.tar.gz", "--write-kubeconfig", "k"]).exits(2).says(error);
        sandbox.soakloop(&["history", "bad.tar.gz", "pod/web"]).exits(2);
        assert!(!sandbox.path("k").exists());
    }
}
