//! The proxy's process: listens, checks tokens and takes orders.

use std::collections::HashMap;
use std::io::Write;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::body::Body;
use axum::serve::{Listener, ListenerExt};
use futures::FutureExt;
use http::{HeaderValue, Request, Response, header};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use ring::digest::{SHA256, digest};
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::OnceCell;
use tokio_rustls::TlsAcceptor;

use super::errors::{HangUp, refusal};
use super::forward::{forward, read};
use super::rules::Rules;
use super::{SPEC, Spec, wire};
use crate::cluster::{Api, kubeconfig, stand_in};
use crate::embedded::anonymous_kubeconfig;
use crate::embedded::real::layout::PROXY_SOCKET;
use crate::net::tls;
use crate::provoke::Sender;

struct Server {
    /// Tokens are looked up by their hashes, so that no comparison's time tells of one.
    control: Vec<u8>,
    routes: HashMap<Vec<u8>, Route>,
    rules: Arc<Rules>,
}

/// An embedded cluster's kubeconfig is written after the proxy starts, so each is read at its first use.
struct Route {
    kubeconfig: PathBuf,
    api: OnceCell<Api>,
}

impl Route {
    fn to(kubeconfig: PathBuf) -> Self {
        Self { kubeconfig, api: OnceCell::new() }
    }

    async fn api(&self) -> anyhow::Result<&Api> {
        self.api
            .get_or_try_init(async || Ok(kubeconfig::connect(&self.kubeconfig).await?.api))
            .await
    }
}

/// Runs the proxy that `dir` describes. Prints `ready PORT` once it listens.
pub async fn serve(dir: &Path) -> anyhow::Result<()> {
    let spec: Spec = serde_json::from_slice(&std::fs::read(dir.join(SPEC))?)?;
    let routes = spec.routes.into_iter().map(|(token, file)| (hash(&token), Route::to(file)));
    let server = Arc::new(Server {
        control: hash(&spec.control),
        routes: routes.collect(),
        rules: Arc::default(),
    });
    let tls = TlsAcceptor::from(Arc::new(tls::serving_config(dir)?));
    let listener = match TcpListener::bind((Ipv4Addr::LOCALHOST, spec.port)).await {
        Ok(listener) => listener,
        Err(_) => TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?,
    };
    if let Some(cluster) = &spec.pods_of {
        serve_pods(cluster, &server.rules)?;
    }
    writeln!(std::io::stdout(), "ready {}", listener.local_addr()?.port())?;
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let answer = move |request| {
        let server = Arc::clone(&server);
        async move { server.answer(request).await }
    };
    accept(listener, tls, answer).await
}

/// Their requests go on as they are, so the API server sees who sent them.
fn serve_pods(cluster: &Path, rules: &Arc<Rules>) -> anyhow::Result<()> {
    // The path from this process's own folder is short enough for a socket.
    let socket = Path::new("..").join(PROXY_SOCKET);
    let _ = std::fs::remove_file(&socket);
    let tls = TlsAcceptor::from(Arc::new(tls::serving_config(cluster)?));
    let shared = Arc::new((Route::to(anonymous_kubeconfig(cluster)), Arc::clone(rules)));
    let answer = move |request: Request<Incoming>| {
        let (shared, sender) = (
            Arc::clone(&shared),
            wire::pod_of(bearer(request.headers().get(header::AUTHORIZATION))),
        );
        async move { forward(request, sender, shared.0.api().await?, &shared.1).await }
    };
    tokio::spawn(accept(UnixListener::bind(socket)?, tls, answer));
    Ok(())
}

async fn accept<F>(
    mut listener: impl Listener,
    tls: TlsAcceptor,
    answer: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static,
) -> anyhow::Result<()>
where
    F: Future<Output = anyhow::Result<Response<Body>>> + Send + 'static,
{
    loop {
        let (handshake, answer) = (tls.accept(listener.accept().await.0), answer.clone());
        tokio::spawn(async move {
            let Ok(stream) = handshake.await else { return };
            let failed = |error: anyhow::Error| match error.is::<HangUp>() {
                true => Err(HangUp),
                false => Ok(refusal(503, &format!("soakloop's proxy: {error:#}"))),
            };
            let service =
                service_fn(move |request| answer(request).map(move |it| it.or_else(failed)));
            let _ = http1::Builder::new()
                .serve_connection(TokioIo::new(stream), service)
                .with_upgrades()
                .await;
        });
    }
}

impl Server {
    async fn answer(&self, mut request: Request<Incoming>) -> anyhow::Result<Response<Body>> {
        let credential = request.headers_mut().remove(header::AUTHORIZATION);
        let (token, service) = stand_in::split(bearer(credential.as_ref()));
        let (token, sender) = (hash(token), service.map(|name| Sender::Service(name.into())));
        if token == self.control {
            let order = serde_json::from_slice(&read(request.into_body()).await?)?;
            let report = self.rules.obey(order).await;
            return Ok(Response::new(serde_json::to_vec(&report)?.into()));
        }
        let Some(route) = self.routes.get(&token) else {
            return Ok(refusal(
                401,
                "soakloop's proxy takes only the token in the kubeconfig that it gave out",
            ));
        };
        forward(request, sender, route.api().await?, &self.rules).await
    }
}

fn bearer(credential: Option<&HeaderValue>) -> &str {
    let credential = credential.and_then(|value| value.to_str().ok()?.split_once(' '));
    credential.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).unwrap_or_default().1
}

fn hash(token: &str) -> Vec<u8> {
    digest(&SHA256, token.as_bytes()).as_ref().to_vec()
}
