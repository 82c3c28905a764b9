//! A cluster as a source: every listable kind, followed by watches and confirmed by reads.

mod confirm;
mod follower;
mod items;
mod reader;
mod scope;
mod store;
mod watcher;

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use soakloop_reports::model::json::{items, text};
use soakloop_reports::model::text::count;
use soakloop_reports::model::{Gap, Resource, Snapshot};
use tokio::sync::{Notify, OnceCell};

use self::follower::Follower;
use self::reader::{Reader, retried};
use self::scope::Scope;
use super::{Feed, Look, Source};
use crate::cluster::{Api, Catalogue, Kind};
use crate::judge::Patterns;
use crate::redact::Redactor;

/// Lists in flight at once. Each needs a connection, and the API server queues beyond a few dozen.
const PARALLEL_LISTS: usize = 16;

/// Discovery shows a changed CRD only after a delay, which is longer on a busy server.
const DISCOVERY_PAUSES: [Duration; 3] =
    [Duration::ZERO, Duration::from_millis(100), Duration::from_secs(1)];

/// One observed cluster.
pub struct Kubernetes {
    reader: Arc<Reader>,
    discovered: Mutex<Discovered>,
    /// Keeps an older answer from replacing a newer one.
    discovering: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Discovered {
    catalogue: Catalogue,
    /// By group, kind and plural.
    followers: BTreeMap<(Arc<str>, Arc<str>, String), Arc<Follower>>,
    /// What the last confirmed look could not read.
    gaps: Vec<Gap>,
}

/// Everything in a cluster, for a bundle. Where there is a gap, the last known state stands in.
pub struct Contents {
    pub catalogue: Catalogue,
    pub kinds: Vec<(Kind, Vec<Arc<Resource>>)>,
    pub gaps: Vec<Gap>,
}

impl Contents {
    pub fn objects(&self) -> impl Iterator<Item = &Arc<Resource>> {
        self.kinds.iter().flat_map(|(_, objects)| objects)
    }

    /// Whether the API server answered at all.
    pub fn is_live(&self) -> bool {
        self.gaps.iter().all(|gap| gap.group.is_some())
    }

    /// A gap for each kind that a working CRD serves and discovery leaves out.
    fn undiscovered_kinds(&self) -> Vec<Gap> {
        let Catalogue { served, unavailable_groups } = &self.catalogue;
        let served: HashSet<_> = served.iter().map(|it| (&*it.plural, &*it.group)).collect();
        let gap = |crd: &Arc<Resource>| {
            let (plural, group) = crd.id.name.split_once('.')?;
            if served.contains(&(plural, group))
                || unavailable_groups.iter().any(|(dead, _)| dead == group)
                || crd.deleting.is_some()
            {
                return None;
            }
            let body = crd.value();
            let is_established = items(&body["status"]["conditions"])
                .iter()
                .any(|it| it["type"] == "Established" && it["status"] == "True");
            let is_served = items(&body["spec"]["versions"]).iter().any(|it| it["served"] == true);
            (is_established && is_served).then(|| Gap {
                group: Some(group.to_owned()),
                kind: Some(text(&body["spec"]["names"]["kind"]).to_owned()),
                ..Gap::whole(
                    &crd.id.source,
                    "its CRD is established, but discovery omits it".into(),
                )
            })
        };
        let definitions = self.kinds.iter().filter(|(kind, _)| {
            (&*kind.group, &*kind.kind) == ("apiextensions.k8s.io", "CustomResourceDefinition")
        });
        definitions.flat_map(|(_, objects)| objects).filter_map(gap).collect()
    }
}

impl Kubernetes {
    /// Starts to follow a cluster, until the result is dropped.
    pub fn follow(
        name: &str,
        api: Api,
        namespaces: Patterns,
        redactor: Redactor,
        feed: Feed,
    ) -> Arc<Self> {
        let kinds_changed = Arc::<Notify>::default();
        let scope = Scope::new(namespaces, api.default_namespace());
        let reader = Reader { source: name.into(), api, scope, redactor, feed, kinds_changed };
        let cluster = Arc::new(Self {
            reader: Arc::new(reader),
            discovered: Mutex::default(),
            discovering: tokio::sync::Mutex::default(),
        });
        tokio::spawn(track_kinds(Arc::downgrade(&cluster), cluster.reader.kinds_changed.clone()));
        cluster
    }

    /// Reads everything, events included.
    pub async fn contents(&self) -> Contents {
        self.read(|_| true).await
    }

    /// A CRD that has just come or gone makes discovery and the lists disagree for a moment.
    async fn read(&self, wanted: fn(&Kind) -> bool) -> Contents {
        let mut pauses = DISCOVERY_PAUSES.into_iter();
        loop {
            let (contents, disputed) = self.read_once(wanted).await;
            let known = self.discovered.lock().gaps.clone();
            let is_new = |gap: &Gap| !known.iter().any(|old| old.same_place(gap));
            match pauses.next() {
                Some(pause) if disputed.iter().any(is_new) => tokio::time::sleep(pause).await,
                _ => return contents,
            }
        }
    }

    /// Also returns those of the gaps in which the server contradicts its own discovery.
    async fn read_once(&self, wanted: fn(&Kind) -> bool) -> (Contents, Vec<Gap>) {
        if let Err(gap) = self.discover().await {
            return (self.last_known(wanted, gap), Vec::new());
        }
        let catalogue = self.discovered.lock().catalogue.clone();
        let gap = |(group, why): &(String, String)| Gap {
            group: Some(group.clone()),
            ..Gap::whole(&self.reader.source, why.clone())
        };
        let dead = catalogue.unavailable_groups.iter().filter(|(group, _)| !is_computed(group));
        let gaps = dead.map(gap).collect();
        let mut contents = Contents { catalogue, kinds: Vec::new(), gaps };
        let (namespaces, mut disputed) = (OnceCell::new(), Vec::new());
        let mut reads = stream::iter(self.followers(wanted))
            .map(|follower| confirm::confirm(Arc::clone(&follower.store), &namespaces))
            .buffer_unordered(PARALLEL_LISTS);
        while let Some(read) = reads.next().await {
            contents.kinds.push((read.kind, read.objects));
            read.gaps.iter().for_each(|gap| tracing::debug!("{gap:?}"));
            disputed.extend(read.gaps.iter().filter(|_| read.not_found).cloned());
            contents.gaps.extend(read.gaps);
            // A server that fell silent would otherwise cost a deadline, and a finding, for each kind.
            if read.unreachable
                && let Err(gap) = self.discover().await
            {
                return (self.last_known(wanted, gap), Vec::new());
            }
        }
        let undiscovered = contents.undiscovered_kinds();
        contents.gaps.extend(undiscovered.iter().cloned());
        disputed.extend(undiscovered);
        contents.kinds.sort_by(|(a, _), (b, _)| (&a.group, &a.plural).cmp(&(&b.group, &b.plural)));
        contents.gaps.sort_by(|a, b| (&a.group, &a.kind).cmp(&(&b.group, &b.kind)));
        contents.gaps.dedup_by(|a, b| a.same_place(b));
        (contents, disputed)
    }

    /// What stands in for a cluster that does not answer.
    fn last_known(&self, wanted: fn(&Kind) -> bool, gap: Gap) -> Contents {
        let followers = self.followers(wanted);
        let kinds = followers.iter().map(|it| (it.kind().clone(), it.objects())).collect();
        Contents { catalogue: self.discovered.lock().catalogue.clone(), kinds, gaps: vec![gap] }
    }

    /// Asks what is served, and starts and stops followers to match.
    async fn discover(&self) -> Result<(), Gap> {
        let _alone = self.discovering.lock().await;
        let catalogue = retried(|| Catalogue::discover(&self.reader.api))
            .await
            .map_err(|error| Gap::whole(&self.reader.source, error.to_string()))?;
        let mut discovered = self.discovered.lock();
        let mut before = std::mem::take(&mut discovered.followers);
        let has_discovered = !before.is_empty();
        let place = |kind: &Kind| (kind.path(None), kind.namespaced);
        for kind in catalogue.preferred().filter(|kind| is_stored(kind)) {
            let key = (Arc::clone(&kind.group), Arc::clone(&kind.kind), kind.plural.clone());
            let old = before.remove(&key);
            let is_new = has_discovered && old.is_none();
            let follower = match old {
                Some(same) if place(same.kind()) == place(kind) => same,
                moved => {
                    // A kind that has moved to another version still has its objects.
                    moved.inspect(|follower| follower.stop());
                    Follower::start(kind.clone(), Arc::clone(&self.reader), is_new)
                }
            };
            discovered.followers.insert(key, follower);
        }
        for (key, follower) in before {
            // The objects of a group that does not answer are hidden, not gone.
            match catalogue.unavailable_groups.iter().any(|(group, _)| **group == *key.0) {
                true => follower.stop(),
                false => follower.stop_as_removed(),
            }
        }
        discovered.catalogue = catalogue;
        Ok(())
    }

    fn followers(&self, wanted: fn(&Kind) -> bool) -> Vec<Arc<Follower>> {
        let discovered = self.discovered.lock();
        discovered.followers.values().filter(|follower| wanted(follower.kind())).cloned().collect()
    }
}

impl Drop for Kubernetes {
    fn drop(&mut self) {
        self.discovered.lock().followers.values().for_each(|follower| follower.stop());
        self.reader.kinds_changed.notify_one();
    }
}

impl Source for Kubernetes {
    fn describe(&self) -> String {
        let followers = self.followers(is_judged);
        let objects = followers.iter().map(|follower| follower.objects().len()).sum();
        let (objects, kinds) = (count(objects, "object"), count(followers.len(), "kind"));
        format!("cluster {} ({objects} of {kinds})", self.reader.source)
    }

    fn look(&self, look: Look) -> BoxFuture<'_, Snapshot> {
        Box::pin(async move {
            let objects: Vec<Arc<Resource>> = match look {
                Look::Glance => {
                    self.followers(is_judged).iter().flat_map(|it| it.objects()).collect()
                }
                Look::Confirmed => {
                    let contents = self.read(is_judged).await;
                    self.discovered.lock().gaps = contents.gaps;
                    contents.kinds.into_iter().flat_map(|(_, objects)| objects).collect()
                }
            };
            let resources = objects.into_iter().map(|object| (object.id.clone(), object)).collect();
            Snapshot { resources, gaps: self.discovered.lock().gaps.clone(), ..Snapshot::default() }
        })
    }
}

/// Follows kinds as they come and go, so that a short-lived CRD's objects are seen too.
async fn track_kinds(cluster: Weak<Kubernetes>, changed: Arc<Notify>) {
    loop {
        for pause in DISCOVERY_PAUSES {
            tokio::time::sleep(pause).await;
            let Some(cluster) = cluster.upgrade() else { return };
            if let Err(gap) = cluster.discover().await {
                tracing::debug!("discovery failed: {}", gap.reason);
            }
        }
        changed.notified().await;
    }
}

/// Metrics are worked out for each request, so nothing can be left behind in them.
fn is_computed(group: &str) -> bool {
    group == "metrics.k8s.io" || group.ends_with(".metrics.k8s.io")
}

/// Leaves out what is computed, and the second copy of Events.
fn is_stored(kind: &Kind) -> bool {
    let is_derived = matches!(
        (&*kind.group, &*kind.kind),
        ("", "ComponentStatus")
            | ("events.k8s.io", "Event")
            | ("packages.operators.coreos.com", "PackageManifest")
            | ("project.openshift.io", "ProjectRequest")
    );
    !is_derived && !is_computed(&kind.group)
}

fn is_judged(kind: &Kind) -> bool {
    (&*kind.group, &*kind.kind) != ("", "Event")
}
