//! Follows a deletion that does not finish to what holds it up.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;
use soakloop_reports::model::json::{items, text};
use soakloop_reports::model::{Id, Owner, Resource, Snapshot};

use super::ownership;

/// The conditions in which a namespace says why its deletion does not finish.
const NAMESPACE_FAILURES: [&str; 3] =
    [DISCOVERY_FAILURE, "NamespaceDeletionContentFailure", "NamespaceFinalizersRemaining"];
const DISCOVERY_FAILURE: &str = "NamespaceDeletionDiscoveryFailure";

/// What may hold up a deletion in one world, gathered once for all that is stuck there.
pub struct Blockers<'a> {
    world: &'a Snapshot,
    /// By the id of their namespace, their owners and the claims that they mount.
    dependents: HashMap<Id, Vec<&'a Arc<Resource>>>,
    /// Each with its configuration.
    dead_webhooks: Vec<(&'a Arc<Resource>, Value)>,
}

impl<'a> Blockers<'a> {
    pub fn new(world: &'a Snapshot) -> Self {
        let mut all = Self { world, dependents: HashMap::new(), dead_webhooks: Vec::new() };
        let is_going = |id: &Id| world.resources.get(id).is_some_and(|it| it.deleting.is_some());
        for resource in world.resources.values() {
            let id = &resource.id;
            let owners = resource.owners.iter().flat_map(|owner| ownership::owner_ids(id, owner));
            for above in owners.chain(ownership::namespace_of(id)).chain(claims(resource)) {
                if is_going(&above) {
                    all.dependents.entry(above).or_default().push(resource);
                }
            }
            all.dead_webhooks
                .extend(dead_webhooks(resource, world).into_iter().map(|it| (resource, it)));
        }
        all
    }

    /// From a stuck resource to the root cause, each blocking the one before it.
    pub fn chain(&self, stuck: &'a Arc<Resource>) -> Vec<&'a Arc<Resource>> {
        let mut links = vec![stuck];
        while let Some(last) = links.last().filter(|last| last.deleting.is_some())
            && links.len() < ownership::MAX_DEPTH
            && let Some(next) = self.blocker(last)
            && links.iter().all(|seen| seen.id != next.id)
        {
            links.push(next);
        }
        links
    }

    /// What must go, or be repaired, before `stuck` can.
    fn blocker(&self, stuck: &Resource) -> Option<&'a Arc<Resource>> {
        let (id, world) = (&stuck.id, self.world);
        let is_other = |other: &&Arc<Resource>| other.id.source == id.source && other.id != *id;
        let awaited: Vec<_> = match ownership::defined_by(stuck) {
            Some((group, kind)) => world.of_kind(&id.source, &group, &kind).collect(),
            None => {
                let dependents = self.dependents.get(id).into_iter().flatten().copied();
                dependents.filter(|other| waits_for(stuck, other)).collect()
            }
        };
        // The topmost of several, and one that is itself held rather than one that merely waits its turn.
        let depth = |other| ownership::ancestors(other, world).count();
        let rank =
            |it: &&'a Arc<Resource>| (it.finalizers.is_empty(), depth(it), it.deleting.is_none());
        let undiscoverable = || {
            condition(stuck, DISCOVERY_FAILURE, "True")?;
            let services = world.of_kind(&id.source, "apiregistration.k8s.io", "APIService");
            services.filter(is_other).find(|service| is_dead_api_service(service))
        };
        let webhooks = self.dead_webhooks.iter().filter(|(_, webhook)| intercepts(webhook, id));
        let intercepting = || webhooks.map(|(configuration, _)| *configuration).find(is_other);
        let content = awaited.into_iter().filter(is_other).min_by_key(rank);
        content.or_else(undiscoverable).or_else(intercepting)
    }
}

fn waits_for(stuck: &Resource, other: &Resource) -> bool {
    let id = &stuck.id;
    if id.is("", "Namespace") {
        return other.id.namespace.as_ref() == Some(&id.name);
    }
    if id.is("", "PersistentVolumeClaim") {
        return claims(other).contains(id);
    }
    !stuck.finalizers.is_empty()
        && other.owners.iter().any(|owner| {
            ownership::owner_ids(&other.id, owner).any(|named| named == *id)
                && may_block(stuck, other, owner)
        })
}

/// A finalizer's controller usually waits for children that are terminating or that name it with the wrong uid.
fn may_block(parent: &Resource, child: &Resource, reference: &Owner) -> bool {
    let in_foreground = parent.finalizers.iter().any(|finalizer| finalizer == "foregroundDeletion");
    child.deleting.is_some()
        || !ownership::has_uid_of(reference, parent)
        || (in_foreground && reference.block_owner_deletion == Some(true))
}

/// The claims that a resource mounts, if it is a pod.
pub fn claims(pod: &Resource) -> Vec<Id> {
    let volumes = if pod.id.is("", "Pod") { pod.field(&["spec", "volumes"]) } else { Value::Null };
    let claim = |volume: &Value| {
        let name = volume["persistentVolumeClaim"]["claimName"].as_str()?.into();
        Some(Id { kind: "PersistentVolumeClaim".into(), name, ..pod.id.clone() })
    };
    items(&volumes).iter().filter_map(claim).collect()
}

/// What keeps this one resource from going, or how it blocks others.
pub fn reason(resource: &Resource, world: &Snapshot) -> String {
    let mut reasons = Vec::new();
    match resource.finalizers.as_slice() {
        [] => {}
        [one] => reasons.push(format!("is held by the finalizer {one}")),
        several => reasons.push(format!("is held by the finalizers {}", several.join(", "))),
    }
    let reported =
        |type_| Some(format!("reports {type_}: {}", condition(resource, type_, "True")?));
    reasons.extend(NAMESPACE_FAILURES.into_iter().filter_map(reported));
    reasons.extend(wrong_uid(resource, world));
    reasons.extend(what_it_blocks(resource, world));
    if reasons.is_empty() {
        let body = resource.value();
        let node = body["spec"]["nodeName"].as_str().filter(|_| resource.id.is("", "Pod"));
        reasons.push(match (resource.deleting, node) {
            (Some(_), Some(node)) => format!(
                "is past its grace period, and the kubelet of {node} has not confirmed its end"
            ),
            (Some(_), None) => "is being deleted and has not gone".to_owned(),
            (None, _) => "has not been deleted".to_owned(),
        });
    }
    reasons.join(", and ")
}

/// Describes an owner reference that has the right name and the uid of another incarnation.
pub fn wrong_uid(resource: &Resource, world: &Snapshot) -> Option<String> {
    resource.owners.iter().find_map(|owner| {
        let namesake = ownership::namesake(&resource.id, owner, world)
            .filter(|found| !ownership::has_uid_of(owner, found))?;
        let (id, uid) = (&namesake.id, namesake.uid.as_deref().unwrap_or_default());
        Some(format!(
            "names its owner {id} with the wrong uid {} (that object has {uid})",
            owner.uid
        ))
    })
}

/// What a dead webhook or APIService now stands in the way of.
pub fn what_it_blocks(resource: &Resource, world: &Snapshot) -> Option<String> {
    if is_dead_api_service(resource) {
        let why = condition(resource, "Available", "False").unwrap_or_default();
        return Some(format!(
            "has no working backend ({why}), which blocks the deletion of every namespace"
        ));
    }
    let webhook = dead_webhooks(resource, world).into_iter().next()?;
    let words = |value: &Value| {
        items(value).iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", ")
    };
    let blocked: Vec<String> = items(&webhook["rules"])
        .iter()
        .map(|rule| format!("{} of {}", words(&rule["operations"]), words(&rule["resources"])))
        .collect();
    let service = service_of(&resource.id, &webhook)?;
    Some(format!("fails closed and its {service} is gone, so it now blocks {}", blocked.join("; ")))
}

fn is_dead_api_service(resource: &Resource) -> bool {
    resource.id.is("apiregistration.k8s.io", "APIService")
        && condition(resource, "Available", "False").is_some()
}

/// The webhooks of a configuration that refuse every request because their Service does not exist.
fn dead_webhooks(configuration: &Resource, world: &Snapshot) -> Vec<Value> {
    if &*configuration.id.group != "admissionregistration.k8s.io" {
        return Vec::new();
    }
    let is_gone = |service: Id| !world.resources.contains_key(&service) && !world.hides(&service);
    let is_dead = |webhook: &&Value| {
        webhook["failurePolicy"] != "Ignore"
            && service_of(&configuration.id, webhook).is_some_and(is_gone)
    };
    items(&configuration.value()["webhooks"]).iter().filter(is_dead).cloned().collect()
}

pub fn service_of(configuration: &Id, webhook: &Value) -> Option<Id> {
    let service = &webhook["clientConfig"]["service"];
    let (namespace, name) = (service["namespace"].as_str(), service["name"].as_str()?);
    Some(Id::new(&configuration.source, "", "Service", namespace, name))
}

/// Whether the webhook is asked before a finalizer is removed from `id`, or before it is deleted.
fn intercepts(webhook: &Value, id: &Id) -> bool {
    let kind = id.kind.to_lowercase();
    let stem = kind.trim_end_matches('y');
    let plurals = [format!("{kind}s"), format!("{kind}es"), format!("{stem}ies"), kind];
    let has = |value: &Value, wanted: &dyn Fn(&str) -> bool| {
        items(value).iter().filter_map(Value::as_str).any(|it| it.starts_with('*') || wanted(it))
    };
    items(&webhook["rules"]).iter().any(|rule| {
        has(&rule["operations"], &|verb| verb == "UPDATE" || verb == "DELETE")
            && has(&rule["apiGroups"], &|group| *group == *id.group)
            && has(&rule["resources"], &|plural| plurals.iter().any(|ours| ours == plural))
    })
}

/// The message of a condition, if it has this status.
fn condition(resource: &Resource, type_: &str, status: &str) -> Option<String> {
    let conditions = resource.field(&["status", "conditions"]);
    let found = items(&conditions)
        .iter()
        .find(|condition| condition["type"] == type_ && condition["status"] == status)?;
    Some(text(&found["message"]).to_owned())
}
