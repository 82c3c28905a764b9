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
    Object,
    Metadata,
    /// A pod's spec or status, or what may hold one.
    Body,
    Container,
    Condition,
    Journal,
    Finding,
    History,
    Edit,
    Patch,
    Audit,
}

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
            | (Container, "name")
            | (Condition, "type" | "status")
            | (Journal, "event" | "at" | "run" | "scenario" | "version" | "path")
            | (Journal | Finding, "phase" | "step" | "outcome")
            | (Finding, "type" | "action" | "evidence" | "source" | "group" | "kind")
            | (Finding, "namespace" | "uid")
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
            (Journal, "finding") | (Finding, "folded") => Finding,
            (History, "edit") => Edit,
            (Edit, "update") => Patch,
            (_, "labels" | "matchLabels" | "selector" | "nodeSelector") => Labels,
            _ => Free,
        }
    }

    /// The place that a JSON patch's path leads to.
    pub fn at(path: &str) -> Self {
        let keys = path.split('/').skip(1).filter(|key| key.parse::<usize>().is_err());
        keys.fold(Self::Object, Self::below)
    }
}
