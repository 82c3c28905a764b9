//! What all the loops of one run share, and how the run as a whole ends.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};
use soakloop_reports::model::{Event, State};

use super::budget::Budget;
use super::signals::Interrupt;
use super::{Director, Journal, Known, Proof, Runner};
use crate::freeze;
use crate::keeper::{RunRecord, StateDir};
use crate::process::{Process, boot_id};
use crate::redact::Redactor;
use crate::scenario::Scenario;

/// One run: a journal, and one loop or several.
pub struct Session {
    pub id: String,
    pub scenario: Arc<Scenario>,
    pub journal: Journal,
    pub publisher: super::Publisher,
    pub redactor: Redactor,
    pub seed: u64,
    pub(super) run_dir: PathBuf,
    /// One for each loop.
    pub(super) states: Vec<StateDir>,
    pub(super) interrupt: Interrupt,
    pub(super) known: Known,
    pub(super) proof: Option<Proof>,
    pub(super) shard: Option<String>,
    pub(super) budget: Mutex<Budget>,
    pub(super) born: Instant,
    /// Present in a run that was resumed.
    pub(super) past: Option<super::resume::Earlier>,
    /// The lines of the allow rules that no loop has used, once one has come to a verdict.
    pub(super) unused_rules: Mutex<Option<Vec<usize>>>,
}

impl Session {
    /// Runs every loop to its end. Whatever goes wrong is in the journal.
    pub async fn run(self: &Arc<Self>) {
        let runtime = tokio::runtime::Handle::current();
        // A loop blocks while it signals processes, so each has a thread.
        let start = |worker| {
            let (session, runtime) = (Arc::clone(self), runtime.clone());
            tokio::task::spawn_blocking(move || {
                runtime.block_on(Runner::new(&session, worker, None).run())
            })
        };
        let has_more = self.budget().has_more(self.born.elapsed());
        let has_work =
            |worker: &usize| has_more || super::recover::has_baseline(&self.states[*worker]);
        for ended in
            futures::future::join_all((0..self.states.len()).filter(has_work).map(start)).await
        {
            if let Err(error) = ended {
                self.journal
                    .emit(Event::Trouble { text: format!("soakloop itself failed: {error}") });
            }
        }
    }

    /// Runs one loop under a director, and starts afresh whenever a failure has left something behind.
    pub async fn direct(self: &Arc<Self>, director: Box<dyn Director>) {
        let mut next = Some(director);
        while next.is_some() {
            let mut runner = Runner::new(self, 0, next);
            runner.run().await;
            let has_more =
                !runner.machine.is_stopping() && self.budget().has_more(self.born.elapsed());
            next = runner.director.take().filter(|director| has_more && director.wants_more());
        }
    }

    /// What later commands need to know of a loop, before it has any cluster.
    pub(super) fn record(&self) -> RunRecord {
        RunRecord {
            id: self.id.clone(),
            scenario: self.scenario.name.clone(),
            run_dir: self.run_dir.clone(),
            runner: Process::this(),
            boot: boot_id(),
            sudo: self.scenario.sudo,
            clusters: Vec::new(),
        }
    }

    /// Ends the run once its loops have ended.
    pub async fn conclude(&self) {
        for line in self.unused_rules.lock().iter().flatten() {
            self.journal.note(format!("the [[allow]] rule at line {line} matched nothing"));
        }
        if let Some(proof) = &self.proof {
            let now = self.journal.read(|tally| tally.failure_rate());
            self.journal.emit(proof.conclusion(now, self.interrupt.has_come()));
        }
        if self.past.is_some()
            && self.journal.read(|tally| tally.judged() == 0)
            && !self.interrupt.has_come()
        {
            let text = "no iteration has come to a verdict; the kill took the last one".to_owned();
            self.journal.emit(Event::Trouble { text });
        }
        self.journal.scrub_all();
        if self.journal.read(|tally| tally.state()) != State::Frozen {
            self.journal.emit(Event::Finished);
        }
        // Until the journal has its last line, the private folders are what lets a killed run be resumed.
        self.states.iter().filter(|state| !state.is_held()).for_each(freeze::tidy);
        self.notify().await;
    }

    pub(super) fn budget(&self) -> MutexGuard<'_, Budget> {
        self.budget.lock()
    }

    pub(super) fn note_unused_rules(&self, mut lines: Vec<usize>) {
        let mut unused = self.unused_rules.lock();
        lines.retain(|line| unused.as_ref().is_none_or(|elsewhere| elsewhere.contains(line)));
        *unused = Some(lines);
    }
}
