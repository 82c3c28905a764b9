//! Each case is a world before, a world after, and the findings in short.

use std::sync::Arc;

use serde_json::{Value, json};
use soakloop_reports::model::json::{fields, text};
use soakloop_reports::model::{Finding, FindingType, Gap, Id, Lines, Resource, Snapshot};

use super::{AllowRule, Judge, Patterns};

/// `object("apps/DaemonSet ns/name", extra)`. Its uid is its name unless `extra` says otherwise.
pub fn object(what: &str, extra: Value) -> Value {
    let (kind, name) = what.split_once(' ').unwrap();
    let (group, kind) = kind.split_once('/').unwrap_or(("", kind));
    let (namespace, name) =
        name.split_once('/').map_or((None, name), |(ns, name)| (Some(ns), name));
    let version = if group.is_empty() { "v1".to_owned() } else { format!("{group}/v1") };
    let mut object = json!({"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": namespace, "uid": name}});
    let in_metadata = "uid labels annotations finalizers deletionTimestamp ownerReferences \
        generateName managedFields";
    for (key, value) in fields(&extra) {
        let is_metadata = in_metadata.split(' ').any(|name| name == key);
        *if is_metadata { &mut object["metadata"][key] } else { &mut object[key] } = value.clone();
    }
    object
}

pub fn plain(what: &str) -> Value {
    object(what, json!({}))
}

pub fn owned(what: &str, owner: &Value) -> Value {
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"]});
    object(what, json!({"ownerReferences": [reference]}))
}

pub fn terminating(mut object: Value, finalizers: &[&str]) -> Value {
    object["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");
    object["metadata"]["finalizers"] = json!(finalizers);
    object
}

pub fn resource(object: &Value) -> Arc<Resource> {
    let metadata = &object["metadata"];
    let group = text(&object["apiVersion"]).split_once('/').map_or("", |(group, _)| group);
    let (namespace, name) = (metadata["namespace"].as_str(), text(&metadata["name"]));
    let id = Id::new("main", group, text(&object["kind"]), namespace, name);
    Arc::new(Resource {
        uid: metadata["uid"].as_str().map(str::to_owned),
        deleting: serde_json::from_value(metadata["deletionTimestamp"].clone()).unwrap(),
        owners: serde_json::from_value(metadata["ownerReferences"].clone()).unwrap_or_default(),
        finalizers: serde_json::from_value(metadata["finalizers"].clone()).unwrap_or_default(),
        ..Resource::plain(id, object)
    })
}

pub fn world(objects: &[Value]) -> Snapshot {
    let mut snapshot = Snapshot::default();
    objects.iter().for_each(|object| snapshot.insert(resource(object)));
    snapshot
}

fn hidden_secrets() -> Snapshot {
    let (group, kind) = (Some(String::new()), Some("Secret".into()));
    let gap = Gap { group, kind, ..Gap::whole("main", "forbidden".into()) };
    Snapshot { gaps: vec![gap], ..world(&[]) }
}

fn rule(line: usize, kind: &str) -> AllowRule {
    AllowRule { line, kind: Patterns(vec![kind.into()]), ..AllowRule::default() }
}

fn judge(before: &[Value], rules: &[AllowRule]) -> Judge {
    let mut judge = Judge::new(rules);
    judge.rebase(world(before));
    judge
}

pub fn conclude(judge: &mut Judge, now: &Snapshot) -> Vec<Finding> {
    judge.conclude(judge.compare(now), now, &super::IterationHistory::default())
}

fn short(findings: &[Finding]) -> Vec<String> {
    let line = |finding: &Finding| {
        let field = finding.field.as_ref().map(|field| format!(" {field}")).unwrap_or_default();
        let folded = finding.folded.len();
        let folded = if folded == 0 { String::new() } else { format!(" +{folded}") };
        format!("{} {}{field}{folded}", finding.type_, finding.subject())
    };
    findings.iter().map(line).collect()
}

#[track_caller]
pub fn check(before: &[Value], after: &[Value], expected: &[&str]) -> Vec<Finding> {
    let findings = conclude(&mut judge(before, &[]), &world(after));
    assert_eq!(short(&findings), expected);
    findings
}

#[test]
fn a_pod_folds_into_its_daemon_set() {
    let set = plain("apps/DaemonSet ns/agent");
    check(&[], &[owned("Pod ns/agent-x2xlp", &set), set], &["leftover DaemonSet ns/agent +1"]);
}

#[test]
fn a_namespace_with_300_objects_is_one_finding_whether_left_or_lost() {
    let mut all: Vec<Value> = (0..300).map(|n| plain(&format!("ConfigMap big/c{n}"))).collect();
    all.push(plain("Namespace big"));
    check(&[], &all, &["leftover Namespace big +300"]);
    check(&all, &[], &["lost Namespace big +300"]);
}

#[test]
fn owners_in_a_cycle_are_one_finding() {
    let (a, b) = (plain("ConfigMap ns/a"), plain("ConfigMap ns/b"));
    let cycle = [owned("ConfigMap ns/a", &b), owned("ConfigMap ns/b", &a)];
    check(&[], &cycle, &["leftover ConfigMap ns/a +1"]);
}

#[test]
fn each_changed_field_is_a_finding() {
    let spec = json!({"taints": [{"key": "gpu", "effect": "NoSchedule"}]});
    let after = object("Node n", json!({"labels": {"example.com/done": "true"}, "spec": spec}));
    let label = r#"changed Node n metadata.labels["example.com/done"]"#;
    check(&[plain("Node n")], &[after], &[label, r#"changed Node n spec.taints[key="gpu"]"#]);
}

#[test]
fn appended_lines_show_as_a_diff() {
    let map = |text: &str| object("ConfigMap ns/dns", json!({"data": {"Corefile": text}}));
    let findings =
        check(&[map("a\nb\n")], &[map("a\nb\nc\n")], &["changed ConfigMap ns/dns data.Corefile"]);
    assert_eq!(findings[0].details, ["  b", "+ c"]);
}

#[test]
fn another_incarnation_is_a_loss() {
    let replacement = object("Secret ns/s", json!({"uid": "new"}));
    check(&[plain("Secret ns/s")], &[replacement], &["lost Secret ns/s"]);
}

#[test]
fn a_leak_counts_once_its_removal_is_no_loss_and_its_return_counts_again() {
    let mut judge = judge(&[], &[]);
    let leaky = world(&[plain("Secret ns/s")]);
    let counts = [&leaky, &leaky, &world(&[]), &leaky].map(|now| conclude(&mut judge, now).len());
    assert_eq!(counts, [1, 0, 0, 1]);
}

#[test]
fn a_changed_field_counts_once_and_may_go_back() {
    let mut judge = judge(&[plain("Node n")], &[]);
    let (labelled, bare) =
        (world(&[object("Node n", json!({"labels": {"a": "b"}}))]), world(&[plain("Node n")]));
    let counts =
        [&labelled, &labelled, &bare, &labelled].map(|now| conclude(&mut judge, now).len());
    assert_eq!(counts, [1, 0, 0, 1]);
}

#[test]
fn what_is_hidden_is_not_lost_and_the_gap_is_reported_once() {
    let mut judge = judge(&[plain("Secret ns/s")], &[]);
    let now = hidden_secrets();
    assert_eq!(short(&conclude(&mut judge, &now)), ["blind kind Secret"]);
    let again = judge.compare(&now);
    assert!(again.blind && again.is_empty());
}

#[test]
fn a_gap_in_the_baseline_makes_the_first_verdict_blind_even_if_it_has_closed() {
    let mut judge = Judge::new(&[]);
    judge.rebase(Snapshot { gaps: vec![Gap::whole("main", "forbidden".into())], ..world(&[]) });
    let (first, second) =
        (world(&[plain("Secret ns/a")]), world(&[plain("Secret ns/a"), plain("Secret ns/b")]));
    assert!(judge.compare(&first).blind && judge.compare(&first).is_empty());
    assert_eq!(short(&conclude(&mut judge, &first)), ["blind main"]);
    assert!(!judge.compare(&second).blind);
    assert_eq!(short(&conclude(&mut judge, &second)), ["leftover Secret ns/b"]);
}

#[test]
fn a_rule_without_a_type_does_not_accept_blindness() {
    let now = hidden_secrets();
    let rule = |types| AllowRule { types, ..rule(0, "Secret") };
    assert!(judge(&[], &[rule(vec![])]).compare(&now).blind);
    assert!(!judge(&[], &[rule(vec![FindingType::Blind])]).compare(&now).blind);
}

#[test]
fn an_allowed_namespace_covers_its_default_objects_and_not_its_contents() {
    let mut judge = judge(&[], &[rule(3, "Namespace"), rule(9, "Job")]);
    let now = world(&["Namespace app", "ServiceAccount app/default", "Secret app/s"].map(plain));
    assert_eq!(short(&conclude(&mut judge, &now)), ["leftover Secret app/s"]);
    assert_eq!(judge.unused_rules(), [9]);
}

#[test]
fn a_stuck_namespace_is_reported_at_the_finalizer_inside() {
    let after = [
        terminating(plain("Namespace app"), &[]),
        terminating(plain("example.com/Widget app/w"), &["example.com/cleanup"]),
    ];
    let findings = check(&[], &after, &["stuck Widget app/w +1"]);
    assert_eq!(
        findings[0].message,
        "is held by the finalizer example.com/cleanup; it holds up the deletion of Namespace app"
    );
}

#[test]
fn a_dead_api_service_is_the_cause_of_a_stuck_namespace() {
    let condition = |type_, status| json!({"status": {"conditions": [{"type": type_, "status": status, "message": "m"}]}});
    let namespace = object("Namespace app", condition("NamespaceDeletionDiscoveryFailure", "True"));
    let service = "apiregistration.k8s.io/APIService v1.dead.example.com";
    let after = [terminating(namespace, &[]), object(service, condition("Available", "False"))];
    check(&[], &after, &["leftover APIService v1.dead.example.com +1"]);
}

#[test]
fn the_chain_reaches_a_child_with_the_wrong_uid() {
    let cluster = terminating(plain("example.com/Cluster ns/c"), &["cluster"]);
    let pool = terminating(owned("example.com/Pool ns/p", &cluster), &["pool"]);
    let earlier = object("example.com/Pool ns/p", json!({"uid": "earlier"}));
    let child = owned("example.com/Machine ns/m", &earlier);
    let findings = check(&[], &[cluster, pool, child], &["stuck Machine ns/m +2"]);
    assert_eq!(findings[0].details.len(), 3);
    assert!(findings[0].message.contains("wrong uid earlier"), "{}", findings[0].message);
}

#[test]
fn random_names_share_a_signature() {
    let signature = |name: &str| {
        let after = object(&format!("Secret ns/{name}"), json!({"generateName": "tls-"}));
        conclude(&mut judge(&[], &[]), &world(&[after])).remove(0).signature
    };
    assert_eq!(["tls-x2xlp", "tls-bread"].map(signature), ["leftover:main/Secret/ns/tls-*"; 2]);
}

#[test]
fn a_healthy_cluster_is_quiet() {
    let deployment = plain("apps/Deployment ns/web");
    let cron = plain("batch/CronJob ns/tick");
    let service = plain("Service ns/web");
    let namespace = plain("Namespace ns");
    let set = owned("apps/ReplicaSet ns/web-1", &deployment);
    let state = |n: u32| {
        let time = format!("2026-01-0{n}T00:00:00Z");
        let job = owned(&format!("batch/Job ns/tick-2911234{n}"), &cron);
        let cloud =
            object(&format!("Node spot-{n}"), json!({"spec": {"providerID": "aws:///a/i-1"}}));
        let selector = if n == 1 {
            json!({})
        } else {
            json!({"matchExpressions": [{"key": "control-plane", "operator": "DoesNotExist"}]})
        };
        let automanaged = json!({"labels": {"kube-aggregator.kubernetes.io/automanaged": "true"}});
        let rewritten = json!({
            "coordination.k8s.io/Lease ns/leader": {"spec": {"holderIdentity": n, "renewTime": time}},
            "Node n": {"status": {"images": [n], "conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": time}]}},
            "autoscaling/HorizontalPodAutoscaler ns/web": {"status": {"currentReplicas": n}},
            "ResourceQuota ns/q": {"status": {"used": {"pods": n}}},
            "rbac.authorization.k8s.io/ClusterRole view": {"aggregationRule": {}, "rules": [n]},
            "ConfigMap kube-system/extension-apiserver-authentication": {"data": {"client-ca-file": n}},
            "ConfigMap kube-system/cluster-autoscaler-status": {"data": {"status": n}},
            "ConfigMap ns/beat": {"data": {format!("2026-01-0{n}T00-00-00Z"): "ok", "at": time}},
            "ServiceAccount ns/default": {"uid": format!("{n}")},
            "admissionregistration.k8s.io/MutatingWebhookConfiguration hook": {"webhooks": [{"name": "h", "namespaceSelector": selector}]},
        });
        let replaced = [
            object(&format!("apiregistration.k8s.io/APIService v{n}.example.com"), automanaged),
            owned(&format!("Pod ns/web-1-{n}"), &set),
            owned(&format!("discovery.k8s.io/EndpointSlice ns/web-{n}"), &service),
            owned(&format!("Pod ns/tick-{n}"), &job),
            owned(&format!("Pod ns/pruned-{n}"), &plain(&format!("batch/Job ns/tick-2911230{n}"))),
            owned(&format!("coordination.k8s.io/Lease kube-node-lease/spot-{n}"), &cloud),
            plain(&format!("certificates.k8s.io/CertificateSigningRequest csr-{n}")),
            plain(&format!("cilium.io/CiliumIdentity {n}")),
            plain(&format!("k3s.cattle.io/ETCDSnapshotFile s{n}")),
            plain(&format!("networking.k8s.io/IPAddress 10.0.0.{n}")),
            job,
            cloud,
        ];
        let kept = [&set, &deployment, &cron, &service, &namespace].map(Value::clone);
        let rewritten = fields(&rewritten).map(|(what, extra)| object(what, extra.clone()));
        rewritten.chain(replaced).chain(kept).collect::<Vec<_>>()
    };
    let before = [state(1), vec![plain("Secret kube-system/bootstrap-token-abcdef")]].concat();
    check(&before, &state(2), &[]);
}

#[test]
fn a_lease_or_a_node_condition_is_no_noise() {
    check(&[], &[plain("coordination.k8s.io/Lease ns/leader")], &["leftover Lease ns/leader"]);
    let node = |status| {
        object("Node n", json!({"status": {"conditions": [{"type": "Ready", "status": status}]}}))
    };
    let expected = r#"changed Node n status.conditions[type="Ready"].status"#;
    check(&[node("True")], &[node("False")], &[expected]);
}

#[test]
fn an_old_operator_may_replace_its_pods_but_not_collect_them() {
    let parent = plain("example.com/Pool ns/p");
    let (one, two) = (owned("Pod ns/one", &parent), owned("Pod ns/two", &parent));
    check(&[parent.clone(), one.clone()], &[parent.clone(), two.clone()], &[]);
    check(&[parent.clone(), one.clone()], &[parent, one, two], &["leftover Pod ns/two"]);
}

#[test]
fn a_gap_hides_nothing_in_the_namespaces_that_were_read() {
    let partly = |objects: &[Value]| {
        let gap = Gap { except: ["mine".into()].into(), ..hidden_secrets().gaps.remove(0) };
        Snapshot { gaps: vec![gap], ..world(objects) }
    };
    let mut judge = Judge::default();
    judge.rebase(partly(&[plain("Secret theirs/old")]));
    conclude(&mut judge, &hidden_secrets());
    conclude(&mut judge, &Snapshot { gaps: vec![Gap::whole("main", "down".into())], ..world(&[]) });
    let found = short(&conclude(&mut judge, &partly(&[plain("Secret mine/s")])));
    assert_eq!(found, ["leftover Secret mine/s", "blind kind Secret"]);
}

#[test]
fn an_owner_that_cannot_be_read_is_not_said_to_be_gone() {
    let child = owned("ConfigMap ns/c", &plain("Secret ns/s"));
    let message = |gaps| {
        let now = Snapshot { gaps, ..world(std::slice::from_ref(&child)) };
        conclude(&mut judge(&[], &[]), &now).remove(0).message
    };
    assert!(message(hidden_secrets().gaps).ends_with("its owner Secret s cannot be read"));
    assert!(message(Vec::new()).ends_with("its owner Secret s is gone"));
}

#[test]
fn an_orphan_is_told_whether_its_owners_crd_went_first() {
    let child = owned("ConfigMap ns/c", &plain("example.com/Pool ns/p"));
    let spec = json!({"spec": {"group": "example.com", "names": {"kind": "Pool"}}});
    let crd = object("apiextensions.k8s.io/CustomResourceDefinition pools.example.com", spec);
    let message = |before: &[Value]| {
        let after = [before, std::slice::from_ref(&child)].concat();
        check(before, &after, &["leftover ConfigMap ns/c"]).remove(0).message
    };
    assert!(message(&[crd]).ends_with("is gone"));
    assert!(message(&[]).contains("its CRD went first"));
}

#[test]
fn a_stuck_claim_leads_to_the_pod_that_mounts_it() {
    let claim = terminating(plain("PersistentVolumeClaim ns/data"), &["protection"]);
    let pod = |name: &str, claim: &str| {
        let volumes = json!([{"persistentVolumeClaim": {"claimName": claim}}]);
        object(&format!("Pod ns/{name}"), json!({"spec": {"volumes": volumes}}))
    };
    let (other, user) = (pod("a", "other"), pod("b", "data"));
    check(std::slice::from_ref(&other), &[claim, other.clone(), user], &["leftover Pod ns/b +1"]);
}

#[test]
fn a_project_is_one_finding_with_its_namespace() {
    let both = |extra: Value| {
        ["Namespace app", "project.openshift.io/Project app"].map(|it| object(it, extra.clone()))
    };
    let (bare, labelled) = (both(json!({})), both(json!({"labels": {"a": "b"}})));
    check(&[], &bare, &["leftover Namespace app +1"]);
    check(&bare, &labelled, &[r#"changed Namespace app metadata.labels["a"]"#]);
    check(&bare[1..], &labelled[1..], &[r#"changed Project app metadata.labels["a"]"#]);
}

#[test]
fn what_is_saved_after_a_verdict_does_not_grow_with_earlier_ones() {
    let (mut judge, mut leaks) = (judge(&[], &[]), Vec::new());
    let mut saved_after_leak = |number: u32| {
        leaks.push(object(&format!("ConfigMap ns/c{number}"), json!({"data": "x".repeat(9000)})));
        conclude(&mut judge, &world(&leaks));
        serde_json::to_string(&judge.take_unsaved_reports()).unwrap().len()
    };
    let sizes: Vec<_> = (10..30).map(&mut saved_after_leak).collect();
    assert!(sizes[0] < 500 && sizes.iter().all(|size| *size == sizes[0]), "{sizes:?}");
}

fn probed(text: &str) -> Snapshot {
    Snapshot { lines: [("p".into(), Lines::of(text))].into(), ..Snapshot::default() }
}

#[test]
fn lines_beyond_the_limit_are_counted_once_and_allowed_ones_use_none_of_it() {
    let text: String = (0..super::MOST_LINES + 5).map(|number| format!("a{number}\n")).collect();
    let verdicts = |rules: &[AllowRule]| {
        let mut judge = Judge::new(rules);
        judge.rebase(probed(""));
        [(); 2].map(|()| conclude(&mut judge, &probed(&format!("{text}z"))))
    };
    let [first, second] = verdicts(&[]);
    assert_eq!((first.len(), second.len()), (super::MOST_LINES, 0));
    assert_eq!(first[0].details, ["the probe has 10006 such lines, of which 10000 are listed"]);
    let allowed = AllowRule { name: Patterns(vec!["a*".into()]), ..AllowRule::default() };
    assert_eq!(short(&verdicts(&[allowed])[0]), ["leftover Line z"]);
}
