//! A cluster's objects and discovery documents, under the file names that troubleshoot uses.

use std::collections::{BTreeMap, HashSet};
use std::io;

use serde_json::{Value, json};
use soakloop_reports::model::Resource;
use soakloop_reports::model::text::count;

use super::Section;
use super::abridge::Abridged;
use super::archive::Archive;
use crate::cluster::{Catalogue, Kind};
use crate::judge::defined_by;
use crate::process::blocking;
use crate::redact::Document;

/// The kinds whose files are not named by their plural alone. Where sbctl looks for one name and
/// troubleshoot writes another, both are there. They are copies: on macOS a link between two names
/// that differ only in case would point at itself.
const RENAMED: [(&str, &[&str]); 12] = [
    ("persistentvolumeclaims", &["pvcs"]),
    ("persistentvolumes", &["pvs"]),
    ("storageclasses", &["storage-classes"]),
    ("ingresses", &["ingress"]),
    ("customresourcedefinitions", &["custom-resource-definitions"]),
    ("networkpolicies", &["network-policy"]),
    ("resourcequotas", &["resource-quota"]),
    ("clusterrolebindings", &["clusterRoleBindings", "clusterrolebindings"]),
    ("ingressclasses", &["ingressclasses", "ingress-classes"]),
    ("poddisruptionbudgets", &["poddisruptionbudgets", "pod-disruption-budgets"]),
    (
        "mutatingwebhookconfigurations",
        &["mutatingwebhookconfigurations", "mutating-webhook-configurations"],
    ),
    (
        "validatingwebhookconfigurations",
        &["validatingwebhookconfigurations", "validating-webhook-configurations"],
    ),
];

pub async fn collect(
    archive: &mut Archive<'_>,
    section: &Section<'_>,
    leftovers: &[String],
) -> io::Result<()> {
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
    let mut abridged = Abridged::new(leftovers, contents.objects().map(AsRef::as_ref));
    for (kind, objects) in &contents.kinds {
        let stems = stems(kind, custom.contains(&(kind.group.to_string(), kind.kind.to_string())));
        let objects: Vec<_> = blocking(|| objects.iter().map(|it| abridged.apply(it)).collect());
        let mut files: BTreeMap<Option<&str>, Vec<&Resource>> = BTreeMap::new();
        if !kind.namespaced {
            files.insert(None, Vec::new());
        }
        for object in &objects {
            files.entry(object.id.namespace.as_deref()).or_default().push(object);
        }
        for (namespace, mut objects) in files {
            objects.sort_by_key(|object| &object.id.name);
            let file = namespace.map(|name| format!("/{name}")).unwrap_or_default();
            for stem in &stems {
                archive.list(&format!("{folder}/{stem}{file}.json"), kind, &objects)?;
            }
        }
    }
    if abridged.count > 0 {
        let objects = count(abridged.count, "leftover");
        archive.problem(
            &folder,
            format!("the long values of {objects} from earlier iterations are left out"),
        );
    }
    Ok(())
}

/// Where a kind's files lie under `cluster-resources`.
fn stems(kind: &Kind, has_crd: bool) -> Vec<String> {
    let is_built_in = !has_crd && (!kind.group.contains('.') || kind.group.ends_with(".k8s.io"));
    if !is_built_in {
        return vec![format!("custom-resources/{}.{}", kind.plural, kind.group)];
    }
    match RENAMED.iter().find(|(plural, _)| *plural == kind.plural) {
        Some((_, names)) => names.iter().map(|name| name.to_string()).collect(),
        None => vec![kind.plural.clone()],
    }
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
