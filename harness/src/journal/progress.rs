//! What a step is waiting for, as a finding tells it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

/// What a step is waiting for and what it last saw. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<Mutex<Option<String>>>);

impl Progress {
    pub fn set(&self, text: String) {
        *self.0.lock() = Some(text);
    }

    pub fn get(&self) -> Option<String> {
        self.0.lock().clone()
    }

    pub fn waiting(&self, goal: &str, seen: &str) {
        self.set(format!("waiting for {goal}; last saw: {seen}"));
    }
}

/// A wait reached its own timeout.
#[derive(Debug, thiserror::Error)]
#[error("timed out after {} {progress}", humantime::format_duration(*.after))]
pub struct TimedOut {
    pub after: Duration,
    pub progress: String,
}
