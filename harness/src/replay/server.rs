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
use ring::digest::{SHA256, digest};
use tokio::net::TcpListener;

use super::reply::{Query, failure};
use super::{World, routes};

pub struct Server {
    listener: TcpListener,
    site: Site,
}

struct Site {
    world: World,
    address: SocketAddr,
    /// The first segment of every path. kubectl sends no token over plain HTTP.
    secret: String,
}

impl Server {
    /// Starts to listen. Connections wait from now on, and [`Self::run`] answers them.
    pub async fn bind(world: World, port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let secret = BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 24]>());
        Ok(Self { site: Site { world, address: listener.local_addr()?, secret }, listener })
    }

    /// The URL for a kubeconfig. Whoever knows it can read the bundle.
    pub fn url(&self) -> String {
        format!("http://{}/{}", self.site.address, self.site.secret)
    }

    pub async fn run(self) -> io::Result<()> {
        let router = Router::new().fallback(handle).with_state(Arc::new(self.site));
        axum::serve(self.listener, router).await
    }
}

async fn handle(State(site): State<Arc<Site>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    // A client that is still sending would see a broken connection in place of the refusal.
    let _ = axum::body::to_bytes(body, BODY_LIMIT).await;
    let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
    // A web page can reach loopback under a name of its own.
    if !header(header::HOST).is_some_and(is_loopback) {
        return failure(StatusCode::FORBIDDEN, "this server answers only as 127.0.0.1");
    }
    let segments: Vec<String> =
        head.uri.path().split('/').filter(|segment| !segment.is_empty()).map(unescape).collect();
    let segments: Vec<&str> = segments.iter().map(String::as_str).collect();
    // Comparing digests takes a time that says nothing about the secret.
    let hash = |text: &str| digest(&SHA256, text.as_bytes());
    match segments.split_first() {
        Some((first, path)) if hash(first).as_ref() == hash(&site.secret).as_ref() => {
            let accept = header(header::ACCEPT).unwrap_or_default();
            let query = Query::new(head.uri.query().unwrap_or_default(), accept);
            routes::answer(&site.world, &head.method, path, &query)
        }
        _ => failure(
            StatusCode::FORBIDDEN,
            "use the whole server URL from the kubeconfig that `soakloop serve` wrote",
        ),
    }
}

/// The API server's own limit for a request's body.
const BODY_LIMIT: usize = 3 * 1024 * 1024;

fn is_loopback(host: &str) -> bool {
    matches!(host.split(':').next(), Some("127.0.0.1" | "localhost"))
}

/// Decodes a segment of a path, in which the separators of a form stand for themselves.
fn unescape(segment: &str) -> String {
    let form = segment.replace('+', "%2B").replace('&', "%26").replace('=', "%3D");
    url::form_urlencoded::parse(form.as_bytes()).map(|(name, _)| name).collect()
}
