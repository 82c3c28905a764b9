//! Groups deviations by their cause.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use soakloop_reports::model::{FindingType, Id, Resource, Snapshot};

use super::baseline::Deviation;
use super::blockers::Blockers;
use super::{injected, ownership};

/// One cause with its consequences.
pub struct Group<'a> {
    pub root: &'a Deviation,
    pub folded: Vec<&'a Deviation>,
    /// The workload whose new pods these are, if the group is about what was injected into them.
    pub workload: Option<&'a Resource>,
    /// What holds up the deletion, if the group began with a stuck one.
    pub chain: Option<Vec<&'a Arc<Resource>>>,
}

impl Group<'_> {
    /// The field that came or went, if the group is several of its subfields.
    pub fn whole_field(&self) -> Option<&str> {
        self.root
            .change
            .as_ref()?
            .within
            .as_deref()
            .filter(|_| !self.folded.is_empty() && self.workload.is_none())
    }
}

/// Folds under owners, CRDs and namespaces, then moves each stuck group to what holds it up.
pub fn fold<'a>(
    deviations: &'a [Deviation],
    now: &'a Snapshot,
    before: &'a Snapshot,
) -> Vec<Group<'a>> {
    let causes = Causes::new(deviations, now, before);
    let blockers = LazyCell::new(|| Blockers::new(now));
    let mut groups: BTreeMap<usize, Group> = BTreeMap::new();
    let mut moved = HashMap::new();
    let tops: Vec<usize> = (0..deviations.len()).map(|position| causes.top(position)).collect();
    for &top in &tops {
        if moved.contains_key(&top) {
            continue;
        }
        let chain = (deviations[top].type_ == FindingType::Stuck)
            .then(|| blockers.chain(&deviations[top].resource));
        let deepest =
            chain.iter().flatten().rev().find_map(|link| causes.whole.get(&link.id).copied());
        // A blocker from another group, such as a dead APIService, is reported with that group.
        let root = deepest
            .map_or(top, |deepest| if tops[deepest] == top { deepest } else { tops[deepest] });
        let key = if tops[root] == top { top } else { root };
        moved.insert(top, key);
        let workload = causes.injected_into(&deviations[root]);
        let empty = Group { root: &deviations[root], folded: Vec::new(), workload, chain: None };
        let group = groups.entry(key).or_insert(empty);
        group.chain = group.chain.take().or(chain);
    }
    for (deviation, top) in deviations.iter().zip(&tops) {
        let group = groups.get_mut(&moved[top]);
        if let Some(group) = group.filter(|group| !std::ptr::eq(group.root, deviation)) {
            group.folded.push(deviation);
        }
    }
    groups.into_values().collect()
}

/// Finds the deviation that each one follows from.
struct Causes<'a> {
    deviations: &'a [Deviation],
    now: &'a Snapshot,
    before: &'a Snapshot,
    /// The positions of the deviations that concern a whole resource.
    whole: HashMap<&'a Id, usize>,
    /// Those among them that are CRDs, by source and by the group and kind that they define.
    definitions: HashMap<(&'a str, String, String), usize>,
    /// The position of the first change of each field that came or went as a whole.
    fields: HashMap<(&'a Id, &'a str), usize>,
}

impl<'a> Causes<'a> {
    fn new(deviations: &'a [Deviation], now: &'a Snapshot, before: &'a Snapshot) -> Self {
        let (mut whole, mut definitions) = (HashMap::new(), HashMap::new());
        for (position, Deviation { resource, change, .. }) in deviations.iter().enumerate() {
            if change.is_none() {
                whole.insert(&resource.id, position);
                if let Some((group, kind)) = ownership::defined_by(resource) {
                    definitions.insert((&*resource.id.source, group, kind), position);
                }
            }
        }
        let mut causes =
            Self { deviations, now, before, whole, definitions, fields: HashMap::new() };
        for (position, deviation) in deviations.iter().enumerate() {
            if let Some(field) = causes.whole_field(deviation) {
                causes.fields.entry(field).or_insert(position);
            }
        }
        causes
    }

    /// Only a pod's additions are changes to something that the baseline did not have.
    fn injected_into(&self, deviation: &'a Deviation) -> Option<&'a Resource> {
        let pod = &deviation.resource;
        let is_new = || self.before.resources.get(&pod.id).is_none_or(|was| was.uid != pod.uid);
        (deviation.change.is_some() && is_new()).then(|| injected::workload_of(pod, self.now))?
    }

    fn whole_field(&self, deviation: &'a Deviation) -> Option<(&'a Id, &'a str)> {
        let within = deviation.change.as_ref()?.within.as_deref()?;
        Some((&self.injected_into(deviation).unwrap_or(&deviation.resource).id, within))
    }

    /// The deviation that this one follows from in the end. Of a cycle, its first member.
    fn top(&self, position: usize) -> usize {
        let mut path = vec![position];
        let mut last = position;
        while let Some(parent) = self.parent(last) {
            if let Some(start) = path.iter().position(|seen| *seen == parent) {
                return path[start..].iter().copied().min().unwrap_or(parent);
            }
            path.push(parent);
            last = parent;
        }
        last
    }

    fn parent(&self, position: usize) -> Option<usize> {
        let child = self.deviations.get(position)?;
        if child.change.is_some() {
            return self
                .fields
                .get(&self.whole_field(child)?)
                .copied()
                .filter(|first| *first != position);
        }
        let is_lost = child.type_ == FindingType::Lost;
        let id = &child.resource.id;
        let world = if is_lost { self.before } else { self.now };
        let owners = ownership::parents(&child.resource, world)
            .filter_map(|parent| self.whole.get(&parent.id));
        let namespace =
            ownership::namespace_of(id).and_then(|namespace| self.whole.get(&namespace));
        let definition =
            self.definitions.get(&(&*id.source, id.group.to_string(), id.kind.to_string()));
        // What is lost follows from a loss or a deletion. What stays follows from something that stays
        // or was replaced, except that a stuck deletion is a fault of its own even in a namespace that was left behind.
        let explains = |parent: usize, by_owning| match (child.type_, self.deviations[parent].type_)
        {
            (FindingType::Lost, FindingType::Leftover) => false,
            (FindingType::Lost, _) | (_, FindingType::Stuck) => true,
            (_, FindingType::Lost) => {
                self.now.resources.contains_key(&self.deviations[parent].resource.id)
            }
            (FindingType::Stuck, _) => by_owning,
            _ => true,
        };
        let owner = owners.copied().find(|&parent| explains(parent, true));
        owner.or_else(|| {
            namespace.into_iter().chain(definition).copied().find(|&it| explains(it, false))
        })
    }
}
