//! Requests to one API server, as JSON, each with a deadline.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, header};
use kube::client::Body;
use kube::{Client, Config};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// kube sets no read timeout. This is half the API server's own limit of 60 s.
const DEADLINE: Duration = Duration::from_secs(30);

/// Giving up on a write leaves it unknown whether it happened, so the server's own limit comes first.
const WRITE_DEADLINE: Duration = Duration::from_secs(65);

/// Why a request gave no result.
#[derive(Clone, Debug)]
pub enum ApiError {
    /// The server answered with an error.
    Refused { code: StatusCode, message: String },
    /// The connection was refused, or the host name does not exist.
    NobodyThere(String),
    /// There was no answer, or none that could be understood.
    Unreachable(String),
}

impl ApiError {
    /// The status code, if the server answered.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(code.as_u16()),
            Self::NobodyThere(_) | Self::Unreachable(_) => None,
        }
    }

    /// Whether the same request may well succeed in a moment.
    pub fn is_passing(&self) -> bool {
        self.code().is_none_or(|code| matches!(code, 401 | 429 | 500..))
    }

    /// Whether there is certainly no server. A timeout or a failing resolver leaves that open.
    #[allow(dead_code)]
    pub fn is_nobody_there(&self) -> bool {
        matches!(self, Self::NobodyThere(_))
    }

    /// Whether a pod was refused because its namespace has no default ServiceAccount yet.
    ///
    /// Kubernetes' plugin/pkg/admission/serviceaccount answers with a plain Forbidden about the
    /// pod, so only the message tells this refusal from others.
    #[allow(dead_code)]
    pub fn lacks_default_service_account(&self) -> bool {
        matches!(self, Self::Refused { message, .. }
            if message.contains("serviceaccount \"default\" not found"))
    }

    fn from_transport(error: impl std::error::Error + Send + Sync + 'static) -> Self {
        let error = anyhow::Error::new(error);
        let why = error.root_cause().to_string();
        let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
        // std gives the resolver's EAI_NONAME no kind or code, only the C library's text.
        let is_absent = causes.any(|cause| {
            cause.kind() == io::ErrorKind::ConnectionRefused
                || cause.to_string().contains("not known")
        });
        if is_absent { Self::NobodyThere(why) } else { Self::Unreachable(why) }
    }
}

impl std::fmt::Display for ApiError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Refused { code, message } => write!(f, "{message} (HTTP {})", code.as_u16()),
            Self::NobodyThere(why) | Self::Unreachable(why) => {
                write!(f, "the API server does not answer: {why}")
            }
        }
    }
}

impl std::error::Error for ApiError {}

/// A connection to an API server. Clones share it.
#[derive(Clone)]
pub struct Api {
    config: Arc<Config>,
    client: Arc<Mutex<Client>>,
    /// Whether the next request should get a new client, with new connections and credentials.
    is_stale: Arc<AtomicBool>,
}

impl Api {
    /// Prepares a connection. Nothing is sent yet, but a credential plugin may run.
    pub fn new(mut config: Config) -> anyhow::Result<Self> {
        // kube would retry a 429 or 503 for minutes, and hide an outage from the verdict.
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(10));
        let client = Client::try_from(config.clone())?;
        Ok(Self {
            config: Arc::new(config),
            client: Arc::new(Mutex::new(client)),
            is_stale: Arc::default(),
        })
    }

    /// The namespace of the kubeconfig's context.
    pub fn default_namespace(&self) -> &str {
        &self.config.default_namespace
    }

    /// Reads `path`, which may carry a query.
    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        parse(&self.get_as(path, "application/json").await?)
    }

    /// Reads `path` in the representation that `accept` asks for.
    pub async fn get_as(&self, path: &str, accept: &str) -> Result<Bytes, ApiError> {
        self.whole(Method::GET, path, (header::ACCEPT, accept), Vec::new()).await
    }

    /// Sends a JSON body with POST, PUT or DELETE.
    pub async fn write(&self, method: Method, path: &str, body: &Value) -> Result<Value, ApiError> {
        self.send_json(method, path, "application/json", body).await
    }

    /// Sends a patch of the given content type.
    pub async fn patch(&self, path: &str, type_: &str, body: &Value) -> Result<Value, ApiError> {
        self.send_json(Method::PATCH, path, type_, body).await
    }

    /// Opens a response that goes on for long, such as a watch or a log.
    pub async fn stream(&self, path: &str) -> Result<Body, ApiError> {
        let accept = (header::ACCEPT, "application/json, */*");
        Ok(self
            .within(DEADLINE, self.open(Method::GET, path, accept, Vec::new()))
            .await?
            .into_body())
    }

    /// Sends any request with this connection's credentials, and no deadline.
    pub async fn relay(&self, request: Request<Body>) -> Result<Response<Body>, ApiError> {
        let response = self.client().send(request).await.map_err(ApiError::from_transport)?;
        // A token can be revoked, or rotated in its file, before the time that it was given for.
        self.is_stale.fetch_or(response.status() == StatusCode::UNAUTHORIZED, Ordering::Relaxed);
        Ok(response)
    }

    async fn send_json(
        &self,
        method: Method,
        path: &str,
        type_: &str,
        body: &Value,
    ) -> Result<Value, ApiError> {
        let body = body.to_string().into_bytes();
        parse(&self.whole(method, path, (header::CONTENT_TYPE, type_), body).await?)
    }

    async fn whole(
        &self,
        method: Method,
        path: &str,
        header: (header::HeaderName, &str),
        body: Vec<u8>,
    ) -> Result<Bytes, ApiError> {
        self.within(if method == Method::GET { DEADLINE } else { WRITE_DEADLINE }, async {
            let response = self.open(method, path, header, body).await?;
            response.into_body().collect_bytes().await.map_err(ApiError::from_transport)
        })
        .await
    }

    async fn open(
        &self,
        method: Method,
        path: &str,
        (name, value): (header::HeaderName, &str),
        body: Vec<u8>,
    ) -> Result<Response<Body>, ApiError> {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::USER_AGENT, concat!("soakloop/", env!("CARGO_PKG_VERSION")))
            .header(name, value)
            .body(Body::from(body))
            .map_err(ApiError::from_transport)?;
        let response = self.relay(request).await?;
        let code = response.status();
        if code.is_success() {
            return Ok(response);
        }
        let text = response.into_body().collect_bytes().await.unwrap_or_default();
        let message = serde_json::from_slice::<Value>(&text)
            .ok()
            .and_then(|status| Some(status["message"].as_str()?.to_owned()))
            .unwrap_or_else(|| String::from_utf8_lossy(&text).trim().to_owned());
        Err(ApiError::Refused { code, message })
    }

    /// kube refreshes tokens itself, but a client certificate from a plugin needs a new client.
    fn client(&self) -> Client {
        let mut client = self.client.lock();
        let expired = client
            .valid_until()
            .is_some_and(|end| end.as_second() <= chrono::Utc::now().timestamp());
        if (self.is_stale.swap(false, Ordering::Relaxed) || expired)
            && let Ok(fresh) = Client::try_from(Config::clone(&self.config))
        {
            *client = fresh;
        }
        client.clone()
    }

    async fn within<T>(
        &self,
        limit: Duration,
        request: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        tokio::time::timeout(limit, request).await.unwrap_or_else(|_| {
            // Whatever silenced this connection has likely silenced the idle ones too.
            self.is_stale.store(true, Ordering::Relaxed);
            Err(ApiError::Unreachable(format!("no response within {} s", limit.as_secs())))
        })
    }
}

/// Parses a response.
pub fn parse<'a, T: serde::Deserialize<'a>>(body: &'a [u8]) -> Result<T, ApiError> {
    serde_json::from_slice(body).map_err(|error| {
        ApiError::Unreachable(format!("its response is not the expected JSON: {error}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_closed_port_means_that_nobody_is_there() {
        let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let api = Api::new(Config::new(format!("http://{closed}").parse().unwrap())).unwrap();
        assert!(api.get::<Value>("/api").await.unwrap_err().is_nobody_there());
        let silence = ApiError::from_transport(io::Error::from(io::ErrorKind::TimedOut));
        assert!(!silence.is_nobody_there());
    }
}
