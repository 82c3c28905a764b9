//! Pairs the objects of two installs, though their names may have random parts, and says how they differ.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use soakloop_reports::model::{Id, Resource};

use super::super::fields::{self, FieldChange};
use super::super::noise;
use super::super::signature::{is_random, stable, stable_name, stable_source};
use super::installed::{Installed, comparable};

/// The last way of pairing tries every two, so it is left out for more objects than this.
const MOST_TRIED_IN_PAIRS: usize = 200;

/// How one resource is not as it is in the reference.
pub struct Mismatch {
    /// As it is; if it is missing, as the reference has it.
    pub resource: Arc<Resource>,
    pub how: How,
}

pub enum How {
    Missing,
    Extra,
    /// `before` is what the reference has.
    Fields(Vec<FieldChange>),
}

/// An id without its random parts.
pub fn masked(resource: &Resource) -> Id {
    Id { name: stable_name(resource).into(), ..masked_place(resource) }
}

fn masked_place(resource: &Resource) -> Id {
    let id = &resource.id;
    let namespace = id.namespace.as_deref().map(|it| stable(it).into());
    Id { source: stable_source(&id.source).into(), namespace, ..id.clone() }
}

/// Whether two are of one kind and place, and their names differ in one word of the same length.
pub fn has_same_shape(a: &Resource, b: &Resource) -> bool {
    let unnamed = |it| Id { name: "".into(), ..masked_place(it) };
    a.id.name.len() == b.id.name.len()
        && a.id.kind == b.id.kind
        && differing_words(a, b).filter(|(a, b)| a.len() == b.len()).count() == 1
        && differing_words(a, b).count() == 1
        && unnamed(a) == unnamed(b)
}

fn differing_words<'a>(
    a: &'a Resource,
    b: &'a Resource,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    let words = |it: &'a Resource| it.id.name.split(|c: char| !c.is_alphanumeric());
    words(a).zip(words(b)).filter(|(a, b)| a != b)
}

/// Whether two names that are masked alike differ by chance, or by the count of revisions, which is
/// 1 in a fresh install. Any other number may be a version.
fn is_renamed(reference: &Resource, other: &Resource) -> bool {
    !reference.field(&["metadata", "generateName"]).is_null()
        || differing_words(reference, other).any(|(a, b)| is_random(a) || is_random(b))
        || differing_words(reference, other).all(|(a, _)| a == "1")
}

pub fn mismatches(reference: &Installed, other: &Installed) -> Vec<Mismatch> {
    let mut found = of_the_baseline(reference, other);
    let (mut missing, mut extra) = (reference.new.clone(), other.new.clone());
    let mut pairs = Vec::new();
    for key in [|it: &Resource| it.id.clone(), masked_place, masked] {
        let mut waiting = BTreeMap::<Id, VecDeque<_>>::new();
        missing.into_iter().for_each(|it| waiting.entry(key(&it)).or_default().push_back(it));
        extra.retain(|is| {
            let alike = waiting.get_mut(&key(is));
            let was = alike.and_then(|alike| alike.pop_front_if(|was| is_renamed(was, is)));
            was.map(|was| pairs.push((was, Arc::clone(is)))).is_none()
        });
        missing = waiting.into_values().flatten().collect();
    }
    if missing.len().max(extra.len()) <= MOST_TRIED_IN_PAIRS {
        // Now and then a random word can be pronounced, so that only one of two names is masked.
        extra.retain(|is| {
            let is_twin = |was: &Arc<Resource>| has_same_shape(was, is) && is_renamed(was, is);
            let was = missing.iter().position(is_twin).map(|at| missing.remove(at));
            was.map(|was| pairs.push((was, Arc::clone(is)))).is_none()
        });
    }
    for (was, is) in pairs.into_iter().filter(|(was, is)| was.body.get() != is.body.get()) {
        found.extend(with_fields(&is, fields::between(&comparable(&was), &comparable(&is))));
    }
    let is_seen = |resource: &Arc<Resource>| {
        reference.gaps.iter().chain(&other.gaps).all(|gap| !gap.hides(&resource.id))
    };
    found.extend(missing.into_iter().map(|resource| Mismatch { resource, how: How::Missing }));
    found.extend(extra.into_iter().map(|resource| Mismatch { resource, how: How::Extra }));
    found.retain(|it| is_seen(&it.resource));
    found.sort_by(|a, b| a.resource.id.cmp(&b.resource.id));
    found
}

fn of_the_baseline(reference: &Installed, other: &Installed) -> Vec<Mismatch> {
    let lost_only_by = |one: &Installed, but: &Installed, how: fn() -> How| {
        let own = one.lost.iter().filter(|(id, _)| !but.lost.contains_key(id));
        Vec::from_iter(own.map(|(_, it)| Mismatch { resource: Arc::clone(it), how: how() }))
    };
    let mut found = lost_only_by(other, reference, || How::Missing);
    found.extend(lost_only_by(reference, other, || How::Extra));
    for id in BTreeSet::from_iter(reference.changed.keys().chain(other.changed.keys())) {
        let [was, is] = [reference, other].map(|side| side.changed.get(id));
        let Some((resource, _)) = is.or(was).filter(|_| !other.lost.contains_key(id)) else {
            continue;
        };
        // A side that did not change a field has the value that the other found there.
        let mut changes = BTreeMap::new();
        for change in was.iter().flat_map(|it| &it.1) {
            let (before, after) = (change.after.clone(), change.before.clone());
            changes.insert(&change.field, FieldChange { before, after, ..change.clone() });
        }
        for change in is.iter().flat_map(|it| &it.1) {
            changes.entry(&change.field).or_insert(change.clone()).after.clone_from(&change.after);
        }
        let changes = changes.into_values().filter(|it| it.before != it.after);
        found.extend(with_fields(resource, changes.collect()));
    }
    found
}

fn with_fields(resource: &Arc<Resource>, mut changes: Vec<FieldChange>) -> Option<Mismatch> {
    changes.retain(|it| !noise::is_heartbeat(&resource.id, it) && !is_revision(it));
    (!changes.is_empty())
        .then(|| Mismatch { resource: Arc::clone(resource), how: How::Fields(changes) })
}

/// A count of how often something was installed or written.
fn is_revision(change: &FieldChange) -> bool {
    let name = change.field.trim_end_matches(".value").trim_end_matches(['"', ']']).to_lowercase();
    let is_count = |value: &serde_json::Value| {
        value.is_u64() || value.as_str().is_some_and(|text| text.parse::<u64>().is_ok())
    };
    (name.ends_with("revision") || name.ends_with("generation"))
        && change.before.iter().chain(&change.after).all(is_count)
}
