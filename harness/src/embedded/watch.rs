//! Follows one collection of the cluster, for the controllers in the control plane's process.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use http_body_util::BodyExt;
use serde_json::Value;
use serde_json::value::RawValue;
use soakloop_reports::model::json::{self, text};
use tokio::sync::mpsc;
use tokio::time::sleep;

use crate::cluster::Api;

/// The wait between the end of a watch and the next list.
const PAUSE: Duration = Duration::from_millis(500);
/// How many changes may wait for a controller that is busy writing.
const BACKLOG: usize = 256;

pub enum Change {
    /// These objects replace all earlier ones.
    Listed(Vec<Value>),
    Written(Value),
    Deleted(Value),
}

#[derive(serde::Deserialize)]
struct List {
    metadata: Value,
    items: Vec<Box<RawValue>>,
}

/// The changes to the collection at `path`, which may carry a query. It lasts through outages.
pub fn changes(api: &Api, path: &'static str) -> BoxStream<'static, Change> {
    let (api, (sender, mut receiver)) = (api.clone(), mpsc::channel(BACKLOG));
    tokio::spawn(async move {
        while !sender.is_closed() {
            if let Err(error) = follow(&api, path, &sender).await {
                tracing::debug!("the watch of {path} broke off: {error}");
            }
            sleep(PAUSE).await;
        }
    });
    futures::stream::poll_fn(move |context| receiver.poll_recv(context)).boxed()
}

/// Lists, and then watches until the watch ends.
async fn follow(api: &Api, path: &str, sender: &mpsc::Sender<Change>) -> Result<()> {
    let List { metadata, items } = api.get(path).await?;
    sender.send(Change::Listed(items.into_iter().map(|it| json::parse(&it)).collect())).await?;
    let (joint, version) =
        (if path.contains('?') { '&' } else { '?' }, text(&metadata["resourceVersion"]));
    let mut body = api.stream(&format!("{path}{joint}watch=1&resourceVersion={version}")).await?;
    let mut line = Vec::new();
    while let Some(frame) = body.frame().await {
        for piece in frame?.into_data().unwrap_or_default().split_inclusive(|byte| *byte == b'\n') {
            line.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                sender.send(parse(&std::mem::take(&mut line))?).await?;
            }
        }
    }
    Ok(())
}

fn parse(line: &[u8]) -> Result<Change> {
    let mut event = json::parse(serde_json::from_slice(line)?);
    let object = event["object"].take();
    Ok(match text(&event["type"]) {
        "ADDED" | "MODIFIED" => Change::Written(object),
        "DELETED" => Change::Deleted(object),
        _ => bail!("{}", object["message"]),
    })
}

pub fn uid(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

/// Whether the object's deletion has begun.
pub fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// A copy of a collection.
pub struct Mirror<T = Value> {
    changes: BoxStream<'static, Change>,
    /// Gives what to keep of an object, if anything.
    keep: fn(Value) -> Option<T>,
    pub by_uid: HashMap<String, T>,
}

impl<T> Mirror<T> {
    /// Returns once the collection has been listed.
    pub async fn new(api: &Api, path: &'static str, keep: fn(Value) -> Option<T>) -> Self {
        let mut mirror = Self { changes: changes(api, path), keep, by_uid: HashMap::new() };
        mirror.changed().await;
        mirror
    }

    /// Waits for a change, and takes in all that have come. Dropping the future loses none.
    pub async fn changed(&mut self) {
        let Some(first) = self.changes.next().await else { return std::future::pending().await };
        self.apply(first);
        while let Some(change) = self.changes.next().now_or_never().flatten() {
            self.apply(change);
        }
    }

    fn apply(&mut self, change: Change) {
        match change {
            Change::Listed(objects) => {
                self.by_uid.clear();
                objects.into_iter().for_each(|object| self.apply(Change::Written(object)));
            }
            Change::Written(object) => {
                let uid = uid(&object).to_owned();
                self.by_uid.remove(&uid);
                self.by_uid.extend((self.keep)(object).map(|kept| (uid, kept)));
            }
            Change::Deleted(object) => drop(self.by_uid.remove(uid(&object))),
        }
    }
}
