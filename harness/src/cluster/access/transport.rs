//! Connections to one API server, with the user's current credentials on each request.

use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use http::{Request, Response, StatusCode, header};
use kube::client::{Body, ConfigExt};
use kube::{Client, Config};
use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use serde_json::Value;
use soakloop_reports::model::json::{items, non_empty, text};
use tower::ServiceBuilder;
use url::{Position, Url};

use super::credentials::Credentials;
use super::data_or_file;
use super::login::Login;
use crate::net;
use crate::net::proxy::Proxy;
use crate::net::trust::{Identity, Trust};

/// Why a request got no response.
pub enum Failure {
    NoCredentials(String),
    Connection(kube::Error),
}

pub struct Transport {
    /// The server's address, and whom to impersonate.
    config: Config,
    trust: Trust,
    name: Option<ServerName<'static>>,
    proxy: Option<Proxy>,
    login: Arc<Login>,
    /// The connections, and the certificate that they were made with.
    pool: Mutex<Option<(Client, Option<Identity>)>>,
}

impl Transport {
    /// Logs in, and sends nothing to the server yet. Also gives the secrets that it has come to know.
    pub async fn open(cluster: &Value, user: &Value) -> anyhow::Result<(Self, Vec<String>)> {
        let server = server_url(text(&cluster["server"]))?;
        let proxy = match non_empty(&cluster["proxy-url"]) {
            Some(stated) => Some(Proxy::parse(stated).map_err(|it| anyhow!("its proxy-url {it}"))?),
            None => Proxy::for_target(&server)?,
        };
        let place = &server[Position::BeforeHost..Position::AfterPath];
        let mut config = Config::new(format!("{}://{place}", server.scheme()).parse()?);
        if non_empty(&user["as"]).is_some() {
            let keys = ["as", "as-uid", "as-groups", "as-user-extra"].into_iter();
            let set = keys.filter(|key| user[key] != "").map(|key| (key, user[key].clone()));
            config.auth_info = serde_json::from_value(set.collect()).context("its `as` keys")?;
        } else {
            let is_set =
                non_empty(&user["as-uid"]).is_some() || !items(&user["as-groups"]).is_empty();
            ensure!(!is_set, "its as-uid and as-groups need a user in `as`");
        }
        let trust = match server.scheme() {
            "https" => trust(cluster)?,
            _ => Trust::System,
        };
        let name = non_empty(&cluster["tls-server-name"]).map(|name| name.to_owned().try_into());
        let name = name.transpose().context("its tls-server-name")?;
        let login = Login::of(cluster, user);
        let credentials = login.first().await.map_err(anyhow::Error::msg)?;
        let password = proxy.as_ref().and_then(Proxy::user_and_password).map(|it| it.1);
        let transport = Self { config, trust, name, proxy, login, pool: None.into() };
        transport.client(&credentials)?;
        Ok((transport, credentials.secrets().chain(password).collect()))
    }

    /// A request that is refused with 401 is sent once more, if there are other credentials by then.
    pub async fn send(&self, request: Request<Body>) -> Result<Response<Body>, Failure> {
        let current = async || self.login.current().await.map_err(Failure::NoCredentials);
        let (head, body) = request.into_parts();
        let copy = body.try_clone().map(|body| Request::from_parts(head.clone(), body));
        let first = current().await?;
        let response = self.send_as(&first, Request::from_parts(head, body)).await?;
        let Some(copy) = copy.filter(|_| response.status() == StatusCode::UNAUTHORIZED) else {
            return Ok(response);
        };
        self.login.refused(&first);
        let second = current().await?;
        if second.prove_the_same_as(&first) {
            Ok(response)
        } else {
            self.send_as(&second, copy).await
        }
    }

    /// Makes later requests use new connections.
    pub fn forget_connections(&self) {
        self.pool.lock().take();
    }

    async fn send_as(
        &self,
        credentials: &Credentials,
        mut request: Request<Body>,
    ) -> Result<Response<Body>, Failure> {
        let client = self.client(credentials);
        let client = client.map_err(|error| Failure::NoCredentials(format!("{error:#}")))?;
        let authorization = credentials.authorization.clone();
        request.headers_mut().extend(authorization.map(|value| (header::AUTHORIZATION, value)));
        client.send(request).await.map_err(Failure::Connection)
    }

    fn client(&self, Credentials { identity, .. }: &Credentials) -> anyhow::Result<Client> {
        let mut pool = self.pool.lock();
        if let Some((client, _)) = pool.as_ref().filter(|(_, shown)| shown == identity) {
            return Ok(client.clone());
        }
        let tls = self.trust.config(identity.as_ref())?;
        let service = ServiceBuilder::new()
            .layer(self.config.base_uri_layer())
            .layer(self.config.extra_headers_layer()?)
            .service(net::client(tls, self.name.clone(), self.proxy.as_ref())?);
        Ok(pool.insert((Client::new(service, ""), identity.clone())).0.clone())
    }
}

fn trust(cluster: &Value) -> anyhow::Result<Trust> {
    if cluster["insecure-skip-tls-verify"] == true {
        return Ok(Trust::Any);
    }
    let authority = data_or_file(cluster, "certificate-authority")?;
    authority
        .map_or(Ok(Trust::System), |it| Trust::listed(&it).context("its certificate-authority"))
}

/// kubectl takes a bare `HOST:PORT` for plain HTTP.
fn server_url(server: &str) -> anyhow::Result<Url> {
    let scheme = if server.contains("://") { "" } else { "http://" };
    let url = Url::parse(&format!("{scheme}{server}")).context("its server is not a URL")?;
    ensure!(matches!(url.scheme(), "http" | "https"), "its server must begin with https://");
    Ok(url)
}
