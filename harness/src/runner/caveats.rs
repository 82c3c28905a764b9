//! Brings into the journal what a loop's simulated nodes have stood in for.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use soakloop_reports::caveats::MOST_WORKLOADS;
use soakloop_reports::model::{Event, Workload};

use super::Clusters;
use crate::journal::Journal;

/// Keeps two loops from both finding the same workload to be new.
static TURN: Mutex<()> = Mutex::new(());

/// The workloads that simulated nodes have had in one iteration, or between two.
#[derive(Default)]
pub struct SimulatedWorkloads(BTreeSet<Workload>);

impl SimulatedWorkloads {
    /// Asks the clusters, and records what the run did not know.
    pub fn record(&mut self, clusters: &Clusters, journal: &Journal) {
        let (mut is_simulated, has_several) = (false, clusters.all().len() > 1);
        for cluster in clusters.all() {
            let name = &cluster.spec.name;
            let Some(taken) = cluster.driver().take_simulated(&cluster.dir) else { continue };
            let taken = taken.unwrap_or_else(|error| {
                journal.note(format!("the caveats of cluster {name} may be incomplete: {error:#}"));
                Vec::new()
            });
            let placed = |it| Workload { cluster: has_several.then(|| name.clone()), ..it };
            let room = MOST_WORKLOADS.saturating_sub(self.0.len());
            self.0.extend(taken.into_iter().map(placed).take(room));
            is_simulated = true;
        }
        if is_simulated {
            let _turn = TURN.lock();
            if let Some(workloads) = journal.read(|tally| tally.caveats.news(&self.0)) {
                journal.emit(Event::Simulated { workloads });
            }
        }
    }
}
