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

/// How an owner reference stood to its owner when it was written. This replaces the uid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tie {
    Live,
    /// The owner was being deleted or was gone, and nothing took its name.
    Dying,
    /// The owner's name belongs, or came to belong, to another incarnation.
    WrongUid,
    Dropped,
}

#[derive(Clone, Debug)]
pub enum What {
    Created,
    DeletionRequested,
    Removed,
    Owner(Box<(Owner, Tie)>),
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
    pub what: What,
}

/// A stretch in which changes may have been missed. An absent part means all.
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
    pub ties: BTreeSet<(Id, Id)>,
}

/// Builds a trace, record by record.
#[derive(Default)]
pub struct Tracer {
    trace: Trace,
    /// Whether to mask what looks random in values, for want of iterations that show what varies.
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

impl Tracer {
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
            Record::Before { id, .. } | Record::Change { id, .. } if is_commentary(id) => {}
            _ if self.trace.facts.len() >= MOST_FACTS => {}
            Record::Before { id, object } => {
                self.states.play(record);
                self.meet(id, object);
                self.trace.ties.extend(owners(object).iter().flat_map(|owner| ties(id, owner)));
            }
            Record::Change { at, phase, id, uid, writer, edit } => {
                let whats = self.whats(record, id, edit);
                // A request may arrive before one that is committed ahead of it.
                let id = Arc::new(id.clone());
                let latest = self.latest.entry(id.clone()).or_insert(*at);
                *latest = *at.max(latest);
                let ends = |what: &What| matches!(what, What::DeletionRequested | What::Removed);
                if let Some(uid) = uid.as_ref().filter(|_| whats.iter().any(ends)) {
                    self.ends.entry(uid.clone()).or_insert(*latest);
                }
                let (writer, creates) = (writer.clone(), matches!(edit, Edit::Create(_)));
                let change = Arc::new(Change { at: *latest, phase: *phase, id, writer, creates });
                let facts = whats.into_iter().map(|what| Fact { change: change.clone(), what });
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
        // Kinds are recorded by separate watches, so an owner's fate is only known at the end.
        for Fact { change, what } in &mut facts {
            let What::Owner(reference) = what else { continue };
            self.trace.ties.extend(ties(&change.id, &reference.0));
            if reference.1 == Tie::Live {
                reference.1 = self.tie(change, &reference.0);
            }
        }
        facts.sort_by_key(|fact| fact.change.at);
        Trace { facts, ..self.trace }
    }

    fn tie(&self, change: &Change, owner: &Owner) -> Tie {
        // An owner that has no history is older than the iteration, and unchanged.
        let Some(uids) = owner_ids(&change.id, owner).find_map(|id| self.incarnations.get(&id))
        else {
            return Tie::Live;
        };
        match self.ends.get(&owner.uid) {
            Some(end) if *end > change.at => Tie::Live,
            _ if uids.last() != Some(&owner.uid) => Tie::WrongUid,
            Some(_) => Tie::Dying,
            None => Tie::Live,
        }
    }

    fn meet(&mut self, id: &Id, object: &Value) {
        let uid = object["metadata"]["uid"].as_str().unwrap_or_default();
        self.incarnations.entry(id.clone()).or_default().push(uid.to_owned());
    }

    fn whats(&mut self, record: &Record, id: &Id, edit: &Edit) -> Vec<What> {
        let before = self.states.play(record);
        let (mut whats, before) = match (edit, before) {
            (Edit::Delete, _) => return vec![What::Removed],
            (Edit::Create(object), _) => {
                self.meet(id, object);
                (vec![What::Created], json!({}))
            }
            (Edit::Update(_), Some(before)) => (Vec::new(), before),
            (Edit::Update(_), None) => return Vec::new(),
        };
        let Some(after) = self.states.get(id) else { return whats };
        let is_deleting = |object: &Value| object["metadata"]["deletionTimestamp"].is_string();
        if is_deleting(after) && !is_deleting(&before) {
            whats.push(What::DeletionRequested);
        }
        whats.extend(owner_changes(&owners(&before), &owners(after)));
        // A Lease holds nothing but heartbeats and the names of processes.
        if !id.is("coordination.k8s.io", "Lease") {
            let fields = changed_fields(&before, after).into_iter().flat_map(leaves);
            whats.extend(fields.filter(|leaf| !is_noise(leaf)).map(|leaf| self.field(leaf)));
        }
        whats
    }

    fn field(&mut self, leaf: FieldChange) -> What {
        let path = self.paths.entry(leaf.field).or_insert_with_key(|path| stable(path).into());
        let text = leaf.after.map(|value| value.to_string());
        let value = if self.masks { hash(text.as_deref().map(stable)) } else { hash(&text) };
        let shown = text.map(|text| shortened(&text, SHOWN).as_ref().into());
        What::Field { path: path.clone(), value, shown }
    }
}

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Events and the lock of a freeze follow from what went wrong, and never lead to it.
fn is_commentary(id: &Id) -> bool {
    lock::is_lock(id) || id.is("", "Event") || id.is("events.k8s.io", "Event")
}

fn owners(object: &Value) -> Vec<Owner> {
    serde_json::from_value(object["metadata"]["ownerReferences"].clone()).unwrap_or_default()
}

fn ties(id: &Id, owner: &Owner) -> impl Iterator<Item = (Id, Id)> {
    owner_ids(id, owner).map(|owner| (id.clone(), owner))
}

fn owner_changes(before: &[Owner], after: &[Owner]) -> Vec<What> {
    let added = after.iter().filter(|new| !before.iter().any(|old| old.uid == new.uid));
    let dropped = before
        .iter()
        .filter(|old| !after.iter().any(|new| (&new.kind, &new.name) == (&old.kind, &old.name)));
    let all = added.map(|new| (new, Tie::Live)).chain(dropped.map(|old| (old, Tie::Dropped)));
    all.map(|(owner, tie)| What::Owner(Box::new((owner.clone(), tie)))).collect()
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
