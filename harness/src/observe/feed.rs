//! Where sources that follow changes announce them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use soakloop_reports::model::{Id, Resource};
use tokio::sync::futures::Notified;
use tokio::sync::{Notify, broadcast};

use crate::cluster::Kind;

/// One change to one resource.
#[derive(Clone, Debug)]
pub struct Change {
    /// When it was seen.
    pub at: DateTime<Utc>,
    pub id: Id,
    /// Absent if the resource is new.
    pub before: Option<Arc<Resource>>,
    /// Absent if the resource is gone.
    pub after: Option<Arc<Resource>>,
}

/// What the recorder is told.
pub enum Update {
    Change(Change),
    /// A kind is followed from now on, in one namespace or in all. `existing` was there already.
    Following {
        source: Arc<str>,
        kind: Kind,
        namespace: Option<Arc<str>>,
        existing: Vec<Arc<Resource>>,
    },
    /// Changes may have been missed. With no kind, the whole cluster has gone.
    Gap {
        source: Arc<str>,
        kind: Option<Arc<str>>,
        reason: String,
    },
}

/// Clones share it.
#[derive(Clone)]
pub struct Feed(Arc<Shared>);

struct Shared {
    /// For listeners that can afford to fall behind.
    changes: broadcast::Sender<Change>,
    /// For the recorder, which must miss nothing.
    updates: Mutex<VecDeque<(DateTime<Utc>, Update)>>,
    arrived: Notify,
    phase_began: Notify,
    /// One moment by the wall clock and by the steady clock.
    anchor: Mutex<(DateTime<Utc>, Instant)>,
}

impl Default for Feed {
    fn default() -> Self {
        Self(Arc::new(Shared {
            changes: broadcast::channel(1024).0,
            updates: Mutex::default(),
            arrived: Notify::new(),
            phase_began: Notify::new(),
            anchor: Mutex::new((Utc::now(), Instant::now())),
        }))
    }
}

impl Feed {
    /// The wall-clock time, without the jumps since [`Self::set_clock`]. They would put changes in the wrong phase.
    pub fn now(&self) -> DateTime<Utc> {
        let (wall, steady) = *self.0.anchor.lock();
        wall + steady.elapsed()
    }

    pub fn set_clock(&self) {
        *self.0.anchor.lock() = (Utc::now(), Instant::now());
    }

    pub fn announce(&self, update: Update) {
        if let Update::Change(change) = &update
            && !change.id.is("", "Event")
        {
            // It is no error that nobody listens.
            let _ = self.0.changes.send(change.clone());
        }
        self.0.updates.lock().push_back((self.now(), update));
        self.0.arrived.notify_one();
    }

    /// The changes from now on, leaving out Events.
    pub fn changes(&self) -> broadcast::Receiver<Change> {
        self.0.changes.subscribe()
    }

    pub fn begin_phase(&self) {
        self.0.phase_began.notify_waiters();
    }

    /// Ends once a phase has begun since this call.
    pub fn next_phase(&self) -> Notified<'_> {
        self.0.phase_began.notified()
    }

    pub async fn wait_for_updates(&self) {
        while self.0.updates.lock().is_empty() {
            self.0.arrived.notified().await;
        }
    }

    /// Takes what was announced up to `until`. An update from the future means that the clock was set back.
    pub fn take_updates(&self, until: DateTime<Utc>) -> Vec<(DateTime<Utc>, Update)> {
        let mut updates = self.0.updates.lock();
        let now = self.now();
        let due = updates.iter().take_while(|(at, _)| *at <= until || *at > now).count();
        updates.drain(..due).collect()
    }
}
