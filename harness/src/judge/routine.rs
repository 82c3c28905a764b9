//! The objects that come and go by themselves on a healthy cluster. They are told by their owners,
//! rarely by their kind: a leftover Lease or APIService is a real fault.

use std::cell::OnceCell;
use std::collections::HashMap;

use chrono::{DateTime, TimeDelta, Utc};
use soakloop_reports::model::json::{items, text};
use soakloop_reports::model::{FindingType, Id, Owner, Resource, Snapshot};

use super::{ownership, platforms};

/// A node that is older than this and not ready is down, not starting.
const NODE_START: TimeDelta = TimeDelta::minutes(15);

/// Kinds whose objects are made and expire whatever is installed.
pub const SHORT_LIVED: [(&str, &str); 7] = [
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
const CONTROLLER_CHILDREN: [(&str, &[&str]); 9] = [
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

/// The states between which an object appeared, began to terminate or vanished, as `type_` says.
pub struct Comparison<'a> {
    pub type_: FindingType,
    pub original: &'a Snapshot,
    /// The uid that an id has in the working baseline.
    pub in_baseline: &'a dyn Fn(&Id) -> Option<&'a Option<String>>,
    pub now: &'a Snapshot,
    pub pods: &'a PodCounts,
}

/// How many pods each owner, by uid, had at the baseline and has now. They are counted at most once.
#[derive(Default)]
pub struct PodCounts(OnceCell<HashMap<String, [usize; 2]>>);

impl Comparison<'_> {
    /// Whether the cluster did this to `resource` by itself.
    pub fn is_routine(&self, resource: &Resource) -> bool {
        let id = &resource.id;
        let label = |key: &str| !resource.field(&["metadata", "labels", key]).is_null();
        let by_itself = match (&*id.group, &*id.kind) {
            kind if SHORT_LIVED.contains(&kind) => true,
            ("apiregistration.k8s.io", "APIService") => {
                label("kube-aggregator.kubernetes.io/automanaged")
            }
            ("coordination.k8s.io", "Lease") => label("apiserver.kubernetes.io/identity"),
            ("", "Secret") => {
                self.type_ == FindingType::Lost && id.name.starts_with("bootstrap-token-")
            }
            ("batch", "Job") => self.has_expired(resource),
            ("", "Node") => is_cloud_node(resource),
            // A process that has been reported may go on starting others.
            ("", "Process") => ownership::ancestors(resource, self.now)
                .any(|it| (self.in_baseline)(&it.id).is_some()),
            ("", "PersistentVolume") => self.backs_routine_claim(resource),
            _ => platforms::keeps_object(id),
        };
        let in_old_namespace =
            || ownership::namespace_of(id).is_some_and(|it| self.is_still_there(&it));
        by_itself
            || (ownership::comes_with_namespace(id) && in_old_namespace())
            || self.belongs_to_baseline(resource, ownership::MAX_DEPTH)
    }

    /// Whether its claim comes and goes with a pod of the baseline's.
    fn backs_routine_claim(&self, volume: &Resource) -> bool {
        let world = if self.type_ == FindingType::Lost { self.original } else { self.now };
        ownership::parents(volume, world)
            .any(|claim| self.belongs_to_baseline(claim, ownership::MAX_DEPTH))
    }

    /// Whether a Job is going, or has gone, because it has a time to live.
    fn has_expired(&self, job: &Resource) -> bool {
        self.type_ != FindingType::Leftover
            && job.value()["spec"]["ttlSecondsAfterFinished"].is_number()
    }

    /// Whether the baseline's incarnation of `id` is still there, and not being deleted.
    fn is_still_there(&self, id: &Id) -> bool {
        let both = (self.in_baseline)(id).zip(self.now.resources.get(id));
        both.is_some_and(|(uid, is)| *uid == is.uid && is.deleting.is_none())
    }

    fn has_as_many_pods(&self, owner: &Owner) -> bool {
        let count = || {
            let mut counts = HashMap::<_, [usize; 2]>::new();
            for (side, world) in [self.original, self.now].into_iter().enumerate() {
                let pods = world.resources.values().filter(|it| it.id.is("", "Pod"));
                let owners = pods.filter(|pod| pod.deleting.is_none()).flat_map(|pod| &pod.owners);
                owners.for_each(|owner| counts.entry(owner.uid.clone()).or_default()[side] += 1);
            }
            counts
        };
        self.pods.0.get_or_init(count).get(&owner.uid).is_none_or(|[was, is]| was == is)
    }

    /// Whether a controller keeps `resource` for something that belongs to the baseline.
    fn belongs_to_baseline(&self, resource: &Resource, depth: usize) -> bool {
        let (id, Self { original, now, .. }) = (&resource.id, self);
        resource.owners.iter().filter(|_| depth > 0).any(|owner| {
            let is_old = ownership::owner_ids(id, owner).any(|parent| self.is_still_there(&parent));
            if !is_controller_child(owner, id) {
                // Any other controller may replace its pods, but their number must stay the same.
                return is_old && id.is("", "Pod") && self.has_as_many_pods(owner);
            }
            let parent = ownership::namesake(id, owner, now)
                .or_else(|| ownership::namesake(id, owner, original));
            is_old
                || cron_job_of(id, owner).is_some_and(|cron_job| self.is_still_there(&cron_job))
                || parent.is_some_and(|parent| match &*parent.id.kind {
                    "Node" => is_cloud_node(parent),
                    "Job" if self.has_expired(parent) => true,
                    _ => self.belongs_to_baseline(parent, depth - 1),
                })
        })
    }
}

/// Whether Kubernetes, or a network plugin for its pods, keeps such an object for such an owner.
pub fn is_controller_child(owner: &Owner, id: &Id) -> bool {
    let kinds = CONTROLLER_CHILDREN.iter().find(|(parent, _)| *parent == owner.kind);
    kinds.is_some_and(|(_, kinds)| kinds.contains(&&*id.kind))
        || (owner.kind == "Pod" && (!id.group.is_empty() || id.is("", "PersistentVolumeClaim")))
}

/// Whether it is the sort of object that may be created at any time, teardown included.
pub fn may_appear_any_time(resource: &Resource) -> bool {
    let id = &resource.id;
    SHORT_LIVED.contains(&(&*id.group, &*id.kind))
        || platforms::keeps_object(id)
        || ownership::comes_with_namespace(id)
        || id.is("coordination.k8s.io", "Lease")
        || !resource
            .field(&["metadata", "annotations", "pv.kubernetes.io/provisioned-by"])
            .is_null()
        || resource.owners.iter().any(|owner| is_controller_child(owner, id))
        || resource.value()["metadata"]["annotations"].get("helm.sh/hook").is_some()
}

/// Whether it is a new Node that is not ready for pods yet.
pub fn is_starting_node(node: &Resource, now: DateTime<Utc>) -> bool {
    if !node.id.is("", "Node") || node.created.is_none_or(|at| now - at > NODE_START) {
        return false;
    }
    let body = node.value();
    let is_tainted =
        items(&body["spec"]["taints"]).iter().any(|it| it["key"] == "node.kubernetes.io/not-ready");
    let mut conditions = items(&body["status"]["conditions"]).iter();
    conditions.any(|it| {
        it["type"] == "Ready" && (it["status"] == "False" || (it["status"] == "True" && is_tainted))
    })
}

/// Autoscalers and spot markets add and remove these.
fn is_cloud_node(node: &Resource) -> bool {
    let provider = node.field(&["spec", "providerID"]);
    ["aws://", "gce://", "azure://"].iter().any(|cloud| text(&provider).starts_with(cloud))
}

/// A CronJob names its Jobs after itself, so a pod's CronJob is known even after its Job was pruned.
fn cron_job_of(id: &Id, owner: &Owner) -> Option<Id> {
    let (name, minute) = owner.name.rsplit_once('-').filter(|_| owner.kind == "Job")?;
    (minute.len() >= 8 && minute.bytes().all(|digit| digit.is_ascii_digit()))
        .then(|| Id::new(&id.source, "batch", "CronJob", id.namespace.as_deref(), name))
}
