//! Proves a followed kind current. A quiet watch proves nothing, so the server is asked for the
//! name and version of every object, and whatever the watch has not yet delivered is read.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::join_all;
use serde_json::value::RawValue;
use soakloop_reports::model::{Gap, Id, Resource};

use super::follower::{Follower, by_id};
use super::reader::{Reader, retried};
use crate::cluster::{ApiError, Kind};

/// With more objects behind than this, one list is cheaper than reading each.
const MOST_GETS: usize = 8;

/// One kind's objects as the server has them. Behind a gap they are the last known ones.
#[derive(Default)]
pub struct Confirmed {
    pub kind: Kind,
    pub objects: Vec<Arc<Resource>>,
    pub gaps: Vec<Gap>,
    /// Whether the server failed to answer at all.
    pub unreachable: bool,
}

pub async fn confirm(reader: Arc<Reader>, follower: Arc<Follower>) -> Confirmed {
    let kind = &follower.kind;
    let mut confirmed = Confirmed { kind: kind.clone(), ..Confirmed::default() };
    let gap = |namespace: Option<String>, error: &ApiError| Gap {
        group: Some(kind.group.to_string()),
        kind: Some(kind.kind.to_string()),
        namespace,
        ..Gap::whole(&reader.source, error.to_string())
    };
    let is_scoped = kind.namespaced && !reader.namespaces.0.is_empty();
    match catch_up(&reader, &follower).await {
        Ok(objects) => confirmed.objects = objects,
        // The kind's CRD was removed a moment ago, and its objects before it.
        Err(error) if error.code() == Some(404) => {}
        // On a shared cluster, rights are often granted one namespace at a time.
        Err(error) if error.code() == Some(403) && is_scoped => match scope(&reader).await {
            Err(error) => confirmed.gaps.push(gap(None, &error)),
            Ok(namespaces) => {
                for namespace in namespaces {
                    match reader.list(kind, Some(&namespace)).await {
                        Ok((objects, _)) => confirmed.objects.extend(objects),
                        Err(error) => confirmed.gaps.push(gap(Some(namespace), &error)),
                    }
                }
                *follower.by_id.lock() = by_id(&confirmed.objects);
            }
        },
        Err(error) => {
            confirmed.objects = follower.objects();
            confirmed.unreachable = error.code().is_none();
            confirmed.gaps.push(gap(None, &error));
        }
    }
    confirmed
}

async fn catch_up(reader: &Reader, follower: &Follower) -> Result<Vec<Arc<Resource>>, ApiError> {
    let kind = &follower.kind;
    if !kind.can("watch") {
        let (objects, _) = reader.list(kind, None).await?;
        *follower.by_id.lock() = by_id(&objects);
        return Ok(objects);
    }
    let (mut current, mut behind) = (Vec::new(), Vec::new());
    let listed = reader.versions(kind).await?;
    {
        let delivered = follower.by_id.lock();
        for (id, version) in listed {
            match delivered.get(&id).filter(|it| version.is_some() && it.version == version) {
                Some(object) => current.push(Arc::clone(object)),
                None => behind.push(id),
            }
        }
    }
    follower.note_lag(!behind.is_empty() || current.len() != follower.by_id.lock().len());
    if behind.len() <= MOST_GETS {
        let read = join_all(behind.iter().map(|id| get(reader, kind, id))).await;
        // A role may grant `list` and not `get`.
        if let Ok(read) = read.into_iter().collect::<Result<Vec<_>, _>>() {
            current.extend(read.into_iter().flatten());
            return Ok(current);
        }
    }
    Ok(reader.list(kind, None).await?.0)
}

async fn get(reader: &Reader, kind: &Kind, id: &Id) -> Result<Option<Arc<Resource>>, ApiError> {
    let path = kind.object_path(id.namespace.as_deref(), &id.name);
    match retried(|| reader.api.get::<Box<RawValue>>(&path)).await {
        Ok(object) => reader.resource(kind, &object).map(Some),
        Err(error) if error.code() == Some(404) => Ok(None),
        Err(error) => Err(error),
    }
}

/// The namespaces that the scenario's patterns stand for.
async fn scope(reader: &Reader) -> Result<BTreeSet<String>, ApiError> {
    let patterns = &reader.namespaces.0;
    if !patterns.iter().any(|pattern| pattern.contains(['*', '?'])) {
        return Ok(patterns.iter().cloned().collect());
    }
    let kind = Kind {
        version: "v1".into(),
        kind: "Namespace".into(),
        plural: "namespaces".into(),
        ..Kind::default()
    };
    Ok(reader.versions(&kind).await?.into_iter().map(|(id, _)| id.name.to_string()).collect())
}
