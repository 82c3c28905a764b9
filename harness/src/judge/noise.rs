//! What changes by itself on a healthy cluster. Fields and known owners are ignored, rarely whole
//! kinds: a leftover Lease or APIService, or a Node condition, is a real fault.

use chrono::{DateTime, NaiveDateTime};
use serde_json::{Value, json};
use soakloop_reports::model::{FindingType, Id, Owner, Resource, Snapshot};

use super::baseline::Baseline;
use super::fields::FieldChange;
use super::kin;
use soakloop_reports::model::json::items;

/// Kinds whose objects are made and expire with no installer's doing.
const FLEETING: [(&str, &str); 7] = [
    ("certificates.k8s.io", "CertificateSigningRequest"),
    ("certificates.k8s.io", "PodCertificateRequest"),
    // The API server keeps one for each Service, and repairs the set itself.
    ("networking.k8s.io", "IPAddress"),
    ("k3s.cattle.io", "ETCDSnapshotFile"),
    ("cilium.io", "CiliumIdentity"),
    ("cilium.io", "CiliumEndpointSlice"),
    ("apiserver.openshift.io", "APIRequestCount"),
];

/// What built-in controllers make and replace on behalf of an object: its kind, then theirs.
const OFFSPRING: [(&str, &[&str]); 9] = [
    ("Deployment", &["ReplicaSet"]),
    ("ReplicaSet", &["Pod"]),
    ("ReplicationController", &["Pod"]),
    ("DaemonSet", &["Pod", "ControllerRevision"]),
    ("StatefulSet", &["Pod", "ControllerRevision"]),
    ("CronJob", &["Job"]),
    ("Job", &["Pod"]),
    ("Service", &["EndpointSlice"]),
    ("Node", &["Pod", "Lease", "CSINode", "CiliumNode", "CNINode", "NodeNetworkConfig"]),
];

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

/// Whether `resource` appearing, terminating or vanishing, as `type_` says, is the cluster's own doing.
pub fn comes_and_goes(
    resource: &Resource,
    type_: FindingType,
    baseline: &Baseline,
    now: &Snapshot,
) -> bool {
    let id = &resource.id;
    let label = |key: &str| resource.value()["metadata"]["labels"].get(key).is_some();
    let by_itself = match (&*id.group, &*id.kind) {
        kind if FLEETING.contains(&kind) => true,
        ("apiregistration.k8s.io", "APIService") => {
            label("kube-aggregator.kubernetes.io/automanaged")
        }
        ("coordination.k8s.io", "Lease") => label("apiserver.kubernetes.io/identity"),
        ("", "Secret") => type_ == FindingType::Lost && id.name.starts_with("bootstrap-token-"),
        ("batch", "Job") => {
            type_ != FindingType::Leftover
                && resource.value()["spec"]["ttlSecondsAfterFinished"].is_number()
        }
        ("", "Node") => is_cloud_node(resource),
        // A process that has been reported may go on starting others.
        ("", "Process") => {
            kin::ancestors(resource, now).any(|ancestor| baseline.known(&ancestor.id).is_some())
        }
        _ => false,
    };
    let in_old_namespace =
        || kin::namespace_of(id).is_some_and(|namespace| endures(&namespace, baseline, now));
    by_itself
        || (kin::comes_with_namespace(id) && in_old_namespace())
        || is_offspring(resource, type_, baseline, now, kin::DEEPEST)
}

/// Whether Kubernetes, or a network plugin for its pods, keeps such an object for such an owner.
pub fn is_usual_offspring(owner: &Owner, id: &Id) -> bool {
    OFFSPRING.iter().any(|(parent, kinds)| *parent == owner.kind && kinds.contains(&&*id.kind))
        || (owner.kind == "Pod" && !id.group.is_empty())
}

/// Whether it is the sort of object that may be created at any time, teardown included.
pub fn is_routine(resource: &Resource) -> bool {
    let id = &resource.id;
    FLEETING.contains(&(&*id.group, &*id.kind))
        || kin::comes_with_namespace(id)
        || id.is("coordination.k8s.io", "Lease")
        || resource.owners.iter().any(|owner| is_usual_offspring(owner, id))
        || resource.value()["metadata"]["annotations"].get("helm.sh/hook").is_some()
}

/// Autoscalers and spot markets add and remove these.
fn is_cloud_node(node: &Resource) -> bool {
    let provider = node.value()["spec"]["providerID"].take();
    ["aws://", "gce://", "azure://"]
        .iter()
        .any(|cloud| provider.as_str().is_some_and(|id| id.starts_with(cloud)))
}

/// Whether the baseline's incarnation of `id` is still there, and not being deleted.
fn endures(id: &Id, baseline: &Baseline, now: &Snapshot) -> bool {
    baseline
        .known(id)
        .zip(now.resources.get(id))
        .is_some_and(|(was, is)| was.uid == is.uid && is.deleting.is_none())
}

/// Whether a controller keeps `resource` for something that belongs to the baseline.
fn is_offspring(
    resource: &Resource,
    type_: FindingType,
    baseline: &Baseline,
    now: &Snapshot,
    depth: usize,
) -> bool {
    let id = &resource.id;
    resource.owners.iter().filter(|_| depth > 0).any(|owner| {
        let usual = is_usual_offspring(owner, id);
        let is_old = kin::owner_ids(id, owner).any(|parent| endures(&parent, baseline, now));
        if !usual {
            // Any other controller may replace its pods, but not collect them.
            return is_old
                && id.is("", "Pod")
                && pods_of(owner, now) == pods_of(owner, baseline.original());
        }
        let parent =
            kin::namesake(id, owner, now).or_else(|| kin::namesake(id, owner, baseline.original()));
        is_old
            || is_of_old_cron_job(id, owner, baseline, now)
            || parent.is_some_and(|parent| match &*parent.id.kind {
                "Node" => is_cloud_node(parent),
                "Job"
                    if type_ != FindingType::Leftover
                        && parent.value()["spec"]["ttlSecondsAfterFinished"].is_number() =>
                {
                    true
                }
                _ => is_offspring(parent, type_, baseline, now, depth - 1),
            })
    })
}

/// A CronJob names its Jobs after itself, which still tells whose a pod is when its Job has just been pruned.
fn is_of_old_cron_job(id: &Id, owner: &Owner, baseline: &Baseline, now: &Snapshot) -> bool {
    let scheduled = owner.name.rsplit_once('-').filter(|(_, minute)| {
        owner.kind == "Job"
            && minute.len() >= 8
            && minute.bytes().all(|digit| digit.is_ascii_digit())
    });
    scheduled.is_some_and(|(name, _)| {
        endures(
            &Id::new(&id.source, "batch", "CronJob", id.namespace.as_deref(), name),
            baseline,
            now,
        )
    })
}

fn pods_of(owner: &Owner, world: &Snapshot) -> usize {
    let is_its_pod = |pod: &&std::sync::Arc<Resource>| {
        pod.id.is("", "Pod")
            && pod.deleting.is_none()
            && pod.owners.iter().any(|other| other.uid == owner.uid)
    };
    world.resources.values().filter(is_its_pod).count()
}

/// The part of a resource that is expected to be the same after an iteration as before it.
pub fn essence(resource: &Resource) -> Value {
    let mut value = resource.value();
    let id = &resource.id;
    if value.get("apiVersion").is_none() {
        return value;
    }
    remove(&mut value, "", &["apiVersion"]);
    remove(
        &mut value,
        "/metadata",
        &["resourceVersion", "managedFields", "generation", "selfLink"],
    );
    remove(&mut value, "/metadata/annotations", &BOOKKEEPING);
    let mut status =
        value.as_object_mut().and_then(|fields| fields.remove("status")).unwrap_or_default();
    match (&*id.group, &*id.kind) {
        ("coordination.k8s.io", "Lease" | "LeaseCandidate") => remove(&mut value, "", &["spec"]),
        ("discovery.k8s.io", "EndpointSlice") => remove(&mut value, "", &["endpoints", "ports"]),
        ("", "Endpoints") => remove(&mut value, "", &["subsets"]),
        // Scheduling, and the end of a Job's pod, come late.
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
        kind if FLEETING.contains(&kind) => return Value::Null,
        ("admissionregistration.k8s.io", _) => drop_provider_selectors(&mut value),
        ("", "Node") => {
            value["status"] = json!({"conditions": conditions(&status), "capacity": status.get_mut("capacity").map(Value::take)})
        }
        _ => {
            value["status"] = json!({"conditions": conditions(&status), "phase": status.get_mut("phase").map(Value::take)})
        }
    }
    value
}

/// Whether a change only says that something is still alive.
pub fn is_heartbeat(id: &Id, change: &FieldChange) -> bool {
    let is_time =
        |value: &Option<Value>| value.as_ref().and_then(Value::as_str).is_some_and(is_timestamp);
    let is_time_named =
        id.is("", "ConfigMap") && change.field.strip_prefix("data[\"").is_some_and(is_timestamp);
    (is_time(&change.before) && is_time(&change.after) && !change.field.starts_with("content"))
        || is_time_named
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

/// The controller manager writes a workload's scale only for a HorizontalPodAutoscaler.
fn is_autoscaled(resource: &Resource) -> bool {
    let managers = resource.value()["metadata"]["managedFields"].take();
    items(&managers).iter().any(|entry| {
        entry["subresource"] == "scale" && entry["manager"] == "kube-controller-manager"
    })
}

/// AKS and GKE edit every webhook so that it skips their own namespaces.
fn drop_provider_selectors(configuration: &mut Value) {
    let is_providers = |expression: &Value| {
        let key = expression["key"].as_str().unwrap_or_default();
        let skips_system = key == "kubernetes.io/metadata.name"
            && expression["values"].as_array().is_some_and(|names| {
                names.iter().all(|name| {
                    name.as_str()
                        .is_some_and(|name| name.starts_with("kube-") || name.starts_with("gke-"))
                })
            });
        expression["operator"] != "In"
            && (key == "control-plane" || key.starts_with("kubernetes.azure.com/") || skips_system)
    };
    for webhook in
        configuration.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten()
    {
        if let Some(Value::Array(expressions)) =
            webhook.pointer_mut("/namespaceSelector/matchExpressions")
        {
            expressions.retain(|expression| !is_providers(expression));
        }
    }
}

/// Conditions without their times and messages.
fn conditions(status: &Value) -> Vec<Value> {
    let bare =
        |condition: &Value| json!({"type": condition["type"], "status": condition["status"]});
    items(&status["conditions"]).iter().map(bare).collect()
}

fn remove(value: &mut Value, parent: &str, keys: &[&str]) {
    if let Some(Value::Object(fields)) = value.pointer_mut(parent) {
        fields.retain(|key, _| !keys.contains(&key.as_str()));
    }
}
