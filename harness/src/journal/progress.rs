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
#[derive(Debug)]
pub struct TimedOut {
    pub after: Duration,
    pub progress: String,
}

impl std::fmt::Display for TimedOut {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "timed out after {} {}", humantime::format_duration(self.after), self.progress)
    }
}

impl std::error::Error for TimedOut {}
