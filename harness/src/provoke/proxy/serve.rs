//! The proxy's process: listens, checks tokens and takes orders.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io::Write;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use http::{Request, Response, header};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use ring::digest::{SHA256, digest};
use tokio::net::TcpListener;
use tokio::sync::OnceCell;
use tokio_rustls::TlsAcceptor;

use super::forward::{forward, read, refusal};
use super::rules::Rules;
use super::{SPEC, Spec};
use crate::cluster::{Api, kubeconfig};
use crate::net::tls;

struct Server {
    /// Tokens are looked up by their hashes, so that no comparison's time tells of one.
    control: Vec<u8>,
    /// An embedded cluster's kubeconfig is written after the proxy starts, so each is read at its first use.
    routes: HashMap<Vec<u8>, (PathBuf, OnceCell<Api>)>,
    rules: Arc<Rules>,
}

/// Runs the proxy that `dir` describes. Prints `ready PORT` once it listens.
pub async fn serve(dir: &Path) -> anyhow::Result<()> {
    let spec: Spec = serde_json::from_slice(&std::fs::read(dir.join(SPEC))?)?;
    let routes =
        spec.routes.into_iter().map(|(token, file)| (hash(&token), (file, OnceCell::new())));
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
    writeln!(std::io::stdout(), "ready {}", listener.local_addr()?.port())?;
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // It is out of descriptors, until some connection ends.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let (server, handshake) = (Arc::clone(&server), tls.accept(stream));
        tokio::spawn(async move {
            let Ok(stream) = handshake.await else { return };
            let service = service_fn(move |request| {
                let server = Arc::clone(&server);
                async move {
                    let failed = |error| refusal(503, &format!("soakloop's proxy: {error:#}"));
                    Ok::<_, Infallible>(server.answer(request).await.unwrap_or_else(failed))
                }
            });
            let _ = http1::Builder::new()
                .serve_connection(TokioIo::new(stream), service)
                .with_upgrades()
                .await;
        });
    }
}

impl Server {
    async fn answer(&self, request: Request<Incoming>) -> anyhow::Result<Response<Body>> {
        let credential =
            request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        let token =
            hash(credential.and_then(|value| value.strip_prefix("Bearer ")).unwrap_or_default());
        if token == self.control {
            let report =
                self.rules.obey(serde_json::from_slice(&read(request.into_body()).await?)?);
            return Ok(Response::new(serde_json::to_vec(&report)?.into()));
        }
        let Some((file, api)) = self.routes.get(&token) else {
            return Ok(refusal(
                401,
                "soakloop's proxy takes only the token in the kubeconfig that it gave out",
            ));
        };
        let api =
            api.get_or_try_init(async || anyhow::Ok(kubeconfig::connect(file).await?.api)).await?;
        forward(request, api, &self.rules).await
    }
}

fn hash(token: &str) -> Vec<u8> {
    digest(&SHA256, token.as_bytes()).as_ref().to_vec()
}
