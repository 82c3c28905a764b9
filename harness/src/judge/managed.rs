//! What managedFields can tell of who made a change. They say who owns a field now, so they can
//! name who set it, and never who removed a field or deleted an object.

use std::collections::BTreeSet;

use serde_json::Value;
use soakloop_reports::model::json::{items, text};
use soakloop_reports::model::{Evidence, Resource, Writer};

use super::fields::{self, FieldChange};

/// The managers that are a part of Kubernetes, or of a distribution that bundles it in one program.
pub const BUILT_IN: [&str; 7] = [
    "kube-controller-manager",
    "kube-scheduler",
    "kube-apiserver",
    "kubelet",
    "k3s",
    "kubelite",
    "clusterrole-aggregation-controller",
];

/// The programs by which phases themselves write, and the default names of the libraries that scripts use.
const TOOLS: [&str; 13] = [
    "kubectl",
    "helm",
    "soakloop",
    "oc",
    "curl",
    "kapp",
    "Terraform",
    "HashiCorp",
    "pulumi-kubernetes",
    "OpenAPI-Generator",
    "Python-urllib",
    "python-requests",
    "Go-http-client",
];

/// Whether what this writer does is a phase's own doing.
pub fn is_tool(writer: &str) -> bool {
    TOOLS.contains(&writer)
}

/// One name for a program that gives several: kubectl has one for each command, and helm and soakloop have two.
pub fn spelled(name: &str) -> &str {
    match name {
        "Helm" => "helm",
        "soakloop-apply" => "soakloop",
        _ if name.starts_with("kubectl-") || name.starts_with("kubectl.") => "kubectl",
        _ => name,
    }
}

/// Whether this writer owns any of the object's fields.
pub fn manages(writer: &str, object: &Resource) -> bool {
    managers(object).iter().any(|manager| manager == writer)
}

/// The writers that own the object's fields.
pub fn managers(object: &Resource) -> Vec<String> {
    let entries = object.field(&["metadata", "managedFields"]);
    items(&entries).iter().map(|entry| spelled(text(&entry["manager"])).to_owned()).collect()
}

/// Who put this finalizer on the object.
pub fn finalizer_owner(object: &Resource, finalizer: &str) -> Option<Writer> {
    let (body, key) = (object.value(), format!("v:{}", Value::from(finalizer)));
    let owns = |entry: &&Value| !entry["fieldsV1"]["f:metadata"]["f:finalizers"][&key].is_null();
    only(entries(&body).filter(owns).map(|entry| text(&entry["manager"])).collect())
}

/// Who brought an object from one state to the next.
pub fn managed_writer(before: Option<&Resource>, after: &Resource) -> Option<Writer> {
    match before {
        // The API server sets these fields when a deletion begins, and no manager owns them.
        Some(before) if before.deleting != after.deleting => None,
        Some(before) => editor(after, &fields::changed_fields(&before.value(), &after.value())),
        None => creator(after),
    }
}

/// Who created `object`, if one manager came before all others.
pub fn creator(object: &Resource) -> Option<Writer> {
    let body = object.value();
    let own: Vec<&Value> = entries(&body).filter(|entry| entry["subresource"].is_null()).collect();
    // A manager's time moves on when it writes again, so only one that is as old as the object counts.
    let is_first =
        |entry: &&&Value| own.len() == 1 || entry["time"] == body["metadata"]["creationTimestamp"];
    only(own.iter().filter(is_first).filter_map(|entry| entry["manager"].as_str()).collect())
}

/// Who made `changes`, which led to the state `object`, if only one manager can have.
pub fn editor(object: &Resource, changes: &[FieldChange]) -> Option<Writer> {
    let body = object.value();
    let mut owned = Vec::new();
    for entry in entries(&body) {
        flatten("", &entry["fieldsV1"], &mut |path| owned.push((text(&entry["manager"]), path)));
    }
    let set = changes.iter().filter(|change| sets_something(change));
    let candidates = set.map(|change| owners(&change.field, &owned));
    only(candidates.filter(|owners| !owners.is_empty()).reduce(|a, b| &a & &b)?)
}

fn sets_something(change: &FieldChange) -> bool {
    match (&change.before, &change.after) {
        (Some(Value::Array(before)), Some(Value::Array(after))) => {
            after.iter().any(|item| !before.contains(item))
        }
        (_, after) => after.is_some(),
    }
}

/// The managers of `field`. Where its list is keyed differently here, those of the whole list.
fn owners<'a>(field: &str, owned: &[(&'a str, String)]) -> BTreeSet<&'a str> {
    let overlapping = owned.iter().filter(|(_, path)| fields::overlap(path, field));
    let found: BTreeSet<&str> = overlapping.map(|(manager, _)| *manager).collect();
    match field.rsplit_once("=\"").and_then(|(head, _)| head.rsplit_once('[')) {
        Some((list, _)) if found.is_empty() => owners(list, owned),
        _ => found,
    }
}

/// Visits the leaves of a `FieldsV1` tree, with paths written as findings write them.
fn flatten(path: &str, tree: &Value, visit: &mut impl FnMut(String)) {
    let Some(children) = tree.as_object().filter(|children| !children.is_empty()) else {
        return visit(path.to_owned());
    };
    for (key, child) in children {
        match key.split_once(':') {
            Some(("f", name)) => flatten(&fields::join(path, name), child, visit),
            Some((_, item)) => {
                let keys: Value = serde_json::from_str(item).unwrap_or_default();
                let first = keys.as_object().and_then(|keys| keys.iter().next());
                let key = first.map_or(item.to_owned(), |(key, value)| format!("{key}={value}"));
                flatten(&format!("{path}[{key}]"), child, visit);
            }
            None => {}
        }
    }
}

fn entries(body: &Value) -> impl Iterator<Item = &Value> {
    let owns_fields =
        |entry: &&Value| entry["fieldsV1"].as_object().is_some_and(|it| !it.is_empty());
    items(&body["metadata"]["managedFields"]).iter().filter(owns_fields)
}

fn only(managers: BTreeSet<&str>) -> Option<Writer> {
    let mut managers: BTreeSet<&str> = managers.into_iter().map(spelled).collect();
    let name = managers.pop_first().filter(|_| managers.is_empty())?;
    let built_in = BUILT_IN.contains(&name);
    Some(Writer { name: name.to_owned(), evidence: Evidence::ManagedFields, built_in })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::tests::{object, resource};
    use super::*;

    fn editor_of(before: Value, mut after: Value) -> Option<String> {
        after["managedFields"] = json!([
            {"manager": "first", "fieldsV1": {"f:metadata": {"f:labels": {".": {}, "f:a": {}}, "f:finalizers": {"v:\"x\"": {}}}}},
            {"manager": "second", "fieldsV1": {"f:metadata": {"f:labels": {"f:b": {}}}, "f:spec": {"f:taints": {}}}},
        ]);
        let (before, after) =
            (resource(&object("Node n", before)), resource(&object("Node n", after)));
        editor(&after, &super::super::noise::changes(&before, &after)).map(|writer| writer.name)
    }

    #[test]
    fn who_set_a_field_is_named() {
        let (one, two) = (json!({"labels": {"a": "1"}}), json!({"labels": {"a": "1", "b": "2"}}));
        assert_eq!(editor_of(one, two).unwrap(), "second");
        let tainted = json!({"spec": {"taints": [{"key": "k"}]}});
        assert_eq!(editor_of(json!({}), tainted).unwrap(), "second");
    }

    #[test]
    fn one_program_has_one_name() {
        let names =
            ["kubectl-client-side-apply", "kubectl", "Helm", "helm-controller"].map(spelled);
        assert_eq!(names, ["kubectl", "kubectl", "helm", "helm-controller"]);
    }

    #[test]
    fn who_removed_one_is_unknown() {
        let (two, one) = (json!({"labels": {"a": "1", "c": "3"}}), json!({"labels": {"a": "1"}}));
        assert_eq!(editor_of(two, one), None);
        let (two, one) = (json!({"finalizers": ["x", "y"]}), json!({"finalizers": ["x"]}));
        assert_eq!(editor_of(two, one), None);
    }
}
