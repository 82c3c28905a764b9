//! Lists objects, and turns their JSON into resources.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use http_body_util::BodyExt;
use kube::core::ListMeta;
use serde::Deserialize;
use serde_json::value::RawValue;
use soakloop_reports::model::{Id, Owner, Resource};
use tokio::sync::Notify;

use super::items::Page;
use super::scope::Scope;
use crate::cluster::{Api, ApiError, Kind, escape, parse};
use crate::observe::Feed;
use crate::process::awake;
use crate::redact::Redactor;

/// The page size of kubectl and client-go.
const PAGE: usize = 500;

/// A page of names is small, and for each page the server goes through all the remaining objects.
const METADATA_PAGE: usize = 20_000;

/// The API server's own limit on a request.
const PAGE_DEADLINE: Duration = Duration::from_secs(60);

const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// Reads one cluster. Its followers share it.
pub struct Reader {
    pub source: Arc<str>,
    pub api: Api,
    pub scope: Scope,
    pub redactor: Redactor,
    pub feed: Feed,
    /// Notified when a CRD or an APIService changes.
    pub kinds_changed: Arc<Notify>,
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
        pages(&kind.path(namespace), PAGE, |url| self.objects(kind, url)).await
    }

    /// A consistent list of the names and versions of the objects in scope.
    pub async fn versions(
        &self,
        kind: &Kind,
        namespace: Option<&str>,
    ) -> Result<Vec<(Id, Option<String>)>, ApiError> {
        let page = |url: String| async move {
            let (mut page, mut versions) = (Page::default(), Vec::new());
            page.push(&self.api.get_as(&url, METADATA_ONLY).await?, |item| {
                let Head { metadata, .. } = parse(item.get().as_bytes())?;
                let id = self.id(kind, &metadata)?;
                versions.extend(self.scope.holds(&id).then_some((id, metadata.resource_version)));
                Ok(())
            })?;
            Ok((versions, page.finish()?))
        };
        Ok(pages(&kind.path(namespace), METADATA_PAGE, page).await?.0)
    }

    /// Secret values are replaced here, so that no other part ever holds one.
    pub fn resource(&self, kind: &Kind, object: &RawValue) -> Result<Arc<Resource>, ApiError> {
        let Head { kind: stated, metadata } = parse(object.get().as_bytes())?;
        let id = self.id(kind, &metadata)?;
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

    fn id(&self, kind: &Kind, metadata: &Metadata) -> Result<Id, ApiError> {
        if metadata.name.is_empty() {
            return Err(ApiError::Unreachable("its response has an object without a name".into()));
        }
        let namespace = metadata.namespace.as_deref().filter(|name| !name.is_empty());
        Ok(Id {
            source: Arc::clone(&self.source),
            group: Arc::clone(&kind.group),
            kind: Arc::clone(&kind.kind),
            namespace: namespace.map(Into::into),
            name: metadata.name.as_str().into(),
        })
    }

    /// One page of whole objects.
    async fn objects(
        &self,
        kind: &Kind,
        url: String,
    ) -> Result<(Vec<Arc<Resource>>, ListMeta), ApiError> {
        let mut body = self.api.stream(&url).await?;
        let (mut page, mut objects) = (Page::default(), Vec::new());
        let read = async {
            while let Some(frame) = body.frame().await {
                let frame = frame.map_err(|error| ApiError::Unreachable(error.to_string()))?;
                page.push(&frame.into_data().unwrap_or_default(), |item| {
                    let object = self.resource(kind, item)?;
                    objects.extend(self.scope.holds(&object.id).then_some(object));
                    Ok(())
                })?;
            }
            Ok(())
        };
        let late = format!("a list did not end within {} s", PAGE_DEADLINE.as_secs());
        awake::within(PAGE_DEADLINE, read).await.unwrap_or(Err(ApiError::Unreachable(late)))?;
        Ok((objects, page.finish()?))
    }
}

/// The version of an object, which may be a watch's bookmark.
pub fn version(object: &RawValue) -> Result<Option<String>, ApiError> {
    Ok(parse::<Head>(object.get().as_bytes())?.metadata.resource_version)
}

/// All the items at `path`, and the version of the list. `page` reads one URL.
async fn pages<T, F: Future<Output = Result<(Vec<T>, ListMeta), ApiError>>>(
    path: &str,
    limit: usize,
    page: impl Fn(String) -> F,
) -> Result<(Vec<T>, String), ApiError> {
    let mut items = Vec::new();
    let mut url = format!("{path}?limit={limit}");
    loop {
        let (more, metadata) = retried(|| page(url.clone())).await?;
        items.extend(more);
        let Some(token) = metadata.continue_.filter(|token| !token.is_empty()) else {
            return Ok((items, metadata.resource_version.unwrap_or_default()));
        };
        let next = format!("{path}?limit={limit}&continue={}", escape(&token));
        if std::mem::replace(&mut url, next) == url {
            return Err(ApiError::Unreachable("a list's next page is the same page".into()));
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
