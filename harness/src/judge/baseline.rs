//! The working baseline: the world after `setup`, together with all that has been reported since.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use soakloop_reports::model::{FindingType, Gap, Id, Lines, Resource, Snapshot};

use super::allow::Subject;
use super::fields::{FieldChange, overlap};
use super::kept::Kept;
use super::lines::{self, Departure, JudgedLines, SavedLines};
use super::routine::{Comparison, PodCounts};
use super::{injected, noise, ownership};

/// A field that changes this often by itself is not compared. Starting up changes one once or twice.
const IDLE_CHANGES_TO_IGNORE: u32 = 4;

/// One way in which one resource departs from the baseline.
#[derive(Clone, Debug)]
pub struct Deviation {
    pub type_: FindingType,
    /// As it is now; for `lost`, as it was.
    pub resource: Arc<Resource>,
    /// Present for `changed`.
    pub change: Option<FieldChange>,
}

impl Deviation {
    pub fn of_line(line: &Departure) -> Self {
        Self { type_: line.type_, resource: line.resource(), change: None }
    }

    fn changed(resource: &Arc<Resource>, change: FieldChange) -> Self {
        Self { type_: FindingType::Changed, resource: Arc::clone(resource), change: Some(change) }
    }

    /// Why Helm keeps it, if it is such a leftover.
    pub fn kept(&self, original: &Snapshot, now: &Snapshot) -> Option<Kept> {
        (self.type_ == FindingType::Leftover)
            .then(|| Kept::behind(&self.resource, original, now))?
    }

    /// What allow rules are matched against.
    pub fn subject(&self) -> Subject<'_> {
        let id = &self.resource.id;
        Subject {
            type_: self.type_,
            source: Some(&id.source),
            group: Some(&id.group),
            kind: Some(&id.kind),
            namespace: id.namespace.as_deref(),
            name: Some(&id.name),
            field: self.change.as_ref().map(|change| change.field.as_str()),
            within: self.change.as_ref().and_then(|change| {
                change.within.as_deref().filter(|it| overlap(it, &change.field))
            }),
            writer: None,
            leftover: (self.type_ == FindingType::Leftover).then_some(&*self.resource),
        }
    }
}

impl fmt::Display for Deviation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:<9} {}: {}", self.type_, self.resource.id.source, self.resource.id)?;
        self.change.as_ref().map_or(Ok(()), |change| write!(f, " {change}"))
    }
}

/// What has been reported about one id.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Reported {
    /// An incarnation that is no longer judged, because it is left over, stuck or a replacement.
    incarnation: Option<Incarnation>,
    lost: bool,
    /// Each value stands in a list, which is empty for a field that is absent: in JSON `null` would be both.
    fields: HashMap<String, Vec<Value>>,
}

impl Reported {
    /// Forgets what is as it `was` again, and says whether anything is left.
    fn update(&mut self, was: Option<&Arc<Resource>>, is: Option<&Arc<Resource>>) -> bool {
        match (was, is) {
            (None, None) => false,
            (Some(was), Some(is)) if was.uid == is.uid && is.deleting.is_none() => {
                let differing: HashSet<_> =
                    noise::changes(was, is).into_iter().map(|change| change.field).collect();
                self.fields.retain(|field, _| differing.contains(field));
                (self.lost, self.incarnation) = (false, None);
                !self.fields.is_empty()
            }
            (_, is) => {
                self.incarnation = is.map(Incarnation::of);
                true
            }
        }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Incarnation {
    uid: Option<String>,
}

impl Incarnation {
    fn of(resource: &Arc<Resource>) -> Self {
        Self { uid: resource.uid.clone() }
    }
}

/// The baseline as it was taken, in a form that can be saved.
#[derive(Serialize, Deserialize)]
pub struct SavedBaseline {
    resources: Vec<Arc<Resource>>,
    #[serde(default)]
    lines: BTreeMap<String, Lines>,
    gaps: Vec<Gap>,
    #[serde(rename = "unrest")]
    idle_changes: Vec<((Id, String), u32)>,
}

/// One change to what has been reported, in a form that can be saved.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum SavedReport {
    /// Nothing stands beside an id that is forgotten.
    Resource(Id, Option<Reported>),
    Lines(SavedLines),
}

#[derive(Default)]
pub struct Baseline {
    pub original: Snapshot,
    reported: HashMap<Id, Reported>,
    /// The ids whose entries in `reported` have changed since they were saved.
    unsaved: HashSet<Id>,
    lines: JudgedLines,
    pub reported_gaps: Vec<Gap>,
    /// How often each field changed while nothing was running.
    idle_changes: HashMap<(Id, String), u32>,
}

impl Baseline {
    pub fn to_save(&self) -> SavedBaseline {
        SavedBaseline {
            resources: self.original.resources.values().cloned().collect(),
            lines: self.original.lines.clone(),
            gaps: self.original.gaps.clone(),
            idle_changes: self.idle_changes.clone().into_iter().collect(),
        }
    }

    pub fn take_unsaved(&mut self) -> Vec<SavedReport> {
        let entry = |id: Id| SavedReport::Resource(id.clone(), self.reported.get(&id).cloned());
        let lines = self.lines.take_unsaved(&self.original).into_iter().map(SavedReport::Lines);
        self.unsaved.drain().map(entry).chain(lines).collect()
    }

    pub fn restored(saved: SavedBaseline, reports: Vec<SavedReport>) -> Self {
        let (resources, mut lines) = lines::take_from(saved.resources);
        lines.extend(saved.lines);
        let resources = resources.into_iter().map(|it| (it.id.clone(), it)).collect();
        let original = Snapshot { resources, lines, gaps: saved.gaps };
        let (mut latest, mut lines) = (HashMap::new(), Vec::new());
        for report in reports {
            match report {
                SavedReport::Resource(id, entry) => drop(latest.insert(id, entry)),
                SavedReport::Lines(change) => lines.push(change),
            }
        }
        Self {
            reported: latest.into_iter().filter_map(|(id, entry)| Some((id, entry?))).collect(),
            lines: JudgedLines::restored(&original, &lines),
            original,
            idle_changes: saved.idle_changes.into_iter().collect(),
            ..Self::default()
        }
    }

    /// As it was taken, with nothing that has been reported since.
    pub fn as_taken(&self) -> Self {
        let (original, idle_changes) = (self.original.clone(), self.idle_changes.clone());
        Self { original, idle_changes, ..Self::default() }
    }

    /// Whether the fault that was reported of a resource, or of one of its fields, is still there.
    pub fn has_reported(&self, id: &Id, field: Option<&str>) -> bool {
        self.reported.get(id).is_some_and(|it| match field {
            Some(field) => it.fields.keys().any(|reported| overlap(reported, field)),
            None => it.lost || it.incarnation.is_some(),
        })
    }

    /// Counts a change made while no phase ran. Returns the field when it becomes ignored.
    pub fn count_idle_change(&mut self, deviation: &Deviation) -> Option<String> {
        let (id, field) = (&deviation.resource.id, &deviation.change.as_ref()?.field);
        let times = self.idle_changes.entry((id.clone(), field.clone())).or_default();
        *times += 1;
        (*times == IDLE_CHANGES_TO_IGNORE).then(|| format!("{id} {field}"))
    }

    pub fn deviations(&self, now: &Snapshot) -> Vec<Deviation> {
        // Both maps are sorted, and nearly all of their entries are the very same object.
        let mut before = self.original.resources.iter().peekable();
        let mut candidates = Vec::new();
        for (id, resource) in &now.resources {
            if before.next_if(|(_, was)| Arc::ptr_eq(was, resource)).is_some() {
                continue;
            }
            while let Some((earlier, _)) = before.next_if(|(earlier, _)| *earlier <= id) {
                candidates.extend((earlier != id).then_some(earlier));
            }
            candidates.push(id);
        }
        candidates.extend(before.map(|(id, _)| id));
        let pods = PodCounts::default();
        candidates.into_iter().flat_map(|id| self.compare_one(id, now, &pods)).collect()
    }

    /// The lines of probes that depart from it.
    pub fn departures<'a>(&'a self, now: &'a Snapshot) -> impl Iterator<Item = Departure<'a>> {
        self.lines.departures(&self.original, now)
    }

    pub fn deviations_of(&self, id: &Id, now: &Snapshot) -> Vec<Deviation> {
        self.compare_one(id, now, &PodCounts::default())
    }

    fn compare_one(&self, id: &Id, now: &Snapshot, pods: &PodCounts) -> Vec<Deviation> {
        let reported = self.reported.get(id);
        let (original, in_baseline) = (&self.original, &|id: &Id| self.uid_of(id));
        let whole = |type_, resource: &Arc<Resource>| {
            let comparison = Comparison { type_, original, in_baseline, now, pods };
            if !comparison.is_routine(resource) {
                return vec![Deviation { type_, resource: Arc::clone(resource), change: None }];
            }
            let Some(new) = now.resources.get(id) else { return Vec::new() };
            let additions = injected::changes(new, original, now).into_iter();
            additions.map(|change| Deviation::changed(new, change)).collect()
        };
        let is_mirror =
            || ownership::mirrored(id).is_some_and(|it| now.resources.contains_key(&it));
        if now.hides(id) || self.original.hides(id) {
            return Vec::new();
        }
        // What was on its way out at the baseline may go, and its name may be used again.
        let before = self.original.resources.get(id);
        match (before, now.resources.get(id)) {
            (_, Some(is)) if self.reported_uid(id) == Some(&is.uid) => Vec::new(),
            (Some(was), Some(is)) if was.uid == is.uid => match (was.deleting, is.deleting) {
                (None, Some(_)) => whole(FindingType::Stuck, is),
                (None, None) if !is_mirror() => self.changes(was, is),
                _ => Vec::new(),
            },
            (Some(was), is) if was.deleting.is_none() => match reported {
                // Its loss has been reported. It counts again only if its replacement is replaced.
                Some(it) if it.lost && (is.is_none() || it.incarnation.is_none()) => Vec::new(),
                _ => whole(FindingType::Lost, was),
            },
            (_, Some(is)) if is.deleting.is_some() => whole(FindingType::Stuck, is),
            (_, Some(is)) => whole(FindingType::Leftover, is),
            (_, None) => Vec::new(),
        }
    }

    /// The uid of the resource that has this id in the working baseline, if there is such a resource.
    fn uid_of(&self, id: &Id) -> Option<&Option<String>> {
        self.reported_uid(id).or_else(|| Some(&self.original.resources.get(id)?.uid))
    }

    /// What has been reported as left over, and is still there.
    pub fn reported_leftovers(&self) -> impl Iterator<Item = &Id> {
        let is_leftover = |id: &Id, it: &Reported| {
            it.incarnation.is_some()
                && it.fields.is_empty()
                && !self.original.resources.contains_key(id)
        };
        self.reported.iter().filter(move |(id, it)| is_leftover(id, it)).map(|(id, _)| id)
    }

    fn reported_uid(&self, id: &Id) -> Option<&Option<String>> {
        Some(&self.reported.get(id)?.incarnation.as_ref()?.uid)
    }

    /// Takes in what is being reported, so that it counts once.
    pub fn accept(&mut self, deviations: &[Deviation], now: &Snapshot) {
        let is_line = |one: &&Deviation| now.lines.contains_key(&*one.resource.id.source);
        for Deviation { type_, resource, change } in deviations.iter().filter(|it| !is_line(it)) {
            self.unsaved.insert(resource.id.clone());
            let reported = self.reported.entry(resource.id.clone()).or_default();
            if let Some(change) = change {
                reported.fields.insert(change.field.clone(), Vec::from_iter(change.after.clone()));
            } else {
                reported.lost = *type_ != FindingType::Leftover;
                reported.incarnation = now.resources.get(&resource.id).map(Incarnation::of);
            }
        }
        self.lines.accept(now);
        self.forget_repaired(now);
        self.add_newly_visible(now);
        self.reported_gaps.clone_from(&now.gaps);
    }

    /// A fault that comes back after it was repaired is a new fault.
    pub fn forget_repaired(&mut self, now: &Snapshot) {
        self.lines.forget_repaired(&self.original, now);
        self.reported.retain(|id, reported| {
            if now.hides(id) {
                return true;
            }
            let state = |it: &Reported| (it.lost, it.incarnation.clone(), it.fields.len());
            let before = state(reported);
            let stays = reported.update(self.original.resources.get(id), now.resources.get(id));
            if !stays || state(reported) != before {
                self.unsaved.insert(id.clone());
            }
            stays
        });
    }

    /// What was hidden at the baseline has no earlier state, so its first known state becomes its baseline.
    fn add_newly_visible(&mut self, now: &Snapshot) {
        for (probe, lines) in &now.lines {
            self.original.lines.entry(probe.clone()).or_insert_with(|| lines.clone());
        }
        if self.original.gaps.is_empty() {
            return;
        }
        for (id, resource) in &now.resources {
            if self.original.hides(id) && !now.hides(id) {
                self.original.insert(Arc::clone(resource));
            }
        }
        let old = std::mem::take(&mut self.original.gaps);
        let still_hidden =
            now.gaps.iter().flat_map(|gap| old.iter().filter_map(|it| gap.overlap(it)));
        self.original.gaps.extend(still_hidden);
    }

    fn changes(&self, was: &Resource, is: &Arc<Resource>) -> Vec<Deviation> {
        let is_new = |change: &FieldChange| {
            let reported = self.reported.get(&is.id).and_then(|it| it.fields.get(&change.field));
            reported.is_none_or(|value| value.first() != change.after.as_ref())
                && self.idle_changes.get(&(is.id.clone(), change.field.clone()))
                    < Some(&IDLE_CHANGES_TO_IGNORE)
        };
        let changes = noise::changes(was, is).into_iter().filter(is_new);
        changes.map(|change| Deviation::changed(is, change)).collect()
    }
}
