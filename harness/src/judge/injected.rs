//! What a baseline workload's new pods have that its old ones did not, though its template does not ask for it.

use serde_json::{Value, json};
use soakloop_reports::model::json::{fields, items, text};
use soakloop_reports::model::{Resource, Snapshot};

use super::fields::{FieldChange, between, overlap};
use super::ownership;

/// Enough old pods to have seen what only some of them have, such as a leader's label.
const MOST_COMPARED: usize = 20;

/// The additions to a new pod, and the images that differ. Each has the first and most telling
/// as `within`, by which they are folded.
pub fn changes(pod: &Resource, original: &Snapshot, now: &Snapshot) -> Vec<FieldChange> {
    let Some(workload) = workload_of(pod, now).filter(|_| pod.deleting.is_none()) else {
        return Vec::new();
    };
    let old_pods = original.of_kind(&pod.id.source, "", "Pod").filter(|old| {
        old.id.namespace == pod.id.namespace
            && workload_of(old, original).is_some_and(|it| it.id == workload.id)
    });
    let new = injectable(&pod.value());
    let mut additions =
        old_pods.take(MOST_COMPARED).map(|old| added(&injectable(&old.value()), &new));
    let mut found = additions.next().unwrap_or_default();
    let template = injectable(&workload.field(&["spec", "template"]));
    for others in additions.chain([added(&template, &new)]) {
        found.retain(|change| others.iter().any(|other| overlap(&other.field, &change.field)));
    }
    found.sort_by_key(|it| {
        (
            it.field.starts_with("metadata"),
            !it.field.to_lowercase().contains("containers["),
            it.field.matches('[').count(),
        )
    });
    let within = found.first().map(|first| first.field.clone());
    found.into_iter().map(|change| FieldChange { within: within.clone(), ..change }).collect()
}

/// The built-in workload that a pod runs for. The pods of other controllers may differ at will.
pub fn workload_of<'a>(pod: &'a Resource, world: &'a Snapshot) -> Option<&'a Resource> {
    let ancestors = ownership::ancestors(pod, world).filter(|_| pod.id.is("", "Pod"));
    ancestors.take_while(|it| &*it.id.group == "apps").last().map(|it| &**it)
}

fn added(old: &Value, new: &Value) -> Vec<FieldChange> {
    let mut found = between(old, new);
    found.retain(|change| change.before.is_none() || change.field.ends_with("].image"));
    found
}

/// The parts of a pod that webhooks add to, without what Kubernetes makes different for each pod.
fn injectable(pod: &Value) -> Value {
    let named = |list: &Value| -> Vec<Value> {
        let is_own = |item: &&Value| !text(&item["name"]).starts_with("kube-api-access-");
        items(list).iter().filter(is_own).cloned().collect()
    };
    let containers = |list: &Value| -> Value {
        let container = |it: &Value| json!({"name": it["name"], "image": it["image"], "env": it["env"], "envFrom": it["envFrom"], "volumeMounts": named(&it["volumeMounts"])});
        items(list).iter().map(container).collect()
    };
    let keys = |map: &Value| -> Value {
        let is_own = |(key, _): &(&String, &Value)| {
            !key.contains("kubernetes.io/") && !key.contains("k8s.io/")
        };
        fields(map).filter(is_own).map(|(key, value)| (key.clone(), value.clone())).collect()
    };
    let (metadata, spec) = (&pod["metadata"], &pod["spec"]);
    json!({
        "metadata": {"labels": keys(&metadata["labels"]), "annotations": keys(&metadata["annotations"])},
        "spec": {
            "containers": containers(&spec["containers"]),
            "initContainers": containers(&spec["initContainers"]),
            "volumes": named(&spec["volumes"]),
            "imagePullSecrets": spec["imagePullSecrets"],
            "nodeSelector": spec["nodeSelector"],
            "runtimeClassName": spec["runtimeClassName"],
        },
    })
}
