//! Lists and watches one kind, in one namespace or in all, for as long as it is polled.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use http_body_util::BodyExt;
use kube::core::Status;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::store::Store;
use crate::cluster::{ApiError, escape, parse};

/// The server is asked to end each watch after this long, so one that outlasts it has hung.
const WATCH: Duration = Duration::from_secs(290);

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Rights rarely come back, and each refusal is a line in someone's audit log.
const FORBIDDEN_PAUSE: Duration = Duration::from_secs(30);

pub struct Watcher {
    store: Arc<Store>,
    namespace: Option<String>,
    /// Where the watch goes on; absent when a list must come first.
    version: Option<String>,
    /// Whether the objects of the first list are announced as created.
    is_new: bool,
    has_listed: bool,
    is_forbidden: watch::Sender<bool>,
}

/// Not kube's `WatchEvent`, which can keep the object as raw JSON only if `type` comes first.
#[derive(Deserialize)]
struct WatchEvent<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl Watcher {
    pub fn new(store: Arc<Store>, namespace: Option<String>, is_new: bool) -> Self {
        let is_forbidden = watch::Sender::new(false);
        Self { store, namespace, version: None, is_new, has_listed: false, is_forbidden }
    }

    /// True from a refusal until a watch is accepted.
    pub fn is_forbidden(&self) -> watch::Receiver<bool> {
        self.is_forbidden.subscribe()
    }

    pub async fn follow(mut self) {
        let (mut pause, store) = (FIRST_PAUSE, Arc::clone(&self.store));
        loop {
            let next_phase = store.reader.feed.next_phase();
            let step = match self.version.clone() {
                None => self.relist().await,
                // Every confirmed look lists such a kind in full.
                Some(_) if !store.kind.can("watch") => std::future::pending().await,
                Some(version) => tokio::select! {
                    ended = timeout(WATCH + LONGEST_PAUSE, self.watch(&version)) => ended.unwrap_or(Ok(())),
                    () = store.stalled.notified() => Ok(()),
                },
            };
            let Err(error) = step else {
                pause = FIRST_PAUSE;
                continue;
            };
            tracing::debug!("following {}: {error}", self.path());
            // 410 means that the version has left the server's history.
            if matches!(error.code(), Some(403 | 404 | 410 | 504)) {
                self.version = None;
            }
            if error.code() != Some(403) {
                sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
                continue;
            }
            self.is_forbidden.send_if_modified(|was| !std::mem::replace(was, true));
            tokio::select! {
                () = sleep(FORBIDDEN_PAUSE) => {}
                // A phase may grant rights in its namespace, and a user may list and not watch.
                () = next_phase, if self.namespace.is_some() => {}
            }
        }
    }

    async fn relist(&mut self) -> Result<(), ApiError> {
        let (store, namespace) = (&self.store, self.namespace.as_deref());
        let (listed, version) = store.reader.list(&store.kind, namespace).await?;
        if std::mem::replace(&mut self.has_listed, true) {
            let what = if *self.is_forbidden.borrow() { "was forbidden" } else { "broke off" };
            let place = namespace.map(|name| format!(" in {name}")).unwrap_or_default();
            let plural = &store.kind.plural;
            store.note_gap(format!(
                "the watch of {plural}{place} {what}, and they were listed again"
            ));
        } else {
            store.begin(namespace, if self.is_new { Vec::new() } else { listed.clone() });
        }
        store.replace(namespace, listed);
        self.version = Some(version);
        Ok(())
    }

    async fn watch(&mut self, version: &str) -> Result<(), ApiError> {
        let path = format!(
            "{}?watch=true&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={}",
            self.path(),
            WATCH.as_secs(),
            escape(version)
        );
        let mut body = self.store.reader.api.stream(&path).await?;
        self.is_forbidden.send_if_modified(std::mem::take);
        let mut unfinished = Vec::new();
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| ApiError::Unreachable(error.to_string()))?;
            let data = frame.into_data().unwrap_or_default();
            for piece in data.split_inclusive(|byte| *byte == b'\n') {
                unfinished.extend_from_slice(piece);
                if piece.ends_with(b"\n") {
                    // A watch from the same version would bring a garbled event again.
                    let applied = self.apply(&std::mem::take(&mut unfinished));
                    self.version.take_if(|_| applied.as_ref().is_err_and(|it| it.code().is_none()));
                    applied?;
                }
            }
        }
        // A server that closes every watch at once must not be asked in a tight loop.
        sleep(FIRST_PAUSE).await;
        Ok(())
    }

    fn apply(&mut self, line: &[u8]) -> Result<(), ApiError> {
        let (event, store): (WatchEvent, _) = (parse(line)?, &self.store);
        if event.r#type == "ERROR" {
            let Status { code, message, .. } = parse(event.object.get().as_bytes())?;
            let code = StatusCode::from_u16(code).unwrap_or(StatusCode::GONE);
            return Err(ApiError::Refused { code, message });
        }
        store.note_lag(self.namespace.as_deref(), false);
        if event.r#type == "BOOKMARK" {
            self.version = super::reader::version(event.object)?;
            return Ok(());
        }
        let object = store.reader.resource(&store.kind, event.object)?;
        self.version.clone_from(&object.version);
        if event.r#type == "DELETED" {
            store.remove(&object.id);
        } else if store.reader.scope.holds(&object.id) {
            store.insert(object);
        }
        Ok(())
    }

    fn path(&self) -> String {
        self.store.kind.path(self.namespace.as_deref())
    }
}
