//! Sources of resources, and the world that they make up together.

mod feed;
pub mod host;
pub mod kubernetes;

use std::sync::Arc;

use futures::future::{BoxFuture, join_all};
use soakloop_reports::model::Snapshot;
use tokio::sync::broadcast;

pub use self::feed::{Change, Feed, Update};

/// How far a look can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Look {
    /// Cheap, and possibly behind.
    Glance,
    /// Holds every change that was committed before the look began. Verdicts rest on these alone.
    Confirmed,
}

/// Something that holds resources.
pub trait Source: Send + Sync {
    /// What is observed there, in a phrase.
    fn describe(&self) -> String;
    /// Never fails: what cannot be read is a gap in the snapshot.
    fn look(&self, look: Look) -> BoxFuture<'_, Snapshot>;
    /// Whether nothing can appear there before the next phase, so that waiting would show no more.
    fn is_inert(&self) -> bool {
        false
    }
}

/// Every source of a run.
#[derive(Default)]
pub struct World {
    sources: Vec<Arc<dyn Source>>,
    feed: Feed,
}

impl World {
    pub fn add(&mut self, source: Arc<dyn Source>) {
        self.sources.push(source);
    }

    pub fn feed(&self) -> Feed {
        self.feed.clone()
    }

    /// The changes from now on.
    pub fn changes(&self) -> broadcast::Receiver<Change> {
        self.feed.changes()
    }

    pub fn is_inert(&self) -> bool {
        self.sources.iter().all(|source| source.is_inert())
    }

    pub fn describe(&self) -> Vec<String> {
        self.sources.iter().map(|source| source.describe()).collect()
    }

    pub async fn look(&self, look: Look) -> Snapshot {
        let mut whole = Snapshot::default();
        for mut part in join_all(self.sources.iter().map(|source| source.look(look))).await {
            whole.resources.append(&mut part.resources);
            whole.lines.append(&mut part.lines);
            whole.gaps.append(&mut part.gaps);
        }
        whole
    }
}
