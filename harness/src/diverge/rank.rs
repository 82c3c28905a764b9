//! Puts the likely causes first, and folds their consequences into them.

use std::collections::HashSet;

use super::alignment::Alignment;
use super::subjects::Subject;
use super::trace::FactKind;
use super::{Difference, DifferenceKind};

/// The lower, the likelier to be a cause: whether it may be chance, then whether it is far from the findings.
pub type Rank = (bool, bool);

/// The differences that do not follow from another, by rank and then by time.
pub fn arrange<'a>(
    alignment: &Alignment<'a>,
    all: Vec<Difference<'a>>,
) -> Vec<(Rank, Difference<'a>)> {
    let all_traces = alignment.passing.iter().chain([&alignment.failing]);
    let gaps = all_traces.flat_map(|indexed| &indexed.trace.gaps);
    let gaps = gaps.map(|gap| (gap.source.as_deref(), gap.kind.as_deref())).collect();
    let mut ranked: Vec<_> =
        all.into_iter().map(|one| (rank(alignment, &gaps, &one), one)).collect();
    ranked.sort_by_key(|(rank, one)| (*rank, one.at, weight(one)));
    let (mut listed, mut created_or_deleted) = (HashSet::new(), HashSet::<Subject>::new());
    ranked.retain(|(_, one)| {
        let weight = weight(one);
        let is_listed = |subject| (0..=weight).any(|weight| listed.contains(&(subject, weight)));
        let other = match one.kind {
            DifferenceKind::Early { subject, .. } => subject,
            DifferenceKind::Extra { .. } | DifferenceKind::Missing { .. } => one.subject,
        };
        let owners = alignment.subjects.with_owners(one.subject);
        let is_new =
            !is_listed(one.subject) && !is_listed(other) && owners.is_disjoint(&created_or_deleted);
        listed.extend([(one.subject, weight), (other, weight)]);
        if weight == 0 && !matches!(one.fact.what, FactKind::Owner(_)) {
            created_or_deleted.insert(one.subject);
        }
        is_new
    });
    ranked
}

/// A difference folds the later ones of its object that weigh the same or less; 0 weighs most.
/// Otherwise a chance difference in a field could hide that the object was never deleted.
fn weight(difference: &Difference<'_>) -> u8 {
    match difference.kind {
        DifferenceKind::Early { .. } => 2,
        DifferenceKind::Extra { .. } | DifferenceKind::Missing { .. } => {
            difference.fact.is_field().into()
        }
    }
}

type Gaps<'a> = HashSet<(Option<&'a str>, Option<&'a str>)>;

fn rank(alignment: &Alignment<'_>, gaps: &Gaps<'_>, difference: &Difference<'_>) -> Rank {
    let (fact, subjects) = (difference.fact, &alignment.subjects);
    let mut is_near = subjects.is_near(difference.subject);
    let may_be_chance = match difference.kind {
        DifferenceKind::Early { subject, related, .. } => {
            is_near |= subjects.is_near(subject);
            !related
        }
        DifferenceKind::Extra { usual: times } | DifferenceKind::Missing { had: times } => {
            // How often a field is rewritten depends on the timing of its writer's reconcile loop.
            if fact.is_field() {
                times > 0 || fact.is_incidental()
            } else {
                fact.is_built_in() && !is_near
            }
        }
    };
    let (source, kind) = (Some(&*fact.change.id.source), Some(&*fact.change.id.kind));
    let is_in_gap =
        [(source, kind), (source, None), (None, None)].iter().any(|gap| gaps.contains(gap));
    (may_be_chance || is_in_gap, !is_near && !subjects.has_no_focus())
}
