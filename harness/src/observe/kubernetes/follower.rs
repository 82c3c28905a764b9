//! Keeps a copy of one kind's objects current by list and watch.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http_body_util::BodyExt;
use parking_lot::{Mutex, MutexGuard};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use soakloop_reports::model::{Id, Resource};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::reader::Reader;
use crate::cluster::{ApiError, Kind, escape, parse};
use crate::observe::{Change, Feed, News};

/// The server is asked to end each watch after this long, so one that outlasts it has hung.
const WATCH: Duration = Duration::from_secs(290);

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// The followed objects of one kind. Only the watch changes them, so their history is in order.
pub struct Follower {
    pub kind: Kind,
    objects: Mutex<BTreeMap<Id, Arc<Resource>>>,
    retired: Notify,
    abandoned: Notify,
    /// Since when reads have found the watch behind, with no event from it.
    behind_since: Mutex<Option<Instant>>,
    stalled: Notify,
}

#[derive(Deserialize)]
struct WatchEvent<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl Follower {
    /// The objects of a kind that `is_new` to its cluster are news too.
    pub fn start(
        kind: Kind,
        reader: Arc<Reader>,
        feed: Feed,
        kinds_changed: Arc<Notify>,
        is_new: bool,
    ) -> Arc<Self> {
        let follower = Arc::new(Self {
            kind,
            objects: Mutex::default(),
            retired: Notify::new(),
            abandoned: Notify::new(),
            behind_since: Mutex::default(),
            stalled: Notify::new(),
        });
        let mut task = Task {
            follower: Arc::clone(&follower),
            reader,
            feed,
            kinds_changed,
            version: None,
            is_new,
            has_listed: false,
        };
        let watched = Arc::clone(&follower);
        tokio::spawn(async move {
            tokio::select! {
                () = task.follow() => {}
                () = watched.retired.notified() => {}
                () = watched.abandoned.notified() => return,
            }
            std::mem::take(&mut *watched.lock())
                .into_values()
                .for_each(|last| task.announce(Some(last), None));
        });
        follower
    }

    /// Ends the watch, because nobody observes its cluster any more.
    pub fn abandon(&self) {
        self.abandoned.notify_one();
    }

    /// Ends the watch, because the kind is no longer served and so its objects are gone.
    pub fn retire(&self) {
        self.retired.notify_one();
    }

    /// Hears whether a consistent read was ahead of the watch. One that stays behind is opened again.
    pub fn note_lag(&self, is_behind: bool) {
        let mut since = self.behind_since.lock();
        *since = is_behind.then(|| since.unwrap_or_else(Instant::now));
        if since.take_if(|since| since.elapsed() > LONGEST_PAUSE).is_some() {
            self.stalled.notify_waiters();
        }
    }

    pub fn objects(&self) -> Vec<Arc<Resource>> {
        self.lock().values().cloned().collect()
    }

    pub fn lock(&self) -> MutexGuard<'_, BTreeMap<Id, Arc<Resource>>> {
        self.objects.lock()
    }
}

struct Task {
    follower: Arc<Follower>,
    reader: Arc<Reader>,
    feed: Feed,
    kinds_changed: Arc<Notify>,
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
        let mut objects = self.follower.lock();
        let mut before = std::mem::take(&mut *objects);
        if self.has_listed {
            let reason =
                format!("the watch of {} broke off, and they were listed again", kind.plural);
            self.feed.announce(News::Gap { source, kind: Some(Arc::clone(&kind.kind)), reason });
        } else {
            let existing = if self.is_new { Vec::new() } else { listed.clone() };
            before =
                existing.iter().map(|object| (object.id.clone(), Arc::clone(object))).collect();
            self.feed.announce(News::Following { source, kind: kind.clone(), existing });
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
            for piece in frame
                .data_ref()
                .into_iter()
                .flat_map(|data| data.split_inclusive(|byte| *byte == b'\n'))
            {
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
            let status: Value = parse(event.object.get().as_bytes())?;
            let code = status["code"]
                .as_u64()
                .and_then(|code| http::StatusCode::from_u16(code as u16).ok());
            let message = status["message"].as_str().unwrap_or_default().to_owned();
            return Err(ApiError::Refused {
                code: code.unwrap_or(http::StatusCode::GONE),
                message,
            });
        }
        let object = self.reader.resource(&self.follower.kind, event.object)?;
        self.version.clone_from(&object.version);
        self.follower.note_lag(false);
        if event.r#type == "BOOKMARK" || !self.reader.is_in_scope(&object.id) {
            return Ok(());
        }
        let mut objects = self.follower.lock();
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
            self.kinds_changed.notify_one();
        }
        self.feed.announce(News::Change(Change { at: self.feed.now(), id, before, after }));
    }
}
