//! The read-only registry that nodes ask for every image.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use futures::{Stream, TryFutureExt, stream};
use http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HOST, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{Method, StatusCode};
use hyper::ext::ReasonPhrase;
use oci_spec::distribution::Reference;
use oci_spec::image::Digest;
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::net::UnixListener;

use super::given::Given;
use super::manifest::Manifest;
use super::pull::{self, DIGEST_HEADER, Failure, Mirrors, Puller, Wanted};
use super::store::Store;

/// In the cluster's folder.
pub const SOCKET: &str = "registry.sock";
/// The token of a pod that has no pull secret. Any other token is the secret itself.
const ANONYMOUS: &str = "anonymous";
/// containerd 2 waits 30 s for a response to begin. One that has begun can no longer name an error.
const BEGIN_WITHIN: Duration = Duration::from_secs(25);

/// containerd's `_default/hosts.toml`. With `server` set it tries nothing else, and version 1.6
/// ignores a file that has no table `host`.
pub fn hosts_file(address: &str) -> String {
    format!("server = \"http://{address}\"\ncapabilities = [\"pull\", \"resolve\"]\n[host]\n")
}

/// Serves in the background. `dir` must be the working directory, as a socket's path is short.
pub fn serve(dir: &Path) -> Result<()> {
    let store = Store::open(dir)?;
    let puller = Puller::new(store.clone(), Mirrors::from_environment()?, pull::log(dir));
    let registry =
        Registry { given: Given::load(dir)?, store: store.clone(), puller: puller.into() };
    let _ = std::fs::remove_file(SOCKET);
    let listener = UnixListener::bind(SOCKET).context("cannot open the registry's socket")?;
    let router = Router::new().fallback(answer).with_state(Arc::new(registry));
    tokio::spawn(axum::serve(listener, router).into_future());
    tokio::task::spawn_blocking(move || store.prune());
    Ok(())
}

struct Registry {
    given: Given,
    store: Store,
    puller: Arc<Puller>,
}

async fn answer(State(registry): State<Arc<Registry>>, request: Request) -> Response {
    let (request, _) = request.into_parts();
    let header = |name| request.headers.get(name).and_then(|value| value.to_str().ok());
    let authorization = |scheme| header(AUTHORIZATION)?.strip_prefix(scheme);
    // containerd takes 404 as the sign to ask for a token with GET.
    if ![Method::GET, Method::HEAD].contains(&request.method) {
        return StatusCode::NOT_FOUND.into_response();
    }
    if request.uri.path() == "/token" {
        return json!({"token": authorization("Basic ").unwrap_or(ANONYMOUS)})
            .to_string()
            .into_response();
    }
    let Some((kind, image)) = parse(&request) else { return StatusCode::NOT_FOUND.into_response() };
    // Only a challenge makes containerd show a pod's pull secret.
    let Some(token) = authorization("Bearer ") else {
        let host = header(HOST).unwrap_or_default();
        let challenge = format!(r#"Bearer realm="http://{host}/token",service="soakloop""#);
        return (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, challenge)]).into_response();
    };
    let wanted =
        Wanted { image, credentials: (token != ANONYMOUS).then(|| format!("Basic {token}")) };
    let outcome = match (kind, wanted.image.digest().map(str::parse::<Digest>)) {
        (_, Some(Err(_))) | (Kind::Blob, None) => Err(anyhow!("the digest is not valid").into()),
        // A manifest that was refused is asked for in this way next.
        (Kind::Blob, _) if request.method == Method::HEAD => {
            Ok(StatusCode::NOT_FOUND.into_response())
        }
        (Kind::Blob, Some(Ok(digest))) => registry.blob(wanted, digest).await,
        (Kind::Manifest, pinned) => {
            registry.manifest(&wanted, pinned.and_then(Result::ok), &request.method).await
        }
    };
    outcome.unwrap_or_else(|failure| refusal(&failure))
}

#[derive(Clone, Copy)]
enum Kind {
    Manifest,
    Blob,
}

/// Reads `/v2/REPOSITORY/KIND/TAG-OR-DIGEST?ns=REGISTRY`.
fn parse(request: &Parts) -> Option<(Kind, Reference)> {
    let (rest, reference) = request.uri.path().strip_prefix("/v2/")?.rsplit_once('/')?;
    let (repository, kind) = rest.rsplit_once('/')?;
    let kind = [("manifests", Kind::Manifest), ("blobs", Kind::Blob)]
        .into_iter()
        .find(|it| it.0 == kind)?
        .1;
    let mut query = url::form_urlencoded::parse(request.uri.query()?.as_bytes());
    let registry = query.find(|(key, _)| key == "ns")?.1;
    let is_word = |word: &str| {
        !word.is_empty()
            && !word.starts_with('.')
            && word.chars().all(|it| it.is_ascii_alphanumeric() || "._-:[]".contains(it))
    };
    let name = if reference.contains(':') { Reference::with_digest } else { Reference::with_tag };
    let is_valid = repository.split('/').chain([&*registry, reference]).all(is_word);
    is_valid.then(|| (kind, name(registry.into_owned(), repository.into(), reference.into())))
}

impl Registry {
    /// containerd resolves a name with HEAD, and then fetches each manifest by its digest.
    async fn manifest(
        &self,
        wanted: &Wanted,
        pinned: Option<Digest>,
        method: &Method,
    ) -> Result<Response, Failure> {
        let stored = pinned.clone().filter(|digest| self.store.find(digest).is_some());
        let digest = match (self.given.get(&wanted.image), pinned, stored) {
            (Some(given), None, _) => given.clone(),
            (Some(_), _, Some(stored)) => stored,
            (None, _, Some(stored)) if method == Method::GET => stored,
            (None, Some(pinned), None) if method == Method::GET => {
                self.puller.fetch_manifest(wanted, pinned.as_ref()).await?
            }
            _ => self.puller.resolve(wanted).await?,
        };
        let bytes = self.store.find(&digest).and_then(|path| std::fs::read(path).ok());
        let bytes = bytes.context("it has gone from the image cache; start the run again")?;
        let manifest: Manifest = serde_json::from_slice(&bytes).context("it is no manifest")?;
        self.puller.complete(wanted, &digest, &manifest);
        let headers =
            [(CONTENT_TYPE.as_str(), manifest.media_type()), (DIGEST_HEADER, digest.as_ref())];
        Ok((headers, bytes).into_response())
    }

    /// A request for a range gets the whole, of which containerd skips the start.
    async fn blob(&self, wanted: Wanted, digest: Digest) -> Result<Response, Failure> {
        let puller = Arc::clone(&self.puller);
        let mut stored = Box::pin(async move { puller.blob(&wanted, &digest).await });
        Ok(match tokio::time::timeout(BEGIN_WITHIN, &mut stored).await {
            Ok(path) => {
                let path = path?;
                let size = std::fs::metadata(&path).context("cannot read the image cache")?.len();
                ([(CONTENT_LENGTH, size)], Body::from_stream(content(path))).into_response()
            }
            Err(_) => {
                let later = stored.map_ok(content).map_err(std::io::Error::other);
                Body::from_stream(later.try_flatten_stream()).into_response()
            }
        })
    }
}

fn content(path: PathBuf) -> impl Stream<Item = std::io::Result<Vec<u8>>> {
    let pieces = |file| {
        stream::try_unfold(file, async |mut file: tokio::fs::File| {
            let mut piece = Vec::with_capacity(256 << 10);
            Ok((file.read_buf(&mut piece).await? > 0).then_some((piece, file)))
        })
    };
    tokio::fs::File::open(path).map_ok(pieces).try_flatten_stream()
}

/// The status line is all of an answer to HEAD that reaches the pod's events, and not even that
/// of a 404.
fn refusal(failure: &Failure) -> Response {
    let status = match failure {
        Failure::Unavailable(_) => StatusCode::BAD_GATEWAY,
        Failure::Refused(_) => StatusCode::FAILED_DEPENDENCY,
    };
    let words = failure.to_string().replace(char::is_control, " ");
    let mut response = status.into_response();
    if let Ok(phrase) = ReasonPhrase::try_from(words) {
        response.extensions_mut().insert(phrase);
    }
    response
}
