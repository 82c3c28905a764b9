//! The steps that soakloop carries out itself: `apply`, `delete`, `wait`, and helm's arguments.
//!
//! Every future here may be dropped at any point: none spawns a task or holds a lock.

mod apply;
mod delete;
mod dependents;
mod helm;
mod manifests;
mod readiness;
mod wait;

use std::time::Duration;

use serde_json::Value;

pub use apply::apply;
pub use delete::delete;
pub use helm::{helm_argv, release_exists};
pub use wait::wait;

use crate::cluster::{Api, ApiError, parse};
use crate::journal::Progress;
use soakloop_reports::model::json::items;

/// Writes one line to the phase's log.
pub type Log<'a> = &'a (dyn Fn(&str) + Sync);

/// Pauses that are short at first, so that a quick step is timed closely, and then spare the server.
struct Backoff(Duration);

impl Backoff {
    const FIRST: Duration = Duration::from_millis(50);
    const LONGEST: Duration = Duration::from_millis(500);

    fn new() -> Self {
        Self(Self::FIRST)
    }

    async fn pause(&mut self) {
        tokio::time::sleep(self.0).await;
        self.0 = self.0.mul_f32(1.2).min(Self::LONGEST);
    }
}

/// Lists a collection without the objects' contents.
async fn list_metadata(api: &Api, path: &str) -> Result<Vec<Value>, ApiError> {
    let accept =
        "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
    let list: Value = parse(&api.get_as(path, accept).await?)?;
    Ok(items(&list["items"]).iter().map(|item| item["metadata"].clone()).collect())
}

/// Names an object as findings do.
fn title(kind: &str, namespace: Option<&str>, name: &str) -> String {
    match namespace {
        Some(namespace) => format!("{kind} {namespace}/{name}"),
        None => format!("{kind} {name}"),
    }
}
