//! The working baseline: the world after `setup`, together with all that has been reported since.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use soakloop_reports::model::{FindingType, Gap, Id, Resource, Snapshot};

use super::fields::{self, FieldChange};
use super::noise;

/// A field that changes this often by itself is not compared. Starting up changes one once or twice.
const RESTLESS: u32 = 4;

/// One way in which one resource departs from the baseline.
#[derive(Clone, Debug)]
pub struct Deviation {
    pub type_: FindingType,
    /// As it is now; for `lost`, as it was.
    pub resource: Arc<Resource>,
    /// Present for `changed`.
    pub change: Option<FieldChange>,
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
    /// An incarnation that is no longer judged, because it is left over, stuck or an impostor.
    incarnation: Option<Arc<Resource>>,
    lost: bool,
    /// Each value stands in a list, which is empty for a field that is absent: in JSON `null` would be both.
    fields: HashMap<String, Vec<Value>>,
}

/// The baseline as it was taken, in a form that can be saved.
#[derive(Serialize, Deserialize)]
pub struct Original {
    resources: Vec<Arc<Resource>>,
    gaps: Vec<Gap>,
    unrest: Vec<((Id, String), u32)>,
}

/// What has been reported since, likewise.
#[derive(Default, Serialize, Deserialize)]
pub struct Reports(Vec<(Id, Reported)>);

impl Reports {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

#[derive(Default)]
pub struct Baseline {
    original: Snapshot,
    reported: HashMap<Id, Reported>,
    reported_gaps: Vec<Gap>,
    /// How often each field changed while nothing was running.
    unrest: HashMap<(Id, String), u32>,
}

impl Baseline {
    pub fn original(&self) -> &Snapshot {
        &self.original
    }

    pub fn rebase(&mut self, snapshot: Snapshot) {
        self.original = snapshot;
    }

    pub fn to_save(&self) -> Original {
        Original {
            resources: self.original.resources.values().cloned().collect(),
            gaps: self.original.gaps.clone(),
            unrest: self.unrest.clone().into_iter().collect(),
        }
    }

    pub fn reports(&self) -> Reports {
        Reports(self.reported.clone().into_iter().collect())
    }

    pub fn restored(Original { resources, gaps, unrest }: Original, reports: Reports) -> Self {
        let resources =
            resources.into_iter().map(|resource| (resource.id.clone(), resource)).collect();
        Self {
            original: Snapshot { resources, gaps },
            reported: reports.0.into_iter().collect(),
            reported_gaps: Vec::new(),
            unrest: unrest.into_iter().collect(),
        }
    }

    pub fn forget_reported_gaps(&mut self) {
        self.reported_gaps.clear();
    }

    /// Counts a change that nobody asked for, and names the field once that makes it restless.
    pub fn count_unrest(&mut self, deviation: &Deviation) -> Option<String> {
        let (id, field) = (&deviation.resource.id, &deviation.change.as_ref()?.field);
        let times = self.unrest.entry((id.clone(), field.clone())).or_default();
        *times += 1;
        (*times == RESTLESS).then(|| format!("{id} {field}"))
    }

    pub fn has_reported(&self, gap: &Gap) -> bool {
        self.reported_gaps.iter().any(|reported| reported.same_place(gap))
    }

    pub fn deviations(&self, now: &Snapshot) -> Vec<Deviation> {
        // Both maps are sorted, and nearly all of their entries are the very same object.
        let mut before = self.original.resources.iter().peekable();
        let mut suspects = Vec::new();
        for (id, resource) in &now.resources {
            if before.next_if(|(_, was)| Arc::ptr_eq(was, resource)).is_some() {
                continue;
            }
            while let Some((earlier, _)) = before.next_if(|(earlier, _)| *earlier <= id) {
                suspects.extend((earlier != id).then_some(earlier));
            }
            suspects.push(id);
        }
        suspects.extend(before.map(|(id, _)| id));
        suspects.into_iter().flat_map(|id| self.deviations_of(id, now)).collect()
    }

    pub fn deviations_of(&self, id: &Id, now: &Snapshot) -> Vec<Deviation> {
        let reported = self.reported.get(id);
        let whole = |type_, resource: &Arc<Resource>| {
            let is_noise = noise::comes_and_goes(resource, type_, self, now);
            Vec::from_iter((!is_noise).then(|| Deviation {
                type_,
                resource: Arc::clone(resource),
                change: None,
            }))
        };
        if now.hides(id) || self.original.hides(id) {
            return Vec::new();
        }
        // What was on its way out at the baseline may go, and its name may be used again.
        let before = self.original.resources.get(id);
        match (before, now.resources.get(id)) {
            (_, Some(is)) if self.is_reported(is) => Vec::new(),
            (Some(was), Some(is)) if was.uid == is.uid => match (was.deleting, is.deleting) {
                (None, Some(_)) => whole(FindingType::Stuck, is),
                (None, None) => self.changes(was, is, reported),
                (Some(_), _) => Vec::new(),
            },
            (Some(was), is) if was.deleting.is_none() => match reported {
                // Its loss is known. Only the replacement of a replacement is news.
                Some(known) if known.lost && (is.is_none() || known.incarnation.is_none()) => {
                    Vec::new()
                }
                _ => whole(FindingType::Lost, was),
            },
            (_, Some(is)) if is.deleting.is_some() => whole(FindingType::Stuck, is),
            (_, Some(is)) => whole(FindingType::Leftover, is),
            (_, None) => Vec::new(),
        }
    }

    /// The resource that has this id in the working baseline.
    pub fn known(&self, id: &Id) -> Option<&Arc<Resource>> {
        let reported = self.reported.get(id).and_then(|reported| reported.incarnation.as_ref());
        reported.or_else(|| self.original.resources.get(id))
    }

    /// Takes in what is being reported, so that it counts once.
    pub fn accept(&mut self, deviations: &[Deviation], now: &Snapshot) {
        for Deviation { type_, resource, change } in deviations {
            let reported = self.reported.entry(resource.id.clone()).or_default();
            match change {
                Some(change) => drop(
                    reported
                        .fields
                        .insert(change.field.clone(), Vec::from_iter(change.after.clone())),
                ),
                None => {
                    reported.lost = *type_ != FindingType::Leftover;
                    reported.incarnation = now.resources.get(&resource.id).cloned();
                }
            }
        }
        self.forget_what_is_mended(now);
        self.adopt_what_came_into_sight(now);
        self.reported_gaps.clone_from(&now.gaps);
    }

    /// A fault that comes back after it was mended is a new fault.
    pub fn forget_what_is_mended(&mut self, now: &Snapshot) {
        let original = &self.original.resources;
        self.reported.retain(|id, reported| match (original.get(id), now.resources.get(id)) {
            _ if now.hides(id) => true,
            (None, None) => false,
            (Some(was), Some(is)) if was.uid == is.uid && is.deleting.is_none() => {
                let differing = fields::changes(was, is);
                reported
                    .fields
                    .retain(|field, _| differing.iter().any(|change| change.field == *field));
                (reported.lost, reported.incarnation) = (false, None);
                !reported.fields.is_empty()
            }
            (_, is) => {
                reported.incarnation = is.cloned();
                true
            }
        });
    }

    /// What was hidden at the baseline has no earlier state, so its first known state stands in.
    fn adopt_what_came_into_sight(&mut self, now: &Snapshot) {
        if self.original.gaps.is_empty() {
            return;
        }
        let seen: Vec<_> = now
            .resources
            .values()
            .filter(|resource| self.original.hides(&resource.id) && !now.hides(&resource.id))
            .cloned()
            .collect();
        seen.into_iter().for_each(|resource| self.original.insert(resource));
        let overlaps = |a: &Gap, b: &Gap| {
            a.same_place(b) || (a.source == b.source && (a.group.is_none() || b.group.is_none()))
        };
        self.original.gaps = now
            .gaps
            .iter()
            .filter(|gap| self.original.gaps.iter().any(|old| overlaps(old, gap)))
            .cloned()
            .collect();
    }

    fn is_reported(&self, resource: &Resource) -> bool {
        let incarnation =
            self.reported.get(&resource.id).and_then(|reported| reported.incarnation.as_ref());
        incarnation.is_some_and(|known| known.uid == resource.uid)
    }

    fn changes(
        &self,
        was: &Resource,
        is: &Arc<Resource>,
        reported: Option<&Reported>,
    ) -> Vec<Deviation> {
        let is_news = |change: &FieldChange| {
            reported
                .and_then(|reported| reported.fields.get(&change.field))
                .map(|value| value.first())
                != Some(change.after.as_ref())
                && self.unrest.get(&(is.id.clone(), change.field.clone())) < Some(&RESTLESS)
        };
        let changed = |change| Deviation {
            type_: FindingType::Changed,
            resource: Arc::clone(is),
            change: Some(change),
        };
        fields::changes(was, is).into_iter().filter(is_news).map(changed).collect()
    }
}
