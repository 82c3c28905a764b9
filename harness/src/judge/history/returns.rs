//! Objects that an earlier iteration removed, and that came back in this one.

use std::collections::{HashSet, VecDeque};

use soakloop_reports::model::{Id, Resource};

use super::super::signature::stable_name;
use super::{IterationHistory, ObjectHistory};

/// A retry may wait for minutes, which is many short iterations.
const ITERATIONS_KEPT: usize = 32;
const OBJECTS_KEPT: usize = 20_000;

/// The latest first.
#[derive(Default)]
pub struct EarlierIterations(VecDeque<Removed>);

/// What one iteration made and removed.
struct Removed {
    iteration: u64,
    ids: HashSet<Id>,
    uids: HashSet<String>,
}

impl EarlierIterations {
    pub fn add<'a>(&mut self, iteration: u64, lives: impl Iterator<Item = &'a ObjectHistory>) {
        let gone = lives
            .filter(|life| life.first.is_none() && life.gone.is_some())
            .filter_map(|life| life.latest.as_ref());
        let (ids, uids) = gone.filter_map(|it| Some((it.id.clone(), it.uid.clone()?))).unzip();
        self.0.push_front(Removed { iteration, ids, uids });
        while self.0.len() > ITERATIONS_KEPT
            || self.0.iter().map(|it| it.uids.len()).sum::<usize>() > OBJECTS_KEPT
        {
            self.0.pop_back();
        }
    }
}

impl IterationHistory {
    /// The earlier iteration that a leftover belongs to. Its name alone proves nothing, since most
    /// installs use the same names each time.
    pub fn came_back_from(&self, leftover: &Resource) -> Option<u64> {
        let is_owner =
            |it: &&Removed| leftover.owners.iter().any(|owner| it.uids.contains(&owner.uid));
        if let Some(earlier) = self.earlier.0.iter().find(is_owner) {
            return Some(earlier.iteration);
        }
        let mut with_its_name = self.earlier.0.iter().filter(|it| it.ids.contains(&leftover.id));
        let earlier = with_its_name.next().filter(|_| with_its_name.next().is_none())?;
        let (id, name) = (&leftover.id, stable_name(leftover));
        let mut made = self
            .by_uid
            .values()
            .filter(|life| life.created.is_some())
            .filter_map(|life| life.latest.as_ref());
        let has_counterpart = made.any(|it| {
            it.id.is(&id.group, &id.kind)
                && !earlier.ids.contains(&it.id)
                && stable_name(it) == name
        });
        has_counterpart.then_some(earlier.iteration)
    }
}
