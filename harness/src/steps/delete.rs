//! The `delete` step.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context as _, bail};
use http::Method;
use serde_json::{Value, json};

use super::dependents::Dependents;
use super::kind::{self, Site};
use super::manifests::{Manifests, Object, Tier};
use super::requests::{Backoff, pending};
use crate::cluster::{Api, ApiError, Catalogue};
use crate::journal::Progress;
use crate::judge::readiness::{self, State};
use crate::settings::{Checked, Context, Key, Spanned, Strings};

/// An object of the manifests that exists.
struct Target {
    title: String,
    path: String,
    metadata: Value,
}

/// Deletes in the reverse of the order of `apply`, and waits until the objects are gone.
#[derive(Clone, Debug)]
pub struct Delete(Manifests);

impl kind::Kind for Delete {
    type Raw = Strings;
    const IS_LOCAL: bool = false;

    fn parse(cx: &mut Context, key: &Spanned<Strings>, outer: &Key<String>) -> Checked<Self> {
        Manifests::parse(cx, key, outer).map(Self)
    }

    fn describe(&self, folder: &Path) -> String {
        format!("delete {}", self.0.describe(folder))
    }

    async fn act(&self, site: &Site<'_>) -> anyhow::Result<Instant> {
        let _turn = site.job.api_turn.read().await;
        let (api, manifests, progress) = (&site.api().await?, &self.0, site.progress);
        let mut objects = manifests.objects(site).await?;
        objects.reverse();
        progress.set("asking the API server for its kinds".into());
        let catalogue = Catalogue::discover(api).await?;
        let last_tier = objects.last().map_or(Tier::Rest, Object::tier);
        for tier in objects.chunk_by(|a, b| a.tier() == b.tier()) {
            let mut targets = Vec::new();
            for object in tier {
                progress.set(format!("looking for {}", object.title(None)));
                targets.extend(find(api, manifests, &catalogue, object, site).await?);
            }
            // The garbage collector never removes the children of a kind whose CRD went before it
            // got to them.
            let mut dependents = None;
            if !targets.is_empty() && tier.iter().all(|object| object.tier() != last_tier) {
                let owners = targets.iter().map(|target| &target.metadata);
                dependents = Some(Dependents::survey(api, &catalogue, owners, progress).await);
            }
            for target in &targets {
                progress.set(format!("deleting {}", target.title));
                remove(api, target).await?;
                site.log(&format!("deleted {}", target.title));
            }
            for target in &targets {
                await_gone(api, target, progress).await?;
            }
            if let Some(dependents) = dependents {
                dependents.await_gone(progress).await;
            }
        }
        Ok(Instant::now())
    }
}

async fn find(
    api: &Api,
    manifests: &Manifests,
    catalogue: &Catalogue,
    object: &Object,
    site: &Site<'_>,
) -> anyhow::Result<Option<Target>> {
    let Some(name) = &object.name else {
        site.log(&format!("skipped {}: its name is generated", object.title(None)));
        return Ok(None);
    };
    let Some(kind) = object.kinds(catalogue).next() else {
        if let Some((_, why)) =
            catalogue.unavailable_groups.iter().find(|(g, _)| *g == object.group)
        {
            bail!("{}: cannot delete {}: {why}", object.place, object.title(None));
        }
        site.log(&format!("skipped {}: the cluster has no such kind", object.title(None)));
        return Ok(None);
    };
    let namespace = object.namespace(kind, manifests, api);
    let (title, path) = (object.title(namespace), kind.object_path(namespace, name));
    match api.get_object(&path).await {
        Ok(found) => Ok(Some(Target { title, path, metadata: found["metadata"].clone() })),
        Err(error) if error.code() == Some(404) => {
            site.log(&format!("skipped {title}: it is gone already"));
            Ok(None)
        }
        Err(error) => Err(error).context(format!("{}: cannot delete {title}", object.place)),
    }
}

async fn remove(api: &Api, target: &Target) -> anyhow::Result<()> {
    let options = json!({"propagationPolicy": "Background"});
    match api.write(Method::DELETE, &target.path, &options).await {
        Err(error) if error.code() != Some(404) => {
            Err(error).context(format!("cannot delete {}", target.title))
        }
        _ => Ok(()),
    }
}

/// As for kubectl, a new object of the same name counts as gone. `settle` reports it.
async fn await_gone(api: &Api, target: &Target, progress: &Progress) -> anyhow::Result<()> {
    let goal = format!("{} to be gone", target.title);
    let state = |answer: Result<Value, ApiError>| match answer {
        Ok(now) if now["metadata"]["uid"] != target.metadata["uid"] => Ok(State::Reached),
        Err(error) if error.code() == Some(404) => Ok(State::Reached),
        answer => answer.map(|now| State::Pending(readiness::presence(&now))),
    };
    let mut backoff = Backoff::new();
    while let Some(seen) = pending(&goal, state(api.get_object(&target.path).await))? {
        progress.waiting(&goal, &seen);
        backoff.pause().await;
    }
    Ok(())
}
