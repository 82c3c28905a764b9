//! The `wait` step.

use std::path::Path;
use std::time::{Duration, Instant};

use chrono::Utc;
use schemars::JsonSchema;
use serde::Deserialize;

use super::kind::{self, Site, parse_namespace, within};
use super::requests::{Backoff, pending, title};
use crate::cluster::{Api, ApiError, Catalogue, Kind};
use crate::journal::TimedOut;
use crate::judge::readiness::{self, State};
use crate::process::awake;
use crate::settings::{Checked, Context, Key, Problem, Spanned, Table, Time, limit};

/// Polls until an object is in a state. Neither it nor its kind need exist yet.
#[derive(Clone, Debug)]
pub struct Wait {
    /// As kubectl takes it: a kind, plural or short name, with or without its group.
    kind: String,
    namespace: Option<String>,
    name: String,
    until: Until,
    /// If absent, only the phase's timeout applies.
    timeout: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Until {
    Ready,
    Gone,
    Condition { type_: String, status: String },
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RawWait {
    /// kind/name or kind/namespace/name.
    resource: Spanned<String>,
    /// ready, gone, condition=Type or condition=Type=Status.
    #[serde(rename = "for")]
    until: Key<String>,
    /// A limit for this step alone.
    timeout: Key<Time>,
}

impl kind::Kind for Wait {
    type Raw = Table<RawWait>;
    const IS_LOCAL: bool = false;

    fn parse(_: &mut Context, table: &Spanned<Self::Raw>, outer: &Key<String>) -> Checked<Self> {
        let resource = table.resource.as_str();
        let parts: Vec<&str> = resource.split('/').collect();
        let plain =
            |part: &&str| !part.is_empty() && !part.contains([' ', '\t', '\n', '*', '?', '%']);
        let (kind, inner, name) = match parts[..] {
            [kind, name] if parts.iter().all(plain) => (kind, None, name),
            [kind, namespace, name] if parts.iter().all(plain) => (kind, Some(namespace), name),
            _ => {
                let message = format!("`{resource}` does not name one object");
                let help = "write kind/name or kind/namespace/name, such as deployment/demo/web";
                let problem = table.resource.problem(message);
                return Err(problem.help(help));
            }
        };
        let inner = inner.map(|inner| table.resource.with(inner.into()));
        Ok(Self {
            kind: kind.into(),
            namespace: parse_namespace(&inner, outer)?,
            name: name.into(),
            until: table.until.as_ref().map_or(Ok(Until::Ready), until)?,
            timeout: limit(&table.timeout)?,
        })
    }

    fn describe(&self, _: &Path) -> String {
        let state = match &self.until {
            Until::Ready => "is ready".into(),
            Until::Gone => "is gone".into(),
            Until::Condition { type_, status } => format!("has {type_}={status}"),
        };
        format!("wait until {}/{}{} {state}", self.kind, self.name, within(&self.namespace))
    }

    async fn act(&self, site: &Site<'_>) -> anyhow::Result<Instant> {
        let api = &site.api().await?;
        let polling = Poller { api, wait: self, kind: None }.poll(site);
        let after = self.timeout.unwrap_or(Duration::MAX);
        awake::within(after, polling).await.unwrap_or_else(|| {
            Err(TimedOut { after, progress: site.progress.get().unwrap_or_default() }.into())
        })
    }
}

impl Wait {
    /// Returns when an object of a known kind is ready.
    pub(super) async fn until_ready(
        site: &Site<'_>,
        kind: &Kind,
        namespace: Option<&str>,
        name: &str,
    ) -> anyhow::Result<Instant> {
        let (word, namespace) = (kind.kind.to_string(), namespace.map(str::to_owned));
        let wait =
            &Self { kind: word, namespace, name: name.into(), until: Until::Ready, timeout: None };
        Poller { api: &site.api().await?, wait, kind: Some(kind.clone()) }.poll(site).await
    }
}

fn until(key: &Spanned<String>) -> Checked<Until> {
    let word = key.as_str();
    let condition =
        word.strip_prefix("condition=").map(|c| c.split_once('=').unwrap_or((c, "True")));
    match (word, condition) {
        ("ready", _) => Ok(Until::Ready),
        ("gone", _) => Ok(Until::Gone),
        (_, Some((type_, status))) if !type_.is_empty() && !status.is_empty() => {
            // kubectl takes `false` for the `False` that the API holds.
            let mut usual = ["True", "False", "Unknown"].into_iter();
            let status = usual.find(|s| s.eq_ignore_ascii_case(status)).unwrap_or(status);
            Ok(Until::Condition { type_: type_.into(), status: status.into() })
        }
        _ => {
            let known = ["ready", "gone", "condition=Type", "condition=Type=Status"];
            let problem = Problem::unknown(key.span(), "state", word, &known);
            Err(problem.help_if(word.starts_with("delete"), "did you mean `gone`?"))
        }
    }
}

struct Poller<'a> {
    api: &'a Api,
    wait: &'a Wait,
    kind: Option<Kind>,
}

impl Poller<'_> {
    async fn poll(mut self, site: &Site<'_>) -> anyhow::Result<Instant> {
        let progress = site.progress;
        progress.waiting(&self.goal(), "no answer from the API server yet");
        let mut backoff = Backoff::new();
        loop {
            let look = self.look(site).await;
            let Some(seen) = pending(&self.goal(), look)? else { break };
            let before = progress.get();
            progress.waiting(&self.goal(), &seen);
            if let Some(news) = progress.get().filter(|now| Some(now) != before.as_ref()) {
                site.log(&news);
            }
            backoff.pause().await;
        }
        site.log(&format!("done waiting for {}", self.goal()));
        Ok(Instant::now())
    }

    async fn look(&mut self, site: &Site<'_>) -> Result<State, ApiError> {
        let kind = match self.kind.clone() {
            Some(kind) => kind,
            None => {
                let catalogue = Catalogue::discover(self.api).await?;
                let Some(kind) = catalogue.find(&self.wait.kind) else {
                    return Ok(self.without_kind(&catalogue, site));
                };
                self.kind.insert(kind.clone()).clone()
            }
        };
        let path = kind.object_path(self.namespace(), &self.wait.name);
        let object = match self.api.get_object(&path).await {
            Err(error) if error.code() == Some(404) => {
                return Ok(State::when(self.wait.until == Until::Gone, "it does not exist"));
            }
            answer => answer?,
        };
        Ok(match &self.wait.until {
            Until::Ready => {
                readiness::final_failure((&kind.group, &kind.kind), &object, Utc::now())
                    .map_or_else(
                        || readiness::ready((&kind.group, &kind.kind), &object),
                        State::Hopeless,
                    )
            }
            Until::Gone => State::Pending(readiness::presence(&object)),
            Until::Condition { type_, status } => readiness::condition(&object, type_, status),
        })
    }

    /// An object goes with its CRD, but a group that does not answer may still have it.
    fn without_kind(&self, catalogue: &Catalogue, site: &Site<'_>) -> State {
        let word = &self.wait.kind;
        let mut dead = catalogue.unavailable_groups.iter();
        if let Some((_, why)) = dead.find(|(group, _)| word.ends_with(&format!(".{group}"))) {
            return State::Pending(why.clone());
        }
        let seen = format!("the cluster has no kind called {word}");
        if self.wait.until != Until::Gone {
            return State::Pending(seen);
        }
        site.log(&seen);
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
