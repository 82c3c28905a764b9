//! What an iteration's history tells: who did what to each object, and the faults that show only
//! on the way.

mod churn;
mod owners;
mod race;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use soakloop_reports::model::text::seconds;
use soakloop_reports::model::{
    Evidence, Finding, FindingType, Id, Phase, Resource, Snapshot, Writer,
};

use super::fields::{self, FieldChange};
use super::signature::{signature, stable_name};
use super::{allow::Subject, kin, managed};

/// How late a watch is taken to be at most.
const WATCH_LAG: TimeDelta = TimeDelta::milliseconds(500);

/// A creation time is in whole seconds. The rest is for a watch's usual lag.
const STALE: TimeDelta = TimeDelta::seconds(3);

/// A source, a group and a kind.
pub type KindKey = (Arc<str>, Arc<str>, Arc<str>);

/// When a change was made, and by whom.
#[derive(Clone, Debug)]
pub struct Mark {
    pub at: DateTime<Utc>,
    pub phase: Phase,
    pub phase_began: DateTime<Utc>,
    pub writer: Option<Writer>,
}

impl Mark {
    /// `3.0 s into up`.
    pub fn when(&self) -> String {
        if self.may_be_earlier() {
            return format!("around the start of {}", self.phase);
        }
        format!("{} into {}", seconds((self.at - self.phase_began).as_seconds_f64()), self.phase)
    }

    /// `3.0 s into up by helm`.
    pub fn words(&self) -> String {
        format!("{} {}", self.when(), by(self.writer.as_ref()))
    }

    fn is_in_teardown(&self) -> bool {
        matches!(self.phase, Phase::Down | Phase::Settle)
    }

    /// With no audit log the time is when the watch delivered it, which may be a phase later.
    fn may_be_earlier(&self) -> bool {
        !self.is_audited() && self.phase != Phase::Up && self.at - self.phase_began <= WATCH_LAG
    }

    /// Whether this mark of a creation came from a watch that was cut off, and so is far too late.
    fn is_stale_for(&self, created: &Resource) -> bool {
        !self.is_audited() && created.created.is_some_and(|at| self.at - at > STALE)
    }

    fn is_audited(&self) -> bool {
        self.writer.as_ref().is_some_and(|writer| writer.evidence == Evidence::Audit)
    }

    fn is_built_in(&self) -> bool {
        self.writer.as_ref().is_some_and(|writer| writer.built_in)
    }
}

pub fn by(writer: Option<&Writer>) -> String {
    format!("by {}", writer.map_or("an unknown writer", |writer| &writer.name))
}

/// One change to one object.
pub struct Moment {
    pub mark: Mark,
    pub before: Option<Arc<Resource>>,
    pub after: Option<Arc<Resource>>,
}

/// What happened to one incarnation in this iteration.
#[derive(Default)]
struct Life {
    created: Option<Mark>,
    /// When the previous holder of its name went, if that was in this iteration.
    namesake_gone: Option<Mark>,
    deletion_began: Option<Mark>,
    gone: Option<Mark>,
    /// The last write to each field.
    fields: HashMap<String, Mark>,
    churn: churn::Watch,
}

/// The history of the iteration under way.
#[derive(Default)]
pub struct Past {
    /// Every followed object as it is now. This outlasts the iteration.
    live: Snapshot,
    /// Since when each kind has been followed. This outlasts it too.
    in_sight: HashMap<KindKey, DateTime<Utc>>,
    /// By uid.
    lives: HashMap<String, Life>,
    last_gone: HashMap<Id, Mark>,
    /// The clusters whose audit log covers the whole iteration.
    audited: HashSet<Arc<str>>,
    refused_deletes: HashMap<Id, String>,
    has_gap: bool,
    owners: owners::Suspicions,
    races: Vec<race::Suspect>,
    raised: HashSet<String>,
}

impl Past {
    /// Forgets the last iteration.
    pub fn begin(&mut self, audited: impl Iterator<Item = Arc<str>>) {
        let (live, in_sight) = (std::mem::take(&mut self.live), std::mem::take(&mut self.in_sight));
        *self = Self { live, in_sight, audited: audited.collect(), ..Self::default() };
    }

    pub fn follows(
        &mut self,
        source: Arc<str>,
        group: Arc<str>,
        kind: Arc<str>,
        since: DateTime<Utc>,
    ) {
        self.in_sight.insert((source, group, kind), since);
    }

    /// Takes in a state that is no event of the iteration.
    pub fn know(&mut self, id: &Id, state: Option<&Arc<Resource>>) {
        match state {
            Some(resource) => self.live.insert(Arc::clone(resource)),
            None => drop(self.live.resources.remove(id)),
        }
    }

    /// Forgets a cluster that has gone.
    pub fn forget(&mut self, source: &str) {
        self.live.resources.retain(|id, _| *id.source != *source);
        self.in_sight.retain(|(known, ..), _| **known != *source);
    }

    pub fn note_gap(&mut self) {
        self.has_gap = true;
    }

    pub fn note_refused_delete(&mut self, id: Id, what: String) {
        self.refused_deletes.insert(id, what);
    }

    /// Takes in one change, and returns what it proves at once.
    pub fn see(&mut self, moment: &Moment) -> Option<Finding> {
        let Moment { mark, before, after } = moment;
        let subject = after.as_ref().or(before.as_ref())?;
        self.know(&subject.id, after.as_ref());
        owners::see(self, moment);
        if before.is_none() {
            race::see(self, subject, mark);
        }
        let life = self.lives.entry(subject.uid.clone()?).or_default();
        if before.is_some()
            && life.deletion_began.is_none()
            && after.as_ref().is_none_or(|after| after.deleting.is_some())
        {
            life.deletion_began = Some(mark.clone());
        }
        match (before, after) {
            (None, _) => {
                (life.created, life.namesake_gone) =
                    (Some(mark.clone()), self.last_gone.get(&subject.id).cloned())
            }
            (Some(_), None) => {
                life.gone = Some(mark.clone());
                self.last_gone.insert(subject.id.clone(), mark.clone());
            }
            (Some(before), Some(after)) => {
                let changes = fields::changes(before, after);
                life.fields
                    .extend(changes.iter().map(|change| (change.field.clone(), mark.clone())));
                let finding = life.churn.see(before, after, &changes, mark)?;
                return self.once(finding);
            }
        }
        None
    }

    /// Whether [`Self::due`] may yet find something.
    pub fn is_waiting(&self) -> bool {
        self.owners.is_waiting()
    }

    /// The findings that had to wait for other kinds' watches to catch up until `now`.
    pub fn due(&mut self, now: DateTime<Utc>) -> Vec<Finding> {
        owners::dropped(self, now).into_iter().filter_map(|finding| self.once(finding)).collect()
    }

    /// The findings that only stand if none of `others` is about the same object.
    pub fn final_findings(&mut self, others: &[Finding]) -> Vec<Finding> {
        let ids = |finding: &Finding| {
            finding
                .folded
                .iter()
                .map(|folded| folded.id.clone())
                .chain(finding.id())
                .collect::<Vec<_>>()
        };
        let mut taken: HashSet<Id> = others.iter().flat_map(ids).collect();
        let mut found = race::findings(self);
        found.extend(owners::dangling(self));
        found.retain(|finding| finding.id().is_some_and(|id| taken.insert(id)));
        found.into_iter().filter_map(|finding| self.once(finding)).collect()
    }

    /// How `resource` came to be, and who made it.
    pub(super) fn origin(&self, resource: &Resource) -> (Option<String>, Option<Writer>) {
        let Some((life, created)) =
            self.life(resource).and_then(|life| Some((life, life.created.as_ref()?)))
        else {
            let writer = managed::creator(resource);
            return (writer.as_ref().map(|writer| format!("created by {}", writer.name)), writer);
        };
        let verb = if life.namesake_gone.is_some() { "re-created" } else { "created" };
        if created.is_stale_for(resource) {
            return (
                Some(format!("{verb} {}", by(created.writer.as_ref()))),
                created.writer.clone(),
            );
        }
        let mut words = match created.is_in_teardown()
            && (created.phase == Phase::Settle || !created.may_be_earlier())
        {
            true => format!("{verb} during teardown, {}", created.words()),
            false => format!("{verb} {}", created.words()),
        };
        if let Some(gone) = &life.namesake_gone {
            words += &format!(
                ", {} after its namesake was deleted",
                seconds((created.at - gone.at).as_seconds_f64())
            );
        }
        (Some(words), created.writer.clone())
    }

    /// Whether anything tried to delete what is still there. Only an audit log shows attempts that failed.
    pub(super) fn attempts(&self, resource: &Resource) -> Option<String> {
        let life = self.life(resource)?;
        let none = (self.audited.contains(&resource.id.source)
            && !self.has_gap
            && life.namesake_gone.is_none())
        .then(|| "nothing tried to delete it".to_owned());
        self.refused_deletes.get(&resource.id).cloned().or(none)
    }

    pub(super) fn deletion(&self, resource: &Resource) -> Option<&Mark> {
        self.life(resource)?.deletion_began.as_ref()
    }

    /// When and by whom a field came to differ.
    pub(super) fn edit(
        &self,
        resource: &Resource,
        change: &FieldChange,
    ) -> (String, Option<Writer>) {
        let writes = self
            .life(resource)
            .into_iter()
            .flat_map(|life| &life.fields)
            .filter(|(field, _)| fields::overlap(field, &change.field));
        match writes.map(|(_, mark)| mark).max_by_key(|mark| mark.at) {
            Some(mark) => (mark.words(), mark.writer.clone()),
            None => {
                let writer = managed::editor(resource, std::slice::from_ref(change));
                (by(writer.as_ref()), writer)
            }
        }
    }

    fn life(&self, resource: &Resource) -> Option<&Life> {
        self.lives.get(resource.uid.as_ref()?)
    }

    /// Fifty machines that lose their owner in one iteration are one fault.
    fn once(&mut self, finding: Finding) -> Option<Finding> {
        self.raised.insert(finding.signature.clone()).then_some(finding)
    }

    /// Whether it, or something above it, is being deleted or has gone in this iteration.
    fn is_doomed(&self, resource: &Resource) -> bool {
        let is_going =
            |uid: &String| self.lives.get(uid).is_some_and(|life| life.deletion_began.is_some());
        resource.owners.iter().any(|owner| is_going(&owner.uid))
            || kin::ancestors(resource, &self.live).any(|ancestor| ancestor.deleting.is_some())
    }
}

/// A finding about one object, complete with its signature and the rule that accepts it.
fn finding(
    type_: FindingType,
    resource: &Resource,
    field: Option<String>,
    mark: &Mark,
    message: String,
) -> Finding {
    let mut finding = Finding {
        uid: resource.uid.clone(),
        field,
        ..Finding::new(type_, mark.phase, message).about(&resource.id)
    };
    finding.blame(mark.writer.clone());
    let name = stable_name(resource);
    finding.signature = signature(&finding, Some(&name));
    finding.allow = Some(Subject { name: Some(&name), ..Subject::of_finding(&finding) }.rule());
    finding
}
