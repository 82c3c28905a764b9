//! The kinds that a bundle's cluster served, and the documents that tell kubectl of them.

use serde_json::{Value, json};
use soakloop_reports::model::json::{items, text};

use crate::cluster::Kind;

/// The verbs of every custom resource, in the API server's order.
const CUSTOM_VERBS: [&str; 8] =
    ["delete", "deletecollection", "get", "list", "patch", "create", "update", "watch"];

/// The group and the version in an `apiVersion`.
pub fn split(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

/// The kinds in an array of `APIResourceList`, without subresources.
pub fn listed(lists: &Value) -> Vec<Kind> {
    let mut kinds = Vec::new();
    for list in items(lists) {
        let (group, version) = split(text(&list["groupVersion"]));
        kinds.extend(Kind::listed(group, version, list));
    }
    kinds
}

/// The kinds that a CustomResourceDefinition serves, with its storage version first.
pub fn defined(definition: &Value) -> Vec<Kind> {
    let (spec, names) = (&definition["spec"], ["/kind", "/plural", "/singular"]);
    let mut versions: Vec<_> =
        items(&spec["versions"]).iter().filter(|version| version["served"] == true).collect();
    versions.sort_by_key(|version| version["storage"] != true);
    let kind = |version: &Value| Kind {
        namespaced: spec["scope"] == "Namespaced",
        verbs: CUSTOM_VERBS.map(String::from).into(),
        ..Kind::new(text(&spec["group"]), text(&version["name"]), &spec["names"], names)
    };
    versions.into_iter().map(kind).collect()
}

/// The `APIGroupList`.
pub fn groups(kinds: &[Kind]) -> Value {
    let names = distinct(kinds.iter().map(|kind| &*kind.group).filter(|name| !name.is_empty()));
    let groups: Vec<_> = names.into_iter().filter_map(|name| group(kinds, name)).collect();
    json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": groups})
}

/// An `APIGroup`. Its first version is the preferred one.
pub fn group(kinds: &[Kind], name: &str) -> Option<Value> {
    let versions =
        distinct(kinds.iter().filter(|kind| *kind.group == *name).map(|kind| &*kind.version));
    let versions: Vec<_> = versions
        .into_iter()
        .map(|version| json!({"groupVersion": format!("{name}/{version}"), "version": version}))
        .collect();
    Some(json!({"kind": "APIGroup", "apiVersion": "v1", "name": name,
        "preferredVersion": versions.first()?, "versions": versions}))
}

/// An `APIResourceList`.
pub fn resources(kinds: &[Kind], group: &str, version: &str) -> Option<Value> {
    let ours: Vec<_> =
        kinds.iter().filter(|kind| *kind.group == *group && kind.version == version).collect();
    let resource = |kind: &&Kind| {
        json!({"name": kind.plural, "singularName": kind.singular, "namespaced": kind.namespaced,
            "kind": kind.kind, "verbs": kind.verbs, "shortNames": kind.short_names,
            "categories": kind.categories})
    };
    Some(json!({"kind": "APIResourceList", "apiVersion": "v1",
        "groupVersion": ours.first()?.api_version(),
        "resources": ours.iter().map(resource).collect::<Value>()}))
}

fn distinct<'a>(words: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = std::collections::HashSet::new();
    words.filter(|word| seen.insert(*word)).collect()
}
