//! A cluster's objects and discovery documents, under the file names that troubleshoot uses.

use std::collections::{BTreeMap, HashSet};
use std::io;

use serde_json::{Value, json};
use soakloop_reports::model::Resource;

use super::Section;
use super::archive::Archive;
use crate::cluster::{Catalogue, Kind};
use crate::judge::defined_by;
use crate::redact::Document;

/// The kinds whose files troubleshoot does not name by their plural.
const RENAMED: [(&str, &str); 8] = [
    ("persistentvolumeclaims", "pvcs"),
    ("persistentvolumes", "pvs"),
    ("storageclasses", "storage-classes"),
    ("ingresses", "ingress"),
    ("customresourcedefinitions", "custom-resource-definitions"),
    ("clusterrolebindings", "clusterRoleBindings"),
    ("networkpolicies", "network-policy"),
    ("resourcequotas", "resource-quota"),
];

pub async fn collect(archive: &mut Archive<'_>, section: &Section<'_>) -> io::Result<()> {
    let Section { root, cluster, contents } = section;
    for gap in &contents.gaps {
        let parts = [&gap.group, &gap.kind, &gap.namespace].into_iter().flatten();
        let parts = [&gap.source].into_iter().chain(parts).filter(|part| !part.is_empty());
        let place = Vec::from_iter(parts.cloned()).join("/");
        archive.problem(&place, format!("{}; the last known state stands in", gap.reason));
    }
    if contents.is_live() {
        let path = format!("{root}cluster-info/cluster_version.json");
        match cluster.api.get::<Value>("/version").await {
            Ok(info) => archive.json(
                &path,
                Document::Other,
                json!({"string": info["gitVersion"], "info": info}),
            )?,
            Err(error) => archive.problem(&path, error),
        }
    }
    let folder = format!("{root}cluster-resources");
    let (groups, resources) = discovery(&contents.catalogue);
    archive.json(&format!("{folder}/groups.json"), Document::Object, groups)?;
    archive.json(&format!("{folder}/resources.json"), Document::Object, resources)?;

    let custom: HashSet<_> = contents.objects().filter_map(|object| defined_by(object)).collect();
    for (kind, objects) in &contents.kinds {
        let stem = stem(kind, custom.contains(&(kind.group.to_string(), kind.kind.to_string())));
        let mut files: BTreeMap<String, Vec<&Resource>> = BTreeMap::new();
        if !kind.namespaced {
            files.insert(format!("{stem}.json"), Vec::new());
        }
        for object in objects {
            let file = match &object.id.namespace {
                Some(namespace) => format!("{stem}/{namespace}.json"),
                None => format!("{stem}.json"),
            };
            files.entry(file).or_default().push(object);
        }
        for (file, mut objects) in files {
            objects.sort_by_key(|object| &object.id.name);
            archive.list(&format!("{folder}/{file}"), kind, &objects)?;
        }
    }
    Ok(())
}

/// Where a kind's files lie under `cluster-resources`.
fn stem(kind: &Kind, has_crd: bool) -> String {
    let is_built_in = !has_crd && (!kind.group.contains('.') || kind.group.ends_with(".k8s.io"));
    if !is_built_in {
        return format!("custom-resources/{}.{}", kind.plural, kind.group);
    }
    let renamed = RENAMED.iter().find(|(plural, _)| *plural == kind.plural);
    renamed.map_or(kind.plural.as_str(), |(_, name)| name).to_owned()
}

/// The arrays of `APIGroup` and of `APIResourceList`.
fn discovery(catalogue: &Catalogue) -> (Value, Value) {
    let (mut groups, mut lists) = (Vec::new(), Vec::new());
    for group in catalogue.served.chunk_by(|a, b| a.group == b.group) {
        let mut versions = Vec::new();
        for kinds in group.chunk_by(|a, b| a.version == b.version) {
            let resource = |kind: &Kind| json!({"name": kind.plural, "singularName": kind.singular, "namespaced": kind.namespaced, "kind": kind.kind, "verbs": kind.verbs, "shortNames": kind.short_names, "categories": kind.categories});
            let mut list = json!({"kind": "APIResourceList", "groupVersion": kinds[0].api_version(), "resources": kinds.iter().map(resource).collect::<Value>()});
            if !kinds[0].group.is_empty() {
                list["apiVersion"] = "v1".into();
            }
            versions
                .push(json!({"groupVersion": kinds[0].api_version(), "version": kinds[0].version}));
            lists.push(list);
        }
        groups.push(json!({"name": group[0].group, "preferredVersion": versions.first(), "versions": versions}));
    }
    (groups.into(), lists.into())
}
