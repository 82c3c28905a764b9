//! The `apply` step.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};
use http::Method;
use serde_json::Value;
use soakloop_reports::model::json::{items, text};

use super::kind::{self, Site};
use super::manifests::{Manifests, Object, Tier};
use super::readiness::{self, State};
use super::requests::{Backoff, pending, title};
use crate::cluster::{Api, ApiError, Catalogue, Kind};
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
        let objects = manifests.objects()?;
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
        let stored = loop {
            match write(self.api, &kind, namespace, object).await {
                Ok(stored) => break stored,
                Err(error) if is_too_early(&error) && Instant::now() < deadline => {
                    progress.waiting(&format!("{what} to be accepted"), &error.to_string());
                    backoff.pause().await;
                }
                Err(error) => bail!("{}: cannot apply {what}: {error}", object.place),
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
        let definition: Value = self.api.get(&kind.object_path(None, name)).await?;
        let state = readiness::ready(kind, &definition);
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
) -> Result<Value, ApiError> {
    let Some(name) = &object.name else {
        let path = format!("{}?{OPTIONS}", kind.path(namespace));
        return api.write(Method::POST, &path, &object.body).await;
    };
    // The manifest wins over other writers of a field, as it does with plain `kubectl apply`.
    let path = format!("{}?{OPTIONS}&force=true", kind.object_path(namespace, name));
    api.patch(&path, "application/apply-patch+yaml", &object.body).await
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
    let version = text(&object.body["apiVersion"]);
    anyhow!("{}: the cluster serves no {} in {version}; {hint}", object.place, object.kind)
}
