//! Owner references that are dropped, dangle or have the wrong uid.

use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use soakloop_reports::model::{Finding, FindingType, Owner, Resource};

use super::super::{kin, noise};
use super::{Mark, Moment, Past, finding};

/// Each kind has a watch of its own, so what happened to an owner may be seen this much later.
const CROSS_KIND_LAG: TimeDelta = TimeDelta::seconds(1);

const FIELD: &str = "metadata.ownerReferences";

struct Suspicion {
    object: Arc<Resource>,
    owner: Owner,
    mark: Mark,
    /// The uid that the owner's name had at that moment.
    namesake: Option<String>,
}

#[derive(Default)]
pub struct Suspicions {
    dropped: Vec<Suspicion>,
    dangling: Vec<Suspicion>,
}

impl Suspicions {
    pub fn is_waiting(&self) -> bool {
        !self.dropped.is_empty()
    }
}

pub fn see(past: &mut Past, Moment { mark, before, after }: &Moment) {
    let Some(object) = after.as_ref().filter(|_| !mark.is_built_in()) else { return };
    let had = before.as_ref().map_or(&[][..], |before| &before.owners);
    let only_in = |these: &[Owner], those: &[Owner]| -> Vec<Owner> {
        these
            .iter()
            .filter(|owner| those.iter().all(|other| other.uid != owner.uid))
            .cloned()
            .collect()
    };
    let (added, removed) = (only_in(&object.owners, had), only_in(had, &object.owners));
    let suspicion = |owner: Owner| {
        let namesake =
            kin::namesake(&object.id, &owner, &past.live).and_then(|found| found.uid.clone());
        Suspicion { object: Arc::clone(object), owner, mark: mark.clone(), namesake }
    };
    // A reference that gives way to another is a handover, and a workload releases a pod whose labels change.
    if added.is_empty() && object.deleting.is_none() {
        let lost = removed
            .into_iter()
            .filter(|owner| !noise::is_usual_offspring(owner, &object.id))
            .map(suspicion);
        past.owners.dropped.extend(
            lost.filter(|lost| lost.namesake.as_ref() == Some(&lost.owner.uid)).collect::<Vec<_>>(),
        );
    }
    let loose: Vec<_> = added
        .into_iter()
        .map(suspicion)
        .filter(|new| new.namesake.as_ref() != Some(&new.owner.uid))
        .collect();
    past.owners.dangling.extend(loose);
}

/// References that were removed while their owner lived. An orphaning delete removes them after the owner's deletion began.
pub fn dropped(past: &mut Past, now: DateTime<Utc>) -> Vec<Finding> {
    let due: Vec<_> =
        past.owners.dropped.extract_if(.., |lost| now - lost.mark.at >= CROSS_KIND_LAG).collect();
    let report = |Suspicion { object, owner, mark, .. }: Suspicion| {
        let slack = if mark.is_audited() { TimeDelta::zero() } else { CROSS_KIND_LAG };
        let deletion = past.lives.get(&owner.uid).and_then(|life| life.deletion_began.as_ref());
        if deletion.is_some_and(|began| began.at <= mark.at + slack) {
            return None;
        }
        let mut message = format!(
            "its reference to its owner {} {} was removed {}, while that owner still existed",
            owner.kind,
            owner.name,
            mark.words()
        );
        if mark.writer.is_none() {
            message += "; only an audit log can name who removed a field";
        }
        Some(finding(FindingType::Owner, &object, Some(FIELD.into()), &mark, message))
    };
    due.into_iter().filter_map(report).collect()
}

/// References that were set to an incarnation which did not exist at the time.
pub fn dangling(past: &mut Past) -> Vec<Finding> {
    let suspicions = std::mem::take(&mut past.owners.dangling);
    let report = |Suspicion { object, owner, mark, namesake }: Suspicion| {
        let life = past.lives.get(&owner.uid);
        let is_alive = kin::namesake(&object.id, &owner, &past.live)
            .is_some_and(|found| kin::is_meant(&owner, found));
        // A controller may well act on an owner that went a moment ago, unless another has taken its place.
        let slack = if namesake.is_some() { TimeDelta::zero() } else { CROSS_KIND_LAG };
        let existed = is_alive
            || life.is_some_and(|life| {
                life.gone.as_ref().is_none_or(|gone| gone.at + slack >= mark.at)
            });
        let kind =
            (Arc::clone(&object.id.source), owner.group().into(), owner.kind.as_str().into());
        let would_have_been_seen = !past.has_gap
            && past.in_sight.get(&kind).is_some_and(|since| *since + CROSS_KIND_LAG < mark.at);
        let fault = match namesake {
            _ if existed => return None,
            Some(uid) => format!("with the wrong uid {} (that object has {uid})", owner.uid),
            None if would_have_been_seen => "which did not exist".to_owned(),
            None => return None,
        };
        let message =
            format!("was given the owner {} {}, {fault}, {}", owner.kind, owner.name, mark.words());
        Some(finding(FindingType::Owner, &object, Some(FIELD.into()), &mark, message))
    };
    suspicions.into_iter().filter_map(report).collect()
}
