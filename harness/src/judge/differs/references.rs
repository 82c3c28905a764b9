//! What the reference iterations have in common, and what varies among them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::net::IpAddr;
use std::sync::Arc;

use serde_json::Value;
use soakloop_reports::model::{Id, Resource};

use super::super::fields::FieldChange;
use super::super::signature::{is_random, stable};
use super::installed::Installed;
use super::pairs::{How, Mismatch, has_same_shape, masked, mismatches};

/// A field that changes this often while nothing runs never holds still.
const CHANGES_TO_IGNORE: u32 = 4;

/// Enough to know each family of random names.
const MOST_SHAPES: usize = 200;

/// A masked id, and a masked field of it. The empty field stands for its being there.
type Place = (Id, String);

/// It takes the same memory however many references there were.
pub struct References {
    first: Installed,
    pub(super) count: usize,
    /// The lives of clusters that they come from. Each has keys and ports of its own.
    origins: HashSet<u64>,
    varying: HashSet<Place>,
    /// Examples of the objects with random names that not all of them have.
    passing: Vec<Arc<Resource>>,
}

impl References {
    pub fn new(first: Installed, origin: u64) -> Self {
        let (varying, passing) = Default::default();
        Self { first, count: 1, origins: [origin].into(), varying, passing }
    }

    pub fn add(&mut self, another: &Installed, origin: u64) {
        for mismatch in mismatches(&self.first, another) {
            self.varying.extend(places(&mismatch));
            let has_random_name = masked(&mismatch.resource).name != mismatch.resource.id.name;
            let is_known = self.passing.iter().any(|it| has_same_shape(it, &mismatch.resource));
            if !matches!(mismatch.how, How::Fields(_))
                && has_random_name
                && !is_known
                && self.passing.len() < MOST_SHAPES
            {
                self.passing.push(mismatch.resource);
            }
        }
        self.count += 1;
        self.origins.insert(origin);
    }

    /// Takes in what never held still.
    pub fn ignore(&mut self, movement: &Movement) {
        let restless = movement.0.iter().filter(|(_, times)| **times >= CHANGES_TO_IGNORE);
        self.varying.extend(restless.map(|(place, _)| place.clone()));
    }

    /// How an install departs from all of them.
    pub(super) fn mismatches(&self, installed: &Installed, origin: u64) -> Vec<Mismatch> {
        // Until then nothing has shown what is random.
        let is_sure = self.count > 1 && (self.origins.len() > 1 || self.origins.contains(&origin));
        let mut found = mismatches(&self.first, installed);
        found.retain_mut(|Mismatch { resource, how }| {
            let id = masked(resource);
            let How::Fields(changes) = how else {
                return !self.varying.contains(&(id, String::new()))
                    && !self.passing.iter().any(|it| has_same_shape(it, resource));
            };
            if !is_sure {
                let renamed = renamed_fields(changes);
                changes.retain(|it| {
                    !renamed.contains(&stable(&it.field)) && !looks_generated(&id, it)
                });
            }
            changes.retain(|it| !self.varying.contains(&(id.clone(), stable(&it.field))));
            !changes.is_empty()
        });
        found
    }
}

/// Counts what changes while a world is given time to hold still.
#[derive(Default)]
pub struct Movement(HashMap<Place, u32>);

impl Movement {
    /// Whether anything has changed that may yet come to rest.
    pub fn see(&mut self, before: &Installed, after: &Installed) -> bool {
        let changed: HashSet<_> = mismatches(before, after).iter().flat_map(places).collect();
        let mut has_moved = false;
        for place in changed {
            let times = self.0.entry(place).or_default();
            *times += 1;
            has_moved |= *times <= CHANGES_TO_IGNORE;
        }
        has_moved
    }
}

fn places(mismatch: &Mismatch) -> Vec<Place> {
    let id = masked(&mismatch.resource);
    match &mismatch.how {
        How::Missing | How::Extra => vec![(id, String::new())],
        How::Fields(changes) => changes.iter().map(|it| (id.clone(), stable(&it.field))).collect(),
    }
}

/// The masked fields that each side has under a name of its own.
fn renamed_fields(changes: &[FieldChange]) -> HashSet<String> {
    let only = |lacks: fn(&FieldChange) -> bool| -> HashSet<String> {
        changes.iter().filter(|it| lacks(it)).map(|it| stable(&it.field)).collect()
    };
    &only(|it| it.before.is_none()) & &only(|it| it.after.is_none())
}

/// Whether two values may well be those of one password, certificate, checksum, address or port.
fn looks_generated(id: &Id, change: &FieldChange) -> bool {
    let Some((before, after)) = change.before.as_ref().zip(change.after.as_ref()) else {
        return false;
    };
    let words = |value: &Value| -> BTreeSet<String> {
        let text = value.to_string().replace("\\n", " ");
        text.split(|c: char| !c.is_ascii_alphanumeric()).map(str::to_owned).collect()
    };
    let differing = &words(before) ^ &words(after);
    let random = differing.iter().filter(|word| is_random(word)).count();
    // The short parts of a uuid, and of base64, look like anything.
    (random > 0 && random * 3 >= differing.len())
        || before.as_str().is_some_and(|text| text.parse::<IpAddr>().is_ok())
        || (id.is("", "Secret") && change.field.starts_with("data"))
}
