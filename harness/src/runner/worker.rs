//! What the parts of one loop share.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Checkpoint, Session};
use crate::journal::Alarms;
use crate::keeper::StateDir;

/// Clones share it.
#[derive(Clone)]
pub struct Worker {
    pub session: Arc<Session>,
    /// Among the run's loops, from 0.
    pub position: usize,
    pub state: StateDir,
    pub alarms: Alarms,
}

/// A loop's parts read the session's fields as its own.
impl std::ops::Deref for Worker {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl Worker {
    pub fn new(session: &Arc<Session>, position: usize) -> Self {
        let state = session.states[position].clone();
        Self { session: Arc::clone(session), position, state, alarms: Alarms::default() }
    }

    pub fn checkpoint(&self) -> Checkpoint<'_> {
        Checkpoint(&self.state)
    }

    /// From 1, if the run has several loops.
    pub fn number(&self) -> Option<usize> {
        (self.states.len() > 1).then_some(self.position + 1)
    }

    /// Where an iteration's logs go, or those of `setup` and `teardown`.
    pub fn log_folder(&self, iteration: Option<u64>) -> PathBuf {
        let own = self.number().map(|worker| format!("workers/{worker}").into());
        self.journal.dir().join(iteration.map(folder_name).or(own).unwrap_or_default())
    }

    /// Where commands put files for the bundle. It is private, because nothing in it is redacted yet.
    pub fn artifacts(&self, iteration: Option<u64>) -> PathBuf {
        let name = iteration.map_or("setup".to_owned(), |number| number.to_string());
        self.state.path().join("artifacts").join(name)
    }

    /// A write in the private folder that failed ends the loop.
    pub fn check_saved(&self, saved: std::io::Result<()>) {
        if let Err(error) = saved {
            self.journal
                .cannot_write(&format!("cannot write in {}: {error}", self.state.path().display()));
        }
    }
}

/// The folder of an iteration's logs, from the run directory.
pub fn folder_name(iteration: u64) -> PathBuf {
    format!("iterations/{iteration}").into()
}
