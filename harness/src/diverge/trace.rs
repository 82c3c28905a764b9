//! One iteration's history, reduced to facts that can be compared with another's.

use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde_json::{Value, json};
use soakloop_reports::model::text::shortened;
use soakloop_reports::model::{Edit, Id, Owner, Phase, Record, Writer};

use crate::cluster::lock;
use crate::judge::{FieldChange, changed_fields, is_timestamp, overlap, owner_ids, stable};
use crate::record::playback::States;

/// Bounds memory. It allows for 100,000 changes of 20 fields each.
const MOST_FACTS: usize = 2_000_000;
/// The most characters of a value that fit a line beside the rest.
const SHOWN: usize = 60;
/// Fields that name or count an object's versions, or that are facts of their own.
const SKIPPED: [&str; 9] = [
    "apiVersion",
    "kind",
    "metadata.name",
    "metadata.generateName",
    "metadata.namespace",
    "metadata.uid",
    "metadata.deletionGracePeriodSeconds",
    "metadata.ownerReferences",
    r#"metadata.annotations["kubectl.kubernetes.io/last-applied-configuration"]"#,
];

pub type Time = DateTime<Utc>;

/// The state of the owner when a reference to it was written. This is compared in place of the uid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OwnerState {
    Live,
    /// The owner was being deleted or was gone, and nothing took its name.
    Dying,
    /// The owner's name belongs, or came to belong, to another incarnation.
    WrongUid,
    Dropped,
}

#[derive(Clone, Debug)]
pub enum FactKind {
    Created,
    DeletionRequested,
    Removed,
    Owner(Box<(Owner, OwnerState)>),
    /// `value` is a hash, and `shown` is absent if the field was removed.
    Field {
        path: Arc<str>,
        value: u64,
        shown: Option<Arc<str>>,
    },
}

pub struct Change {
    pub at: Time,
    pub phase: Phase,
    pub id: Arc<Id>,
    pub writer: Option<Writer>,
    pub creates: bool,
}

/// One of the things that a change did.
pub struct Fact {
    pub change: Arc<Change>,
    pub what: FactKind,
}

impl Fact {
    /// Whether it only reports on other changes, or is Kubernetes' own response to them.
    pub fn is_incidental(&self) -> bool {
        self.is_built_in()
            || matches!(&self.what, FactKind::Field { path, .. } if path.starts_with("status"))
    }

    pub fn is_built_in(&self) -> bool {
        self.change.writer.as_ref().is_some_and(|writer| writer.built_in)
    }

    pub fn is_field(&self) -> bool {
        matches!(self.what, FactKind::Field { .. })
    }
}

/// A period in which changes may have been missed. An absent part means all.
pub struct Gap {
    pub source: Option<String>,
    pub kind: Option<String>,
    pub reason: String,
}

#[derive(Default)]
pub struct Trace {
    pub number: u64,
    /// In the order of their times.
    pub facts: Vec<Fact>,
    pub phases: Vec<(Phase, Time)>,
    pub gaps: Vec<Gap>,
    /// Each dependent with its owner.
    pub ownership: BTreeSet<(Id, Id)>,
}

/// Builds a trace, record by record.
#[derive(Default)]
pub struct TraceBuilder {
    trace: Trace,
    /// Whether to mask what looks random in values, because too few iterations passed to show what varies.
    masks: bool,
    states: States,
    latest: HashMap<Arc<Id>, Time>,
    /// The uids that each name has had, in order.
    incarnations: HashMap<Id, Vec<String>>,
    /// When each uid's deletion began.
    ends: HashMap<String, Time>,
    /// Each path as it was met, and without its random parts.
    paths: HashMap<String, Arc<str>>,
}

impl TraceBuilder {
    pub fn new(number: u64, masks: bool) -> Self {
        Self { trace: Trace { number, ..Trace::default() }, masks, ..Self::default() }
    }

    pub fn play(&mut self, record: &Record) {
        match record {
            Record::Phase { at, phase } => self.trace.phases.push((*phase, *at)),
            Record::Gap { source, kind, reason, .. } => self.trace.gaps.push(Gap {
                source: source.clone(),
                kind: kind.clone(),
                reason: reason.clone(),
            }),
            Record::Kind { .. } => {}
            Record::Before { id, .. } | Record::Change { id, .. } if is_never_a_cause(id) => {}
            Record::Before { .. } | Record::Change { .. }
                if self.trace.facts.len() >= MOST_FACTS => {}
            Record::Before { id, object } => {
                self.states.play(record);
                self.note_incarnation(id, object);
                let owners = owners(object);
                self.trace.ownership.extend(owners.iter().flat_map(|owner| ownership(id, owner)));
            }
            Record::Change { at, phase, id, uid, writer, edit } => {
                let kinds = self.facts_of(record, id, edit);
                // A request may arrive before one that is committed ahead of it.
                let id = Arc::new(id.clone());
                let latest = self.latest.entry(id.clone()).or_insert(*at);
                *latest = *at.max(latest);
                let ends = |what: &FactKind| {
                    matches!(what, FactKind::DeletionRequested | FactKind::Removed)
                };
                if let Some(uid) = uid.as_ref().filter(|_| kinds.iter().any(ends)) {
                    self.ends.entry(uid.clone()).or_insert(*latest);
                }
                let (writer, creates) = (writer.clone(), matches!(edit, Edit::Create(_)));
                let change = Arc::new(Change { at: *latest, phase: *phase, id, writer, creates });
                let facts = kinds.into_iter().map(|what| Fact { change: change.clone(), what });
                self.trace.facts.extend(facts);
            }
        }
    }

    pub fn finish(mut self) -> Trace {
        let mut facts = std::mem::take(&mut self.trace.facts);
        if facts.len() >= MOST_FACTS {
            let reason = "the history is too long, and only its beginning is compared".to_owned();
            self.trace.gaps.push(Gap { source: None, kind: None, reason });
        }
        // Kinds are recorded by separate watches, so what became of an owner is only known at the end.
        for Fact { change, what } in &mut facts {
            let FactKind::Owner(reference) = what else { continue };
            self.trace.ownership.extend(ownership(&change.id, &reference.0));
            if reference.1 == OwnerState::Live {
                reference.1 = self.owner_state(change, &reference.0);
            }
        }
        facts.sort_by_key(|fact| fact.change.at);
        Trace { facts, ..self.trace }
    }

    fn owner_state(&self, change: &Change, owner: &Owner) -> OwnerState {
        // An owner that has no history is older than the iteration, and unchanged.
        let Some(uids) = owner_ids(&change.id, owner).find_map(|id| self.incarnations.get(&id))
        else {
            return OwnerState::Live;
        };
        match self.ends.get(&owner.uid) {
            Some(end) if *end > change.at => OwnerState::Live,
            _ if uids.last() != Some(&owner.uid) => OwnerState::WrongUid,
            Some(_) => OwnerState::Dying,
            None => OwnerState::Live,
        }
    }

    fn note_incarnation(&mut self, id: &Id, object: &Value) {
        let uid = object["metadata"]["uid"].as_str().unwrap_or_default();
        self.incarnations.entry(id.clone()).or_default().push(uid.to_owned());
    }

    fn facts_of(&mut self, record: &Record, id: &Id, edit: &Edit) -> Vec<FactKind> {
        let before = self.states.play(record);
        let (mut kinds, before) = match (edit, before) {
            (Edit::Delete, _) => return vec![FactKind::Removed],
            (Edit::Create(object), _) => {
                self.note_incarnation(id, object);
                (vec![FactKind::Created], json!({}))
            }
            (Edit::Update(_), Some(before)) => (Vec::new(), before),
            (Edit::Update(_), None) => return Vec::new(),
        };
        let Some(after) = self.states.get(id) else { return kinds };
        let is_deleting = |object: &Value| object["metadata"]["deletionTimestamp"].is_string();
        if is_deleting(after) && !is_deleting(&before) {
            kinds.push(FactKind::DeletionRequested);
        }
        kinds.extend(owner_changes(&owners(&before), &owners(after)));
        // A Lease holds nothing but heartbeats and the names of processes.
        if !id.is("coordination.k8s.io", "Lease") {
            let fields = changed_fields(&before, after).into_iter().flat_map(leaves);
            kinds.extend(fields.filter(|leaf| !is_noise(leaf)).map(|leaf| self.field(leaf)));
        }
        kinds
    }

    fn field(&mut self, leaf: FieldChange) -> FactKind {
        let path = self.paths.entry(leaf.field).or_insert_with_key(|path| stable(path).into());
        let text = leaf.after.map(|value| value.to_string());
        let value = if self.masks { hash(text.as_deref().map(stable)) } else { hash(&text) };
        let shown = text.map(|text| shortened(&text, SHOWN).as_ref().into());
        FactKind::Field { path: path.clone(), value, shown }
    }
}

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Events and the lock of a freeze follow from what went wrong, and never lead to it.
fn is_never_a_cause(id: &Id) -> bool {
    lock::is_lock(id) || id.is("", "Event") || id.is("events.k8s.io", "Event")
}

fn owners(object: &Value) -> Vec<Owner> {
    serde_json::from_value(object["metadata"]["ownerReferences"].clone()).unwrap_or_default()
}

fn ownership(id: &Id, owner: &Owner) -> impl Iterator<Item = (Id, Id)> {
    owner_ids(id, owner).map(|owner| (id.clone(), owner))
}

fn owner_changes(before: &[Owner], after: &[Owner]) -> Vec<FactKind> {
    let is_same_name = |a: &Owner, b: &Owner| a.kind == b.kind && a.name == b.name;
    let added = after.iter().filter(|new| !before.iter().any(|old| old.uid == new.uid));
    let dropped = before.iter().filter(|old| !after.iter().any(|new| is_same_name(old, new)));
    let fact = |state| move |owner: &Owner| FactKind::Owner(Box::new((owner.clone(), state)));
    added.map(fact(OwnerState::Live)).chain(dropped.map(fact(OwnerState::Dropped))).collect()
}

/// Takes a new list item apart, so that the time in a condition does not hide its status.
fn leaves(change: FieldChange) -> Vec<FieldChange> {
    let Some(item) = change.after.as_ref().filter(|after| after.is_object()) else {
        return vec![change];
    };
    let below = |inner: FieldChange| {
        let dot = if inner.field.starts_with('[') { "" } else { "." };
        FieldChange { field: format!("{}{dot}{}", change.field, inner.field), ..inner }
    };
    changed_fields(&json!({}), item).into_iter().map(below).flat_map(leaves).collect()
}

fn is_noise(leaf: &FieldChange) -> bool {
    let value = leaf.after.as_ref().or(leaf.before.as_ref());
    value.and_then(Value::as_str).is_some_and(is_timestamp)
        || leaf.field.ends_with("observedGeneration")
        || SKIPPED.iter().any(|skipped| overlap(skipped, &leaf.field))
}
