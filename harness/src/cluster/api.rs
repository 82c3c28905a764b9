//! Requests to one API server, as JSON, each with a deadline.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::request::Builder;
use http::{Method, Request, Response, StatusCode, header};
use k8s_openapi::jiff::Timestamp;
use kube::client::Body;
use kube::{Client, Config};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::net::USER_AGENT;
use crate::process::blocking;

/// kube sets no read timeout. This is half the API server's own limit of 60 s.
const DEADLINE: Duration = Duration::from_secs(30);

/// A write that is given up may still happen, so this is longer than the server's own limit.
const WRITE_DEADLINE: Duration = Duration::from_secs(65);

/// The server's answer to a write.
pub type Written = Result<Value, ApiError>;

/// Why a request gave no result.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    /// The server answered with an error.
    #[error("{message} (HTTP {})", code.as_u16())]
    Refused { code: StatusCode, message: String },
    /// The connection was refused, or the host name does not exist.
    #[error("the API server does not answer: {0}")]
    NobodyThere(String),
    /// There was no answer, or none that could be understood.
    #[error("the API server does not answer: {0}")]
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
    pub fn is_transient(&self) -> bool {
        self.code().is_none_or(|code| matches!(code, 401 | 429 | 500..))
    }

    /// Whether there is certainly no server. A timeout or a failing resolver leaves that open.
    pub fn is_nobody_there(&self) -> bool {
        matches!(self, Self::NobodyThere(_))
    }

    /// Whether a pod was refused because its namespace has no default ServiceAccount yet.
    ///
    /// Kubernetes' plugin/pkg/admission/serviceaccount answers with a plain Forbidden about the
    /// pod, so only the message tells this refusal from others.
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
        let client = Arc::new(Mutex::new(Client::try_from(config.clone())?));
        Ok(Self { config: Arc::new(config), client, is_stale: Arc::default() })
    }

    /// The namespace of the kubeconfig's context.
    pub fn default_namespace(&self) -> &str {
        &self.config.default_namespace
    }

    /// Reads `path`, which may carry a query.
    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        parse(&self.get_as(path, "application/json").await?)
    }

    /// Reads the object at `path`, if there is one.
    pub async fn get_optional(&self, path: &str) -> Result<Option<Value>, ApiError> {
        match self.get(path).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// Reads `path` in the representation that `accept` asks for.
    pub async fn get_as(&self, path: &str, accept: &str) -> Result<Bytes, ApiError> {
        let head = Request::get(path).header(header::ACCEPT, accept);
        self.within(DEADLINE, self.read_body(head, Vec::new())).await
    }

    /// Sends a JSON body with POST, PUT or DELETE.
    pub async fn write(&self, method: Method, path: &str, body: &impl Serialize) -> Written {
        self.send_json(Request::builder().method(method).uri(path), "application/json", body).await
    }

    /// Sends a patch of the given content type.
    pub async fn patch(&self, path: &str, type_: &str, body: &impl Serialize) -> Written {
        self.send_json(Request::patch(path), type_, body).await
    }

    /// Deletes `object` at `path`, unless another of the same name has replaced it.
    pub async fn delete(&self, path: &str, object: &Value) -> Written {
        let options = json!({"preconditions": {"uid": object["metadata"]["uid"]}});
        self.write(Method::DELETE, path, &options).await
    }

    /// Opens a response that goes on for long, such as a watch or a log.
    pub async fn stream(&self, path: &str) -> Result<Body, ApiError> {
        let head = Request::get(path).header(header::ACCEPT, "application/json, */*");
        self.within(DEADLINE, self.open(head, Vec::new())).await
    }

    /// Sends any request with this connection's credentials, and no deadline.
    pub async fn relay(&self, request: Request<Body>) -> Result<Response<Body>, ApiError> {
        let response = self.client().send(request).await.map_err(ApiError::from_transport)?;
        // A token can be revoked, or rotated in its file, before the time that it was given for.
        self.is_stale.fetch_or(response.status() == StatusCode::UNAUTHORIZED, Ordering::Relaxed);
        Ok(response)
    }

    async fn send_json(&self, head: Builder, type_: &str, body: &impl Serialize) -> Written {
        let body = serde_json::to_vec(body).map_err(ApiError::from_transport)?;
        let head = head.header(header::CONTENT_TYPE, type_);
        parse(&self.within(WRITE_DEADLINE, self.read_body(head, body)).await?)
    }

    async fn read_body(&self, head: Builder, body: Vec<u8>) -> Result<Bytes, ApiError> {
        self.open(head, body).await?.collect_bytes().await.map_err(ApiError::from_transport)
    }

    async fn open(&self, head: Builder, body: Vec<u8>) -> Result<Body, ApiError> {
        let head = head.header(header::USER_AGENT, USER_AGENT);
        let request = head.body(Body::from(body)).map_err(ApiError::from_transport)?;
        let response = self.relay(request).await?;
        let code = response.status();
        if code.is_success() {
            return Ok(response.into_body());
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
        // The lock is held for long only while a credential plugin runs.
        let quickly = self.client.try_lock_for(Duration::from_millis(1));
        let mut client = quickly.unwrap_or_else(|| blocking(|| self.client.lock()));
        let expired =
            client.valid_until().is_some_and(|end| end.as_second() <= Timestamp::now().as_second());
        if (self.is_stale.swap(false, Ordering::Relaxed) || expired)
            && let Ok(fresh) = blocking(|| Client::try_from(Config::clone(&self.config)))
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
            // If this connection has stopped answering, the idle ones probably have too.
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
