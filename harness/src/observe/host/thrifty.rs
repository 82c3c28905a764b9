//! Keeps glances at a source that has to be read from taking up the machine.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use soakloop_reports::model::Snapshot;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::observe::{Look, Source};

/// A glance reuses a reading for this long, or for `REST` times its cost if that is longer.
const FRESH: Duration = Duration::from_millis(200);
const REST: u32 = 5;

struct Thrifty<S> {
    source: S,
    /// The last reading, and until when it serves.
    last: Mutex<Option<(Snapshot, Instant)>>,
}

pub fn thrifty(source: impl Source + 'static) -> Arc<dyn Source> {
    Arc::new(Thrifty { source, last: Mutex::default() })
}

impl<S: Source> Source for Thrifty<S> {
    fn describe(&self) -> String {
        self.source.describe()
    }

    fn is_inert(&self) -> bool {
        self.source.is_inert()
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
            let snapshot = self.source.look(look).await;
            *last = Some((snapshot.clone(), Instant::now() + FRESH.max(REST * began.elapsed())));
            snapshot
        })
    }
}
