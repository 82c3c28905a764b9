//! Harm that ends back at the baseline: crashes, and damage to what the install does not own.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use chrono::TimeDelta;
use serde_json::Value;
use soakloop_reports::model::json::text;
use soakloop_reports::model::text::{count, seconds};
use soakloop_reports::model::{Consequence, Finding, FindingType, Id, Phase, Resource, Writer};

use super::super::fields::FieldChange;
use super::super::readiness::containers;
use super::super::{managed, noise, ownership, routine};
use super::obstacle::{ending, is_unready};
use super::{AttributedChange, Attribution, IterationHistory, ObjectHistory, finding};

/// One deletion may be a restart that the install needs.
const DELETIONS: usize = 2;

/// By how much the watches of two kinds differ when both are current.
const WATCH_JITTER: TimeDelta = TimeDelta::milliseconds(50);

type Deletion = (Arc<Resource>, Attribution);

#[derive(Default)]
pub struct Suspicions {
    /// The latest crash of each pod.
    crashes: BTreeMap<Id, Finding>,
    /// By the object or the pods' workload, and the writer.
    deletions: BTreeMap<(Id, String), Vec<Deletion>>,
    /// The first overwrite of each object.
    overwrites: BTreeMap<Id, (FieldChange, Attribution)>,
    /// The writers that are a part of the install: they write during `up`, or to what others made.
    installers: HashSet<String>,
}

/// Comes before the change is applied.
pub fn see(
    history: &mut IterationHistory,
    AttributedChange { made, before, after }: &AttributedChange,
) {
    let writer = made.writer.as_ref().filter(|it| !it.built_in).map(|it| it.name.clone());
    if made.phase == Phase::Up {
        history.harm.installers.extend(writer.clone());
    }
    let Some(was) = before.as_ref().filter(|it| it.deleting.is_none()) else { return };
    let is = after.as_ref().filter(|it| it.deleting.is_none());
    if let Some(found) = is.and_then(|is| crash(history, was, is, made)) {
        history.harm.crashes.insert(was.id.clone(), found);
    }
    let Some(writer) = writer.filter(|it| !managed::is_tool(it)) else { return };
    if history.is_own(was) {
        let is_anothers = history.origin(was).1.is_some_and(|creator| creator.name != writer);
        history.harm.installers.extend(is_anothers.then_some(writer));
        return;
    }
    let old = history.history_of(was).and_then(|life| life.first.as_ref()).unwrap_or(was);
    let top = ownership::ancestors(was, &history.live).last().unwrap_or(was);
    if managed::manages(&writer, old) || (top.id != was.id && managed::manages(&writer, top)) {
        return;
    }
    match is {
        None => {
            let key = (top.id.clone(), writer);
            history.harm.deletions.entry(key).or_default().push((Arc::clone(was), made.clone()));
        }
        Some(is) => {
            let lost = noise::changes(old, is).into_iter().find(|change| {
                is_overwrite(change)
                    && noise::changes(was, is).iter().any(|it| it.field == change.field)
            });
            if let Some(change) = lost {
                history.harm.overwrites.entry(was.id.clone()).or_insert((change, made.clone()));
            }
        }
    }
}

fn crash(
    history: &IterationHistory,
    was: &Resource,
    pod: &Resource,
    made: &Attribution,
) -> Option<Finding> {
    if !pod.id.is("", "Pod") || made.is_in_teardown() {
        return None;
    }
    // A neighbour's pod that was in trouble already, or runs on a schedule, is not the install's doing.
    let first = history.history_of(pod).map_or(Some(was), |life| life.first.as_deref());
    let is_neighbours_job = !history.is_own(pod) && pod.owners.iter().any(|it| it.kind == "Job");
    if is_neighbours_job || first.is_some_and(is_unready) {
        return None;
    }
    let [before, now] = [was, pod].map(|it| it.field(&["status"]));
    let crashed = containers(&now).find(|container| {
        let earlier =
            containers(&before).find(|it| it["name"] == container["name"]).unwrap_or(&Value::Null);
        let has_restarted =
            container["restartCount"].as_u64() > earlier["restartCount"].as_u64().or(Some(0));
        let is_failing = |it: &Value| {
            it["state"]["waiting"]["reason"] == "CrashLoopBackOff"
                || it["state"]["terminated"]["reason"] == "OOMKilled"
        };
        (has_restarted && container["lastState"]["terminated"]["exitCode"] != 0)
            || (is_failing(container) && !is_failing(earlier))
    })?;
    let how = ending(&crashed["state"]["terminated"])
        .or_else(|| ending(&crashed["lastState"]["terminated"]));
    let workload =
        ownership::ancestors(pod, &history.live).last().map(|it| format!(" of {}", it.id));
    let message = format!(
        "the container {}{} crashed{} {}, though the tests passed; it has restarted {}",
        text(&crashed["name"]),
        workload.unwrap_or_default(),
        how.map(|it| format!(" ({it})")).unwrap_or_default(),
        made.when(),
        count(crashed["restartCount"].as_u64().unwrap_or(0) as usize, "time"),
    );
    Some(finding(
        FindingType::Harm,
        pod,
        None,
        &Attribution { writer: None, ..made.clone() },
        message,
    ))
}

/// Whether something that was there is lost by it. An added item or line takes nothing away.
fn is_overwrite(change: &FieldChange) -> bool {
    !change.field.starts_with("status")
        && match (&change.before, &change.after) {
            (None, _) => false,
            (Some(Value::Array(was)), Some(Value::Array(is))) => {
                !was.iter().all(|item| is.contains(item))
            }
            (Some(Value::String(was)), Some(Value::String(is))) => {
                !was.lines().all(|line| is.lines().any(|it| it == line))
            }
            (Some(_), _) => true,
        }
}

impl IterationHistory {
    /// The harm to objects that none of `others` is about.
    pub fn harm(&mut self, others: &[Finding], counts_crashes: bool) -> Vec<Finding> {
        let crashes = self.harm.crashes.values().filter(|_| counts_crashes).cloned();
        let mut found: Vec<_> = crashes
            .chain(self.repeated_deletions())
            .chain(self.mended_overwrites())
            .chain(self.taken_along())
            .collect();
        if !found.is_empty() {
            let taken: HashSet<Id> = others.iter().flat_map(Finding::ids).collect();
            found.retain(|finding| finding.id().is_some_and(|id| !taken.contains(&id)));
        }
        found.into_iter().filter_map(|finding| self.once(finding)).collect()
    }

    fn repeated_deletions(&self) -> impl Iterator<Item = Finding> {
        self.harm.deletions.iter().filter(|(_, all)| all.len() >= DELETIONS).filter_map(
            |((top, writer), all)| {
                let (object, first) = all.first()?;
                let message = format!(
                    "belongs to the baseline's {top}, of which {writer} deleted {}, the first {}",
                    count(all.len(), &object.id.kind),
                    first.when()
                );
                Some(finding(FindingType::Harm, object, None, first, message))
            },
        )
    }

    fn mended_overwrites(&self) -> impl Iterator<Item = Finding> {
        self.harm.overwrites.iter().filter_map(|(id, (change, made))| {
            let object = self.live.resources.get(id)?;
            let life = self.history_of(object)?;
            let is_mended = !noise::changes(life.first.as_ref()?, object)
                .iter()
                .any(|it| it.field == change.field);
            let lasted = seconds((life.fields.get(&change.field)?.at - made.at).as_seconds_f64());
            let message =
                format!("was overwritten {}, and put back {lasted} later: {change}", made.words());
            is_mended.then(|| {
                finding(FindingType::Harm, object, Some(change.field.clone()), made, message)
            })
        })
    }

    /// For each CRD and namespace that `down` deleted, the objects of other writers that went with it.
    fn taken_along(&self) -> Vec<Finding> {
        let mut deleted: Vec<_> = self
            .by_uid
            .values()
            .filter_map(|life| Some((life.latest.as_ref()?, life.deletion_began.as_ref()?, life)))
            .filter(|(_, began, _)| began.is_in_teardown())
            .collect();
        deleted.sort_by_key(|(object, ..)| &object.id);
        let is_container = |id: &Id| {
            id.is("", "Namespace") || id.is("apiextensions.k8s.io", "CustomResourceDefinition")
        };
        let strangers: Vec<_> = deleted
            .iter()
            .filter_map(|(object, began, life)| Some((*object, began.at, self.stranger(life)?)))
            .collect();
        let report = |(container, began, life): &(&Arc<Resource>, &Attribution, &ObjectHistory)| {
            let defined = ownership::defined_by(container);
            let holds = |id: &Id| {
                id.source == container.id.source
                    && match &defined {
                        Some((group, kind)) => id.is(group, kind),
                        None => id.namespace.as_ref() == Some(&container.id.name),
                    }
            };
            // A phase that deletes a namespace means to delete what phases have put there.
            let may_be_by_phase = defined.is_none() && began.writer.is_none();
            let mut victims = strangers.iter().filter(|(object, at, creator)| {
                holds(&object.id)
                    && *at + WATCH_JITTER >= began.at
                    && !life.writers.contains(&creator.name)
                    && !(may_be_by_phase && managed::is_tool(&creator.name))
            });
            let (first, _, creator) = victims.next()?;
            let message = format!(
                "was made by {} and went with {}, which was deleted {}; nobody deleted it itself",
                creator.name,
                container.id,
                began.words()
            );
            let mut found = finding(FindingType::Harm, first, None, began, message);
            found.folded = victims
                .map(|(it, ..)| Consequence {
                    type_: FindingType::Harm,
                    id: it.id.clone(),
                    uid: it.uid.clone(),
                })
                .collect();
            Some(found)
        };
        deleted
            .iter()
            .filter(|(it, ..)| !strangers.is_empty() && is_container(&it.id))
            .filter_map(report)
            .collect()
    }

    /// Who made it, if that is no part of the install and nobody asked for its deletion by name.
    fn stranger(&self, life: &ObjectHistory) -> Option<Writer> {
        let (object, deleter) = (life.latest.as_ref()?, &life.deletion_began.as_ref()?.writer);
        if !life.is_iterations_own
            || !object.owners.is_empty()
            || deleter.as_ref().is_some_and(|it| !it.built_in)
            || life.created.as_ref().is_some_and(Attribution::is_in_teardown)
        {
            return None;
        }
        let creator = self.origin(object).1?;
        (!creator.built_in
            && !self.harm.installers.contains(&creator.name)
            && !routine::may_appear_any_time(object))
        .then_some(creator)
    }
}
