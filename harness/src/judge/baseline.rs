//! The working baseline: the world after `setup`, together with all that has been reported since.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use soakloop_reports::model::{FindingType, Gap, Id, Resource, Snapshot};

use super::allow::Subject;
use super::fields::FieldChange;
use super::noise;
use super::routine::Comparison;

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
struct Reported {
    /// An incarnation that is no longer judged, because it is left over, stuck or a replacement.
    incarnation: Option<Arc<Resource>>,
    lost: bool,
    /// Each value stands in a list, which is empty for a field that is absent: in JSON `null` would be both.
    fields: HashMap<String, Vec<Value>>,
}

/// The baseline as it was taken, in a form that can be saved.
#[derive(Serialize, Deserialize)]
pub struct SavedBaseline {
    resources: Vec<Arc<Resource>>,
    gaps: Vec<Gap>,
    #[serde(rename = "unrest")]
    idle_changes: Vec<((Id, String), u32)>,
}

/// What has been reported since the baseline, in a form that can be saved.
#[derive(Default, Serialize, Deserialize)]
pub struct SavedReports(Vec<(Id, Reported)>);

impl SavedReports {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The entries that, put after those of `earlier`, judge as these do.
    pub fn since(&self, earlier: &Self) -> Self {
        let mut earlier: HashMap<_, _> = earlier.0.iter().map(|(id, it)| (id, it)).collect();
        let is_new = |(id, is): &&(Id, Reported)| {
            earlier.remove(id).is_none_or(|was| {
                let [then, now] = [was, is].map(|it| it.incarnation.as_ref().map(|it| &it.uid));
                then != now || was.lost != is.lost || was.fields != is.fields
            })
        };
        let mut entries: Vec<_> = self.0.iter().filter(is_new).cloned().collect();
        entries.extend(earlier.into_keys().map(|id| (id.clone(), Reported::default())));
        Self(entries)
    }

    /// Adds entries that replace the present ones of the same id.
    pub fn extend(&mut self, later: Self) {
        self.0.extend(later.0);
    }
}

#[derive(Default)]
pub struct Baseline {
    pub original: Snapshot,
    reported: HashMap<Id, Reported>,
    pub reported_gaps: Vec<Gap>,
    /// How often each field changed while nothing was running.
    idle_changes: HashMap<(Id, String), u32>,
}

impl Baseline {
    pub fn to_save(&self) -> SavedBaseline {
        SavedBaseline {
            resources: self.original.resources.values().cloned().collect(),
            gaps: self.original.gaps.clone(),
            idle_changes: self.idle_changes.clone().into_iter().collect(),
        }
    }

    pub fn reports(&self) -> SavedReports {
        SavedReports(self.reported.clone().into_iter().collect())
    }

    pub fn restored(saved: SavedBaseline, reports: SavedReports) -> Self {
        let resources = saved.resources.into_iter().map(|it| (it.id.clone(), it)).collect();
        Self {
            original: Snapshot { resources, gaps: saved.gaps },
            reported: reports.0.into_iter().collect(),
            reported_gaps: Vec::new(),
            idle_changes: saved.idle_changes.into_iter().collect(),
        }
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
        candidates.into_iter().flat_map(|id| self.deviations_of(id, now)).collect()
    }

    pub fn deviations_of(&self, id: &Id, now: &Snapshot) -> Vec<Deviation> {
        let reported = self.reported.get(id);
        let (original, in_baseline) = (&self.original, &|id: &Id| self.get(id));
        let whole = |type_, resource: &Arc<Resource>| {
            let is_routine = Comparison { type_, original, in_baseline, now }.is_routine(resource);
            let deviation = || Deviation { type_, resource: Arc::clone(resource), change: None };
            Vec::from_iter((!is_routine).then(deviation))
        };
        if now.hides(id) || self.original.hides(id) {
            return Vec::new();
        }
        // What was on its way out at the baseline may go, and its name may be used again.
        let before = self.original.resources.get(id);
        match (before, now.resources.get(id)) {
            (_, Some(is)) if self.reported_incarnation(id).is_some_and(|it| it.uid == is.uid) => {
                Vec::new()
            }
            (Some(was), Some(is)) if was.uid == is.uid => match (was.deleting, is.deleting) {
                (None, Some(_)) => whole(FindingType::Stuck, is),
                (None, None) => self.changes(was, is),
                (Some(_), _) => Vec::new(),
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

    /// The resource that has this id in the working baseline.
    fn get(&self, id: &Id) -> Option<&Resource> {
        self.reported_incarnation(id).or_else(|| self.original.resources.get(id).map(Arc::as_ref))
    }

    fn reported_incarnation(&self, id: &Id) -> Option<&Resource> {
        self.reported.get(id)?.incarnation.as_deref()
    }

    /// Takes in what is being reported, so that it counts once.
    pub fn accept(&mut self, deviations: &[Deviation], now: &Snapshot) {
        for Deviation { type_, resource, change } in deviations {
            let reported = self.reported.entry(resource.id.clone()).or_default();
            if let Some(change) = change {
                reported.fields.insert(change.field.clone(), Vec::from_iter(change.after.clone()));
            } else {
                reported.lost = *type_ != FindingType::Leftover;
                reported.incarnation = now.resources.get(&resource.id).cloned();
            }
        }
        self.forget_repaired(now);
        self.add_newly_visible(now);
        self.reported_gaps.clone_from(&now.gaps);
    }

    /// A fault that comes back after it was repaired is a new fault.
    pub fn forget_repaired(&mut self, now: &Snapshot) {
        let original = &self.original.resources;
        self.reported.retain(|id, reported| match (original.get(id), now.resources.get(id)) {
            _ if now.hides(id) => true,
            (None, None) => false,
            (Some(was), Some(is)) if was.uid == is.uid && is.deleting.is_none() => {
                let differing = noise::changes(was, is);
                reported.fields.retain(|field, _| differing.iter().any(|it| it.field == *field));
                (reported.lost, reported.incarnation) = (false, None);
                !reported.fields.is_empty()
            }
            (_, is) => {
                reported.incarnation = is.cloned();
                true
            }
        });
    }

    /// What was hidden at the baseline has no earlier state, so its first known state becomes its baseline.
    fn add_newly_visible(&mut self, now: &Snapshot) {
        if self.original.gaps.is_empty() {
            return;
        }
        for (id, resource) in &now.resources {
            if self.original.hides(id) && !now.hides(id) {
                self.original.insert(Arc::clone(resource));
            }
        }
        let overlaps = |a: &Gap, b: &Gap| {
            a.same_place(b) || (a.source == b.source && (a.group.is_none() || b.group.is_none()))
        };
        let was_hidden = |gap: &&Gap| self.original.gaps.iter().any(|old| overlaps(old, gap));
        self.original.gaps = now.gaps.iter().filter(was_hidden).cloned().collect();
    }

    fn changes(&self, was: &Resource, is: &Arc<Resource>) -> Vec<Deviation> {
        let is_new = |change: &FieldChange| {
            let reported = self.reported.get(&is.id).and_then(|it| it.fields.get(&change.field));
            reported.is_none_or(|value| value.first() != change.after.as_ref())
                && self.idle_changes.get(&(is.id.clone(), change.field.clone()))
                    < Some(&IDLE_CHANGES_TO_IGNORE)
        };
        let changed = |change| Deviation {
            type_: FindingType::Changed,
            resource: Arc::clone(is),
            change: Some(change),
        };
        noise::changes(was, is).into_iter().filter(is_new).map(changed).collect()
    }
}
