//! Which resource belongs to which.

use std::sync::Arc;

use serde_json::Value;
use soakloop_reports::model::{Id, Owner, Resource, Snapshot};

/// Real chains of owners are a handful long. The limit ends a cycle.
pub const MAX_DEPTH: usize = 16;

/// The ids that an owner reference can mean: an object in the same namespace, or a cluster-scoped object.
pub fn owner_ids(of: &Id, owner: &Owner) -> impl Iterator<Item = Id> {
    let id = |namespace| Id::new(&of.source, owner.group(), &owner.kind, namespace, &owner.name);
    of.namespace.as_deref().map(|namespace| id(Some(namespace))).into_iter().chain([id(None)])
}

/// What has the owner's name in `world`, whether or not it is the incarnation that was meant.
pub fn namesake<'a>(of: &Id, owner: &Owner, world: &'a Snapshot) -> Option<&'a Arc<Resource>> {
    owner_ids(of, owner).find_map(|id| world.resources.get(&id))
}

pub fn has_uid_of(owner: &Owner, candidate: &Resource) -> bool {
    candidate.uid.as_deref().unwrap_or_default() == owner.uid
}

/// Whether it names owners and none of them exists.
pub fn is_orphan(resource: &Resource, world: &Snapshot) -> bool {
    let exists = |owner: &Owner| {
        namesake(&resource.id, owner, world).is_some_and(|found| has_uid_of(owner, found))
    };
    !resource.owners.is_empty() && !resource.owners.iter().any(exists)
}

/// What `resource` belongs to: its owners by name, and what the cluster derived it from.
pub fn parents<'a>(
    resource: &'a Resource,
    world: &'a Snapshot,
) -> impl Iterator<Item = &'a Arc<Resource>> {
    let owners = resource.owners.iter().filter_map(|owner| namesake(&resource.id, owner, world));
    owners.chain(origin(resource).and_then(|id| world.resources.get(&id)))
}

/// Its first parent, that one's first parent, and so on.
pub fn ancestors<'a>(
    resource: &'a Resource,
    world: &'a Snapshot,
) -> impl Iterator<Item = &'a Arc<Resource>> {
    std::iter::successors(parents(resource, world).next(), |parent| parents(parent, world).next())
        .take(MAX_DEPTH)
}

pub fn namespace_of(id: &Id) -> Option<Id> {
    Some(Id::new(&id.source, "", "Namespace", None, id.namespace.as_deref()?))
}

/// The group and kind that a CRD defines.
pub fn defined_by(crd: &Resource) -> Option<(String, String)> {
    let is_crd = crd.id.is("apiextensions.k8s.io", "CustomResourceDefinition");
    let text = |keys: &[&str]| is_crd.then(|| crd.field(keys))?.as_str().map(str::to_owned);
    Some((text(&["spec", "group"])?, text(&["spec", "names", "kind"])?))
}

/// The Namespace that an OpenShift Project is another view of.
pub fn mirrored(id: &Id) -> Option<Id> {
    let is_project = id.is_namespace() && !id.group.is_empty();
    is_project.then(|| Id::new(&id.source, "", "Namespace", None, &id.name))
}

/// Whether an API group is one of custom resources.
pub fn is_custom(group: &str) -> bool {
    group.contains('.') && !group.ends_with(".k8s.io")
}

/// Whether every namespace gets this object by itself.
pub fn comes_with_namespace(id: &Id) -> bool {
    match (&*id.group, &*id.kind) {
        ("", "ServiceAccount") => &*id.name == "default",
        ("", "ConfigMap") => ["kube-root-ca.crt", "openshift-service-ca.crt", "istio-ca-root-cert"]
            .contains(&&*id.name),
        _ => false,
    }
}

/// The object from which a controller derives this one without leaving an owner reference.
fn origin(resource: &Resource) -> Option<Id> {
    let id = &resource.id;
    let referenced = |kind, to: &Value| {
        Some(Id::new(&id.source, "", kind, to["namespace"].as_str(), to["name"].as_str()?))
    };
    match (&*id.group, &*id.kind) {
        ("", "Endpoints") => Some(Id { kind: "Service".into(), ..id.clone() }),
        ("", "PersistentVolume") => {
            referenced("PersistentVolumeClaim", &resource.value()["spec"]["claimRef"])
        }
        _ if comes_with_namespace(id) => namespace_of(id),
        _ => mirrored(id),
    }
}
