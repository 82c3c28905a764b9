//! Follows a deletion that does not finish to what holds it up.

use std::sync::Arc;

use serde_json::Value;
use soakloop_reports::model::{Id, Resource, Snapshot};

use super::kin;
use soakloop_reports::model::json::items;

/// Why a deletion does not finish.
pub struct Chain<'a> {
    /// From the stuck resource to the root cause, each with what keeps it there.
    pub links: Vec<(&'a Arc<Resource>, String)>,
}

impl<'a> Chain<'a> {
    pub fn from(start: &'a Arc<Resource>, world: &'a Snapshot) -> Self {
        let mut links = Vec::new();
        let mut next = Some(start);
        while let Some(resource) = next.filter(|next| {
            links.len() < kin::DEEPEST
                && links.iter().all(|(seen, _): &(&Arc<Resource>, _)| seen.id != next.id)
        }) {
            next = resource.deleting.and_then(|_| blocker(resource, world));
            links.push((resource, reason(resource, world)));
        }
        Self { links }
    }

    /// One line for each link.
    pub fn lines(&self) -> Vec<String> {
        let line = |(position, (resource, why)): (usize, &(&Arc<Resource>, String))| {
            format!("{}{} {why}", if position == 0 { "" } else { "-> " }, resource.id)
        };
        self.links.iter().enumerate().map(line).collect()
    }
}

/// What must go, or be mended, before `stuck` can.
fn blocker<'a>(stuck: &Resource, world: &'a Snapshot) -> Option<&'a Arc<Resource>> {
    let id = &stuck.id;
    let neighbours =
        || world.resources.values().filter(|other| other.id.source == id.source && other.id != *id);
    let defined = kin::defined_by(stuck);
    let waits_for = |other: &&Arc<Resource>| match &defined {
        Some((group, kind)) => other.id.is(group, kind),
        None if id.is("", "Namespace") => other.id.namespace.as_ref() == Some(&id.name),
        None if id.is("", "PersistentVolumeClaim") => {
            other.id.namespace == id.namespace && mounts(other, &id.name)
        }
        None => {
            !stuck.finalizers.is_empty()
                && other.owners.iter().any(|owner| {
                    kin::owner_ids(&other.id, owner).any(|named| named == *id)
                        && may_block(stuck, other, owner)
                })
        }
    };
    // The topmost of several, and one that is itself held rather than one that merely waits its turn.
    let rank = |other: &&Arc<Resource>| {
        (
            other.finalizers.is_empty(),
            kin::ancestors(other, world).count(),
            other.deleting.is_none(),
        )
    };
    let content = neighbours().filter(waits_for).min_by_key(rank);
    let undiscoverable = || {
        condition(stuck, "NamespaceDeletionDiscoveryFailure", "True")
            .and_then(|_| neighbours().find(|other| is_dead_api_service(other)))
    };
    let webhook = |held: &Resource| {
        neighbours().find(|other| {
            dead_webhooks(other, world).iter().any(|webhook| guards(webhook, &held.id))
        })
    };
    content.or_else(undiscoverable).or_else(|| webhook(stuck))
}

/// A finalizer's controller usually waits for children that are terminating or cannot be told for its own.
fn may_block(
    parent: &Resource,
    child: &Resource,
    reference: &soakloop_reports::model::Owner,
) -> bool {
    let in_foreground = parent.finalizers.iter().any(|finalizer| finalizer == "foregroundDeletion");
    child.deleting.is_some()
        || !kin::is_meant(reference, parent)
        || (in_foreground && reference.block_owner_deletion == Some(true))
}

fn mounts(pod: &Resource, claim: &str) -> bool {
    pod.id.is("", "Pod")
        && items(&pod.value()["spec"]["volumes"])
            .iter()
            .any(|volume| volume["persistentVolumeClaim"]["claimName"] == claim)
}

/// What keeps this one resource from going, or makes it a hindrance to others.
fn reason(resource: &Resource, world: &Snapshot) -> String {
    let mut reasons = Vec::new();
    match resource.finalizers.as_slice() {
        [] => {}
        [one] => reasons.push(format!("is held by the finalizer {one}")),
        several => reasons.push(format!("is held by the finalizers {}", several.join(", "))),
    }
    for type_ in [
        "NamespaceDeletionDiscoveryFailure",
        "NamespaceDeletionContentFailure",
        "NamespaceFinalizersRemaining",
    ] {
        reasons.extend(
            condition(resource, type_, "True").map(|message| format!("reports {type_}: {message}")),
        );
    }
    reasons.extend(wrong_uid(resource, world));
    reasons.extend(hindrance(resource, world));
    if reasons.is_empty() {
        let node = resource
            .id
            .is("", "Pod")
            .then(|| resource.value()["spec"]["nodeName"].as_str().map(str::to_owned))
            .flatten();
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
        let namesake = kin::namesake(&resource.id, owner, world)
            .filter(|found| !kin::is_meant(owner, found))?;
        let uid = namesake.uid.as_deref().unwrap_or_default();
        Some(format!(
            "names its owner {} with the wrong uid {} (that object has {uid})",
            namesake.id, owner.uid
        ))
    })
}

/// What a dead webhook or APIService now stands in the way of.
pub fn hindrance(resource: &Resource, world: &Snapshot) -> Option<String> {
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

fn service_of(configuration: &Id, webhook: &Value) -> Option<Id> {
    let service = &webhook["clientConfig"]["service"];
    Some(Id::new(
        &configuration.source,
        "",
        "Service",
        service["namespace"].as_str(),
        service["name"].as_str()?,
    ))
}

/// Whether the webhook is asked before a finalizer is removed from `id`, or before it is deleted.
fn guards(webhook: &Value, id: &Id) -> bool {
    let kind = id.kind.to_lowercase();
    let plurals = [
        format!("{kind}s"),
        format!("{kind}es"),
        format!("{}ies", kind.trim_end_matches('y')),
        kind,
    ];
    let has = |value: &Value, wanted: &dyn Fn(&str) -> bool| {
        items(value)
            .iter()
            .filter_map(Value::as_str)
            .any(|word| word.starts_with('*') || wanted(word))
    };
    items(&webhook["rules"]).iter().any(|rule| {
        has(&rule["operations"], &|verb| verb == "UPDATE" || verb == "DELETE")
            && has(&rule["apiGroups"], &|group| *group == *id.group)
            && has(&rule["resources"], &|plural| plurals.iter().any(|ours| ours == plural))
    })
}

/// The message of a condition, if it has this status.
fn condition(resource: &Resource, type_: &str, status: &str) -> Option<String> {
    let value = resource.value();
    let found = items(&value["status"]["conditions"])
        .iter()
        .find(|condition| condition["type"] == type_ && condition["status"] == status)?;
    Some(found["message"].as_str().unwrap_or_default().to_owned())
}
