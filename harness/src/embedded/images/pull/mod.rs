//! Brings images from their registries into the store.

mod mirrors;
mod progress;
#[cfg(test)]
mod tests;
mod upstream;

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use oci_spec::image::{Descriptor, Digest};
use parking_lot::Mutex;
use soakloop_reports::model::text::seconds;
use tokio::time::{Instant, sleep, timeout};

pub use self::mirrors::Mirrors;
use self::progress::Log;
pub use self::progress::{PROGRESS, log};
use self::upstream::Upstream;
pub use self::upstream::{Failure, Wanted};
use super::manifest::{LARGEST_MIB, Manifest};
use super::store::{Store, digest_of};
use crate::process::blocking;

pub const DIGEST_HEADER: &str = "docker-content-digest";
/// How long a registry has to answer about an image that is cached.
const PATIENCE: Duration = Duration::from_secs(5);
/// For how long the cache then answers for a registry that did not.
const REST: Duration = Duration::from_secs(60);
/// As in Docker and containerd.
const LAYERS_AT_ONCE: usize = 3;

pub struct Puller {
    store: Store,
    upstream: Upstream,
    log: Log,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// The name that led to each manifest.
    names: HashMap<Digest, String>,
    /// What manifests say of their parts, which bounds a download.
    sizes: HashMap<Digest, u64>,
    under_way: HashSet<Digest>,
    /// When each registry last failed to answer in time.
    silent: HashMap<String, Instant>,
}

impl Puller {
    pub fn new(store: Store, mirrors: Mirrors, log: PathBuf) -> Self {
        Self { store, upstream: Upstream::new(mirrors), log: Log::new(log), seen: Mutex::default() }
    }

    /// The manifest that a name stands for now, which is then in the store. The registry is asked
    /// even about a digest, so that a pod without its pull secret fails whatever the cache holds.
    pub async fn resolve(&self, wanted: &Wanted) -> Result<Digest, Failure> {
        let (name, pinned) = (wanted.image.whole(), wanted.image.digest());
        let key = format!("tag {name}");
        let cached = pinned.map_or_else(|| self.store.recall(&key), |it| it.parse().ok());
        let cached = cached.filter(|digest| self.store.find(digest).is_some());
        let digest = match (self.current(wanted, cached.is_some()).await, cached) {
            (Ok(digest), cached) => {
                if cached.as_ref() != Some(&digest) && pinned.is_none() {
                    self.store.remember(&key, &digest)?;
                }
                digest
            }
            (Err(Failure::Unavailable(why)), Some(cached)) => {
                self.log.tell(&name, format!("using the cached {name}, as {why}"));
                cached
            }
            (Err(failure), _) => {
                self.log.tell(&name, format!("cannot pull {name}: {failure}"));
                return Err(failure);
            }
        };
        self.seen.lock().names.insert(digest.clone(), name);
        Ok(digest)
    }

    async fn current(&self, wanted: &Wanted, is_cached: bool) -> Result<Digest, Failure> {
        let (image, registry) = (&wanted.image, wanted.image.registry());
        let reference = image.digest().or(image.tag()).unwrap_or_default();
        if is_cached {
            let silence = || Failure::Unavailable(format!("{registry} does not answer"));
            if self.seen.lock().silent.get(registry).is_some_and(|since| since.elapsed() < REST) {
                return Err(silence());
            }
            // Registries that limit pulls do not count this request.
            let path = format!("manifests/{reference}");
            match timeout(PATIENCE, self.upstream.ask(Method::HEAD, wanted, &path)).await {
                Ok(Ok(response)) => {
                    let told =
                        response.headers().get(DIGEST_HEADER).and_then(|it| it.to_str().ok());
                    let digest = image.digest().or(told).and_then(|it| it.parse().ok());
                    if let Some(digest) = digest.filter(|it| self.store.find(it).is_some()) {
                        return Ok(digest);
                    }
                }
                Ok(Err(failure @ Failure::Unavailable(_))) => return Err(failure),
                // The answer to a GET has the reason.
                Ok(Err(Failure::Refused(_))) => {}
                Err(_) => {
                    self.seen.lock().silent.insert(registry.to_owned(), Instant::now());
                    return Err(silence());
                }
            }
        }
        self.fetch_manifest(wanted, reference).await
    }

    pub async fn fetch_manifest(
        &self,
        wanted: &Wanted,
        reference: &str,
    ) -> Result<Digest, Failure> {
        let response =
            self.upstream.ask(Method::GET, wanted, &format!("manifests/{reference}")).await?;
        let bytes = response.into_body().whole(LARGEST_MIB).await.map_err(broke_off)?;
        check_manifest(&bytes, reference)?;
        Ok(blocking(|| self.store.add(&bytes))?)
    }

    /// Begins to download all that the store lacks of an image, also layers that this node has.
    pub fn complete(self: &Arc<Self>, wanted: &Wanted, digest: &Digest, manifest: &Manifest) {
        let mut seen = self.seen.lock();
        let name = seen.names.get(digest).cloned().unwrap_or_else(|| wanted.image.whole());
        let listed = manifest.manifests.iter().flatten();
        seen.names.extend(listed.map(|entry| (entry.digest().clone(), name.clone())));
        let mut distinct = HashSet::new();
        let is_missing = |part: &&Descriptor| {
            distinct.insert(part.digest().clone()) && self.store.find(part.digest()).is_none()
        };
        let missing = Vec::from_iter(manifest.parts().filter(is_missing).cloned());
        seen.sizes.extend(missing.iter().map(|part| (part.digest().clone(), part.size())));
        if !missing.is_empty() && seen.under_way.insert(digest.clone()) {
            let (puller, wanted, digest) = (Arc::clone(self), wanted.clone(), digest.clone());
            tokio::spawn(async move {
                puller.download(&wanted, &name, &missing).await;
                puller.seen.lock().under_way.remove(&digest);
            });
        }
    }

    async fn download(&self, wanted: &Wanted, name: &str, parts: &[Descriptor]) {
        let began = Instant::now();
        let all =
            stream::iter(parts).map(Ok).try_for_each_concurrent(LAYERS_AT_ONCE, |part| async {
                self.blob(wanted, part.digest()).await.map(drop)
            });
        let outcome = tokio::select! {
            biased;
            never = self.log.follow(name, parts, &self.store) => never,
            outcome = all => outcome,
        };
        let took = seconds(began.elapsed().as_secs_f64());
        let line = match outcome {
            Ok(()) => format!("pulled {name}: {} in {took}", progress::size(parts)),
            Err(failure) => format!("cannot pull {name}: {failure}"),
        };
        self.log.tell(name, line);
    }

    /// Where a blob is, once this or another run has downloaded it.
    pub async fn blob(&self, wanted: &Wanted, digest: &Digest) -> Result<PathBuf, Failure> {
        const UNWRITABLE: &str = "cannot write to the image cache";
        loop {
            if let Some(path) = self.store.find(digest) {
                return Ok(path);
            }
            let Some(mut download) = self.store.try_download(digest).context(UNWRITABLE)? else {
                sleep(Duration::from_millis(50)).await;
                continue;
            };
            if self.store.find(digest).is_some() {
                continue;
            }
            let size = self.seen.lock().sizes.get(digest).copied().unwrap_or(u64::MAX);
            let response =
                self.upstream.ask(Method::GET, wanted, &format!("blobs/{digest}")).await?;
            let mut body = response.into_body();
            while let Some(piece) = body.piece().await.map_err(broke_off)? {
                blocking(|| download.draft.write_all(&piece)).context(UNWRITABLE)?;
                if download.draft.size() > size {
                    return Err(anyhow!("{digest} is longer than its manifest says").into());
                }
            }
            blocking(|| download.finish(&self.store))?;
        }
    }
}

fn broke_off(error: anyhow::Error) -> Failure {
    Failure::Unavailable(format!("the download broke off: {error:#}"))
}

fn check_manifest(bytes: &[u8], reference: &str) -> anyhow::Result<()> {
    let manifest =
        serde_json::from_slice::<Manifest>(bytes).context("its manifest is not valid")?;
    ensure!(
        manifest.config.is_some() || manifest.manifests.is_some(),
        "its manifest is in neither OCI's format nor Docker's second; push it again with a current tool"
    );
    let found = digest_of(bytes);
    let is_tag = !reference.contains(':');
    ensure!(
        is_tag || found.as_ref() == reference,
        "what came for {reference} has the digest {found}"
    );
    Ok(())
}
