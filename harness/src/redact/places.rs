//! Where in a JSON document a value stands. That decides whether it may be replaced: names and ids
//! tie objects and journal lines together, and a user name in a Secret often equals one.

use serde_json::{Map, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// The top, before it is known what sort of document this is.
    Top,
    /// Anything here may be a secret.
    Free,
    /// Nothing here is replaced.
    Fixed,
    /// A key's name says nothing here, so that selectors go on matching.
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
    /// Tells the documents that soakloop writes apart.
    pub fn of(self, fields: &Map<String, Value>) -> Self {
        let has = |key| fields.contains_key(key);
        match self {
            Self::Top if has("apiVersion") || has("metadata") => Self::Object,
            Self::Top if has("event") => Self::Journal,
            Self::Top if has("record") => Self::History,
            Self::Top if has("auditID") => Self::Audit,
            Self::Top if has("signature") => Self::Finding,
            Self::Top => Self::Free,
            place => place,
        }
    }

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
