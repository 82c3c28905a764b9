//! Requests to one API server, as JSON, each with a deadline.

use std::future::ready;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::request::Builder;
use http::{Method, Request, Response, StatusCode, header};
use kube::client::Body;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use soakloop_reports::model::json;

use super::access::{Failure, Transport};
use crate::net::USER_AGENT;
use crate::process::awake;

/// Half the API server's own limit of 60 s.
const DEADLINE: Duration = Duration::from_secs(30);

/// A write that is given up may still happen, so this is longer than the server's own limit.
const WRITE_DEADLINE: Duration = Duration::from_secs(65);

/// How often a request is sent again because the server asks for that, as in client-go.
const MOST_RETRIES: u32 = 10;

/// What the pauses that the server asks for may add up to. A longer outage is the caller's to judge.
const LONGEST_PAUSES: Duration = Duration::from_secs(60);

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
    /// The credentials could not be renewed. That is no fault of the server or of what runs there.
    #[error("cannot log in: {0}")]
    NoCredentials(String),
}

impl ApiError {
    /// The status code, if the server answered.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(code.as_u16()),
            Self::NobodyThere(_) | Self::Unreachable(_) | Self::NoCredentials(_) => None,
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

impl From<Failure> for ApiError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::NoCredentials(why) => Self::NoCredentials(why),
            Failure::Connection(error) => Self::from_transport(error),
        }
    }
}

/// A connection to an API server. Clones share it.
#[derive(Clone)]
pub struct Api {
    transport: Arc<Transport>,
    namespace: Arc<str>,
}

impl Api {
    pub(super) fn new(transport: Transport, namespace: &str) -> Self {
        Self { transport: Arc::new(transport), namespace: namespace.into() }
    }

    /// The namespace of the kubeconfig's context.
    pub fn default_namespace(&self) -> &str {
        &self.namespace
    }

    /// Reads `path`, which may carry a query.
    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        parse(&self.get_as(path, "application/json").await?)
    }

    /// Reads the object at `path`, however deeply it is nested.
    pub async fn get_object(&self, path: &str) -> Result<Value, ApiError> {
        parse(&self.get_as(path, "application/json").await?).map(json::parse)
    }

    /// Reads the object at `path`, if there is one.
    pub async fn get_optional(&self, path: &str) -> Result<Option<Value>, ApiError> {
        match self.get_object(path).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// Reads `path` in the representation that `accept` asks for.
    pub async fn get_as(&self, path: &str, accept: &str) -> Result<Bytes, ApiError> {
        let head = Request::get(path).header(header::ACCEPT, accept);
        self.exchange(DEADLINE, head, Vec::new(), read_whole).await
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
        self.exchange(DEADLINE, head, Vec::new(), |body| ready(Ok(body))).await
    }

    /// Sends any request with this connection's credentials, with no deadline and no pauses.
    pub async fn relay(&self, request: Request<Body>) -> Result<Response<Body>, ApiError> {
        Ok(self.transport.send(request).await?)
    }

    async fn send_json(&self, head: Builder, type_: &str, body: &impl Serialize) -> Written {
        let body = serde_json::to_vec(body).map_err(ApiError::from_transport)?;
        let head = head.header(header::CONTENT_TYPE, type_);
        parse(&self.exchange(WRITE_DEADLINE, head, body, read_whole).await?).map(json::parse)
    }

    /// Sends a request until the server stops asking for a pause. `limit` holds for each attempt.
    async fn exchange<T, Read: Future<Output = Result<T, ApiError>>>(
        &self,
        limit: Duration,
        head: Builder,
        body: Vec<u8>,
        read: impl Fn(Body) -> Read,
    ) -> Result<T, ApiError> {
        let head = head.header(header::USER_AGENT, USER_AGENT);
        let request = head.body(Bytes::from(body)).map_err(ApiError::from_transport)?;
        let (mut retries, mut paused) = (0, Duration::ZERO);
        loop {
            let mut pause = None;
            let attempt = async {
                let response = self.send(&request).await?;
                if response.status().is_success() {
                    return read(response.into_body()).await;
                }
                pause = asked_pause(&response);
                Err(refusal(response).await)
            };
            let result = awake::within(limit, attempt).await.unwrap_or_else(|| {
                // If this connection has stopped answering, the idle ones probably have too.
                self.transport.forget_connections();
                Err(ApiError::Unreachable(format!("no response within {} s", limit.as_secs())))
            });
            let Some(pause) = pause else { return result };
            (retries, paused) = (retries + 1, paused + pause);
            if retries > MOST_RETRIES || paused > LONGEST_PAUSES {
                return result;
            }
            tokio::time::sleep(pause).await;
        }
    }

    /// A read is sent once more if its connection breaks: a server may close an idle one at any time.
    async fn send(&self, request: &Request<Bytes>) -> Result<Response<Body>, ApiError> {
        let send = || self.transport.send(request.clone().map(Body::from));
        Ok(match send().await {
            Err(Failure::Connection(error)) if request.method() == Method::GET && broke(&error) => {
                send().await?
            }
            sent => sent?,
        })
    }
}

/// Whether a connection was made, and then failed.
fn broke(error: &(dyn std::error::Error + 'static)) -> bool {
    std::iter::successors(Some(error), |cause| cause.source()).any(|it| it.is::<hyper::Error>())
}

/// client-go heeds `Retry-After` on a 429 or a server error, if it is a number of seconds.
fn asked_pause(response: &Response<Body>) -> Option<Duration> {
    let seconds =
        response.headers().get(header::RETRY_AFTER)?.to_str().ok()?.parse::<u32>().ok()?;
    matches!(response.status().as_u16(), 429 | 500..).then(|| Duration::from_secs(seconds.into()))
}

async fn read_whole(body: Body) -> Result<Bytes, ApiError> {
    body.collect_bytes().await.map_err(ApiError::from_transport)
}

async fn refusal(response: Response<Body>) -> ApiError {
    let code = response.status();
    let text = response.into_body().collect_bytes().await.unwrap_or_default();
    let message = serde_json::from_slice::<Value>(&text)
        .ok()
        .and_then(|status| Some(status["message"].as_str()?.to_owned()))
        .unwrap_or_else(|| String::from_utf8_lossy(&text).trim().to_owned());
    ApiError::Refused { code, message }
}

/// Parses a response.
pub fn parse<'a, T: serde::Deserialize<'a>>(body: &'a [u8]) -> Result<T, ApiError> {
    serde_json::from_slice(body).map_err(|error| {
        ApiError::Unreachable(format!("its response is not the expected JSON: {error}"))
    })
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

    use super::*;

    async fn api_at(address: std::net::SocketAddr) -> Api {
        let cluster = json!({"server": address.to_string()});
        Api::new(Transport::open(&cluster, &Value::Null).await.unwrap().0, "default")
    }

    /// Whether a read succeeds on a server that begins with `count` of `first`, and its requests.
    async fn read_after(first: &'static str, count: usize) -> (bool, usize) {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let api = api_at(listener.local_addr().unwrap()).await;
        let mut requests = 0;
        let serve = async {
            loop {
                let mut stream = BufReader::new(listener.accept().await.unwrap().0);
                while stream.read_line(&mut String::new()).await.unwrap() > 2 {}
                requests += 1;
                let head = if requests <= count { first } else { "200 OK" };
                if !head.is_empty() {
                    let answer = format!("HTTP/1.1 {head}\r\nConnection: close\r\n\r\n{{}}");
                    stream.write_all(answer.as_bytes()).await.unwrap();
                }
            }
        };
        let is_read = tokio::select! {
            read = api.get::<Value>("/api") => read.is_ok(),
            never = serve => never,
        };
        (is_read, requests)
    }

    #[tokio::test]
    async fn a_request_is_repeated_only_where_the_server_asks_or_its_connection_broke() {
        for (first, count, expected) in [
            ("429 Busy\r\nRetry-After: 0", 10, (true, 11)),
            ("429 Busy\r\nRetry-After: 0", 11, (false, 11)),
            ("503 Starting\r\nRetry-After: 0", 1, (true, 2)),
            ("429 Busy\r\nRetry-After: 3600", 1, (false, 1)),
            ("429 Busy", 1, (false, 1)),
            ("409 Conflict\r\nRetry-After: 0", 1, (false, 1)),
            ("", 1, (true, 2)),
            ("", 2, (false, 2)),
        ] {
            assert_eq!(read_after(first, count).await, expected, "{count} of {first}");
        }
    }

    #[tokio::test]
    async fn a_closed_port_means_that_nobody_is_there() {
        let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        assert!(api_at(closed).await.get::<Value>("/api").await.unwrap_err().is_nobody_there());
        let silence = ApiError::from_transport(io::Error::from(io::ErrorKind::TimedOut));
        assert!(!silence.is_nobody_there());
    }
}
