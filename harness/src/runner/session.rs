//! What all the loops of one run share, and how the run as a whole ends.

use std::io::{Seek, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use soakloop_reports::model::text::count;
use soakloop_reports::model::{Event, State};
use soakloop_reports::render;
use soakloop_reports::run::Run;
use soakloop_reports::tally::Tally;

use super::budget::Budget;
use super::interrupt::Interrupt;
use super::publisher::Publisher;
use super::references::SharedReferences;
use super::{KnownFaults, Proof};
use crate::journal::Journal;
use crate::keeper::{Role, RunRecord, StateDir};
use crate::process::{Process, Signaller, Unreached, boot_id, own_trouble};
use crate::redact::Redactor;
use crate::scenario::Scenario;
use crate::{bundle, freeze};

/// One run: a journal, and one loop or several.
pub struct Session {
    pub id: String,
    pub scenario: Arc<Scenario>,
    pub journal: Journal,
    pub publisher: Publisher,
    pub(super) bundles: bundle::Store,
    pub redactor: Redactor,
    pub seed: u64,
    pub(super) run_dir: PathBuf,
    /// One for each loop.
    pub(super) states: Vec<StateDir>,
    pub(super) interrupt: Interrupt,
    pub(super) known_faults: KnownFaults,
    pub(super) proof: Option<Proof>,
    pub(super) references: SharedReferences,
    pub(super) shard: Option<String>,
    pub(super) budget: Mutex<Budget>,
    pub(super) born: Instant,
    /// Present in a run that was resumed.
    pub(super) past: Option<Earlier>,
    /// The lines of the allow rules that no loop has used, once one has come to a verdict.
    pub(super) unused_rules: Mutex<Option<Vec<usize>>>,
}

/// How a run was started. Its arguments may hold secrets, so this stays in the private folder.
#[derive(Clone, Serialize, Deserialize)]
pub struct Origin {
    pub folder: PathBuf,
    pub arguments: Vec<std::ffi::OsString>,
    pub jobs: u64,
    /// The variables that looked secret. The shell that resumes may lack them, and files may still have them.
    pub secrets: Vec<(String, String)>,
    pub known: KnownFaults,
    pub proof: Option<Proof>,
}

impl Origin {
    pub const FILE: &str = "origin.json";
}

/// What the run was before it was resumed.
pub struct Earlier {
    pub run: Run,
    /// For each loop that was frozen, how long its controllers may be backing off.
    pub backoffs: Vec<Option<Duration>>,
    /// The user's own time to wait for those.
    pub wait: Option<Duration>,
}

impl Session {
    pub(super) fn has_iterations_left(&self) -> bool {
        self.budget().has_more(self.born.elapsed())
    }

    pub(super) fn signaller(&self) -> Signaller {
        Signaller { sudo: self.scenario.sudo }
    }

    /// Ends the processes of a loop that have one of these roles.
    pub(super) fn end_processes(&self, state: &StateDir, roles: fn(Role) -> bool, grace: Duration) {
        self.note_unreached(freeze::end_processes(state, roles, self.signaller(), grace));
    }

    pub(super) fn note_unreached(&self, signalled: Result<(), Unreached>) {
        signalled.unwrap_or_else(|unreached| self.journal.note(unreached.to_string()));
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
        self.journal.prepare_to_finish(|| self.publisher.publish());
        // A flag is often passed for many charts at once, and so need not match.
        for line in self.unused_rules.lock().iter().flatten().filter(|line| **line > 0) {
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
        if let Some(text) = self.doubt().filter(|_| self.journal.read(Tally::is_clean_so_far)) {
            self.journal.emit(Event::Trouble { text });
        }
        self.bundles.review();
        let (state, locked) = self.journal.read(|tally| (tally.state(), tally.locked.clone()));
        if state != State::Frozen {
            // A lock with no freeze is left by a loop that failed while it locked.
            let frozen = Event::Frozen { locked: locked.clone(), unlocked: Vec::new() };
            self.journal.emit(if locked.is_empty() { Event::Finished } else { frozen });
        }
        // Until the journal has its last line, the private folders are what lets a killed run be resumed.
        // A value that came after the last scrub is no sign of a failure.
        let is_scrubbed = self.journal.is_scrubbed() || !self.journal.is_broken();
        for state in self.states.iter().filter(|state| !state.is_held()) {
            freeze::remove_finished_state(state, is_scrubbed);
        }
        self.notify().await;
    }

    /// Why the run has not proved itself clean, even if nothing was found.
    fn doubt(&self) -> Option<String> {
        let budget = self.budget();
        let is_cut_short = budget.is_closed && budget.is_unspent(self.born.elapsed());
        let done = count(budget.issued as usize, "iteration");
        own_trouble::reported()
            .or_else(|| is_cut_short.then(|| format!("the loop ended early, after {done}")))
    }

    /// Runs the scenario's `[notify]` command. A failure is only noted: the verdict has been told by then.
    async fn notify(&self) {
        let Some(notify) = &self.scenario.notify else { return };
        self.publisher.publish();
        let (summary, state, verdict) =
            self.journal.read(|tally| (render::summary(tally), tally.state(), tally.verdict()));
        let mut shell = self.scenario.shell();
        shell.env.extend([
            ("SOAKLOOP_RUN_DIR".into(), self.run_dir.clone().into()),
            ("SOAKLOOP_SCENARIO".into(), self.scenario.name.clone().into()),
            ("SOAKLOOP_STATE".into(), state.name().into()),
            ("SOAKLOOP_VERDICT".into(), verdict.map_or("", |verdict| verdict.name()).into()),
        ]);
        // A file, unlike a pipe, does not mind a command that never reads it.
        let input = tempfile::tempfile().and_then(|mut file| {
            file.write_all(summary.as_bytes())?;
            file.rewind().map(|()| file)
        });
        let result = match input {
            Ok(file) => {
                shell.run_with_input("[notify]", &notify.argv, file.into(), notify.timeout).await
            }
            Err(error) => return self.journal.note(format!("cannot run [notify]: {error}")),
        };
        if let Err(failure) = result {
            self.journal.note(failure.to_string());
        }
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
