//! Waiting for the garbage collector to remove what deleted objects owned.

use std::collections::HashMap;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;
use soakloop_reports::model::json::{items, non_empty, text};

use super::requests::{Backoff, list_metadata, title};
use crate::cluster::{Api, ApiError, Catalogue, Kind};
use crate::journal::Progress;

/// Each list in flight takes a connection of its own.
const PARALLEL_LISTS: usize = 8;

/// An object that has owners.
struct Owned {
    title: String,
    metadata: Value,
}

/// For the uid of each object that is bound to go, whether it lives in a namespace.
#[derive(Default)]
struct Owners(HashMap<String, bool>);

/// Objects about to be deleted, and all that will go with them.
pub struct Dependents<'a> {
    api: &'a Api,
    catalogue: &'a Catalogue,
    owners: Owners,
}

impl<'a> Dependents<'a> {
    /// Call this before deleting, while the chain from an owner to its grandchildren is whole.
    pub async fn survey(
        api: &'a Api,
        catalogue: &'a Catalogue,
        metadata: impl Iterator<Item = &Value>,
        progress: &Progress,
    ) -> Self {
        let mut dependents = Self { api, catalogue, owners: Owners::default() };
        metadata.for_each(|metadata| dependents.owners.add(metadata));
        progress.set("looking for the dependents of the objects to delete".into());
        // An error can be ignored here, because `await_gone` lists everything again.
        dependents.first_dependent().await.ok();
        dependents
    }

    pub async fn await_gone(mut self, progress: &Progress) {
        let mut backoff = Backoff::new();
        loop {
            let seen = match self.first_dependent().await {
                Ok(None) => return,
                Ok(Some(title)) => format!("{title} is still there"),
                Err(error) => error.to_string(),
            };
            progress.waiting("the dependents of the deleted objects to be gone", &seen);
            backoff.pause().await;
        }
    }

    async fn first_dependent(&mut self) -> Result<Option<String>, ApiError> {
        let lists: Vec<_> = (self.catalogue.preferred())
            .filter(|kind| kind.can("delete") && &*kind.kind != "Event")
            .map(|kind| list_owned(self.api, kind))
            .collect();
        let owned: Vec<Owned> = stream::iter(lists).buffered(PARALLEL_LISTS).try_concat().await?;
        Ok(self.owners.first_dependent(&owned).map(|found| found.title.clone()))
    }
}

impl Owners {
    fn add(&mut self, metadata: &Value) {
        if let Some(uid) = non_empty(&metadata["uid"]) {
            self.0.insert(uid.to_owned(), non_empty(&metadata["namespace"]).is_some());
        }
    }

    fn first_dependent<'a>(&mut self, owned: &'a [Owned]) -> Option<&'a Owned> {
        loop {
            let before = self.0.len();
            for object in owned {
                if self.is_collected(&object.metadata) {
                    self.add(&object.metadata);
                }
            }
            if self.0.len() == before {
                return owned.iter().find(|object| self.is_collected(&object.metadata));
            }
        }
    }

    /// The collector spares an object that has an owner left, and one outside any namespace that
    /// names an owner inside one.
    fn is_collected(&self, metadata: &Value) -> bool {
        let in_namespace = non_empty(&metadata["namespace"]).is_some();
        items(&metadata["ownerReferences"]).iter().all(|reference| {
            let owner = non_empty(&reference["uid"]).and_then(|uid| self.0.get(uid));
            owner.is_some_and(|&owner_in_namespace| in_namespace || !owner_in_namespace)
        })
    }
}

/// A kind that the server will not list is passed over here, and reported as `blind` by `settle`.
async fn list_owned(api: &Api, kind: &Kind) -> Result<Vec<Owned>, ApiError> {
    let all = match list_metadata(api, &kind.path(None)).await {
        Err(error) if error.code().is_some_and(|code| code != 429) => Vec::new(),
        answer => answer?,
    };
    let owned = all.into_iter().filter(|metadata| !items(&metadata["ownerReferences"]).is_empty());
    Ok(owned
        .map(|metadata| {
            let name = text(&metadata["name"]);
            Owned { title: title(&kind.kind, non_empty(&metadata["namespace"]), name), metadata }
        })
        .collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn owned(uid: &str, namespace: &str, owners: &[&str]) -> Owned {
        let owners: Vec<_> = owners.iter().map(|uid| json!({"uid": uid})).collect();
        let metadata = json!({"uid": uid, "namespace": namespace, "ownerReferences": owners});
        Owned { title: uid.into(), metadata }
    }

    fn root() -> Owners {
        Owners(HashMap::from([("root".to_owned(), true)]))
    }

    #[test]
    fn a_grandchild_is_awaited_after_its_parent_went() {
        let mut owners = root();
        let family = [owned("grandchild", "a", &["child"]), owned("child", "a", &["root"])];
        assert!(owners.first_dependent(&family).is_some());
        assert_eq!(owners.first_dependent(&family[..1]).unwrap().title, "grandchild");
    }

    #[test]
    fn what_the_collector_spares_is_not_awaited() {
        let spared = [owned("shared", "a", &["root", "other"]), owned("global", "", &["root"])];
        assert!(root().first_dependent(&spared).is_none());
    }
}
