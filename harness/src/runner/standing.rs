//! Tells the journal which faults a loop's iterations begin with.

use std::collections::BTreeSet;

use soakloop_reports::model::Event;

use super::Worker;
use crate::judge::Judge;

#[derive(Default)]
pub struct StandingFaults {
    /// The positions, among the run's findings, of those that were still there at the last look.
    positions: Vec<usize>,
    /// How many of the run's findings have been looked at.
    seen: usize,
}

impl StandingFaults {
    /// Records what has changed since the last iteration began.
    pub fn record(&mut self, worker: &Worker, judge: &Judge) {
        let (was, is) = worker.journal.read(|tally| {
            self.positions.extend(self.seen..tally.findings.len());
            self.seen = tally.findings.len();
            self.positions.retain(|at| judge.still_stands(&tally.findings[*at]));
            let signatures = self.positions.iter().map(|at| tally.findings[*at].signature.clone());
            (tally.standing(worker.number()), BTreeSet::from_iter(signatures))
        });
        if was != is {
            let [added, removed] = [&is - &was, &was - &is].map(Vec::from_iter);
            worker.journal.emit(Event::Standing { worker: worker.number(), added, removed });
        }
    }
}
