//! The part of a comparison that needs to know who wrote: neighbours, and allow rules with `writer`.

use std::cell::LazyCell;
use std::collections::HashSet;

use soakloop_reports::model::{FindingType, Id, Snapshot};

use super::allow::Subject;
use super::{Difference, IterationHistory, Judge, neighbours, ownership};

impl Judge {
    /// Whether [`Self::consider_writers`] could change anything.
    pub fn do_writers_matter(&self, difference: &Difference, now: &Snapshot) -> bool {
        let has_rule = self.rules.iter().any(|rule| !rule.writer.0.is_empty());
        difference
            .deviations
            .iter()
            .any(|it| has_rule || neighbours::may_be_at_work(it, &self.baseline.original, now))
    }

    /// Sets aside what neighbours did, and what rules accept for its writer.
    pub fn consider_writers(
        &self,
        difference: &mut Difference,
        now: &Snapshot,
        history: &IterationHistory,
    ) {
        let original = &self.baseline.original;
        let (mut allowed, mut of_neighbours, mut rest) =
            (HashSet::new(), HashSet::new(), Vec::new());
        let has_rule = self.rules.iter().any(|rule| !rule.writer.0.is_empty());
        let parties = LazyCell::new(|| history.parties());
        for one in std::mem::take(&mut difference.deviations) {
            let whole = one.change.is_none().then(|| one.resource.id.clone());
            let writer = has_rule
                .then(|| history.writer_of(one.type_, &one.resource, one.change.as_ref()))
                .flatten();
            let rule = writer.and_then(|it| {
                self.matching_rule(&Subject { writer: Some(&it.name), ..one.subject() })
            });
            if let Some(rule) = rule {
                difference.used.insert(rule);
                allowed.extend(whole);
                difference.by_allowed_writers.push(one);
            } else if neighbours::may_be_at_work(&one, original, now)
                && neighbours::is_at_work(&one, original, now, history, &parties)
            {
                of_neighbours.extend(whole);
                difference.by_neighbours.push(one);
            } else {
                rest.push(one);
            }
        }
        for one in rest {
            let world = if one.type_ == FindingType::Lost { original } else { now };
            let belongs_to = |ids: &HashSet<Id>| {
                one.change.is_none()
                    && ownership::ancestors(&one.resource, world).any(|it| ids.contains(&it.id))
            };
            match (belongs_to(&allowed), belongs_to(&of_neighbours)) {
                (true, _) => difference.by_allowed_writers.push(one),
                (false, true) => difference.by_neighbours.push(one),
                (false, false) => difference.deviations.push(one),
            }
        }
    }
}
