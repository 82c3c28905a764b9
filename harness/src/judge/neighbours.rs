//! Tells the work of a neighbour from that of the software under test.
//!
//! A neighbour managed the object at the baseline already, and has nothing to do with the iteration.

use std::sync::Arc;

use soakloop_reports::model::{FindingType, Resource, Snapshot};

use super::baseline::Deviation;
use super::fields::FieldChange;
use super::history::Parties;
use super::{IterationHistory, managed, ownership};

/// Whether the baseline alone leaves it possible, which is cheaper to tell than the rest.
pub fn may_be_at_work(deviation: &Deviation, original: &Snapshot, now: &Snapshot) -> bool {
    let is_resident =
        |name: &String| !managed::is_tool(name) && !managed::BUILT_IN.contains(&name.as_str());
    old_family(deviation, original, now).any(|it| managed::managers(it).iter().any(is_resident))
}

pub fn is_at_work(
    deviation: &Deviation,
    original: &Snapshot,
    now: &Snapshot,
    history: &IterationHistory,
    parties: &Parties,
) -> bool {
    let resource = &deviation.resource;
    let is_deletion = matches!(deviation.type_, FindingType::Lost | FindingType::Stuck);
    let deed = if is_deletion { FindingType::Lost } else { deviation.type_ };
    let recorded = history.writer_of(deed, resource, deviation.change.as_ref());
    // An audit log may name it by its workload or its account, which the managed fields do not.
    let manager = match (&deviation.change, now.resources.get(&resource.id)) {
        (Some(change), _) => managed::editor(resource, std::slice::from_ref(change)),
        (None, Some(new)) if deviation.type_ != FindingType::Stuck => managed::creator(new),
        (None, _) => None,
    };
    let writers: Vec<_> = recorded.iter().chain(&manager).collect();
    let family: Vec<_> = old_family(deviation, original, now).collect();
    let [was, is] = match &deviation.change {
        Some(FieldChange { field, before, after, .. }) => [before, after]
            .map(|value| value.as_ref().map(|it| format!("{field} {it}")).unwrap_or_default()),
        None => [family.iter().map(|it| it.body.get()).collect(), resource.body.get().to_owned()],
    };
    // With no audit log, it may have been a phase that deleted it.
    (!is_deletion || recorded.is_some())
        && (deviation.type_ != FindingType::Leftover
            || takes_a_siblings_place(resource, original, now))
        && writers.iter().all(|it| {
            !it.built_in && !managed::is_tool(&it.name) && !parties.has_part(&it.name, resource)
        })
        && writers.iter().any(|writer| family.iter().any(|it| managed::manages(&writer.name, it)))
        && family.iter().all(|it| !history.was_written_by_phase(it))
        && !parties.is_newly_mentioned(&was, &is, resource)
}

/// Whether its owner has no more objects of this kind than it had. More would be a leak, whoever makes them.
fn takes_a_siblings_place(new: &Resource, original: &Snapshot, now: &Snapshot) -> bool {
    let is_sibling = |other: &&Arc<Resource>| {
        other.owners.iter().any(|it| new.owners.iter().any(|own| own.uid == it.uid))
    };
    let [was, is] = [original, now].map(|world| {
        world.of_kind(&new.id.source, &new.id.group, &new.id.kind).filter(is_sibling).count()
    });
    (1..=was).contains(&is)
}

/// The object and its owners, as far as the baseline had them. A namespace is nobody's family.
fn old_family<'a>(
    deviation: &'a Deviation,
    original: &'a Snapshot,
    now: &'a Snapshot,
) -> impl Iterator<Item = &'a Arc<Resource>> {
    let resource = &deviation.resource;
    let owners = ownership::ancestors(resource, now).take_while(|it| !it.id.is_namespace());
    [resource].into_iter().chain(owners).filter_map(|it| original.resources.get(&it.id))
}
