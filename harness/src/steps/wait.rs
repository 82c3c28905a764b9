//! The `wait` step.

use anyhow::bail;
use serde_json::Value;

use super::readiness::{self, State};
use super::{Backoff, Log, Progress, title};
use crate::cluster::{Api, ApiError, Catalogue, Kind};
use crate::journal::TimedOut;
use crate::scenario::{Until, Wait};

/// Polls until the object is in the wanted state. Neither it nor its kind need exist yet.
pub async fn wait(api: &Api, wait: &Wait, progress: &Progress, log: Log<'_>) -> anyhow::Result<()> {
    let polling = Watcher { api, wait, kind: None }.poll(progress, log);
    let Some(after) = wait.timeout else { return polling.await };
    tokio::time::timeout(after, polling).await.unwrap_or_else(|_| {
        Err(TimedOut { after, progress: progress.get().unwrap_or_default() }.into())
    })
}

struct Watcher<'a> {
    api: &'a Api,
    wait: &'a Wait,
    kind: Option<Kind>,
}

impl Watcher<'_> {
    async fn poll(mut self, progress: &Progress, log: Log<'_>) -> anyhow::Result<()> {
        progress.waiting(&self.goal(), "no answer from the API server yet");
        let mut backoff = Backoff::new();
        loop {
            let seen = match self.look(log).await {
                Ok(State::Reached) => {
                    log(&format!("done waiting for {}", self.goal()));
                    return Ok(());
                }
                Ok(State::Pending(seen)) => seen,
                Ok(State::Hopeless(why)) => bail!("gave up waiting for {}: {why}", self.goal()),
                Err(error) if error.is_passing() => error.to_string(),
                Err(error) => bail!("gave up waiting for {}: {error}", self.goal()),
            };
            let before = progress.get();
            progress.waiting(&self.goal(), &seen);
            if let Some(news) = progress.get().filter(|now| Some(now) != before.as_ref()) {
                log(&news);
            }
            backoff.pause().await;
        }
    }

    async fn look(&mut self, log: Log<'_>) -> Result<State, ApiError> {
        let kind = match self.kind.clone() {
            Some(kind) => kind,
            None => {
                let catalogue = Catalogue::discover(self.api).await?;
                let Some(kind) = catalogue.find(&self.wait.kind) else {
                    return Ok(self.without_kind(&catalogue, log));
                };
                self.kind.insert(kind.clone()).clone()
            }
        };
        let path = kind.object_path(self.namespace(), &self.wait.name);
        let object: Value = match self.api.get(&path).await {
            Err(error) if error.code() == Some(404) => {
                return Ok(State::when(self.wait.until == Until::Gone, "it does not exist"));
            }
            answer => answer?,
        };
        Ok(match &self.wait.until {
            Until::Ready => readiness::ready(&kind, &object),
            Until::Gone => State::Pending(readiness::presence(&object)),
            Until::Condition { type_, status } => readiness::condition(&object, type_, status),
        })
    }

    /// An object goes with its CRD, but a group that does not answer may still have it.
    fn without_kind(&self, catalogue: &Catalogue, log: Log<'_>) -> State {
        let word = &self.wait.kind;
        let mut dead = catalogue.dead_groups.iter();
        if let Some((_, why)) = dead.find(|(group, _)| word.ends_with(&format!(".{group}"))) {
            return State::Pending(why.clone());
        }
        let seen = format!("the cluster has no kind called {word}");
        if self.wait.until != Until::Gone {
            return State::Pending(seen);
        }
        log(&seen);
        State::Reached
    }

    fn namespace(&self) -> Option<&str> {
        let stated = self.wait.namespace.as_deref();
        match &self.kind {
            Some(kind) => kind.namespaced.then(|| stated.unwrap_or(self.api.default_namespace())),
            None => stated,
        }
    }

    fn goal(&self) -> String {
        let kind = self.kind.as_ref().map_or(self.wait.kind.as_str(), |kind| &kind.kind);
        let object = title(kind, self.namespace(), &self.wait.name);
        match &self.wait.until {
            Until::Ready => format!("{object} to be ready"),
            Until::Gone => format!("{object} to be gone"),
            Until::Condition { type_, status } => format!("{object} to have {type_}={status}"),
        }
    }
}
