//! When `result.json` may be replaced. It is written whole, so doing that after every event would
//! cost the square of the run's length.

use std::time::{Duration, Instant};

/// What its versions may take of the disk's work over a long run.
const BYTES_A_SECOND: f64 = 512.0 * 1024.0;

/// So many seconds' worth may be written at once, so that a short or slow run never waits.
const SAVED_UP: Duration = Duration::from_secs(16);

/// How long a version waits for a freeze to lock the clusters.
const LOCKING: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct Pace {
    /// When all that has been written will have been paid for.
    paid_at: Instant,
    held_until: Option<Instant>,
}

impl Pace {
    pub fn new() -> Self {
        Self { paid_at: Instant::now(), held_until: None }
    }

    pub fn wrote(&mut self, bytes: u64) {
        let cost = Duration::from_secs_f64(bytes as f64 / BYTES_A_SECOND);
        let now = Instant::now();
        // Versions that could not wait put the next one off no longer than a single one does.
        self.paid_at = self.paid_at.clamp(now, now + SAVED_UP) + cost;
        self.held_until = None;
    }

    /// Lets a freeze go first.
    pub fn hold(&mut self) {
        self.held_until.get_or_insert_with(|| Instant::now() + LOCKING);
    }

    pub fn is_held(&self) -> bool {
        self.held_until.is_some_and(|until| Instant::now() < until)
    }

    /// How long the next version has to wait.
    pub fn wait(&self) -> Duration {
        let now = Instant::now();
        let held = self.held_until.map(|until| until.saturating_duration_since(now));
        self.paid_at.saturating_duration_since(now + SAVED_UP).max(held.unwrap_or_default())
    }
}
