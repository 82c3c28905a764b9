//! Things that exist in the observed world, whichever source they come from.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Lines, json};

/// The group and kind of a Namespace, and of the Project that mirrors one on OpenShift.
pub const NAMESPACES: [(&str, &str); 2] = [("", "Namespace"), ("project.openshift.io", "Project")];

/// Names a resource across its incarnations.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Id {
    /// The cluster, or other source, that holds it.
    pub source: Arc<str>,
    /// Its API group; empty for the core group and outside Kubernetes.
    pub group: Arc<str>,
    /// Its kind, such as `DaemonSet`.
    pub kind: Arc<str>,
    /// Its namespace, if its kind has them.
    pub namespace: Option<Arc<str>>,
    /// Its name.
    pub name: Arc<str>,
}

impl Id {
    /// Builds an id from its parts.
    pub fn new(source: &str, group: &str, kind: &str, namespace: Option<&str>, name: &str) -> Self {
        Self {
            source: source.into(),
            group: group.into(),
            kind: kind.into(),
            namespace: namespace.map(Into::into),
            name: name.into(),
        }
    }

    /// Whether this is a resource of the given group and kind.
    pub fn is(&self, group: &str, kind: &str) -> bool {
        &*self.kind == kind && &*self.group == group
    }

    /// Whether its name is that of a namespace.
    pub fn is_namespace(&self) -> bool {
        NAMESPACES.contains(&(&self.group, &self.kind))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

/// A reference from a resource to one that it belongs to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    /// The owner's group and version, such as `apps/v1`.
    pub api_version: String,
    /// The owner's kind.
    pub kind: String,
    /// The owner's name.
    pub name: String,
    /// The incarnation that is meant.
    pub uid: String,
    /// Whether the owner manages the resource.
    pub controller: Option<bool>,
    /// Whether a foreground deletion of the owner waits for the resource.
    pub block_owner_deletion: Option<bool>,
}

impl Owner {
    /// The owner's API group.
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }
}

/// One state of one thing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resource {
    /// Which thing.
    pub id: Id,
    /// Which incarnation of it, where the source can tell them apart.
    pub uid: Option<String>,
    /// Differs whenever the body does, where the source keeps versions.
    pub version: Option<String>,
    /// When it was made.
    pub created: Option<DateTime<Utc>>,
    /// Set once its deletion has begun: the time by which it should be gone.
    pub deleting: Option<DateTime<Utc>>,
    /// What it belongs to.
    pub owners: Vec<Owner>,
    /// What must let go before it can be removed.
    pub finalizers: Vec<String>,
    /// Its content. Kept as JSON text, which takes a tenth of the memory of a parsed tree.
    pub body: Box<RawValue>,
}

impl Resource {
    /// A resource that has nothing but a name and content.
    pub fn plain(id: Id, body: &Value) -> Self {
        Self {
            id,
            uid: None,
            version: None,
            created: None,
            deleting: None,
            owners: Vec::new(),
            finalizers: Vec::new(),
            body: serde_json::value::to_raw_value(body).unwrap_or_default(),
        }
    }

    /// Parses the body.
    pub fn value(&self) -> Value {
        json::parse(&self.body)
    }

    /// Parses one field of the body, which is much cheaper than all of a large one.
    pub fn field(&self, keys: &[&str]) -> Value {
        json::parse_at(&self.body, keys)
    }
}

/// A part of the world that could not be read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    /// The source.
    pub source: String,
    /// The API group; absent if the whole source is unreadable.
    pub group: Option<String>,
    /// The kind; absent if the whole group is unreadable.
    pub kind: Option<String>,
    /// The namespace; absent if the kind is unreadable everywhere.
    pub namespace: Option<String>,
    /// The namespaces that could be read all the same.
    #[serde(default)]
    pub except: BTreeSet<String>,
    /// What went wrong.
    pub reason: String,
}

impl Gap {
    /// A source of which nothing could be read.
    pub fn whole(source: &str, reason: String) -> Self {
        let (group, kind, namespace, except) = Default::default();
        Self { source: source.to_owned(), group, kind, namespace, except, reason }
    }

    /// Whether the state of `id` is hidden by this gap.
    pub fn hides(&self, id: &Id) -> bool {
        *self.source == *id.source
            && self.group.as_deref().is_none_or(|group| *group == *id.group)
            && self.kind.as_deref().is_none_or(|kind| *kind == *id.kind)
            && (self.namespace.is_none() || self.namespace.as_deref() == id.namespace.as_deref())
            && id.namespace.as_deref().is_none_or(|namespace| !self.except.contains(namespace))
    }

    /// What both gaps hide, if anything, with the reason of this one.
    pub fn overlap(&self, other: &Self) -> Option<Self> {
        let narrower = |a: &Option<String>, b: &Option<String>| {
            (a.is_none() || b.is_none() || a == b).then(|| a.clone().or_else(|| b.clone()))
        };
        let both = Self {
            group: narrower(&self.group, &other.group)?,
            kind: narrower(&self.kind, &other.kind)?,
            namespace: narrower(&self.namespace, &other.namespace)?,
            except: &self.except | &other.except,
            ..self.clone()
        };
        (self.source == other.source).then_some(both)
    }

    /// Whether both gaps hide the same things, for whatever reason.
    pub fn same_place(&self, other: &Self) -> bool {
        (&self.source, &self.group, &self.kind, &self.namespace)
            == (&other.source, &other.group, &other.kind, &other.namespace)
    }
}

/// The observed world at one moment.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// What was seen.
    pub resources: BTreeMap<Id, Arc<Resource>>,
    /// What each probe printed, by its name. There may be too many lines to make each a resource.
    pub lines: BTreeMap<String, Lines>,
    /// What could not be seen.
    pub gaps: Vec<Gap>,
}

impl Snapshot {
    /// Adds a resource, replacing any other of its id.
    pub fn insert(&mut self, resource: Arc<Resource>) {
        self.resources.insert(resource.id.clone(), resource);
    }

    /// The resources of one kind.
    pub fn of_kind<'a>(
        &'a self,
        source: &str,
        group: &str,
        kind: &str,
    ) -> impl Iterator<Item = &'a Arc<Resource>> + use<'a> {
        let first = Id::new(source, group, kind, None, "");
        let from_first = self.resources.range(first.clone()..).map(|(_, resource)| resource);
        from_first.take_while(move |it| {
            it.id.source == first.source && it.id.is(&first.group, &first.kind)
        })
    }

    /// Whether the state of `id` is unknown.
    pub fn hides(&self, id: &Id) -> bool {
        self.gaps.iter().any(|gap| gap.hides(id))
    }
}
