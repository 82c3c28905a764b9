//! Adds up the tallies of a merged run.

use std::path::Path;

use super::{Tally, add_once};
use crate::model::Finding;

impl Tally {
    /// Adds the run in `dir` to a merged run, in which `shift` renumbers its iterations.
    pub(crate) fn absorb(&mut self, other: &Self, dir: &Path, shift: impl Fn(u64) -> u64) {
        let is_first = self.summed_seconds.is_none();
        if is_first {
            self.scenario.clone_from(&other.scenario);
            (self.started_at, self.ended) = (other.started_at, other.ended);
        }
        self.version.clone_from(&other.version);
        self.latest = self.latest.max(other.latest);
        *self.summed_seconds.get_or_insert(0.0) += other.seconds();
        // The least advanced state stands, so that one killed run leaves the whole with no verdict.
        self.ended = self.ended.min(other.ended);
        self.worst = self.worst.max(other.worst);
        for (outcome, count) in &other.outcomes {
            *self.outcomes.entry(*outcome).or_default() += count;
        }
        self.unjudged.extend(other.unjudged.iter().chain(other.open.keys()).map(|n| shift(*n)));
        self.clean_before.extend(other.clean_before.iter().map(|(n, c)| (shift(*n), *c)));
        self.variants.absorb(&other.variants);
        self.standing.absorb(&other.standing);
        other.subject.iter().for_each(|line| add_once(&mut self.subject, line));
        self.observes.clone_from(&other.observes);
        self.findings.extend(other.findings.iter().map(|finding| Finding {
            iteration: finding.iteration.map(&shift),
            seen_in: finding.seen_in.map(&shift),
            ..finding.clone()
        }));
        self.bundles.absorb(&other.bundles, dir, &shift);
        other.locked.iter().for_each(|context| add_once(&mut self.locked, context));
        self.caveats.absorb(&other.caveats);
        self.hunt.absorb(&other.hunt);
        self.caveats.follow(&self.hunt);
        other.notes.iter().for_each(|note| self.notes.add(note));
        other.troubles.iter().for_each(|trouble| self.troubles.add(trouble));
    }
}
