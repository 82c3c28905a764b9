//! Which object of one iteration stands for which of another, and which belongs to which.

use std::collections::{HashMap, HashSet};

use soakloop_reports::model::Id;

use super::trace::{Trace, hash};
use crate::judge::stable;

/// What identifies an object across iterations. Objects with random names may share one.
pub type Subject = u64;

pub struct Subjects {
    of: HashMap<Id, Subject>,
    owners: HashMap<Subject, HashSet<Subject>>,
    /// The findings' subjects, with their owners and dependents.
    near: HashSet<Subject>,
}

impl Subjects {
    /// Each object goes by the most exact form of its name that another iteration has too.
    pub fn new(traces: &[&Trace], found: &[Id]) -> Self {
        let mut unnamed: Vec<HashSet<&Id>> = traces
            .iter()
            .map(|trace| trace.facts.iter().map(|fact| &*fact.change.id).collect())
            .collect();
        let mut of = HashMap::new();
        for level in 0..=KIND_ONLY {
            let mut seen: HashMap<Subject, usize> = HashMap::new();
            for ids in &unnamed {
                for form in ids.iter().map(|id| form(id, level)).collect::<HashSet<_>>() {
                    *seen.entry(form).or_default() += 1;
                }
            }
            for ids in &mut unnamed {
                ids.retain(|id| {
                    let form = form(id, level);
                    let settled = level == KIND_ONLY || seen.get(&form) > Some(&1);
                    of.extend(settled.then(|| ((*id).clone(), form)));
                    !settled
                });
            }
        }
        let mut subjects = Self { of, owners: HashMap::new(), near: HashSet::new() };
        let mut dependents: HashMap<Subject, HashSet<Subject>> = HashMap::new();
        for (dependent, owner) in traces.iter().flat_map(|trace| &trace.ownership) {
            let (dependent, owner) = (subjects.of(dependent), subjects.of(owner));
            subjects.owners.entry(dependent).or_default().insert(owner);
            dependents.entry(owner).or_default().insert(dependent);
        }
        let found: Vec<Subject> = found.iter().map(|id| subjects.of(id)).collect();
        subjects.near = &reach(&found, &subjects.owners) | &reach(&found, &dependents);
        subjects
    }

    pub fn of(&self, id: &Id) -> Subject {
        self.of.get(id).copied().unwrap_or_else(|| form(id, 0))
    }

    pub fn is_near(&self, subject: Subject) -> bool {
        self.near.contains(&subject)
    }

    /// Whether no finding is about an object, so that none is nearer than another.
    pub fn has_no_focus(&self) -> bool {
        self.near.is_empty()
    }

    /// Whether they are the same, or one owns the other.
    pub fn are_related(&self, a: Subject, b: Subject) -> bool {
        let owns = |owner, of| self.owners.get(&of).is_some_and(|all| all.contains(&owner));
        a == b || owns(a, b) || owns(b, a)
    }

    /// The subject, its owners, theirs and so on.
    pub fn with_owners(&self, subject: Subject) -> HashSet<Subject> {
        reach(&[subject], &self.owners)
    }
}

/// The level of `form` at which only the kind is left.
const KIND_ONLY: u8 = 4;

fn form(id: &Id, level: u8) -> Subject {
    let (namespace, name) = (id.namespace.as_deref().unwrap_or_default(), &*id.name);
    let kind = (level, &id.source, &id.group, &id.kind);
    match level {
        0 => hash((kind, namespace, name)),
        1 => hash((kind, stable(namespace), name)),
        2 => hash((kind, stable(namespace), stable(name))),
        3 => hash((kind, stable(name))),
        _ => hash(kind),
    }
}

fn reach(from: &[Subject], edges: &HashMap<Subject, HashSet<Subject>>) -> HashSet<Subject> {
    let (mut reached, mut open) = (HashSet::new(), from.to_vec());
    while let Some(subject) = open.pop() {
        if reached.insert(subject) {
            open.extend(edges.get(&subject).into_iter().flatten());
        }
    }
    reached
}
