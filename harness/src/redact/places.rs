//! Where in a JSON document a value stands. That decides whether it may be replaced: names and ids
//! tie objects and journal lines together, and a user name in a Secret often equals one.

/// What a JSON document is. Each item of an array at the top is one such document.
#[derive(Clone, Copy, Debug)]
pub enum Document {
    /// A Kubernetes object, or a list of them.
    Object,
    JournalEvent,
    Finding,
    HistoryLine,
    AuditLine,
    /// The API server's table of one kind.
    Table,
    /// A bundle's list of what it lacks.
    Manifest,
    /// Nothing is known of its fields, so any of them may hold a secret.
    Other,
}

impl From<Document> for Place {
    fn from(document: Document) -> Self {
        match document {
            Document::Object => Self::Object,
            Document::JournalEvent => Self::Journal,
            Document::Finding => Self::Finding,
            Document::HistoryLine => Self::History,
            Document::AuditLine => Self::Audit,
            Document::Table => Self::Table,
            Document::Manifest => Self::Prose,
            Document::Other => Self::Free,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// Anything here may be a secret.
    Free,
    /// Nothing here is replaced.
    Fixed,
    /// A key such as `token` is no sign of a credential here, because selectors must go on matching.
    Labels,
    /// soakloop's own sentences.
    Prose,
    /// The path of a field.
    Keys,
    Object,
    Metadata,
    /// A pod's spec or status, or what may hold one.
    Body,
    /// Anywhere else in a spec or a status.
    Spec,
    /// What names another object, or a volume.
    Reference,
    Container,
    Condition,
    Journal,
    Finding,
    History,
    Edit,
    Patch,
    Audit,
    Table,
    Row,
}

/// The fields of built-in kinds that hold another object's name.
const NAMING: [&str; 14] = [
    "namespace",
    "claimName",
    "ingressClassName",
    "nodeName",
    "nominatedNodeName",
    "priorityClassName",
    "runtimeClassName",
    "schedulerName",
    "secretName",
    "serviceAccount",
    "serviceAccountName",
    "serviceName",
    "storageClassName",
    "volumeName",
];

/// Those that hold references, beside any whose name ends in `Ref`.
const REFERRING: [&str; 8] = [
    "configMap",
    "imagePullSecrets",
    "secret",
    "secrets",
    "service",
    "subjects",
    "volumeMounts",
    "volumes",
];

impl Place {
    /// The place of a field. The items of a list have the place of the list.
    pub fn below(self, key: &str) -> Self {
        use Place::*;
        match (self, key) {
            (Fixed, _)
            | (Object, "apiVersion" | "kind" | "type" | "involvedObject" | "regarding")
            | (Metadata, "name" | "generateName" | "namespace" | "uid" | "resourceVersion")
            | (Metadata, "creationTimestamp" | "deletionTimestamp")
            | (Metadata, "ownerReferences" | "managedFields")
            | (Labels, "kubernetes.io/metadata.name")
            | (Reference, "name" | "kind" | "apiGroup" | "apiVersion" | "uid")
            | (Container, "name")
            | (Condition, "type" | "status")
            | (Journal, "event" | "at" | "run" | "scenario" | "version" | "path")
            | (Journal, "shard" | "gauges" | "locked" | "locking" | "workloads")
            | (Journal, "variants" | "added" | "removed" | "file" | "patterns")
            | (Prose, "at")
            | (Journal | Finding, "phase" | "step" | "outcome" | "variant")
            | (Finding, "type" | "action" | "evidence" | "source" | "group" | "kind")
            | (Finding, "namespace" | "uid" | "writer" | "held_up" | "also")
            // These three have a rule of their own.
            | (Finding, "name" | "signature" | "allow")
            | (Table, "columnDefinitions")
            | (History, "record" | "at" | "phase" | "id" | "uid" | "writer")
            | (History, "source" | "group" | "kind" | "names")
            | (Patch, "op" | "path" | "from")
            | (Audit, "auditID" | "stage" | "verb" | "objectRef")
            | (Audit, "requestReceivedTimestamp" | "stageTimestamp") => Fixed,
            (Object, "items") | (History, "object") | (Edit, "create") => Object,
            (Object, "metadata") => Metadata,
            (Object, "spec" | "status") | (Body, "template" | "jobTemplate" | "spec") => Body,
            (Body, "containers" | "initContainers" | "ephemeralContainers")
            | (Body, "containerStatuses" | "initContainerStatuses") => Container,
            (Body, "conditions") => Condition,
            (Journal, "finding") | (Finding, "folded" | "began_with") => Finding,
            (History, "edit") => Edit,
            (Edit, "update") => Patch,
            (Table, "rows") => Row,
            (Finding, "field") => Keys,
            (Journal | Finding | Prose, _) | (History, "reason") => Prose,
            (_, "labels" | "matchLabels" | "selector" | "nodeSelector") => Labels,
            (Body | Spec | Container | Reference, _) if NAMING.contains(&key) => Fixed,
            (Object | Body | Spec | Container | Reference, _)
                if key.ends_with("Ref") || REFERRING.contains(&key) =>
            {
                Reference
            }
            (Body | Spec | Container | Reference, _) | (Object, "endpoints" | "subsets" | "webhooks") => Spec,
            _ => Free,
        }
    }

    /// The place that a JSON patch's path leads to.
    pub fn at(path: &str) -> Self {
        let keys = path.split('/').skip(1).filter(|key| key.parse::<usize>().is_err());
        keys.fold(Self::Object, Self::below)
    }
}
