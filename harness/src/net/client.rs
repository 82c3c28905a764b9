//! HTTP/1.1 connections, direct or through a proxy.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::FutureExt;
use http::{HeaderValue, Request, Response, Uri, header};
use hyper::body::Incoming;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::{
    FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder, MaybeHttpsStream,
};
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use kube::client::Body;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt, service_fn};

use super::proxy::Proxy;

/// For the connection, the proxy's handshake and that of TLS together.
const CONNECT_DEADLINE: Duration = Duration::from_secs(10);

/// Sends requests with absolute URLs, and keeps idle connections.
pub type Client = BoxCloneSyncService<Request<Body>, Response<Incoming>, BoxError>;

/// `name` is what the server's certificate must show, if not the URL's host.
pub fn client(
    tls: ClientConfig,
    name: Option<ServerName<'static>>,
    proxy: Option<&Proxy>,
) -> anyhow::Result<Client> {
    let secure = || HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let dialer = Dialer {
        proxy: proxy.map(|it| anyhow::Ok((it.clone(), it.address()?))).transpose()?,
        to_proxy: secure().enable_http1().wrap_connector(tcp.clone()),
        tcp,
    };
    let for_proxy = dialer.authorization().filter(|_| !proxy.is_some_and(Proxy::is_socks));
    let named = match name {
        Some(name) => secure().with_server_name_resolver(FixedServerNameResolver::new(name)),
        None => secure(),
    };
    let dial = service_fn(move |target| dialer.clone().dial(target).boxed());
    let connector = named.enable_http1().wrap_connector(dial);
    let in_time = service_fn(move |target| {
        let connecting = tokio::time::timeout(CONNECT_DEADLINE, connector.clone().oneshot(target));
        let late = || format!("no connection within {} s", CONNECT_DEADLINE.as_secs());
        connecting.map(move |made| made.unwrap_or_else(|_| Err(late().into()))).boxed()
    });
    let mut builder = hyper_util::client::legacy::Client::builder(TokioExecutor::new());
    let pool = builder.pool_timer(TokioTimer::new()).build(in_time);
    Ok(Client::new(service_fn(move |mut request: Request<Body>| {
        if let Some(value) = for_proxy.clone().filter(|_| is_plain(request.uri())) {
            request.headers_mut().insert(header::PROXY_AUTHORIZATION, value);
        }
        pool.request(request).map(|response| Ok(response?))
    })))
}

/// The value of an `Authorization` header for a user and a password.
pub fn basic_authorization(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

fn is_plain(target: &Uri) -> bool {
    target.scheme_str() == Some("http")
}

#[derive(Clone)]
struct Dialer {
    proxy: Option<(Proxy, Uri)>,
    tcp: HttpConnector,
    to_proxy: HttpsConnector<HttpConnector>,
}

impl Dialer {
    fn authorization(&self) -> Option<HeaderValue> {
        let (user, password) = self.proxy.as_ref()?.0.user_and_password()?;
        basic_authorization(&user, &password).try_into().ok()
    }

    /// As in Go, an HTTP proxy is asked for a tunnel only for TLS: most refuse one to port 80.
    async fn dial(self, target: Uri) -> Result<Wire, BoxError> {
        let authorization = self.authorization();
        let Some((proxy, address)) = self.proxy else {
            return Ok(Wire { stream: self.tcp.oneshot(target).await?.into(), forwards: false });
        };
        let forwards = is_plain(&target) && !proxy.is_socks();
        let stream = if forwards {
            self.to_proxy.oneshot(address.clone()).await
        } else if proxy.is_socks() {
            let mut socks = SocksV5::new(address.clone(), self.tcp);
            if let Some((user, password)) = proxy.user_and_password() {
                socks = socks.with_auth(user, password);
            }
            socks.oneshot(target).await.map(Into::into).map_err(Into::into)
        } else {
            let mut tunnel = Tunnel::new(address.clone(), self.to_proxy);
            if let Some(value) = authorization {
                tunnel = tunnel.with_auth(value);
            }
            tunnel.oneshot(target).await.map_err(Into::into)
        };
        stream.map(|stream| Wire { stream, forwards }).map_err(|error| {
            let why = anyhow::Error::from_boxed(error).root_cause().to_string();
            // The cause stays text, so that a proxy that is gone never passes for a server that is.
            ProxyFailed(address, why).into()
        })
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the proxy {0} failed: {1}")]
struct ProxyFailed(Uri, String);

/// A connection that tells hyper whether a proxy reads its requests, and so needs whole URLs.
struct Wire {
    stream: MaybeHttpsStream<TokioIo<TcpStream>>,
    forwards: bool,
}

impl Connection for Wire {
    fn connected(&self) -> Connected {
        self.stream.connected().proxy(self.forwards)
    }
}

type Polled<T> = Poll<io::Result<T>>;

impl Read for Wire {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, to: ReadBufCursor) -> Polled<()> {
        Pin::new(&mut self.stream).poll_read(cx, to)
    }
}

impl Write for Wire {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Polled<usize> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Polled<()> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Polled<()> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
