//! What the steps that talk to an API server share.

use std::time::Duration;

use anyhow::{Context, bail};
use serde_json::Value;
use soakloop_reports::model::json::items;

use crate::cluster::{Api, ApiError, parse};
use crate::judge::readiness::State;

/// Pauses that are short at first, so that a quick step is timed closely, and then spare the server.
pub struct Backoff(Duration);

impl Backoff {
    const FIRST: Duration = Duration::from_millis(50);
    const LONGEST: Duration = Duration::from_millis(500);

    pub fn new() -> Self {
        Self(Self::FIRST)
    }

    pub async fn pause(&mut self) {
        tokio::time::sleep(self.0).await;
        self.0 = self.0.mul_f32(1.2).min(Self::LONGEST);
    }
}

/// What a wait for `goal` saw instead, or nothing once it is reached. Fails if it never will be.
pub fn pending(goal: &str, look: Result<State, ApiError>) -> anyhow::Result<Option<String>> {
    match look {
        Ok(State::Reached) => Ok(None),
        Ok(State::Pending(seen)) => Ok(Some(seen)),
        Ok(State::Hopeless(why)) => bail!("gave up waiting for {goal}: {why}"),
        // A wait that timed out for want of credentials would blame the software.
        Err(error) if error.is_transient() && !matches!(error, ApiError::NoCredentials(_)) => {
            Ok(Some(error.to_string()))
        }
        Err(error) => Err(error).context(format!("gave up waiting for {goal}")),
    }
}

/// Lists a collection without the objects' contents.
pub async fn list_metadata(api: &Api, path: &str) -> Result<Vec<Value>, ApiError> {
    let accept =
        "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
    let list: Value = parse(&api.get_as(path, accept).await?)?;
    Ok(items(&list["items"]).iter().map(|item| item["metadata"].clone()).collect())
}

/// Names an object as findings do.
pub fn title(kind: &str, namespace: Option<&str>, name: &str) -> String {
    match namespace {
        Some(namespace) => format!("{kind} {namespace}/{name}"),
        None => format!("{kind} {name}"),
    }
}
