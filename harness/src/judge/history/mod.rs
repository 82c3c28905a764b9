//! What an iteration's history shows: who did what to each object, and the faults that leave no
//! trace in the final state.

mod churn;
mod deeds;
mod harm;
mod obstacle;
mod owners;
mod pace;
mod parties;
mod race;
mod returns;
#[cfg(test)]
mod tests;
mod waiting;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use soakloop_reports::model::text::seconds;
use soakloop_reports::model::{
    Evidence, Finding, FindingType, Id, Phase, Resource, Snapshot, Workload, Writer,
};

pub use self::obstacle::Obstacle;
pub use self::parties::Parties;
use super::signature::{signature, stable_name};
use super::{allow::Subject, noise, ownership};

/// How late a watch is taken to be at most.
const WATCH_LAG: TimeDelta = TimeDelta::milliseconds(500);

/// A creation time is in whole seconds. The rest is for a watch's usual lag.
const STALE: TimeDelta = TimeDelta::seconds(3);

/// A source, a group and a kind.
pub type KindKey = (Arc<str>, Arc<str>, Arc<str>);

/// When a change was made, and by whom.
#[derive(Clone, Debug)]
pub struct Attribution {
    pub at: DateTime<Utc>,
    pub phase: Phase,
    pub phase_began: DateTime<Utc>,
    pub writer: Option<Writer>,
}

impl Attribution {
    /// `3.0 s into up`.
    pub fn when(&self) -> String {
        if self.may_be_earlier() {
            return format!("around the start of {}", self.phase);
        }
        format!("{} into {}", seconds((self.at - self.phase_began).as_seconds_f64()), self.phase)
    }

    /// `3.0 s into up by helm`.
    pub fn words(&self) -> String {
        format!("{} by {}", self.when(), Writer::name_of(self.writer.as_ref()))
    }

    fn is_in_teardown(&self) -> bool {
        matches!(self.phase, Phase::Down | Phase::Settle)
    }

    /// With no audit log the time is when the watch delivered it, which may be a phase later.
    fn may_be_earlier(&self) -> bool {
        !self.is_audited() && self.phase != Phase::Up && self.at - self.phase_began <= WATCH_LAG
    }

    /// Whether a creation was seen by a watch that had been cut off, and so is dated far too late.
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

/// One change to one object.
pub struct AttributedChange {
    pub made: Attribution,
    pub before: Option<Arc<Resource>>,
    pub after: Option<Arc<Resource>>,
}

/// What happened to one incarnation in this iteration.
#[derive(Default)]
struct ObjectHistory {
    /// Its state when the iteration began, if it is older.
    first: Option<Arc<Resource>>,
    /// Its last state, also after it has gone.
    latest: Option<Arc<Resource>>,
    /// Whether it is new, and so are its owners.
    is_iterations_own: bool,
    writers: BTreeSet<String>,
    /// Who added each finalizer.
    finalizers: HashMap<String, Writer>,
    /// When it was first ready, if it has ever had to get ready.
    ready_at: Option<DateTime<Utc>>,
    created: Option<Attribution>,
    /// When the previous holder of its name went, if that was in this iteration.
    namesake_gone: Option<Attribution>,
    deletion_began: Option<Attribution>,
    gone: Option<Attribution>,
    /// The last write to each field.
    fields: HashMap<String, Attribution>,
    churn: churn::Detector,
}

/// The history of the iteration under way.
#[derive(Default)]
pub struct IterationHistory {
    /// Every followed object as it is now. This outlasts the iteration.
    live: Snapshot,
    /// Since when each kind has been followed, in one namespace or in all. This outlasts it too.
    followed_since: HashMap<(KindKey, Option<Arc<str>>), DateTime<Utc>>,
    /// These two do as well.
    earlier: returns::EarlierIterations,
    usual_times: pace::UsualTimes,
    number: u64,
    /// The groups and kinds whose CRDs this iteration has made.
    new_kinds: HashSet<(String, String)>,
    waits: waiting::Waits,
    harm: harm::Suspicions,
    /// By uid.
    by_uid: HashMap<String, ObjectHistory>,
    last_gone: HashMap<Id, Attribution>,
    /// The clusters whose audit log covers the whole iteration.
    audited: HashSet<Arc<str>>,
    refused_deletes: HashMap<Id, String>,
    has_gap: bool,
    owners: owners::SuspectReferences,
    races: Vec<race::LateCreation>,
    raised: HashSet<String>,
}

impl IterationHistory {
    /// Forgets the last iteration, but for what it removed.
    pub fn begin(&mut self, number: u64, audited: impl Iterator<Item = Arc<str>>) {
        let Self { live, followed_since, mut earlier, usual_times, number: last, by_uid, .. } =
            std::mem::take(self);
        earlier.add(last, by_uid.values());
        *self = Self {
            live,
            followed_since,
            earlier,
            usual_times,
            number,
            audited: audited.collect(),
            ..Self::default()
        };
    }

    /// Takes in an object that was there when its kind began to be followed.
    pub fn see_existing(&mut self, object: &Arc<Resource>) {
        self.set_state(&object.id, Some(object));
        let is_new =
            || self.new_kinds.contains(&(object.id.group.to_string(), object.id.kind.to_string()));
        if let Some(uid) = object.uid.clone().filter(|_| !self.new_kinds.is_empty() && is_new()) {
            let life = self.by_uid.entry(uid).or_default();
            (life.latest, life.is_iterations_own) = (Some(Arc::clone(object)), true);
            self.waits.note_state(object);
        }
    }

    pub fn follows(&mut self, kind: KindKey, namespace: Option<Arc<str>>, since: DateTime<Utc>) {
        self.followed_since.insert((kind, namespace), since);
    }

    /// Updates an object's current state, without counting that as a change in the iteration.
    pub fn set_state(&mut self, id: &Id, state: Option<&Arc<Resource>>) {
        match state {
            Some(resource) => self.live.insert(Arc::clone(resource)),
            None => drop(self.live.resources.remove(id)),
        }
    }

    /// What a pod of this cluster runs for, if the pod is known.
    pub fn workload_of(&self, source: &str, namespace: &str, pod: &str) -> Option<Workload> {
        let find = |group, kind, name: &str| {
            Some(
                self.live
                    .resources
                    .get(&Id::new(source, group, kind, Some(namespace), name))?
                    .value(),
            )
        };
        let pod = find("", "Pod", pod)?;
        let job = Workload::job_of(&pod).and_then(|name| find("batch", "Job", name));
        Some(Workload::of(&pod, job.as_ref()))
    }

    /// Forgets a cluster that has gone.
    pub fn forget(&mut self, source: &str) {
        self.live.resources.retain(|id, _| *id.source != *source);
        self.followed_since.retain(|((of, ..), _), _| **of != *source);
    }

    pub fn note_gap(&mut self) {
        self.has_gap = true;
    }

    pub fn note_refused_delete(&mut self, id: Id, what: String) {
        self.refused_deletes.insert(id, what);
    }

    /// Takes in one change, and returns what it proves at once.
    pub fn see(&mut self, change: &AttributedChange) -> Option<Finding> {
        let AttributedChange { made, before, after } = change;
        let subject = after.as_ref().or(before.as_ref())?;
        waiting::see(self, change);
        harm::see(self, change);
        self.set_state(&subject.id, after.as_ref());
        parties::see(self, change);
        owners::see(self, change);
        if before.is_none() {
            race::see(self, subject, made);
        }
        let life = self.by_uid.entry(subject.uid.clone()?).or_default();
        let is_going = after.as_ref().is_none_or(|after| after.deleting.is_some());
        if before.is_some() && is_going && life.deletion_began.is_none() {
            life.deletion_began = Some(made.clone());
        }
        match (before, after) {
            (None, _) => {
                life.created = Some(made.clone());
                life.namesake_gone = self.last_gone.get(&subject.id).cloned();
            }
            (Some(_), None) => {
                life.gone = Some(made.clone());
                self.last_gone.insert(subject.id.clone(), made.clone());
            }
            (Some(before), Some(after)) => {
                let changes = &noise::changes(before, after);
                life.fields.extend(changes.iter().map(|it| (it.field.clone(), made.clone())));
                let finding = life.churn.see(&churn::Update { before, after, changes, made })?;
                return self.once(finding);
            }
        }
        None
    }

    /// Whether [`Self::due`] may yet find something.
    pub fn is_waiting(&self) -> bool {
        !self.owners.dropped.is_empty()
    }

    /// The findings that had to wait for other kinds' watches to catch up until `now`.
    pub fn due(&mut self, now: DateTime<Utc>) -> Vec<Finding> {
        owners::dropped(self, now).into_iter().filter_map(|finding| self.once(finding)).collect()
    }

    /// The findings that are raised only if none of `others` is about the same object.
    pub fn final_findings(&mut self, others: &[Finding]) -> Vec<Finding> {
        let mut taken: HashSet<Id> = others.iter().flat_map(Finding::ids).collect();
        let mut found = race::findings(self);
        found.extend(owners::dangling(self));
        found.retain(|finding| finding.id().is_some_and(|id| taken.insert(id)));
        found.into_iter().filter_map(|finding| self.once(finding)).collect()
    }

    fn history_of(&self, resource: &Resource) -> Option<&ObjectHistory> {
        self.by_uid.get(resource.uid.as_ref()?)
    }

    /// Lets each signature through once in an iteration, however many objects share the fault.
    fn once(&mut self, finding: Finding) -> Option<Finding> {
        self.raised.insert(finding.signature.clone()).then_some(finding)
    }

    /// Whether it, or something above it, is being deleted or has gone in this iteration.
    fn is_being_deleted(&self, resource: &Resource) -> bool {
        let is_going =
            |uid: &String| self.by_uid.get(uid).is_some_and(|life| life.deletion_began.is_some());
        resource.owners.iter().any(|owner| is_going(&owner.uid))
            || ownership::ancestors(resource, &self.live)
                .any(|ancestor| ancestor.deleting.is_some())
    }
}

/// A finding about one object, complete with its signature and the rule that accepts it.
fn finding(
    type_: FindingType,
    resource: &Resource,
    field: Option<String>,
    made: &Attribution,
    message: String,
) -> Finding {
    let mut finding = Finding::new(type_, made.phase, message).about(&resource.id);
    (finding.uid, finding.field) = (resource.uid.clone(), field);
    finding.set_writer(made.writer.clone());
    let name = stable_name(resource);
    finding.signature = signature(&finding, Some(&name));
    finding.allow = Some(Subject { name: Some(&name), ..Subject::of_finding(&finding) }.rule());
    finding
}
