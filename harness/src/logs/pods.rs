//! Follows the containers of the pods that a log rule names, and of those that may soon be gone:
//! the ones made during the loop, and any whose deletion has begun.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use serde_json::Value;
use soakloop_reports::model::{Id, Resource};
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;

use super::container::{Container, Life};
use super::{Origin, Rules, Saved, SavedLog};
use crate::cluster::Api;
use crate::journal::Journal;
use crate::keeper::Output;
use crate::observe::kubernetes::Kubernetes;
use crate::observe::{Change, Look, Source, World};

/// Each stream takes a connection, and a process may usually have 1024 files open.
pub(super) const MOST_STREAMS: usize = 100;

/// A week of unreadable pods must not fill the journal.
const MOST_NOTES: usize = 20;

/// The followers of a run's pod logs.
pub struct PodLogs {
    shared: Arc<Shared>,
    clusters: BTreeMap<String, Follower>,
}

/// A cluster's task. Dropping it ends the task and its streams.
struct Follower {
    source: std::sync::Weak<Kubernetes>,
    _task: JoinSet<()>,
}

pub(super) struct Shared {
    rules: Rules,
    journal: Journal,
    saved: Option<Saved>,
    pub streams: Semaphore,
    noted: Mutex<BTreeSet<String>>,
}

impl Shared {
    /// Whether a log rule reads this pod.
    pub fn is_ruled(&self, pod: &Id) -> bool {
        !self.rules.scanner(Origin::Pod(pod.clone())).is_idle()
    }

    /// Where the text of a container's log goes. A container that has nowhere is not followed.
    fn output(&self, pod: &Resource, container: &str, may_go: bool) -> Option<Box<dyn Output>> {
        let scanner = self.rules.scanner(Origin::Pod(pod.id.clone()));
        let ruled = !scanner.is_idle();
        // Streams that rules need must not wait for those that are only kept.
        let has_room = ruled || (may_go && self.streams.available_permits() > MOST_STREAMS / 4);
        match self.saved.as_ref().filter(|_| has_room).and_then(|saved| saved.open(pod, container))
        {
            Some(file) => Some(Box::new((file, scanner))),
            None => ruled.then(|| Box::new(scanner) as _),
        }
    }

    /// Notes `text`, unless there has been a note on `topic`.
    pub fn note(&self, topic: String, text: String) {
        let mut noted = self.noted.lock();
        if noted.len() < MOST_NOTES && noted.insert(topic) {
            let last = if noted.len() == MOST_NOTES { "; no more of these are noted" } else { "" };
            self.journal.note(text + last);
        }
    }
}

impl PodLogs {
    pub fn new(rules: &Rules, journal: &Journal, saved: Option<Saved>) -> Self {
        let shared = Shared {
            rules: rules.clone(),
            journal: journal.clone(),
            saved,
            streams: Semaphore::new(MOST_STREAMS),
            noted: Mutex::default(),
        };
        Self { shared: Arc::new(shared), clusters: BTreeMap::new() }
    }

    /// Reads what a cluster's pods print from now on. A cluster that is followed already stays so.
    pub fn follow(&mut self, name: &str, api: &Api, source: &Arc<Kubernetes>, world: &World) {
        let source = Arc::downgrade(source);
        let is_followed = self.clusters.get(name).is_some_and(|old| old.source.ptr_eq(&source));
        if is_followed || (!self.shared.rules.name_pods() && self.shared.saved.is_none()) {
            return;
        }
        let pods = Pods {
            shared: Arc::clone(&self.shared),
            cluster: name.to_owned(),
            api: api.clone(),
            source: source.clone(),
            began: Utc::now(),
            followed: BTreeMap::new(),
            tasks: JoinSet::new(),
        };
        let mut task = JoinSet::new();
        task.spawn(pods.track(world.changes()));
        self.clusters.insert(name.to_owned(), Follower { source, _task: task });
    }

    /// The logs that are kept.
    pub fn saved(&self) -> Vec<SavedLog> {
        self.shared.saved.as_ref().map(Saved::all).unwrap_or_default()
    }

    /// Deletes the kept logs of the pods that have gone.
    pub fn forget_ended(&self) {
        self.shared.saved.iter().for_each(Saved::forget_ended);
    }

    pub fn end(&mut self) {
        self.clusters.clear();
    }
}

/// The followed pods of one cluster.
struct Pods {
    shared: Arc<Shared>,
    cluster: String,
    api: Api,
    source: std::sync::Weak<Kubernetes>,
    began: DateTime<Utc>,
    followed: BTreeMap<Id, Pod>,
    tasks: JoinSet<()>,
}

/// Dropping it tells its containers' tasks that it is gone.
#[derive(Default)]
struct Pod {
    uid: Option<String>,
    /// Whether it was there before the loop began.
    is_old: bool,
    containers: BTreeMap<String, watch::Sender<Life>>,
}

impl Pods {
    async fn track(mut self, mut changes: Receiver<Change>) {
        self.catch_up(Some(self.began)).await;
        loop {
            match changes.recv().await {
                Ok(Change { id, .. }) if *id.source != self.cluster => {}
                Ok(Change { after: Some(resource), .. }) => self.see(&resource, None),
                Ok(Change { id, .. }) => drop(self.followed.remove(&id)),
                Err(RecvError::Lagged(_)) => {
                    changes = changes.resubscribe();
                    self.catch_up(None).await;
                }
                Err(RecvError::Closed) => return,
            }
            while self.tasks.try_join_next().is_some() {}
        }
    }

    async fn catch_up(&mut self, since: Option<DateTime<Utc>>) {
        let Some(source) = self.source.upgrade() else { return };
        let now = source.look(Look::Glance).await.resources;
        self.followed.retain(|id, _| now.contains_key(id));
        now.values().for_each(|resource| self.see(resource, since));
    }

    /// Containers that are new to it are read from `since`, or from their start.
    fn see(&mut self, resource: &Resource, since: Option<DateTime<Utc>>) {
        let id = &resource.id;
        if !id.is("", "Pod") {
            return;
        }
        let pod = self.followed.entry(id.clone()).or_default();
        if pod.uid != resource.uid {
            *pod = Pod { uid: resource.uid.clone(), is_old: since.is_some(), ..Pod::default() };
        }
        let may_go = !pod.is_old || resource.deleting.is_some();
        if !may_go && !self.shared.is_ruled(id) {
            return;
        }
        let since = since.or(pod.is_old.then_some(self.began));
        for (name, life) in started_containers(&resource.value()["status"]) {
            if let Some(known) = pod.containers.get(&name) {
                known.send_if_modified(|old| std::mem::replace(old, life) != life);
            } else if let Some(output) = self.shared.output(resource, &name, may_go) {
                let (sender, life) = watch::channel(life);
                pod.containers.insert(name.clone(), sender);
                let (shared, api, pod) = (Arc::clone(&self.shared), self.api.clone(), id.clone());
                self.tasks.spawn(Container { shared, api, pod, name, output, since }.follow(life));
            }
        }
    }
}

/// The containers that have a log.
fn started_containers(status: &Value) -> Vec<(String, Life)> {
    let keys = ["initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses"];
    let containers = keys.iter().filter_map(|key| status[key].as_array()).flatten();
    let started = |container: &Value| {
        let running = container["state"]["running"].is_object();
        let ended =
            ["state", "lastState"].iter().any(|key| container[key]["terminated"].is_object());
        let life = Life { running, restarts: container["restartCount"].as_u64().unwrap_or(0) };
        (running || ended).then_some((container["name"].as_str()?.to_owned(), life))
    };
    containers.filter_map(started).collect()
}
