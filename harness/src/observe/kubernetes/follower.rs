//! Keeps a copy of one kind's objects current: by one watch of the whole cluster or, where that is
//! forbidden, by one for each namespace.

use std::collections::BTreeMap;
use std::sync::Arc;

use soakloop_reports::model::Resource;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

use super::reader::Reader;
use super::store::Store;
use super::watcher::Watcher;
use crate::cluster::Kind;

/// The watches of one kind.
pub struct Follower {
    pub store: Arc<Store>,
    kind_removed: Notify,
    stopped: Notify,
}

impl Follower {
    /// If the kind `is_new` to its cluster, the objects of the first list are announced as created.
    pub fn start(kind: Kind, reader: Arc<Reader>, is_new: bool) -> Arc<Self> {
        let store = Arc::new(Store::new(kind, reader));
        let follower =
            Arc::new(Self { store, kind_removed: Notify::new(), stopped: Notify::new() });
        let this = Arc::clone(&follower);
        tokio::spawn(async move {
            let everywhere = Watcher::new(Arc::clone(&this.store), None, is_new);
            let is_forbidden = everywhere.is_forbidden();
            tokio::select! {
                () = everywhere.follow() => {}
                Err(_) = watch_each_namespace(&this.store, is_forbidden, is_new) => {}
                () = this.kind_removed.notified() => {}
                () = this.stopped.notified() => return,
            }
            this.store.replace(None, Vec::new());
        });
        follower
    }

    pub fn kind(&self) -> &Kind {
        &self.store.kind
    }

    pub fn objects(&self) -> Vec<Arc<Resource>> {
        self.store.objects(None)
    }

    /// Ends the watches, and announces nothing about their objects.
    pub fn stop(&self) {
        self.stopped.notify_one();
    }

    /// Ends the watches, because the kind is no longer served and so its objects are gone.
    pub fn stop_as_removed(&self) {
        self.kind_removed.notify_one();
    }
}

/// Stands in whenever the watch of the whole cluster is forbidden. On a shared cluster, rights are
/// often granted one namespace at a time.
async fn watch_each_namespace(
    store: &Arc<Store>,
    mut is_forbidden: watch::Receiver<bool>,
    mut is_new: bool,
) -> Result<(), watch::error::RecvError> {
    let mut candidates = store.reader.scope.candidates();
    // Dropping an entry ends its watch.
    let mut watches = BTreeMap::<String, JoinSet<()>>::new();
    loop {
        if store.kind.namespaced && *is_forbidden.borrow_and_update() {
            let namespaces = candidates.borrow_and_update().clone();
            for (gone, _) in watches.extract_if(.., |name, _| !namespaces.contains(name)) {
                store.replace(Some(&gone), Vec::new());
            }
            is_new |= store.has_listed_all();
            for name in namespaces {
                let watcher = Watcher::new(Arc::clone(store), Some(name.clone()), is_new);
                watches.entry(name).or_insert_with(|| JoinSet::from_iter([watcher.follow()]));
            }
            tokio::select! {
                changed = is_forbidden.changed() => changed?,
                changed = candidates.changed() => changed?,
            }
            is_new = true;
        } else {
            watches.clear();
            is_forbidden.changed().await?;
        }
    }
}
