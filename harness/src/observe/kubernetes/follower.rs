//! Keeps a copy of one kind's objects current by list and watch.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::StatusCode;
use http_body_util::BodyExt;
use kube::core::Status;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use soakloop_reports::model::{Id, Resource};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::reader::Reader;
use crate::cluster::{ApiError, Kind, escape, parse};
use crate::observe::{Change, Update};

/// The server is asked to end each watch after this long, so one that outlasts it has hung.
const WATCH: Duration = Duration::from_secs(290);

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// The followed objects of one kind. Only the watch changes them, so their history is in order.
#[derive(Default)]
pub struct Follower {
    pub kind: Kind,
    pub by_id: Mutex<BTreeMap<Id, Arc<Resource>>>,
    kind_removed: Notify,
    stopped: Notify,
    /// Since when reads have found the watch behind, with no event from it.
    behind_since: Mutex<Option<Instant>>,
    stalled: Notify,
}

/// Not kube's `WatchEvent`, which can keep the object as raw JSON only if `type` comes first.
#[derive(Deserialize)]
struct WatchEvent<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl Follower {
    /// If the kind `is_new` to its cluster, the objects of the first list are announced as created.
    pub fn start(kind: Kind, reader: Arc<Reader>, is_new: bool) -> Arc<Self> {
        let follower = Arc::new(Self { kind, ..Self::default() });
        let watched = Arc::clone(&follower);
        let mut task =
            Task { follower: watched.clone(), reader, version: None, is_new, has_listed: false };
        tokio::spawn(async move {
            tokio::select! {
                () = task.follow() => {}
                () = watched.kind_removed.notified() => {}
                () = watched.stopped.notified() => return,
            }
            let gone = std::mem::take(&mut *watched.by_id.lock());
            gone.into_values().for_each(|last| task.announce(Some(last), None));
        });
        follower
    }

    /// Ends the watch, and announces nothing about its objects.
    pub fn stop(&self) {
        self.stopped.notify_one();
    }

    /// Ends the watch, because the kind is no longer served and so its objects are gone.
    pub fn stop_as_removed(&self) {
        self.kind_removed.notify_one();
    }

    /// Records whether a consistent read was ahead of the watch. A watch that stays behind is reopened.
    pub fn note_lag(&self, is_behind: bool) {
        let mut since = self.behind_since.lock();
        *since = is_behind.then(|| since.unwrap_or_else(Instant::now));
        if since.take_if(|since| since.elapsed() > LONGEST_PAUSE).is_some() {
            self.stalled.notify_waiters();
        }
    }

    pub fn objects(&self) -> Vec<Arc<Resource>> {
        self.by_id.lock().values().cloned().collect()
    }
}

pub fn by_id(objects: &[Arc<Resource>]) -> BTreeMap<Id, Arc<Resource>> {
    objects.iter().map(|object| (object.id.clone(), Arc::clone(object))).collect()
}

struct Task {
    follower: Arc<Follower>,
    reader: Arc<Reader>,
    /// Where the watch goes on; absent when a list must come first.
    version: Option<String>,
    is_new: bool,
    has_listed: bool,
}

impl Task {
    async fn follow(&mut self) {
        let mut pause = FIRST_PAUSE;
        loop {
            let step = match self.version.clone() {
                None => self.relist().await,
                // Every confirmed look lists such a kind in full.
                Some(_) if !self.follower.kind.can("watch") => std::future::pending().await,
                Some(version) => {
                    let follower = Arc::clone(&self.follower);
                    tokio::select! {
                        ended = timeout(WATCH + LONGEST_PAUSE, self.watch(&version)) => ended.unwrap_or(Ok(())),
                        () = follower.stalled.notified() => Ok(()),
                    }
                }
            };
            let Err(error) = step else {
                pause = FIRST_PAUSE;
                continue;
            };
            tracing::debug!("following {}: {error}", self.follower.kind.path(None));
            // 410 means that the version has left the server's history.
            if matches!(error.code(), Some(404 | 410 | 504)) {
                self.version = None;
            }
            // Rights rarely come back, and each refusal is a line in someone's audit log.
            sleep(if error.code() == Some(403) { 6 * LONGEST_PAUSE } else { pause }).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Swaps in a whole list, announcing how it differs from what was known.
    async fn relist(&mut self) -> Result<(), ApiError> {
        let (listed, version) = self.reader.list(&self.follower.kind, None).await?;
        let (source, kind) = (Arc::clone(&self.reader.source), &self.follower.kind);
        let mut objects = self.follower.by_id.lock();
        let mut before = std::mem::take(&mut *objects);
        if self.has_listed {
            let reason =
                format!("the watch of {} broke off, and they were listed again", kind.plural);
            self.reader.feed.announce(Update::Gap {
                source,
                kind: Some(Arc::clone(&kind.kind)),
                reason,
            });
        } else {
            let existing = if self.is_new { Vec::new() } else { listed.clone() };
            before = by_id(&existing);
            self.reader.feed.announce(Update::Following { source, kind: kind.clone(), existing });
        }
        for object in listed {
            let current = match before.remove(&object.id) {
                Some(known) if known.version == object.version => known,
                known => {
                    self.announce(known, Some(Arc::clone(&object)));
                    object
                }
            };
            objects.insert(current.id.clone(), current);
        }
        before.into_values().for_each(|last| self.announce(Some(last), None));
        self.has_listed = true;
        self.version = Some(version);
        Ok(())
    }

    async fn watch(&mut self, version: &str) -> Result<(), ApiError> {
        let path = format!(
            "{}?watch=true&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={}",
            self.follower.kind.path(None),
            WATCH.as_secs(),
            escape(version)
        );
        let mut body = self.reader.api.stream(&path).await?;
        let mut unfinished = Vec::new();
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| ApiError::Unreachable(error.to_string()))?;
            let data = frame.into_data().unwrap_or_default();
            for piece in data.split_inclusive(|byte| *byte == b'\n') {
                unfinished.extend_from_slice(piece);
                if piece.ends_with(b"\n") {
                    self.apply(parse(&std::mem::take(&mut unfinished))?)?;
                }
            }
        }
        // A server that closes every watch at once must not be asked in a tight loop.
        sleep(FIRST_PAUSE).await;
        Ok(())
    }

    fn apply(&mut self, event: WatchEvent<'_>) -> Result<(), ApiError> {
        if event.r#type == "ERROR" {
            let Status { code, message, .. } = parse(event.object.get().as_bytes())?;
            let code = StatusCode::from_u16(code).unwrap_or(StatusCode::GONE);
            return Err(ApiError::Refused { code, message });
        }
        let object = self.reader.resource(&self.follower.kind, event.object)?;
        self.version.clone_from(&object.version);
        self.follower.note_lag(false);
        if event.r#type == "BOOKMARK" || !self.reader.is_in_scope(&object.id) {
            return Ok(());
        }
        let mut objects = self.follower.by_id.lock();
        if event.r#type == "DELETED" {
            self.announce(objects.remove(&object.id), None);
        } else {
            self.announce(objects.insert(object.id.clone(), Arc::clone(&object)), Some(object));
        }
        Ok(())
    }

    fn announce(&self, before: Option<Arc<Resource>>, after: Option<Arc<Resource>>) {
        let Some(id) = after.as_ref().or(before.as_ref()).map(|object| object.id.clone()) else {
            return;
        };
        if id.is("apiextensions.k8s.io", "CustomResourceDefinition")
            || id.is("apiregistration.k8s.io", "APIService")
        {
            self.reader.kinds_changed.notify_one();
        }
        self.reader.feed.announce(Update::Change(Change {
            at: self.reader.feed.now(),
            id,
            before,
            after,
        }));
    }
}
