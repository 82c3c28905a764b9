//! What an install has made of the world, without how it got there.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};
use soakloop_reports::model::json::{items, text};
use soakloop_reports::model::{FindingType, Gap, Id, Resource, Snapshot};

use super::super::baseline::Deviation;
use super::super::fields::FieldChange;
use super::super::{noise, ownership, routine};

/// Notes of when and where something happened.
const HISTORY: [&str; 2] =
    ["kubectl.kubernetes.io/restartedAt", "volume.kubernetes.io/selected-node"];

/// How a world departs from its own baseline. So those of different clusters can be compared.
#[derive(Clone, Default)]
pub struct Installed {
    pub(super) new: Vec<Arc<Resource>>,
    /// The baseline's resources that have gone.
    pub(super) lost: BTreeMap<Id, Arc<Resource>>,
    /// The baseline's resources that were changed, with how.
    pub(super) changed: BTreeMap<Id, (Arc<Resource>, Vec<FieldChange>)>,
    pub(super) gaps: Vec<Gap>,
    /// Whether the baseline lacked one of those.
    pub has_new_gap: bool,
}

impl Installed {
    pub(in super::super) fn new(deviations: Vec<Deviation>, now: &Snapshot) -> Self {
        let mut installed = Self { gaps: now.gaps.clone(), ..Self::default() };
        for Deviation { type_, resource, change } in deviations {
            let id = resource.id.clone();
            if is_passing(&resource, now) {
                continue;
            } else if let Some(change) = change {
                installed.changed.entry(id).or_insert((resource, Vec::new())).1.push(change);
            } else if type_ != FindingType::Lost {
                installed.new.push(resource);
            } else if !now.resources.contains_key(&id) {
                installed.lost.insert(id, resource);
            }
        }
        installed
    }

    /// Whether something is on its way out.
    pub fn has_deletions(&self) -> bool {
        self.new.iter().any(|it| it.deleting.is_some())
    }
}

/// Whether it is a record of how the install came about, or follows from something that is compared.
fn is_passing(resource: &Resource, now: &Snapshot) -> bool {
    let id = &resource.id;
    let is_derived = match (&*id.group, &*id.kind) {
        // A rollout replaces pods, but these two may be told to leave the old ones.
        ("", "Pod") if outlasts_rollouts(resource) => false,
        ("", "Process" | "Endpoints") | ("discovery.k8s.io", "EndpointSlice") => true,
        ("", "PersistentVolume") => !resource.field(&["spec", "claimRef", "uid"]).is_null(),
        ("", "Secret" | "ConfigMap")
            if resource.field(&["metadata", "labels", "owner"]) == "helm" =>
        {
            true
        }
        ("batch", "Job") if !resource.field(&["spec", "ttlSecondsAfterFinished"]).is_null() => true,
        _ => resource.owners.iter().any(|owner| routine::is_controller_child(owner, id)),
    };
    let is_of_a_hook = || ownership::ancestors(resource, now).any(|it| is_passing_hook(it));
    is_derived || ownership::comes_with_namespace(id) || is_passing_hook(resource) || is_of_a_hook()
}

fn outlasts_rollouts(pod: &Resource) -> bool {
    let is_such = |kind: &str| ["StatefulSet", "DaemonSet"].contains(&kind);
    pod.owners.iter().any(|owner| owner.group() == "apps" && is_such(&owner.kind))
}

/// A hook that runs, or that no install has.
fn is_passing_hook(resource: &Resource) -> bool {
    let hook = resource.field(&["metadata", "annotations", "helm.sh/hook"]);
    let runs = matches!(&*resource.id.kind, "Job" | "Pod");
    hook.as_str().is_some_and(|events| runs || !events.contains("install"))
}

/// The part of a new resource that should not depend on the way to it.
pub(super) fn comparable(resource: &Resource) -> Value {
    let mut value = noise::compared_part(resource);
    if resource.field(&["apiVersion"]).is_null() {
        return value;
    }
    if resource.id.is("", "Pod") && outlasts_rollouts(resource) {
        let image = |it: &Value| json!({"name": it["name"], "image": it["image"]});
        let containers: Value = items(&value["spec"]["containers"]).iter().map(image).collect();
        return json!({"spec": {"containers": containers}});
    }
    let of_this_one =
        ["name", "namespace", "uid", "creationTimestamp", "deletionGracePeriodSeconds"];
    noise::remove(&mut value, "/metadata", &of_this_one);
    for annotations in ["/metadata/annotations", "/spec/template/metadata/annotations"] {
        noise::remove(&mut value, annotations, &HISTORY);
    }
    for position in 0..resource.owners.len() {
        noise::remove(&mut value, &format!("/metadata/ownerReferences/{position}"), &["uid"]);
    }
    if resource.id.is("", "Service") && text(&value["spec"]["clusterIP"]) != "None" {
        noise::remove(&mut value, "/spec", &["clusterIP", "clusterIPs"]);
    } else if resource.id.is("", "PersistentVolumeClaim") {
        noise::remove(&mut value, "/spec", &["volumeName"]);
    }
    value
}
