//! Each case is some reference worlds, another world, and what is said of it.

use serde_json::{Value, json};
use soakloop_reports::model::{Finding, FindingType};

use super::super::tests::{object, owned, plain, world};
use super::super::{AllowRule, Judge, Patterns};
use super::{Movement, References};

fn judged_by(mut judge: Judge, references: &[&[Value]], other: &[Value]) -> Vec<String> {
    let installed = |objects| judge.untouched().installed(&world(objects));
    let mut all = References::new(installed(references[0]), 1);
    references[1..].iter().for_each(|it| all.add(&installed(it), 1));
    let other = installed(other);
    let short = |it: &Finding| format!("{} +{} {}", it.subject(), it.folded.len(), it.message);
    judge.differences(&all, &other, 1).iter().map(short).collect()
}

fn judged(references: &[&[Value]], other: &[Value]) -> Vec<String> {
    judged_by(Judge::default(), references, other)
}

fn settings(data: Value) -> Value {
    object("ConfigMap ns/settings", json!({"data": data}))
}

#[test]
fn what_is_missing_extra_or_different_is_named() {
    let old = plain("apps/StatefulSet ns/old-store");
    let fresh = [plain("Secret ns/new-key"), settings(json!({"mode": "v2", "added": "x"}))];
    let upgraded =
        [owned("Pod ns/old-store-0", &old), old, settings(json!({"mode": "v1", "added": "x"}))];
    let expected = [
        r#"ConfigMap ns/settings +0 has data.mode = "v1" where the references have "v2""#,
        "Secret ns/new-key +0 is missing, though the references have it",
        "StatefulSet ns/old-store +1 is extra: the references do not have it",
    ];
    assert_eq!(judged(&[&fresh], &upgraded), expected);
    assert_eq!(judged(&[&fresh, &fresh], &upgraded), expected);
    let stayed = r#"ConfigMap ns/settings +0 has data.old = "1", which the references lack"#;
    assert_eq!(
        judged(&[&[settings(json!({"a": "1"}))]], &[settings(json!({"a": "1", "old": "1"}))]),
        [stayed]
    );
}

#[test]
fn the_definitions_that_helm_did_not_upgrade_are_one_finding() {
    let crd = |name: &str, properties: Value| {
        let extra =
            json!({"managedFields": [{"manager": "helm"}], "spec": {"properties": properties}});
        object(&format!("apiextensions.k8s.io/CustomResourceDefinition {name}"), extra)
    };
    let new = json!({"size": {"type": "integer"}, "colour": {"type": "string", "default": "red"}});
    let found = judged(
        &[&[crd("a", new.clone()), crd("b", new)]],
        &[crd("a", json!({"size": {"type": "integer"}}))],
    );
    let expected =
        "CustomResourceDefinition a +1 lacks spec.colour, which the references have; helm installs";
    assert!(found.len() == 1 && found[0].starts_with(expected), "{found:?}");
}

#[test]
fn an_upgrade_s_own_history_is_no_difference() {
    let web = |revision: &str| {
        let annotations = json!({"deployment.kubernetes.io/revision": revision, "example.com/revision": revision});
        object("apps/Deployment ns/web", json!({"annotations": annotations, "uid": revision}))
    };
    let record = |name| object(name, json!({"labels": {"owner": "helm"}}));
    let hook = |name, events| object(name, json!({"annotations": {"helm.sh/hook": events}}));
    let fresh = [
        web("1"),
        owned("apps/ReplicaSet ns/web-new", &web("1")),
        plain("batch/Job ns/migrate-1"),
        record("Secret ns/sh.helm.release.v1.a.v1"),
    ];
    let upgraded = [
        web("2"),
        owned("apps/ReplicaSet ns/web-new", &web("2")),
        owned("apps/ReplicaSet ns/web-old", &web("2")),
        plain("batch/Job ns/migrate-2"),
        record("Secret ns/sh.helm.release.v1.a.v1"),
        record("Secret ns/sh.helm.release.v1.a.v2"),
        hook("ServiceAccount ns/upgrader", "pre-upgrade"),
        hook("batch/Job ns/seed", "post-install"),
    ];
    assert_eq!(judged(&[&fresh, &fresh], &upgraded), [""; 0]);
}

#[test]
fn what_looks_random_counts_only_once_two_references_agree_on_it() {
    let with = |key: &str, port: u32, name: &str| {
        [settings(json!({"key": key, "port": port})), plain(&format!("Secret ns/token-{name}"))]
    };
    let (a, b, c) = (
        with("x7Kq2ZpW", 30412, "b4x9z"),
        with("Qm3vT8aL", 31977, "tabor"),
        with("p0Zr5cXw", 30008, "lemon"),
    );
    assert_eq!(judged(&[&a], &b), [""; 0]);
    assert_eq!(judged(&[&a, &b], &c), [""; 0]);
    assert_eq!(judged(&[&b, &c], &a), [""; 0]);
    assert_eq!(judged(&[&a, &a], &b).len(), 1);
}

#[test]
fn what_varies_among_the_references_hides_nothing_else() {
    let with = |leader: &str, mode: &str| [settings(json!({"leader": leader, "mode": mode}))];
    let found = judged(&[&with("a", "new"), &with("b", "new")], &with("c", "old"));
    assert_eq!(
        found,
        [r#"ConfigMap ns/settings +0 has data.mode = "old" where the references have "new""#]
    );
}

#[test]
fn a_version_in_a_name_is_not_random_and_an_object_that_varies_hides_no_other() {
    let (fresh, first) = ([plain("Secret ns/schema-42")], plain("Secret ns/first-start"));
    let upgraded = [plain("Secret ns/schema-17"), plain("Secret ns/legacy-conf")];
    let found = judged(&[&[fresh[0].clone(), first], &fresh], &upgraded);
    let starts = [
        "Secret ns/legacy-conf +0 is extra",
        "Secret ns/schema-17 +0 is extra",
        "Secret ns/schema-42 +0 is missing",
    ];
    assert!(
        found.len() == 3 && found.iter().zip(starts).all(|(it, start)| it.starts_with(start)),
        "{found:?}"
    );
}

#[test]
fn a_mark_on_the_baseline_is_compared_and_a_rule_accepts_it() {
    let node = |labels: Value| [object("Node one", json!({"labels": labels}))];
    let judge = |rules: &[AllowRule]| {
        let mut judge = Judge::new(rules);
        judge.rebase(world(&node(json!({"a": "1"}))));
        judged_by(
            judge,
            &[&node(json!({"a": "1", "new": "1"}))],
            &node(json!({"a": "1", "old": "1"})),
        )
    };
    let lacks = r#"Node one +0 lacks metadata.labels["new"] = "1", which the references have"#;
    assert_eq!(judge(&[]), [format!("{lacks}, and differs in 1 more field")]);
    let (types, field) = (vec![FindingType::Differs], Patterns(vec!["*old*".into()]));
    assert_eq!(judge(&[AllowRule { types, field, ..AllowRule::default() }]), [lacks]);
}

#[test]
fn a_counter_is_not_waited_for() {
    let at = |count: u32| Judge::default().installed(&world(&[settings(json!({"count": count}))]));
    let mut movement = Movement::default();
    assert_eq!(
        [0, 1, 2, 3, 4].map(|it| movement.see(&at(it), &at(it + 1))),
        [true, true, true, true, false]
    );
    let mut references = References::new(at(5), 1);
    references.ignore(&movement);
    assert!(Judge::default().differences(&references, &at(9), 1).is_empty());
}
