//! A source that announces no changes, and so has to be read again and again.

use std::time::Duration;

use futures::future::BoxFuture;
use soakloop_reports::model::Snapshot;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::observe::{Look, Source};

/// So that polling does not load the machine, a glance reuses a reading for this long, or for
/// `COST_FACTOR` times as long as the reading took if that is longer.
const REUSE: Duration = Duration::from_millis(200);
const COST_FACTOR: u32 = 5;

pub struct Polled<S, F> {
    description: String,
    state: S,
    read: fn(S) -> F,
    pub is_inert: fn(&S) -> bool,
    /// The last reading, and until when it is reused.
    last: Mutex<Option<(Snapshot, Instant)>>,
}

impl<S, F> Polled<S, F> {
    /// Each reading calls `read` with a clone of `state`.
    pub fn new(description: &str, state: S, read: fn(S) -> F) -> Self {
        let description = description.to_owned();
        Self { description, state, read, is_inert: |_| false, last: Mutex::default() }
    }
}

impl<S: Clone + Send + Sync, F: Future<Output = Snapshot> + Send> Source for Polled<S, F> {
    fn describe(&self) -> String {
        self.description.clone()
    }

    fn is_inert(&self) -> bool {
        (self.is_inert)(&self.state)
    }

    fn look(&self, look: Look) -> BoxFuture<'_, Snapshot> {
        Box::pin(async move {
            let mut last = self.last.lock().await;
            let began = Instant::now();
            if let Some((snapshot, until)) = &*last
                && look == Look::Glance
                && began < *until
            {
                return snapshot.clone();
            }
            let snapshot = (self.read)(self.state.clone()).await;
            let until = Instant::now() + REUSE.max(COST_FACTOR * began.elapsed());
            *last = Some((snapshot.clone(), until));
            snapshot
        })
    }
}
