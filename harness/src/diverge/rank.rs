//! Puts the likely causes first, and folds their consequences into them.

use std::collections::HashSet;

use super::lineup::Lineup;
use super::subjects::Subject;
use super::trace::{Fact, Trace, What};
use super::{Difference, Sort};

/// The lower, the likelier to be a cause: whether it may be chance, then whether it is far from the findings.
pub type Rank = (bool, bool);

impl Fact {
    /// Whether it only reports on other changes, or is Kubernetes' own response to them.
    pub fn is_incidental(&self) -> bool {
        self.is_status() || self.is_built_in()
    }

    fn is_status(&self) -> bool {
        matches!(&self.what, What::Field { path, .. } if path.starts_with("status"))
    }

    fn is_built_in(&self) -> bool {
        self.change.writer.as_ref().is_some_and(|writer| writer.built_in)
    }

    fn is_field(&self) -> bool {
        matches!(self.what, What::Field { .. })
    }
}

/// The differences that are facts of their own, by rank and then by time.
pub fn arrange<'a>(lineup: &Lineup<'a>, all: Vec<Difference<'a>>) -> Vec<(Rank, Difference<'a>)> {
    let columns = lineup.passing.iter().chain([&lineup.failing]);
    let gaps = columns.flat_map(|column| gaps(column.trace)).collect();
    let mut ranked: Vec<_> = all.into_iter().map(|one| (rank(lineup, &gaps, &one), one)).collect();
    ranked.sort_by_key(|(rank, one)| (*rank, one.at, weight(one)));
    let (mut told, mut fates) = (HashSet::new(), HashSet::<Subject>::new());
    ranked.retain(|(_, one)| {
        let weight = weight(one);
        let is_told = |subject| (0..=weight).any(|weight| told.contains(&(subject, weight)));
        let other = match one.sort {
            Sort::Early { subject, .. } => subject,
            _ => one.subject,
        };
        let is_new = !is_told(one.subject)
            && !is_told(other)
            && !lineup.subjects.lineage(one.subject).iter().any(|owner| fates.contains(owner));
        told.extend([(one.subject, weight), (other, weight)]);
        if weight == 0 && !matches!(one.fact.what, What::Owner(_)) {
            fates.insert(one.subject);
        }
        is_new
    });
    ranked
}

/// A difference folds the later ones of its object that weigh the same or less; 0 weighs most.
/// Otherwise a chance difference in a field could hide that the object was never deleted.
fn weight(difference: &Difference<'_>) -> u8 {
    match difference.sort {
        Sort::Early { .. } => 2,
        _ => difference.fact.is_field().into(),
    }
}

type Gaps<'a> = HashSet<(Option<&'a str>, Option<&'a str>)>;

fn gaps(trace: &Trace) -> Gaps<'_> {
    trace.gaps.iter().map(|gap| (gap.source.as_deref(), gap.kind.as_deref())).collect()
}

fn rank(lineup: &Lineup<'_>, gaps: &Gaps<'_>, difference: &Difference<'_>) -> Rank {
    let (fact, subjects) = (difference.fact, &lineup.subjects);
    let mut is_near = subjects.is_near(difference.subject);
    let is_chancy = match difference.sort {
        Sort::Early { subject, kin, .. } => {
            is_near |= subjects.is_near(subject);
            !kin
        }
        // How often a field is rewritten depends on how its writer's passes happen to fall.
        Sort::Extra { usual: times } | Sort::Missing { had: times } if fact.is_field() => {
            times > 0 || fact.is_incidental()
        }
        _ => fact.is_built_in() && !is_near,
    };
    let (source, kind) = (Some(&*fact.change.id.source), Some(&*fact.change.id.kind));
    let is_in_gap =
        [(source, kind), (source, None), (None, None)].iter().any(|gap| gaps.contains(gap));
    (is_chancy || is_in_gap, !is_near && !subjects.has_no_focus())
}
