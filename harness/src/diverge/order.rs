//! Pairs of changes that every passing iteration had the other way round.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use soakloop_reports::model::Evidence;

use super::alignment::{Alignment, Entry};
use super::trace::{Fact, FactKind, Time};
use super::{Difference, DifferenceKind};

/// A change that comes late was overtaken by those just before it, so a short search finds one.
const LOOK_BACK: usize = 32;
/// With no audit log a change has the time at which its kind's watch delivered it. This is the
/// slack that the recorder also allows between a request and its change.
const WATCH_SKEW: TimeDelta = TimeDelta::milliseconds(250);

/// A fact of the failing iteration, and when each passing one had it.
struct Shared<'a, 'b> {
    entry: &'b Entry<'a>,
    times: Vec<Time>,
}

pub fn reversed<'a>(alignment: &Alignment<'a>) -> Vec<Difference<'a>> {
    let is_comparable = |entry: &&Entry<'a>| {
        let comes_with_creation =
            entry.fact.change.creates && !matches!(entry.fact.what, FactKind::Created);
        !comes_with_creation && !entry.fact.is_built_in() && alignment.usual(entry).is_some()
    };
    let share = |entry| {
        let times = alignment.passing.iter().map(|indexed| indexed.time_of(entry));
        Some(Shared { entry, times: times.collect::<Option<_>>()? })
    };
    let shared = alignment.failing.entries.iter().filter(is_comparable).filter_map(share);
    let (of_status, all): (Vec<Shared<'a, '_>>, _) =
        shared.partition(|it| it.entry.fact.is_incidental());
    // The findings' objects get a search of their own, however much else happens between them.
    let near = all.iter().filter(|shared| alignment.subjects.is_near(shared.entry.subject));
    let mut found = search(alignment, &near.collect::<Vec<_>>());
    found.extend(search(alignment, &all.iter().collect::<Vec<_>>()));
    // The order within a status matters only where it decides which value a field is left with.
    let mut by_field = BTreeMap::<_, Vec<_>>::new();
    of_status.iter().for_each(|it| by_field.entry(it.entry.slot()).or_default().push(it));
    for values in by_field.values().filter(|values| ends_otherwise(values)) {
        found.extend(search(alignment, values));
    }
    found
}

/// Whether the last of these was overtaken in every passing iteration.
fn ends_otherwise(values: &[&Shared<'_, '_>]) -> bool {
    values.split_last().is_some_and(|(last, rest)| rest.iter().any(|it| is_reversed(it, last)))
}

fn search<'a>(alignment: &Alignment<'a>, facts: &[&Shared<'a, '_>]) -> Vec<Difference<'a>> {
    let pair = |(index, late): (usize, &&Shared<'a, '_>)| {
        let before = facts.iter().take(index).skip(index.saturating_sub(LOOK_BACK));
        let are_related = |early: &Shared<'_, '_>| {
            alignment.subjects.are_related(early.entry.subject, late.entry.subject)
        };
        let early = before
            .filter(|early| is_reversed(early, late))
            .min_by_key(|early| !are_related(early))?;
        let (other, subject) = (late.entry.fact, late.entry.subject);
        let kind = DifferenceKind::Early { other, subject, related: are_related(early) };
        Some(Difference::new(kind, early.entry))
    };
    facts.iter().enumerate().filter_map(pair).collect()
}

fn is_reversed(early: &Shared<'_, '_>, late: &Shared<'_, '_>) -> bool {
    let (a, b) = (early.entry.fact, late.entry.fact);
    let is_audited = |fact: &Fact| {
        fact.change.writer.as_ref().is_some_and(|writer| writer.evidence == Evidence::Audit)
    };
    let (one, other) = (&a.change.id, &b.change.id);
    let share_a_watch = one.source == other.source && one.is(&other.group, &other.kind);
    let is_exact = share_a_watch || (is_audited(a) && is_audited(b));
    let slack = if is_exact { TimeDelta::zero() } else { WATCH_SKEW };
    b.change.at - a.change.at > slack && early.times.iter().zip(&late.times).all(|(a, b)| a > b)
}
