//! The objects of one kind as its watches have delivered them. Each change to them is announced.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use soakloop_reports::model::{Id, Resource};
use tokio::sync::Notify;

use super::reader::Reader;
use crate::cluster::Kind;
use crate::observe::{Change, Update};

/// A watch that reads have found behind for this long, with no event from it, is reopened.
const STALLED: Duration = Duration::from_secs(5);

/// Where a method takes a `namespace`, none means the whole cluster.
pub struct Store {
    pub kind: Kind,
    pub reader: Arc<Reader>,
    by_id: Mutex<BTreeMap<Id, Arc<Resource>>>,
    has_listed_all: AtomicBool,
    behind_since: Mutex<HashMap<Option<String>, Instant>>,
    pub stalled: Notify,
}

impl Store {
    pub fn new(kind: Kind, reader: Arc<Reader>) -> Self {
        let (by_id, has_listed_all, behind_since, stalled) = Default::default();
        Self { kind, reader, by_id, has_listed_all, behind_since, stalled }
    }

    pub fn objects(&self, namespace: Option<&str>) -> Vec<Arc<Resource>> {
        within(&self.by_id.lock(), &self.first_id(namespace)).cloned().collect()
    }

    pub fn has_listed_all(&self) -> bool {
        self.has_listed_all.load(Ordering::Relaxed)
    }

    /// Sorts what a consistent list names into the objects that have been delivered in that
    /// version, and the ids of the others.
    pub fn look_up(
        &self,
        namespace: Option<&str>,
        listed: Vec<(Id, Option<String>)>,
    ) -> (Vec<Arc<Resource>>, Vec<Id>) {
        let (mut current, mut behind, delivered) = (Vec::new(), Vec::new(), self.by_id.lock());
        for (id, version) in listed {
            match delivered.get(&id).filter(|it| version.is_some() && it.version == version) {
                Some(object) => current.push(Arc::clone(object)),
                None => behind.push(id),
            }
        }
        let has_stale = within(&delivered, &self.first_id(namespace)).count() != current.len();
        self.note_lag(namespace, has_stale || !behind.is_empty());
        (current, behind)
    }

    pub fn note_lag(&self, namespace: Option<&str>, is_behind: bool) {
        let (mut lags, key) = (self.behind_since.lock(), namespace.map(str::to_owned));
        match lags.remove(&key).unwrap_or_else(Instant::now) {
            _ if !is_behind => {}
            since if since.elapsed() > STALLED => self.stalled.notify_waiters(),
            since => drop(lags.insert(key, since)),
        }
    }

    /// Announces that `namespace` is followed from now on, and that `existing` was there before.
    pub fn begin(&self, namespace: Option<&str>, mut existing: Vec<Arc<Resource>>) {
        let mut objects = self.by_id.lock();
        existing.retain(|object| !objects.contains_key(&object.id));
        for object in &existing {
            self.reader.scope.see(&object.id, true);
            objects.insert(object.id.clone(), Arc::clone(object));
        }
        self.has_listed_all.fetch_or(namespace.is_none(), Ordering::Relaxed);
        let (source, kind) = (Arc::clone(&self.reader.source), self.kind.clone());
        let namespace = namespace.map(Arc::from);
        self.reader.feed.announce(Update::Following { source, kind, namespace, existing });
    }

    /// Swaps in a whole list, announcing how it differs from what was known.
    pub fn replace(&self, namespace: Option<&str>, listed: Vec<Arc<Resource>>) {
        let mut gone: BTreeSet<Id> =
            self.objects(namespace).iter().map(|known| known.id.clone()).collect();
        for object in listed {
            gone.remove(&object.id);
            self.insert(object);
        }
        gone.iter().for_each(|id| self.remove(id));
    }

    /// Swaps in a list of a kind that cannot be watched, and so has no history.
    pub fn replace_quietly(&self, namespace: Option<&str>, listed: &[Arc<Resource>]) {
        let mut objects = self.by_id.lock();
        objects.retain(|id, _| namespace.is_some() && id.namespace.as_deref() != namespace);
        objects.extend(listed.iter().map(|object| (object.id.clone(), Arc::clone(object))));
    }

    pub fn insert(&self, object: Arc<Resource>) {
        let mut objects = self.by_id.lock();
        if objects.get(&object.id).is_none_or(|known| !is_same(known, &object)) {
            let before = objects.insert(object.id.clone(), Arc::clone(&object));
            self.announce(object.id.clone(), before, Some(object));
        }
    }

    pub fn remove(&self, id: &Id) {
        let mut objects = self.by_id.lock();
        if let Some(last) = objects.remove(id) {
            self.announce(id.clone(), Some(last), None);
        }
    }

    /// Announces that changes may have been missed.
    pub fn note_gap(&self, reason: String) {
        let (source, kind) = (Arc::clone(&self.reader.source), Some(Arc::clone(&self.kind.kind)));
        self.reader.feed.announce(Update::Gap { source, kind, reason });
    }

    fn announce(&self, id: Id, before: Option<Arc<Resource>>, after: Option<Arc<Resource>>) {
        let Reader { kinds_changed, scope, feed, .. } = &*self.reader;
        if id.is("apiextensions.k8s.io", "CustomResourceDefinition")
            || id.is("apiregistration.k8s.io", "APIService")
        {
            kinds_changed.notify_one();
        }
        scope.see(&id, after.is_some());
        feed.announce(Update::Change(Change { at: feed.now(), id, before, after }));
    }

    fn first_id(&self, namespace: Option<&str>) -> Id {
        Id::new(&self.reader.source, &self.kind.group, &self.kind.kind, namespace, "")
    }
}

/// The objects in the namespace of `first`, or all if it has none.
fn within<'a>(
    objects: &'a BTreeMap<Id, Arc<Resource>>,
    first: &'a Id,
) -> impl Iterator<Item = &'a Arc<Resource>> {
    let objects = objects.range(first..).map(|(_, object)| object);
    objects.take_while(|it| first.namespace.is_none() || it.id.namespace == first.namespace)
}

fn is_same(a: &Resource, b: &Resource) -> bool {
    a.version == b.version && (a.version.is_some() || a.body.get() == b.body.get())
}
