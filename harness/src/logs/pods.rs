//! Follows the containers of the pods that a log rule names, and of those that may soon be gone:
//! the ones made during the loop, and any whose deletion has begun.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use chrono::{DateTime, Utc};
use serde_json::Value;
use soakloop_reports::model::{Id, Resource};
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::container::{Container, Status, container_statuses};
use super::streams::Streams;
use super::{Rules, SavedLog, SavedLogs};
use crate::cluster::Api;
use crate::journal::Journal;
use crate::observe::kubernetes::Kubernetes;
use crate::observe::{Change, Look, Source, World};

/// The followers of a run's pod logs.
pub struct PodLogs {
    streams: Arc<Streams>,
    /// Each cluster's task. Dropping it ends the task and its streams.
    clusters: BTreeMap<String, (Weak<Kubernetes>, JoinSet<()>)>,
}

impl PodLogs {
    pub fn new(rules: &Rules, journal: &Journal, saved: Option<SavedLogs>) -> Self {
        Self { streams: Arc::new(Streams::new(rules, journal, saved)), clusters: BTreeMap::new() }
    }

    /// Reads what a cluster's pods print from now on. A cluster that is followed already stays so.
    pub fn follow(&mut self, name: &str, api: &Api, source: &Arc<Kubernetes>, world: &World) {
        let source = Arc::downgrade(source);
        let is_followed = self.clusters.get(name).is_some_and(|(old, _)| old.ptr_eq(&source));
        if is_followed || (!self.streams.rules.names_pods() && self.streams.saved.is_none()) {
            return;
        }
        let pods = Pods {
            streams: Arc::clone(&self.streams),
            cluster: name.to_owned(),
            api: api.clone(),
            source: source.clone(),
            began: Utc::now(),
            followed: BTreeMap::new(),
            tasks: JoinSet::new(),
        };
        let mut task = JoinSet::new();
        task.spawn(pods.track(world.changes()));
        self.clusters.insert(name.to_owned(), (source, task));
    }

    /// The logs that are kept.
    pub fn saved(&self) -> Vec<SavedLog> {
        self.streams.saved.as_ref().map(SavedLogs::all).unwrap_or_default()
    }

    /// Deletes the kept logs of the pods that have gone.
    pub fn forget_ended(&self) {
        self.streams.saved.iter().for_each(SavedLogs::forget_ended);
    }

    pub fn end(&mut self) {
        self.clusters.clear();
    }
}

/// The followed pods of one cluster.
struct Pods {
    streams: Arc<Streams>,
    cluster: String,
    api: Api,
    source: Weak<Kubernetes>,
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
    containers: BTreeMap<String, watch::Sender<Status>>,
}

impl Pods {
    async fn track(mut self, mut changes: Receiver<Change>) {
        self.catch_up(Some(self.began)).await;
        loop {
            match changes.recv().await {
                Ok(Change { id, .. }) if *id.source != self.cluster => {}
                Ok(Change { after: Some(resource), .. }) => self.update(&resource, None),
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
        now.values().for_each(|resource| self.update(resource, since));
    }

    /// Containers that are new to it are read from `since`, or from their start.
    fn update(&mut self, resource: &Resource, since: Option<DateTime<Utc>>) {
        let id = &resource.id;
        if !id.is("", "Pod") {
            return;
        }
        let pod = self.followed.entry(id.clone()).or_default();
        if pod.uid != resource.uid {
            *pod = Pod { uid: resource.uid.clone(), is_old: since.is_some(), ..Pod::default() };
        }
        let may_vanish = !pod.is_old || resource.deleting.is_some();
        if !may_vanish && !self.streams.has_rule(id) {
            return;
        }
        let since = since.or(pod.is_old.then_some(self.began));
        for (name, status) in container_statuses(&resource.value()).filter_map(started) {
            if let Some(known) = pod.containers.get(&name) {
                known.send_if_modified(|old| std::mem::replace(old, status) != status);
            } else if let Some(output) = self.streams.output(resource, &name, may_vanish) {
                let (sender, status) = watch::channel(status);
                pod.containers.insert(name.clone(), sender);
                let (streams, api, pod) = (Arc::clone(&self.streams), self.api.clone(), id.clone());
                self.tasks
                    .spawn(Container { streams, api, pod, name, output, since }.follow(status));
            }
        }
    }
}

/// A container's name and status, if it has a log.
fn started(container: &Value) -> Option<(String, Status)> {
    let running = container["state"]["running"].is_object();
    let ended = ["state", "lastState"].iter().any(|key| container[key]["terminated"].is_object());
    let status = Status { running, restarts: container["restartCount"].as_u64().unwrap_or(0) };
    (running || ended).then_some((container["name"].as_str()?.to_owned(), status))
}
