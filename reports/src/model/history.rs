//! The lines of an iteration's recorded history.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::keywords::keywords;
use super::{Id, Phase};

keywords! {
    /// Where the name of a writer comes from.
    Evidence {
        /// The API server's record of the request.
        Audit = "audit log",
        /// The object's own list of who set which field.
        ManagedFields = "managedFields",
    }
}

/// Who made a change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Writer {
    /// The field manager, service account or program.
    pub name: String,
    /// How that is known.
    pub evidence: Evidence,
    /// Whether it is a part of Kubernetes itself, such as the garbage collector.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub built_in: bool,
}

impl Writer {
    /// The name to show, also for a change whose writer is not known.
    pub fn name_of(writer: Option<&Self>) -> &str {
        writer.map_or("an unknown writer", |writer| &writer.name)
    }
}

/// What a change did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Edit {
    /// It made this object.
    Create(Value),
    /// It applied this JSON patch.
    Update(Value),
    /// It removed the object.
    Delete,
}

/// One line of `history.jsonl`. Each object's lines are in order. Objects carry no managed fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "record", rename_all = "lowercase")]
pub enum Record {
    /// A phase began.
    Phase {
        /// When.
        at: DateTime<Utc>,
        /// Which.
        phase: Phase,
    },
    /// Comes before the first line about an object of this kind.
    Kind {
        /// The cluster.
        source: String,
        /// The API group.
        group: String,
        /// The kind.
        kind: String,
        /// Its plural, singular and short names.
        names: Vec<String>,
    },
    /// Comes before the first change to an object that is older than the iteration.
    Before {
        /// Which object.
        id: Id,
        /// Its state when the iteration began.
        object: Value,
    },
    /// An object changed.
    Change {
        /// When the request arrived or, with no audit log, when the change was seen.
        at: DateTime<Utc>,
        /// The phase at that time.
        phase: Phase,
        /// Which object.
        id: Id,
        /// Which incarnation.
        uid: Option<String>,
        /// Absent if there is no evidence.
        writer: Option<Writer>,
        /// What happened to it.
        edit: Edit,
    },
    /// Changes before this moment may be missing, or merged into one.
    Gap {
        /// When recording went on.
        at: DateTime<Utc>,
        /// The cluster; absent if all are affected.
        source: Option<String>,
        /// The kind; absent if all are affected.
        kind: Option<String>,
        /// Why.
        reason: String,
    },
}
