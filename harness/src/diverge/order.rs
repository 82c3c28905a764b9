//! Pairs of changes that every passing iteration had the other way round.

use chrono::TimeDelta;
use soakloop_reports::model::Evidence;

use super::lineup::{Entry, Lineup};
use super::trace::{Fact, Time, What};
use super::{Difference, Sort};

/// A change that comes late has overtaken ones just before it, so a short look back finds one.
const LOOK_BACK: usize = 32;
/// With no audit log a change has the time at which its kind's watch delivered it. This is the
/// slack that the recorder also allows between a request and its change.
const WATCH_SKEW: TimeDelta = TimeDelta::milliseconds(250);

/// A fact of the failing iteration, and when each passing one had it.
struct Shared<'a, 'b> {
    entry: &'b Entry<'a>,
    times: Vec<Time>,
}

pub fn reversed<'a>(lineup: &Lineup<'a>) -> Vec<Difference<'a>> {
    let is_comparable = |entry: &&Entry<'a>| {
        let comes_with_creation =
            entry.fact.change.creates && !matches!(entry.fact.what, What::Created);
        !comes_with_creation && !entry.fact.is_incidental() && lineup.usual(entry).is_some()
    };
    let share = |entry| {
        let times = lineup.passing.iter().map(|column| column.time_of(entry));
        Some(Shared { entry, times: times.collect::<Option<_>>()? })
    };
    let all: Vec<Shared<'a, '_>> =
        lineup.failing.entries.iter().filter(is_comparable).filter_map(share).collect();
    // The findings' objects get a search of their own, however much else happens between them.
    let near = all.iter().filter(|shared| lineup.subjects.is_near(shared.entry.subject));
    let mut found = search(lineup, &near.collect::<Vec<_>>());
    found.extend(search(lineup, &all.iter().collect::<Vec<_>>()));
    found
}

fn search<'a>(lineup: &Lineup<'a>, facts: &[&Shared<'a, '_>]) -> Vec<Difference<'a>> {
    let pair = |(index, late): (usize, &&Shared<'a, '_>)| {
        let before = facts.iter().take(index).skip(index.saturating_sub(LOOK_BACK));
        let are_kin = |early: &Shared<'_, '_>| {
            lineup.subjects.are_kin(early.entry.subject, late.entry.subject)
        };
        let early =
            before.filter(|early| is_reversed(early, late)).min_by_key(|early| !are_kin(early))?;
        let (other, subject) = (late.entry.fact, late.entry.subject);
        Some(Difference::new(Sort::Early { other, subject, kin: are_kin(early) }, early.entry))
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
