//! Whether anything that a provocation began is still under way.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// How many things are under way, and when the latest ended. Clones share it.
#[derive(Clone, Default)]
pub struct Motion(Arc<Mutex<(usize, Option<Instant>)>>);

/// One thing that is under way, until this is dropped.
pub struct Moving(Motion);

impl Motion {
    pub fn begin(&self) -> Moving {
        self.0.lock().0 += 1;
        Moving(self.clone())
    }

    /// Zero while anything is under way.
    pub fn still_for(&self) -> Duration {
        match *self.0.lock() {
            (0, Some(ended)) => ended.elapsed().max(Duration::from_nanos(1)),
            (0, None) => Duration::MAX,
            _ => Duration::ZERO,
        }
    }
}

impl Drop for Moving {
    fn drop(&mut self) {
        let mut state = self.0.0.lock();
        *state = (state.0 - 1, Some(Instant::now()));
    }
}
