//! Owner references that are dropped, dangle or have the wrong uid.

use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use soakloop_reports::model::{Finding, FindingType, Owner, Resource};

use super::super::{ownership, routine};
use super::{AttributedChange, Attribution, IterationHistory, KindKey, finding};

/// Each kind has a watch of its own, so what happened to an owner may be seen this much later.
const CROSS_KIND_LAG: TimeDelta = TimeDelta::seconds(1);

const FIELD: &str = "metadata.ownerReferences";

pub struct SuspectReference {
    object: Arc<Resource>,
    owner: Owner,
    made: Attribution,
    /// The uid that the owner's name had at that moment.
    namesake: Option<String>,
}

impl SuspectReference {
    fn owner_exists(&self) -> bool {
        self.namesake.as_ref() == Some(&self.owner.uid)
    }
}

#[derive(Default)]
pub struct SuspectReferences {
    pub dropped: Vec<SuspectReference>,
    dangling: Vec<SuspectReference>,
}

pub fn see(
    history: &mut IterationHistory,
    AttributedChange { made, before, after }: &AttributedChange,
) {
    let Some(object) = after.as_ref().filter(|_| !made.is_built_in()) else { return };
    let had = before.as_ref().map_or(&[][..], |before| &before.owners);
    let lacks = |all: &[Owner], owner: &Owner| all.iter().all(|other| other.uid != owner.uid);
    let added: Vec<_> = object.owners.iter().filter(|owner| lacks(had, owner)).collect();
    let suspect = |owner: &Owner| SuspectReference {
        object: Arc::clone(object),
        owner: owner.clone(),
        made: made.clone(),
        namesake: ownership::namesake(&object.id, owner, &history.live)
            .and_then(|it| it.uid.clone()),
    };
    // A reference that gives way to another is a handover, and a workload releases a pod whose labels change.
    if added.is_empty() && object.deleting.is_none() {
        let removed = had.iter().filter(|owner| lacks(&object.owners, owner));
        let lost = removed.filter(|owner| !routine::is_controller_child(owner, &object.id));
        history.owners.dropped.extend(lost.map(suspect).filter(SuspectReference::owner_exists));
    }
    history
        .owners
        .dangling
        .extend(added.into_iter().map(suspect).filter(|new| !new.owner_exists()));
}

/// References that were removed while their owner lived. An orphaning delete removes them after the owner's deletion began.
pub fn dropped(history: &mut IterationHistory, now: DateTime<Utc>) -> Vec<Finding> {
    let due: Vec<_> = history
        .owners
        .dropped
        .extract_if(.., |lost| now - lost.made.at >= CROSS_KIND_LAG)
        .collect();
    let report = |SuspectReference { object, owner, made, .. }: SuspectReference| {
        let slack = if made.is_audited() { TimeDelta::zero() } else { CROSS_KIND_LAG };
        let deletion = history.by_uid.get(&owner.uid).and_then(|life| life.deletion_began.as_ref());
        if deletion.is_some_and(|began| began.at <= made.at + slack) {
            return None;
        }
        let (Owner { kind, name, .. }, when) = (&owner, made.words());
        let mut message = format!(
            "its reference to its owner {kind} {name} was removed {when}, while that owner still existed"
        );
        if made.writer.is_none() {
            message += "; only an audit log can name who removed a field";
        }
        Some(finding(FindingType::Owner, &object, Some(FIELD.into()), &made, message))
    };
    due.into_iter().filter_map(report).collect()
}

/// References that were set to an incarnation which did not exist at the time.
pub fn dangling(history: &mut IterationHistory) -> Vec<Finding> {
    let suspects = std::mem::take(&mut history.owners.dangling);
    let report = |SuspectReference { object, owner, made, namesake }: SuspectReference| {
        let life = history.by_uid.get(&owner.uid);
        let is_alive = ownership::namesake(&object.id, &owner, &history.live)
            .is_some_and(|found| ownership::has_uid_of(&owner, found));
        // A controller may well act on an owner that went a moment ago, unless another has taken its place.
        let slack = if namesake.is_some() { TimeDelta::zero() } else { CROSS_KIND_LAG };
        let outlived = |gone: &Attribution| gone.at + slack >= made.at;
        let existed = is_alive || life.is_some_and(|life| life.gone.as_ref().is_none_or(outlived));
        let kind: KindKey =
            (Arc::clone(&object.id.source), owner.group().into(), owner.kind.as_str().into());
        let since = |namespace| history.followed_since.get(&(kind.clone(), namespace));
        let followed =
            since(None).or(since(object.id.namespace.clone())).filter(|_| !history.has_gap);
        let would_have_been_seen = followed.is_some_and(|since| *since + CROSS_KIND_LAG < made.at);
        let fault = match namesake {
            _ if existed => return None,
            Some(uid) => format!("with the wrong uid {} (that object has {uid})", owner.uid),
            None if would_have_been_seen => "which did not exist".to_owned(),
            None => return None,
        };
        let message =
            format!("was given the owner {} {}, {fault}, {}", owner.kind, owner.name, made.words());
        Some(finding(FindingType::Owner, &object, Some(FIELD.into()), &made, message))
    };
    suspects.into_iter().filter_map(report).collect()
}
