//! Whether a difference is worth waiting for, and what that wait is for.

use soakloop_reports::model::{FindingType, Snapshot};

use super::baseline::Deviation;
use super::{Difference, Judge};

impl Judge {
    /// Whether waiting cannot make the difference any smaller: it is empty, or Helm keeps all of it.
    pub fn is_final(&self, difference: &Difference, now: &Snapshot) -> bool {
        let is_kept = |it: &Deviation| it.kept(&self.baseline.original, now).is_some();
        !difference.has_new_gap && difference.deviations.iter().all(is_kept)
    }

    /// What `settle` is waiting for, in a few words.
    pub fn awaited(&self, difference: &Difference, now: &Snapshot) -> Option<String> {
        let is_awaited = |it: &&Deviation| it.kept(&self.baseline.original, now).is_none();
        let all: Vec<_> = difference.deviations.iter().filter(is_awaited).collect();
        let rank = |it: &&Deviation| (!it.resource.id.is_namespace(), it.resource.owners.len());
        let Some(first) = all.iter().copied().min_by_key(rank) else {
            return difference
                .gaps
                .first()
                .map(|gap| format!("a source to answer: {}", gap.reason));
        };
        let id = &first.resource.id;
        let what = match &first.change {
            Some(change) => format!("{} of {id} to be put back", change.field),
            None if first.type_ == FindingType::Lost => format!("{id} to be as it was"),
            None => format!("{id} to go"),
        };
        Some(match all.len() - 1 {
            0 => what,
            more => format!("{what}, and {more} more"),
        })
    }
}
