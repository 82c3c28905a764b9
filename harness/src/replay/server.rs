//! Listens on loopback, and lets in only those who have read the kubeconfig.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::response::Response;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use http::{StatusCode, header};
use percent_encoding::percent_decode_str;
use ring::digest::{SHA256, digest};
use tokio::net::TcpListener;

use super::reply::{Query, failure};
use super::{ServedCluster, routes};
use crate::process::blocking;

pub struct Server {
    listener: TcpListener,
    shared: Shared,
}

struct Shared {
    world: ServedCluster,
    address: SocketAddr,
    /// The first segment of every path. kubectl sends no token over plain HTTP.
    secret: String,
}

impl Server {
    /// Starts to listen. Connections wait from now on, and [`Self::run`] answers them.
    pub async fn bind(world: ServedCluster, port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let secret = BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 24]>());
        Ok(Self { shared: Shared { world, address: listener.local_addr()?, secret }, listener })
    }

    /// The URL for a kubeconfig. Whoever knows it can read the bundle.
    pub fn url(&self) -> String {
        format!("http://{}/{}", self.shared.address, self.shared.secret)
    }

    pub async fn run(self) -> io::Result<()> {
        let router = Router::new().fallback(handle).with_state(Arc::new(self.shared));
        axum::serve(self.listener, router).await
    }
}

async fn handle(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    // A client that is still sending would see a broken connection in place of the refusal.
    let _ = axum::body::to_bytes(body, BODY_LIMIT).await;
    let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
    // A web page could reach this port through a DNS name that resolves to loopback.
    if !header(header::HOST).is_some_and(is_loopback) {
        return failure(StatusCode::FORBIDDEN, "this server answers only as 127.0.0.1");
    }
    let segments = head.uri.path().split('/').filter(|segment| !segment.is_empty());
    let segments: Vec<_> = segments.map(|it| percent_decode_str(it).decode_utf8_lossy()).collect();
    let segments: Vec<&str> = segments.iter().map(AsRef::as_ref).collect();
    // Digests are compared, so that the time taken reveals nothing about the secret.
    let hash = |text: &str| digest(&SHA256, text.as_bytes());
    let is_secret = |text: &str| hash(text).as_ref() == hash(&shared.secret).as_ref();
    let Some((_, path)) = segments.split_first().filter(|(first, _)| is_secret(first)) else {
        let advice = "use the whole server URL from the kubeconfig that `soakloop serve` wrote";
        return failure(StatusCode::FORBIDDEN, advice);
    };
    let accept = header(header::ACCEPT).unwrap_or_default();
    let query = Query::new(head.uri.query().unwrap_or_default(), accept);
    blocking(|| routes::answer(&shared.world, &head.method, path, &query))
}

/// The API server's own limit for a request's body.
const BODY_LIMIT: usize = 3 * 1024 * 1024;

fn is_loopback(host: &str) -> bool {
    matches!(host.split(':').next(), Some("127.0.0.1" | "localhost"))
}
