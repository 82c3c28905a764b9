//! The `apply` step.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context as _, anyhow};
use http::Method;
use serde_json::Value;
use serde_json::value::RawValue;
use soakloop_reports::model::json::{items, text};

use super::kind::{self, Site};
use super::manifests::{Manifests, Object, Tier};
use super::requests::{Backoff, pending, title};
use crate::cluster::{Api, ApiError, Catalogue, Kind};
use crate::judge::readiness::{self, State};
use crate::settings::{Checked, Context, Key, Spanned, Strings};

/// Unknown fields are refused, as by kubectl.
const OPTIONS: &str = "fieldManager=soakloop-apply&fieldValidation=Strict";

/// How long the cluster gets to catch up with an earlier write: to serve a new kind, or to give a
/// new namespace its ServiceAccount. Both take under a second on an idle machine.
const CATCH_UP: Duration = Duration::from_secs(10);

/// Applies CRDs and waits until they are served, then Namespaces, then the rest.
#[derive(Clone, Debug)]
pub struct Apply(Manifests);

impl kind::Kind for Apply {
    type Raw = Strings;
    const IS_LOCAL: bool = false;

    fn parse(cx: &mut Context, key: &Spanned<Strings>, outer: &Key<String>) -> Checked<Self> {
        Manifests::parse(cx, key, outer).map(Self)
    }

    fn describe(&self, folder: &Path) -> String {
        format!("apply {}", self.0.describe(folder))
    }

    async fn act(&self, site: &Site<'_>) -> anyhow::Result<Instant> {
        let _turn = site.job.api_turn.read().await;
        let (api, manifests, progress) = (&site.api().await?, &self.0, site.progress);
        let objects = manifests.objects(site).await?;
        progress.set("asking the API server for its kinds".into());
        let catalogue = Catalogue::discover(api).await?;
        let mut step = Applier { api, manifests, site, catalogue };
        for tier in objects.chunk_by(|a, b| a.tier() == b.tier()) {
            let mut definitions = Vec::new();
            for object in tier {
                let (kind, stored) = step.send(object).await?;
                if object.tier() == Tier::Definition {
                    definitions.push((kind, stored));
                }
            }
            for (kind, stored) in &definitions {
                step.await_served(kind, stored).await?;
            }
        }
        Ok(Instant::now())
    }
}

struct Applier<'a> {
    api: &'a Api,
    manifests: &'a Manifests,
    site: &'a Site<'a>,
    catalogue: Catalogue,
}

impl Applier<'_> {
    async fn send(&mut self, object: &Object) -> anyhow::Result<(Kind, Value)> {
        let kind = self.kind_of(object).await?;
        let namespace = object.namespace(&kind, self.manifests, self.api);
        let what = object.title(namespace);
        let progress = self.site.progress;
        progress.set(format!("applying {what}"));
        let (deadline, mut backoff) = (Instant::now() + CATCH_UP, Backoff::new());
        let body = object.body()?;
        let stored = loop {
            match write(self.api, &kind, namespace, object, &body).await {
                Ok(stored) => break stored,
                Err(error) if is_too_early(&error) && Instant::now() < deadline => {
                    progress.waiting(&format!("{what} to be accepted"), &error.to_string());
                    backoff.pause().await;
                }
                Err(error) => {
                    return Err(error).context(format!("{}: cannot apply {what}", object.place));
                }
            }
        };
        let name = text(&stored["metadata"]["name"]);
        self.site.log(&format!("applied {}", title(&kind.kind, namespace, name)));
        Ok((kind, stored))
    }

    async fn kind_of(&mut self, object: &Object) -> anyhow::Result<Kind> {
        let (deadline, mut backoff) = (Instant::now() + CATCH_UP, Backoff::new());
        loop {
            if let Some(kind) = object.kinds(&self.catalogue).find(|k| k.version == object.version)
            {
                return Ok(kind.clone());
            }
            if Instant::now() > deadline {
                return Err(unknown_kind(object, &self.catalogue));
            }
            let status = format!("waiting for the cluster to serve the kind {}", object.kind);
            self.site.progress.set(status);
            backoff.pause().await;
            self.catalogue = Catalogue::discover(self.api).await?;
        }
    }

    async fn await_served(&mut self, kind: &Kind, definition: &Value) -> anyhow::Result<()> {
        let name = text(&definition["metadata"]["name"]);
        let goal = format!("{} to be served", title(&kind.kind, None, name));
        let mut backoff = Backoff::new();
        while let Some(seen) = pending(&goal, self.look_at_definition(kind, name).await)? {
            self.site.progress.waiting(&goal, &seen);
            backoff.pause().await;
        }
        Ok(())
    }

    async fn look_at_definition(&mut self, kind: &Kind, name: &str) -> Result<State, ApiError> {
        let definition = self.api.get_object(&kind.object_path(None, name)).await?;
        let state = readiness::ready((&kind.group, &kind.kind), &definition);
        if state != State::Reached || is_listed(&definition, &self.catalogue) {
            return Ok(state);
        }
        self.catalogue = Catalogue::discover(self.api).await?;
        Ok(State::when(is_listed(&definition, &self.catalogue), "it is not in discovery yet"))
    }
}

async fn write(
    api: &Api,
    kind: &Kind,
    namespace: Option<&str>,
    object: &Object,
    body: &RawValue,
) -> Result<Value, ApiError> {
    let collection = format!("{}?{OPTIONS}", kind.path(namespace));
    let create = || api.write(Method::POST, &collection, &body);
    let Some(name) = &object.name else { return create().await };
    let path = format!("{}?{OPTIONS}", kind.object_path(namespace, name));
    // The manifest wins over other writers of a field, as it does with plain `kubectl apply`.
    match api.patch(&format!("{path}&force=true"), "application/apply-patch+yaml", &body).await {
        Err(error) if is_unfit_for_server_side(&error) => {}
        applied => return applied,
    }
    match create().await {
        Err(error) if error.code() == Some(409) => {
            api.patch(&path, "application/merge-patch+json", &body).await
        }
        created => created,
    }
}

/// Server-side apply refuses some objects that `kubectl apply` takes, such as one that repeats the
/// name of a variable or a port. It does so before any admission, and only the message tells.
fn is_unfit_for_server_side(error: &ApiError) -> bool {
    let signs = ["failed to create typed ", "error decoding YAML", "error decoding patch"];
    matches!(error, ApiError::Refused { message, .. } if signs.iter().any(|it| message.starts_with(it)))
}

/// Any other refusal may be the very fault that the run is looking for, so it is not retried.
fn is_too_early(error: &ApiError) -> bool {
    error.code() == Some(429) || error.lacks_default_service_account()
}

fn is_listed(definition: &Value, catalogue: &Catalogue) -> bool {
    let spec = &definition["spec"];
    items(&spec["versions"]).iter().filter(|version| version["served"] == true).all(|version| {
        catalogue.served.iter().any(|kind| {
            spec["group"] == *kind.group
                && spec["names"]["plural"] == kind.plural
                && version["name"] == kind.version
        })
    })
}

fn unknown_kind(object: &Object, catalogue: &Catalogue) -> anyhow::Error {
    let dead = catalogue.unavailable_groups.iter().find(|(group, _)| *group == object.group);
    let other = catalogue.served.iter().find(|kind| kind.kind.eq_ignore_ascii_case(&object.kind));
    let hint = match (dead, other) {
        (Some((_, why)), _) => why.clone(),
        (None, Some(other)) => format!("it has {} in {}", other.kind, other.api_version()),
        (None, None) => "check the spelling, or apply its CRD first".to_owned(),
    };
    let version = object.api_version();
    anyhow!("{}: the cluster serves no {} in {version}; {hint}", object.place, object.kind)
}
