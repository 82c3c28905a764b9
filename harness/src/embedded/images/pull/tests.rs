use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::{AUTHORIZATION, LOCATION};
use oci_spec::distribution::Reference;
use serde_json::json;

use super::*;

/// A server on loopback that gives set answers, and notes each request.
#[derive(Clone, Default)]
struct Mock {
    host: String,
    answers: Arc<Mutex<HashMap<String, (u16, String)>>>,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Mock {
    async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mock = Self { host: listener.local_addr().unwrap().to_string(), ..Self::default() };
        let router = axum::Router::new().fallback(Self::answer).with_state(mock.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        mock
    }

    async fn answer(State(mock): State<Self>, request: Request) -> Response {
        let (path, secret) = (request.uri().path(), request.headers().get(AUTHORIZATION));
        mock.requests.lock().push(format!("{} {}", request.method(), request.uri()));
        let (code, text) = mock.answers.lock().get(path).cloned().unwrap_or((404, String::new()));
        let status = StatusCode::from_u16(code).unwrap();
        match (code, secret) {
            (307, Some(_)) => (status, [(LOCATION, text)]).into_response(),
            (307, None) => StatusCode::UNAUTHORIZED.into_response(),
            (_, Some(_)) => (StatusCode::FORBIDDEN, "the secret has leaked").into_response(),
            _ => (status, [(DIGEST_HEADER, digest_of(text.as_bytes()).to_string())], text)
                .into_response(),
        }
    }

    fn set(&self, path: &str, code: u16, text: &str) {
        self.answers.lock().insert(format!("/v2/app/{path}"), (code, text.into()));
    }

    /// Makes the tag stand for an image of one blob.
    fn push(&self, blob: &str) -> Digest {
        let config =
            json!({"mediaType": "a", "digest": digest_of(blob.as_bytes()), "size": blob.len()});
        let manifest = json!({"config": config}).to_string();
        self.set(&format!("blobs/{}", digest_of(blob.as_bytes())), 200, blob);
        self.set("manifests/1", 200, &manifest);
        digest_of(manifest.as_bytes())
    }

    fn wanted(&self) -> Wanted {
        let image = Reference::with_tag(self.host.clone(), "app".into(), "1".into());
        Wanted { image, credentials: None }
    }

    fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock())
    }
}

/// As each run has its own, over one store.
fn puller(dir: &tempfile::TempDir, mirrors: &str) -> Arc<Puller> {
    let (store, log) = (Store::at(dir.path()).unwrap(), dir.path().join("log"));
    Arc::new(Puller::new(store, Mirrors::parse(mirrors).unwrap(), log))
}

fn logged(dir: &tempfile::TempDir) -> String {
    std::fs::read_to_string(dir.path().join("log")).unwrap()
}

#[tokio::test]
async fn a_tag_is_asked_again_and_the_cache_answers_for_an_outage_but_not_for_a_refusal() {
    let (dir, mock) = (tempfile::tempdir().unwrap(), Mock::start().await);
    let resolve =
        async || puller(&dir, "").resolve(&mock.wanted()).await.map_err(|it| it.to_string());
    mock.set("manifests/1", 503, "");
    assert!(resolve().await.unwrap_err().ends_with("answers 503 Service Unavailable"));
    let first = mock.push("one");
    assert_eq!(resolve().await, Ok(first.clone()));
    mock.take_requests();
    assert_eq!(resolve().await, Ok(first));
    assert_eq!(mock.take_requests(), ["HEAD /v2/app/manifests/1"]);
    let second = mock.push("two");
    assert_eq!(resolve().await, Ok(second.clone()));
    assert!(!logged(&dir).contains("using the cached"));
    for code in [429, 500] {
        mock.set("manifests/1", code, "");
        assert_eq!(resolve().await, Ok(second.clone()));
    }
    assert!(logged(&dir).contains("using the cached"));
    for (code, body, expected) in [
        (401, "", "imagePullSecrets"),
        (
            404,
            r#"{"errors": [{"message": "it expired"}]}"#,
            "does not have it (404 Not Found: it expired)",
        ),
        (200, r#"{"schemaVersion": 1, "fsLayers": []}"#, "push it again"),
        (200, "<html>", "its manifest is not valid"),
    ] {
        mock.set("manifests/1", code, body);
        let error = resolve().await.unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn two_runs_download_a_blob_once_and_say_how_far_it_is() {
    let (dir, mock) = (tempfile::tempdir().unwrap(), Mock::start().await);
    let (wanted, one, other) = (mock.wanted(), puller(&dir, ""), puller(&dir, ""));
    let (digest, blob) = (mock.push("content"), digest_of(b"content"));
    one.resolve(&wanted).await.unwrap();
    let manifest: Manifest =
        crate::embedded::images::manifest::read(&one.store.find(&digest).unwrap()).unwrap();
    let parts = Vec::from_iter(manifest.parts().cloned());
    mock.take_requests();
    let ((), path) = tokio::join!(one.download(&wanted, "app", &parts), other.blob(&wanted, &blob));
    assert_eq!(std::fs::read(path.unwrap()).unwrap(), b"content");
    assert_eq!(mock.take_requests().len(), 1);
    let log = logged(&dir);
    assert!(
        log.starts_with("pulling app: 0 B of 7 B\n") && log.contains("pulled app: 7 B in"),
        "{log}"
    );
}

#[tokio::test]
async fn what_does_not_match_its_digest_or_size_is_not_kept() {
    let (dir, mock) = (tempfile::tempdir().unwrap(), Mock::start().await);
    let (wanted, puller, blob) = (mock.wanted(), puller(&dir, ""), digest_of(b"right"));
    puller.seen.lock().sizes.insert(blob.clone(), 5);
    for (sent, expected) in [("wrong", "has the digest"), ("right and more", "is longer")] {
        mock.set(&format!("blobs/{blob}"), 200, sent);
        assert!(puller.blob(&wanted, &blob).await.unwrap_err().to_string().contains(expected));
    }
    mock.set(&format!("manifests/{blob}"), 200, r#"{"manifests": []}"#);
    let error = puller.fetch_manifest(&wanted, blob.as_ref()).await.unwrap_err();
    assert!(error.to_string().contains("has the digest"));
    assert_eq!(std::fs::read_dir(dir.path().join("blobs")).unwrap().count(), 0);
}

#[tokio::test]
async fn a_pull_secret_does_not_follow_a_redirect_to_another_server() {
    let (dir, mock, storage) =
        (tempfile::tempdir().unwrap(), Mock::start().await, Mock::start().await);
    let (blob, puller) = (digest_of(b"content"), puller(&dir, ""));
    storage.set("file", 200, "content");
    mock.set(&format!("blobs/{blob}"), 307, &format!("http://{}/v2/app/file", storage.host));
    assert!(puller.blob(&mock.wanted(), &blob).await.is_err());
    let wanted = Wanted { credentials: Some("Basic bWU6d29yZA==".into()), ..mock.wanted() };
    puller.blob(&wanted, &blob).await.unwrap();
}

#[tokio::test]
async fn the_registry_is_asked_only_for_what_its_mirror_lacks() {
    let (dir, home, mirror) =
        (tempfile::tempdir().unwrap(), Mock::start().await, Mock::start().await);
    let puller = puller(&dir, &format!("http://{}", mirror.host));
    let error = puller.resolve(&home.wanted()).await.unwrap_err().to_string();
    let lacks = "does not have it (404 Not Found)";
    assert_eq!(error, format!("the mirror {} {lacks}; {} {lacks}", mirror.host, home.host));
    let at_home = home.push("one");
    assert_eq!(puller.resolve(&home.wanted()).await.unwrap(), at_home);
    let mirrored = mirror.push("two");
    home.take_requests();
    assert_eq!(puller.resolve(&home.wanted()).await.unwrap(), mirrored);
    assert_eq!(home.take_requests(), [""; 0]);
}
