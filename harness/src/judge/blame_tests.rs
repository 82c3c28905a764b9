//! What is folded, what platforms do by themselves, and what is injected into pods.

use chrono::{DateTime, TimeDelta};
use serde_json::{Value, json};
use soakloop_reports::model::Resource;

use super::tests::{check, object, owned, plain, resource, terminating, world};
use super::{IterationHistory, Judge};

fn with(mut object: Value, key: &str, value: Value) -> Value {
    object[key] = value;
    object
}

#[test]
fn a_field_that_comes_with_subfields_is_one_finding_but_each_label_is_its_own() {
    let was = [object("apps/Deployment ns/d", json!({"spec": {"replicas": 1}}))];
    let spec =
        json!({"replicas": 1, "security": {"user": 1, "profile": {"type": "a", "path": "b"}}});
    let is = object("apps/Deployment ns/d", json!({"spec": spec, "labels": {"a": "1", "b": "2"}}));
    let label = |key| format!(r#"changed Deployment ns/d metadata.labels["{key}"]"#);
    let found =
        check(&was, &[is], &[&label("a"), &label("b"), "changed Deployment ns/d spec.security"]);
    assert_eq!(found[2].details.len(), 3);
    assert!(found[2].allow.as_ref().unwrap().ends_with(r#"field = "spec.security""#));
}

#[test]
fn the_old_and_the_new_children_of_a_replaced_object_fold_into_it() {
    let [old, new] = ["1", "2"].map(|uid| object("apps/DaemonSet ns/d", json!({"uid": uid})));
    check(
        &[owned("Pod ns/a", &old), old],
        &[owned("Pod ns/b", &new), new],
        &["lost DaemonSet ns/d +2"],
    );
}

#[test]
fn an_offered_rule_names_what_it_can() {
    let rule = |before: &[Value], after: &[Value], expected| {
        check(before, after, &[expected]).remove(0).allow.unwrap()
    };
    let bare = [plain("Namespace app"), plain("ServiceAccount app/default")];
    let expected = "[[allow]]\ntype = \"leftover\"\nkind = \"Namespace\"\nname = \"app\"";
    assert_eq!(rule(&[], &bare, "leftover Namespace app +1"), expected);
    let lost = rule(&[plain("Secret ns/key-1")], &[], "lost Secret ns/key-1");
    assert!(lost.ends_with("name = \"key-1\""), "{lost}");
}

#[test]
fn what_is_injected_into_a_baseline_workloads_new_pods_is_one_change() {
    let set = plain("apps/DaemonSet ns/d");
    let pod = |name: &str, containers: &[&str]| {
        let containers: Vec<_> =
            containers.iter().map(|it| json!({"name": it, "image": it})).collect();
        let volumes = json!([{"name": format!("kube-api-access-{name}")}]);
        with(
            owned(&format!("Pod ns/{name}"), &set),
            "spec",
            json!({"containers": containers, "volumes": volumes, "nodeName": name}),
        )
    };
    let before = [set.clone(), pod("old", &["main"])];
    check(&before, &[set.clone(), pod("a", &["main"])], &[]);
    let after = [set.clone(), pod("a", &["main", "proxy"]), pod("b", &["main", "proxy"])];
    check(&before, &after, &[r#"changed Pod ns/a spec.containers[name="proxy"] +1"#]);
}

#[test]
fn named_rules_cover_their_own_fields_and_no_others() {
    let tainted = |key: &str| [object("Node n", json!({"spec": {"taints": [{"key": key}]}}))];
    let mut after = tainted("ToBeDeletedByClusterAutoscaler").to_vec();
    after.push(plain("karpenter.sh/NodeClaim c"));
    check(&[plain("Node n")], &after, &[]);
    check(&[plain("Node n")], &tainted("ours"), &[r#"changed Node n spec.taints[key="ours"]"#]);
    let signed = |name| [object(name, json!({"data": {"jws-kubeconfig-abc": "x"}}))];
    check(
        &signed("ConfigMap kube-public/cluster-info"),
        &[plain("ConfigMap kube-public/cluster-info")],
        &[],
    );
    check(
        &signed("ConfigMap ns/c"),
        &[plain("ConfigMap ns/c")],
        &[r#"changed ConfigMap ns/c data["jws-kubeconfig-abc"]"#],
    );
}

#[test]
fn a_time_in_unix_seconds_is_a_heartbeat_and_a_size_is_not() {
    let map = |value: &str| {
        [object("ConfigMap ns/c", json!({"data": {"lastSeen": value, "elasticHeap": value}}))]
    };
    check(&map("1800000000"), &map("1800000060"), &["changed ConfigMap ns/c data.elasticHeap"]);
}

#[test]
fn only_a_new_node_that_is_not_ready_is_starting() {
    let is_starting = |(ready, minutes): (&str, i64)| {
        let node = resource(&object(
            "Node n",
            json!({"status": {"conditions": [{"type": "Ready", "status": ready}]}}),
        ));
        let node = Resource { created: Some(DateTime::UNIX_EPOCH), ..Resource::clone(&node) };
        super::is_starting_node(&node, DateTime::UNIX_EPOCH + TimeDelta::minutes(minutes))
    };
    assert_eq!([("False", 1), ("True", 1), ("False", 60)].map(is_starting), [true, false, false]);
}

#[test]
fn an_autoscalers_first_scaling_is_routine_and_that_of_kubectl_is_not() {
    let before = [object("apps/Deployment ns/d", json!({"spec": {"replicas": 1}}))];
    let scaled = |by| {
        let managers = json!([{"manager": by, "subresource": "scale"}]);
        [object(
            "apps/Deployment ns/d",
            json!({"spec": {"replicas": 2}, "managedFields": managers}),
        )]
    };
    check(&before, &scaled("k3s"), &[]);
    check(&before, &scaled("kubectl"), &["changed Deployment ns/d spec.replicas"]);
}

#[test]
fn a_neighbour_may_replace_what_its_object_owns_but_not_add_to_it_or_excuse_a_deletion() {
    let managed = |mut object: Value| {
        object["metadata"]["managedFields"] =
            json!([{"manager": "issuer", "fieldsV1": {"f:spec": {}}}]);
        object
    };
    let owner = managed(plain("example.com/Certificate ns/c"));
    let [old, new] = ["Secret ns/old", "Secret ns/new"].map(|name| managed(owned(name, &owner)));
    let by_neighbour = |after: &[Value]| -> Vec<bool> {
        let (mut judge, history, now) =
            (Judge::default(), IterationHistory::default(), world(after));
        judge.rebase(world(&[owner.clone(), old.clone()]));
        let mut difference = judge.compare(&now);
        judge.consider_writers(&mut difference, &now, &history);
        judge.conclude(difference, &now, &history).iter().map(|it| it.by_neighbour).collect()
    };
    // With no audit log, nobody is known to have deleted the old one.
    assert_eq!(by_neighbour(&[owner.clone(), new.clone()]), [false, true]);
    assert_eq!(by_neighbour(&[owner.clone(), old.clone(), new]), [false]);
    assert_eq!(by_neighbour(&[terminating(owner.clone(), &["slow"]), old.clone()]), [false]);
}
