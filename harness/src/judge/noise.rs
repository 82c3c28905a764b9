//! The fields that change by themselves on a healthy cluster. Whole kinds are rarely ignored: a
//! Node's condition that stays changed, for one, is a real fault.

use chrono::{DateTime, NaiveDateTime};
use serde_json::{Value, json};
use soakloop_reports::model::json::{items, text};
use soakloop_reports::model::{Id, Resource};

use super::fields::{self, FieldChange};
use super::managed::BUILT_IN;
use super::platforms;
use super::routine::SHORT_LIVED;

const KEPT_BY_SERVER: [&str; 4] = ["resourceVersion", "managedFields", "generation", "selfLink"];

/// Annotations that controllers keep for themselves.
const BOOKKEEPING: [&str; 10] = [
    "control-plane.alpha.kubernetes.io/leader",
    "kubectl.kubernetes.io/last-applied-configuration",
    "deployment.kubernetes.io/revision",
    "deployment.kubernetes.io/desired-replicas",
    "deployment.kubernetes.io/max-replicas",
    "deprecated.daemonset.template.generation",
    "endpoints.kubernetes.io/last-change-trigger-time",
    "node.alpha.kubernetes.io/ttl",
    "volumes.kubernetes.io/controller-managed-attach-detach",
    "node.gke.io/last-applied-node-taints",
];

/// ConfigMaps in kube-system that providers rewrite: added CAs, heartbeats, autoscaler status.
const PROVIDER_STATE: [&str; 8] = [
    "extension-apiserver-authentication",
    "kube-apiserver-legacy-service-account-token-tracking",
    "cluster-autoscaler-status",
    "cluster-kubestore",
    "clustermetrics",
    "gke-common-webhook-heartbeat",
    "cp-vpc-resource-controller",
    "overlay-upgrade-data",
];

/// The fields that differ, other than those that change by themselves.
pub fn changes(was: &Resource, is: &Resource) -> Vec<FieldChange> {
    if was.body.get() == is.body.get() {
        return Vec::new();
    }
    let mut found = fields::between(&compared_part(was), &compared_part(is));
    found.retain(|change| {
        // Only the later state shows an autoscaler that had not acted before.
        let is_scaled = change.field == "spec.replicas" && is_autoscaled(is);
        !is_scaled
            && !is_heartbeat(&is.id, change)
            && !platforms::keeps_field(&is.id, &change.field)
    });
    found
}

/// The part of a resource that is expected to be the same after an iteration as before it.
pub fn compared_part(resource: &Resource) -> Value {
    let mut value = resource.value();
    let id = &resource.id;
    if value.get("apiVersion").is_none() {
        return value;
    }
    remove(&mut value, "", &["apiVersion"]);
    remove(&mut value, "/metadata", &KEPT_BY_SERVER);
    remove(&mut value, "/metadata/annotations", &BOOKKEEPING);
    let status =
        value.as_object_mut().and_then(|fields| fields.remove("status")).unwrap_or_default();
    match (&*id.group, &*id.kind) {
        ("coordination.k8s.io", "Lease" | "LeaseCandidate") => remove(&mut value, "", &["spec"]),
        ("discovery.k8s.io", "EndpointSlice") => remove(&mut value, "", &["endpoints", "ports"]),
        ("", "Endpoints") => remove(&mut value, "", &["subsets"]),
        // A pod may be scheduled, and a Job's pod may finish, after the baseline was taken.
        ("", "Pod") => {
            remove(&mut value, "/spec", &["nodeName"]);
            remove(&mut value, "/metadata", &["finalizers", "annotations"]);
        }
        ("apps", "ReplicaSet") if !resource.owners.is_empty() => {
            remove(&mut value, "/spec", &["replicas"])
        }
        ("apps", "Deployment" | "StatefulSet") if is_autoscaled(resource) => {
            remove(&mut value, "/spec", &["replicas"])
        }
        ("apps" | "batch" | "autoscaling" | "policy" | "flowcontrol.apiserver.k8s.io", _)
        | ("", "ResourceQuota" | "ReplicationController") => {}
        ("rbac.authorization.k8s.io", "ClusterRole") if value.get("aggregationRule").is_some() => {
            remove(&mut value, "", &["rules"])
        }
        ("", "ConfigMap") if is_provider_state(id) => return Value::Null,
        kind if SHORT_LIVED.contains(&kind) => return Value::Null,
        ("admissionregistration.k8s.io", _) => drop_provider_selectors(&mut value),
        ("", "Node") => value["status"] = lasting_status(&status, "capacity"),
        _ => value["status"] = lasting_status(&status, "phase"),
    }
    value
}

/// Whether a change only says that something is still alive.
pub fn is_heartbeat(id: &Id, change: &FieldChange) -> bool {
    let is_time = |value: &Option<Value>| {
        value.as_ref().is_some_and(|it| is_timestamp(text(it)) || is_unix_time(&change.field, it))
    };
    let is_time_named =
        id.is("", "ConfigMap") && change.field.strip_prefix("data[\"").is_some_and(is_timestamp);
    (is_time(&change.before) && is_time(&change.after) && !change.field.starts_with("content"))
        || is_time_named
}

/// A size can be as large as a time in seconds or milliseconds, so the field's name has to say so too.
fn is_unix_time(field: &str, value: &Value) -> bool {
    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok());
    let words = ["time", "timestamp", "heartbeat", "epoch", "last", "renew", "renewed", "updated"];
    let spaced = || {
        field
            .chars()
            .flat_map(|c| [c.is_uppercase().then_some(' '), Some(c.to_ascii_lowercase())])
            .flatten()
            .collect::<String>()
    };
    number.is_some_and(|it| (1.5e9..4e9).contains(&it) || (1.5e12..4e12).contains(&it))
        && [spaced(), field.to_lowercase()]
            .join(" ")
            .split(|c: char| !c.is_alphabetic())
            .any(|word| words.contains(&word))
}

pub fn is_timestamp(text: &str) -> bool {
    let begins_with = |format| {
        NaiveDateTime::parse_and_remainder(text, format)
            .is_ok_and(|(_, rest)| rest.len() < 48 && !rest.contains('\n'))
    };
    DateTime::parse_from_rfc3339(text).is_ok()
        || ["%FT%T", "%F %T", "%FT%H-%M-%S", "%F_%H-%M-%S"].into_iter().any(begins_with)
}

fn is_provider_state(id: &Id) -> bool {
    &*id.name == "kube-root-ca.crt"
        || (id.namespace.as_deref() == Some("kube-system") && PROVIDER_STATE.contains(&&*id.name))
}

/// The controller manager, which k3s and MicroK8s bundle, writes a workload's scale only for a HorizontalPodAutoscaler.
fn is_autoscaled(resource: &Resource) -> bool {
    let managers = resource.field(&["metadata", "managedFields"]);
    items(&managers)
        .iter()
        .any(|entry| entry["subresource"] == "scale" && BUILT_IN.contains(&text(&entry["manager"])))
}

/// AKS and GKE edit every webhook so that it skips their own namespaces.
fn drop_provider_selectors(configuration: &mut Value) {
    let is_providers = |expression: &Value| {
        let key = text(&expression["key"]);
        let is_system =
            |name| ["kube-", "gke-"].iter().any(|prefix| text(name).starts_with(prefix));
        let skips_system = key == "kubernetes.io/metadata.name"
            && expression["values"].as_array().is_some_and(|names| names.iter().all(is_system));
        expression["operator"] != "In"
            && (key == "control-plane" || key.starts_with("kubernetes.azure.com/") || skips_system)
    };
    let Some(Value::Array(webhooks)) = configuration.get_mut("webhooks") else { return };
    for webhook in webhooks {
        if let Some(Value::Array(all)) = webhook.pointer_mut("/namespaceSelector/matchExpressions")
        {
            all.retain(|expression| !is_providers(expression));
        }
    }
}

/// The conditions without their times and messages, and one more field.
fn lasting_status(status: &Value, field: &str) -> Value {
    let bare =
        |condition: &Value| json!({"type": condition["type"], "status": condition["status"]});
    let conditions = items(&status["conditions"]).iter().map(bare).collect();
    Value::from_iter([("conditions", conditions), (field, status[field].clone())])
}

pub fn remove(value: &mut Value, parent: &str, keys: &[&str]) {
    if let Some(Value::Object(fields)) = value.pointer_mut(parent) {
        fields.retain(|key, _| !keys.contains(&key.as_str()));
    }
}
