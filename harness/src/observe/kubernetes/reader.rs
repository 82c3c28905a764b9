//! Lists objects, and turns their JSON into resources.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use kube::core::ListMeta;
use serde::Deserialize;
use serde_json::value::RawValue;
use soakloop_reports::model::{Id, Owner, Resource};
use tokio::sync::Notify;

use crate::cluster::{Api, ApiError, Kind, escape, in_use, parse};
use crate::judge::Patterns;
use crate::observe::Feed;
use crate::redact::Redactor;

/// The page size of kubectl and client-go.
const PAGE: usize = 500;

/// A page of names is small, and for each page the server goes through all the remaining objects.
const METADATA_PAGE: usize = 20_000;

const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// Reads one cluster. Its followers share it.
pub struct Reader {
    pub source: Arc<str>,
    pub api: Api,
    pub namespaces: Patterns,
    pub redactor: Redactor,
    pub feed: Feed,
    /// Notified when a CRD or an APIService changes.
    pub kinds_changed: Arc<Notify>,
}

#[derive(Deserialize)]
struct Page<'a> {
    #[serde(default)]
    metadata: ListMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct Head {
    kind: Option<String>,
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    creation_timestamp: Option<DateTime<Utc>>,
    deletion_timestamp: Option<DateTime<Utc>>,
    owner_references: Option<Vec<Owner>>,
    finalizers: Option<Vec<String>>,
}

impl Reader {
    /// A consistent list of the objects in scope, and the version from which to watch them.
    pub async fn list(
        &self,
        kind: &Kind,
        namespace: Option<&str>,
    ) -> Result<(Vec<Arc<Resource>>, String), ApiError> {
        self.pages(&kind.path(namespace), "application/json", PAGE, |item| {
            Ok(Some(self.resource(kind, item)?).filter(|resource| self.is_in_scope(&resource.id)))
        })
        .await
    }

    /// A consistent list of the names and versions of the objects in scope.
    pub async fn versions(&self, kind: &Kind) -> Result<Vec<(Id, Option<String>)>, ApiError> {
        let path = kind.path(None);
        let listed = self.pages(&path, METADATA_ONLY, METADATA_PAGE, |item| {
            let Head { metadata, .. } = parse(item.get().as_bytes())?;
            Ok(Some((self.id(kind, &metadata), metadata.resource_version))
                .filter(|(id, _)| self.is_in_scope(id)))
        });
        Ok(listed.await?.0)
    }

    /// Secret values are replaced here, so that no other part ever holds one.
    pub fn resource(&self, kind: &Kind, object: &RawValue) -> Result<Arc<Resource>, ApiError> {
        let Head { kind: stated, metadata } = parse(object.get().as_bytes())?;
        let id = self.id(kind, &metadata);
        // The items of a built-in kind's list do not say what they are.
        let body: Box<RawValue> = match (stated, object.get().strip_prefix('{')) {
            (None, Some(rest)) => {
                let (name, version) = (&kind.kind, kind.api_version());
                parse(format!("{{\"kind\":{name:?},\"apiVersion\":{version:?},{rest}").as_bytes())?
            }
            _ => object.to_owned(),
        };
        let body = self.redactor.learn_and_redact(&id, body);
        Ok(Arc::new(Resource {
            id,
            uid: metadata.uid,
            version: metadata.resource_version,
            created: metadata.creation_timestamp,
            deleting: metadata.deletion_timestamp,
            owners: metadata.owner_references.unwrap_or_default(),
            finalizers: metadata.finalizers.unwrap_or_default(),
            body,
        }))
    }

    /// A Namespace is in scope when its contents are: other teams' namespaces come and go.
    pub fn is_in_scope(&self, id: &Id) -> bool {
        let namespace =
            if id.is("", "Namespace") { Some(&*id.name) } else { id.namespace.as_deref() };
        let is_own = &*id.name == in_use::NAME && id.is("coordination.k8s.io", "Lease");
        !is_own && (namespace.is_none() || self.namespaces.accept(namespace))
    }

    fn id(&self, kind: &Kind, metadata: &Metadata) -> Id {
        let namespace = metadata.namespace.as_deref().filter(|name| !name.is_empty());
        Id {
            source: Arc::clone(&self.source),
            group: Arc::clone(&kind.group),
            kind: Arc::clone(&kind.kind),
            namespace: namespace.map(Into::into),
            name: metadata.name.as_str().into(),
        }
    }

    async fn pages<T>(
        &self,
        path: &str,
        accept: &str,
        limit: usize,
        read: impl Fn(&RawValue) -> Result<Option<T>, ApiError>,
    ) -> Result<(Vec<T>, String), ApiError> {
        let mut items = Vec::new();
        let mut url = format!("{path}?limit={limit}");
        loop {
            let body = retried(|| self.api.get_as(&url, accept)).await?;
            let page: Page = parse(&body)?;
            for item in page.items.unwrap_or_default() {
                items.extend(read(item)?);
            }
            let Some(next) = page.metadata.continue_.filter(|token| !token.is_empty()) else {
                return Ok((items, page.metadata.resource_version.unwrap_or_default()));
            };
            url = format!("{path}?limit={limit}&continue={}", escape(&next));
        }
    }
}

/// Repeats a request that failed quickly for a passing reason, such as a 429 or a closed connection.
pub async fn retried<T, F: Future<Output = Result<T, ApiError>>>(
    request: impl Fn() -> F,
) -> Result<T, ApiError> {
    let began = tokio::time::Instant::now();
    for pause in [50, 250, 1000] {
        match request().await {
            Err(error) if error.is_transient() && began.elapsed() < Duration::from_secs(5) => {
                tokio::time::sleep(Duration::from_millis(pause)).await;
            }
            result => return result,
        }
    }
    request().await
}
