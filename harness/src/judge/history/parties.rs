//! Which objects are the iteration's, and who has had a hand in them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use soakloop_reports::model::{Id, Resource};

use super::super::{managed, ownership, routine};
use super::{AttributedChange, IterationHistory, ObjectHistory};

pub fn see(
    history: &mut IterationHistory,
    AttributedChange { made, before, after }: &AttributedChange,
) {
    let Some(object) = after.as_ref().or(before.as_ref()) else { return };
    let Some(uid) = object.uid.clone() else { return };
    let is_own = before.is_none()
        && ownership::parents(object, &history.live).all(|parent| history.is_own(parent));
    if before.is_none() {
        history.new_kinds.extend(ownership::defined_by(object));
    }
    let life = history.by_uid.entry(uid).or_default();
    life.is_iterations_own |= is_own;
    if life.latest.replace(Arc::clone(object)).is_none() {
        life.first.clone_from(before);
    }
    let Some(writer) = &made.writer else { return };
    life.writers.insert(writer.name.clone());
    let added = object
        .finalizers
        .iter()
        .filter(|it| before.as_ref().is_none_or(|was| !was.finalizers.contains(it)));
    life.finalizers.extend(added.map(|finalizer| (finalizer.clone(), writer.clone())));
}

impl ObjectHistory {
    fn was_written_by_phase(&self) -> bool {
        self.writers.iter().any(|writer| managed::is_tool(writer))
    }
}

impl IterationHistory {
    pub(super) fn is_own(&self, object: &Resource) -> bool {
        self.history_of(object).is_some_and(|life| life.is_iterations_own)
    }

    pub fn was_written_by_phase(&self, object: &Resource) -> bool {
        self.history_of(object).is_some_and(ObjectHistory::was_written_by_phase)
    }

    /// Of what the iteration made, and of what its phases wrote to.
    pub fn parties(&self) -> Parties {
        let mut all = Parties::default();
        let lives = self
            .by_uid
            .values()
            .filter(|life| life.is_iterations_own || life.was_written_by_phase());
        for (life, object) in lives.filter_map(|life| Some((life, life.latest.as_ref()?))) {
            for writer in life.writers.iter().cloned().chain(managed::managers(object)) {
                all.written_by.entry(writer).or_default().insert(object.id.clone());
            }
            all.named.extend((!routine::may_appear_any_time(object)).then(|| Arc::clone(object)));
        }
        all
    }
}

/// The iteration's objects, and their writers.
#[derive(Default)]
pub struct Parties {
    written_by: HashMap<String, HashSet<Id>>,
    named: Vec<Arc<Resource>>,
}

impl Parties {
    /// Whether this writer has written to anything of the iteration's, other than `subject`.
    pub fn has_part(&self, writer: &str, subject: &Resource) -> bool {
        self.written_by.get(writer).is_some_and(|ids| ids.iter().any(|id| *id != subject.id))
    }

    /// Whether `is` names something of the iteration's, other than `subject`, that `was` did not.
    pub fn is_newly_mentioned(&self, was: &str, is: &str, subject: &Resource) -> bool {
        let others = self.named.iter().filter(|it| it.id != subject.id);
        let mut names = others.flat_map(|it| it.uid.as_deref().into_iter().chain([&*it.id.name]));
        names.any(|name| mentions(is, name) > mentions(was, name))
    }
}

fn mentions(text: &str, name: &str) -> usize {
    // In JSON a line begins after `\n`.
    let begins_word = |head: &str| !head.ends_with(char::is_alphanumeric) || head.ends_with("\\n");
    let is_whole = |(at, _): &(usize, &str)| {
        begins_word(&text[..*at]) && !text[at + name.len()..].starts_with(char::is_alphanumeric)
    };
    text.match_indices(name).filter(is_whole).count()
}
