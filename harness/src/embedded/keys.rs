//! Saves etcd's keys, and writes the difference back into the running etcd. The API server and its
//! clients see that as ordinary changes, which no finalizer or webhook can hold up.
//!
//! Paths are relative to the cluster's folder.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use soakloop_reports::model::json::text;
use tokio::net::UnixStream;

use super::arguments::ETCD_SOCKET;
use crate::private_file::write_private;

const FILE: &str = "saved-keys.json";
/// The range of all that the API server stores.
const REGISTRY: (&str, &str) = ("/registry/", "/registry0");
const PAGE: usize = 500;

/// etcd takes 128 operations and 1.5 MiB in one request.
const MOST_OPERATIONS: usize = 128;
const MOST_BYTES: usize = 1 << 20;

/// A controller may create something for an owner that it has not yet seen go.
const REACTION: Duration = Duration::from_millis(100);
/// What still comes back after so many rounds has a writer that is not put back.
const MOST_ROUNDS: usize = 20;

/// One key as etcd's gateway has it. Bytes are in base64, and numbers are text.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Entry {
    key: String,
    value: String,
    create_revision: String,
    mod_revision: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Page {
    header: Value,
    kvs: Vec<Entry>,
    more: bool,
}

/// By key.
type Keys = BTreeMap<String, Entry>;

pub async fn save() -> Result<()> {
    let mut keys = list(true).await?;
    keys.retain(|key, _| !expires(key));
    write_private(FILE.as_ref(), &serde_json::to_string(&keys)?)
}

/// Makes the keys what they were. Values are written once: what a controller then makes of them is current.
pub async fn put_back() -> Result<()> {
    let read = std::fs::read(FILE).context("its baseline was not saved; start a new run")?;
    let mut saved: Keys = serde_json::from_slice(&read)?;
    for round in 0..MOST_ROUNDS {
        let (gone, written) = difference(&saved, list(false).await?, round == 0);
        if gone.is_empty() && written.is_empty() {
            break;
        }
        for batch in gone.chunks(MOST_OPERATIONS) {
            transact(
                batch.iter().map(|it| json!({"request_delete_range": {"key": it.key}})).collect(),
            )
            .await?;
        }
        write(&mut saved, &written).await?;
        tokio::time::sleep(REACTION).await;
    }
    write_private(FILE.as_ref(), &serde_json::to_string(&saved)?)
}

/// What to delete, and then the keys to write, each with whether that creates it. Owners come first in both.
fn difference(saved: &Keys, now: Keys, values: bool) -> (Vec<Entry>, Vec<(String, bool)>) {
    let is_same_object = |key: &String| {
        saved.get(key).zip(now.get(key)).is_some_and(|(was, is)| {
            // Their controller takes a generation that went back for a stale cache, and waits for ever.
            let must_be_replaced = values
                && was.mod_revision != is.mod_revision
                && key.starts_with("/registry/endpointslices/");
            was.create_revision == is.create_revision && !must_be_replaced
        })
    };
    // A Lease's holder would lose it over an old renewal time.
    let is_rewritten = |key: &String| {
        values
            && saved[key].mod_revision != now[key].mod_revision
            && !key.starts_with("/registry/leases/")
    };
    let age = |entry: &Entry| entry.create_revision.parse::<u64>().ok();
    let is_kept = |key: &String| is_same_object(key) || key.starts_with("/registry/masterleases/");
    let mut gone = Vec::from_iter(now.iter().filter(|it| !is_kept(it.0)).map(|it| it.1.clone()));
    gone.sort_by_key(age);
    let mut written =
        Vec::from_iter(saved.iter().filter(|(key, _)| !is_same_object(key) || is_rewritten(key)));
    written.sort_by_key(|(_, entry)| age(entry));
    (gone, written.into_iter().map(|(key, _)| (key.clone(), !is_same_object(key))).collect())
}

/// Notes the new revisions, by which the next difference knows these keys to be as they were saved.
async fn write(saved: &mut Keys, mut keys: &[(String, bool)]) -> Result<()> {
    while !keys.is_empty() {
        let mut bytes = 0;
        let fitting = keys.iter().take(MOST_OPERATIONS).take_while(|(key, _)| {
            bytes += saved[key].value.len();
            bytes <= MOST_BYTES
        });
        let (batch, rest) = keys.split_at(fitting.count().max(1));
        let put = |(key, _): &(String, _)| json!({"request_put": {"key": saved[key].key, "value": saved[key].value}});
        let revision = transact(batch.iter().map(put).collect()).await?;
        for (key, is_created) in batch {
            saved.entry(key.clone()).and_modify(|entry| {
                entry.mod_revision.clone_from(&revision);
                if *is_created {
                    entry.create_revision.clone_from(&revision);
                }
            });
        }
        keys = rest;
    }
    Ok(())
}

/// Such a key has a time to live, which writing it would take away.
fn expires(key: &str) -> bool {
    key.starts_with("/registry/events/") || key.starts_with("/registry/masterleases/")
}

async fn list(with_values: bool) -> Result<Keys> {
    let (mut all, mut revision) = (Keys::new(), Value::from(0));
    let (mut from, end) = (BASE64_STANDARD.encode(REGISTRY.0), BASE64_STANDARD.encode(REGISTRY.1));
    loop {
        let range = json!({"key": from, "range_end": end, "limit": PAGE, "revision": revision, "keys_only": !with_values});
        let mut page = call("range", &range).await?;
        for entry in page.kvs {
            let key = BASE64_STANDARD.decode(&entry.key)?;
            from = BASE64_STANDARD.encode([&key[..], b"\0"].concat());
            all.insert(String::from_utf8(key)?, entry);
        }
        if !page.more {
            return Ok(all);
        }
        if revision == 0 {
            revision = page.header["revision"].take();
        }
    }
}

/// Returns the revision that the operations made.
async fn transact(operations: Vec<Value>) -> Result<String> {
    Ok(text(&call("txn", &json!({"success": operations})).await?.header["revision"]).to_owned())
}

async fn call(method: &str, body: &Value) -> Result<Page> {
    let stream = UnixStream::connect(ETCD_SOCKET).await.context("etcd does not answer")?;
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let request =
        http::Request::post(format!("/v3/kv/{method}")).header(http::header::HOST, "etcd");
    let (head, body) = sender.send_request(request.body(body.to_string())?).await?.into_parts();
    let body = body.collect().await?.to_bytes();
    ensure!(
        head.status.is_success(),
        "etcd answered {}: {}",
        head.status,
        String::from_utf8_lossy(&body)
    );
    Ok(serde_json::from_slice(&body)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(all: &[(&str, u32, u32)]) -> Keys {
        let entry = |&(name, created, written): &(&str, u32, u32)| {
            let (create_revision, mod_revision) = (created.to_string(), written.to_string());
            let entry =
                Entry { key: name.into(), create_revision, mod_revision, ..Entry::default() };
            (format!("/registry/{name}"), entry)
        };
        all.iter().map(entry).collect()
    }

    #[test]
    fn only_what_differs_is_touched_and_the_oldest_first() {
        let saved = keys(&[
            ("same", 1, 1),
            ("edited", 2, 2),
            ("lost", 3, 3),
            ("replaced", 4, 4),
            ("leases/a", 5, 5),
        ]);
        let now = keys(&[
            ("same", 1, 1),
            ("edited", 2, 20),
            ("replaced", 21, 21),
            ("leases/a", 5, 22),
            ("owner", 9, 9),
            ("child", 10, 10),
        ]);
        let (gone, written) = difference(&saved, now.clone(), true);
        assert_eq!(Vec::from_iter(gone.iter().map(|it| &it.key)), ["owner", "child", "replaced"]);
        let expected = [("edited", false), ("lost", true), ("replaced", true)];
        assert_eq!(
            written,
            expected.map(|(name, is_created)| (format!("/registry/{name}"), is_created))
        );
        assert_eq!(difference(&saved, now, false).1.len(), 2);
        let [was, is] = [1, 2].map(|written| keys(&[("endpointslices/web", 1, written)]));
        assert_eq!(difference(&was, is, true).0.len(), 1);
    }
}
