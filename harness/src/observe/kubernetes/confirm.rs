//! Proves a followed kind current. A quiet watch proves nothing, so the server is asked for the
//! name and version of every object, and whatever the watch has not yet delivered is read.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::try_join_all;
use serde_json::value::RawValue;
use soakloop_reports::model::{Gap, Id, Resource};
use tokio::sync::OnceCell;

use super::reader::{Reader, retried};
use super::store::Store;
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
    /// Whether the server says that it has no such kind.
    pub not_found: bool,
}

/// The namespaces to read one at a time, which the kinds of one look share.
pub struct Namespaces {
    names: BTreeSet<String>,
    /// Whether the scope has no others.
    are_all: bool,
}

pub async fn confirm(store: Arc<Store>, namespaces: &OnceCell<Namespaces>) -> Confirmed {
    let mut confirmed = Confirmed { kind: store.kind.clone(), ..Confirmed::default() };
    let error = match catch_up(&store, None).await {
        Ok(objects) => return Confirmed { objects, ..confirmed },
        Err(error) => error,
    };
    let (mut read, mut hides_others) = (BTreeSet::new(), true);
    if error.code() == Some(403) && store.kind.namespaced {
        let Namespaces { names, are_all } =
            namespaces.get_or_init(|| Namespaces::find(&store.reader)).await;
        hides_others = !are_all;
        for name in names {
            match catch_up(&store, Some(name)).await {
                Ok(objects) => {
                    confirmed.objects.extend(objects);
                    read.insert(name.clone());
                }
                Err(error) if *are_all => {
                    confirmed.objects.extend(store.objects(Some(name)));
                    confirmed.add_gap(&store, Some(name), &error);
                }
                Err(_) => {}
            }
        }
    }
    if hides_others {
        let is_hidden = |object: &Arc<Resource>| {
            object.id.namespace.as_deref().is_none_or(|name| !read.contains(name))
        };
        confirmed.objects.extend(store.objects(None).into_iter().filter(is_hidden));
        confirmed.add_gap(&store, None, &error).except = read;
    }
    confirmed
}

impl Confirmed {
    fn add_gap(&mut self, store: &Store, namespace: Option<&str>, error: &ApiError) -> &mut Gap {
        self.unreachable |= error.code().is_none();
        self.not_found |= error.code() == Some(404);
        self.gaps.push_mut(Gap {
            group: Some(self.kind.group.to_string()),
            kind: Some(self.kind.kind.to_string()),
            namespace: namespace.map(str::to_owned),
            ..Gap::whole(&store.reader.source, error.to_string())
        })
    }
}

impl Namespaces {
    async fn find(reader: &Reader) -> Self {
        let kind = Kind {
            version: "v1".into(),
            kind: "Namespace".into(),
            plural: "namespaces".into(),
            ..Kind::default()
        };
        let scope = &reader.scope;
        if scope.has_wildcards()
            && let Ok(listed) = reader.versions(&kind, None).await
        {
            let names = listed.into_iter().map(|(id, _)| id.name.to_string()).collect();
            return Self { names, are_all: true };
        }
        let names = scope.candidates().borrow().clone();
        Self { names, are_all: !scope.has_wildcards() && !scope.is_whole_cluster() }
    }
}

async fn catch_up(store: &Store, namespace: Option<&str>) -> Result<Vec<Arc<Resource>>, ApiError> {
    let Store { kind, reader, .. } = store;
    if !kind.can("watch") {
        let (objects, _) = reader.list(kind, namespace).await?;
        store.replace_quietly(namespace, &objects);
        return Ok(objects);
    }
    let (mut current, behind) = store.look_up(namespace, reader.versions(kind, namespace).await?);
    // Only a list proves that an object is gone. And a role may grant `list` and not `get`.
    if behind.len() <= MOST_GETS
        && let Ok(read) = try_join_all(behind.iter().map(|id| get(store, id))).await
    {
        current.extend(read);
        return Ok(current);
    }
    Ok(reader.list(kind, namespace).await?.0)
}

async fn get(Store { kind, reader, .. }: &Store, id: &Id) -> Result<Arc<Resource>, ApiError> {
    let path = kind.object_path(id.namespace.as_deref(), &id.name);
    reader.resource(kind, &retried(|| reader.api.get::<Box<RawValue>>(&path)).await?)
}
