//! Single requests to anything but an API server.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use http::request::Builder;
use http::{Method, Request, Response, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::timeout;
use tower::ServiceExt;
use url::{Position, Url};

use super::USER_AGENT;
use super::client::{basic_authorization, client};
use super::proxy::{Proxy, user_and_password};
use super::trust::Trust;

/// How long a server may send nothing, as in conda. A whole download has no limit.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

/// As in Go.
const MOST_REDIRECTS: usize = 10;

/// Sends each request through the proxy that the environment names for it.
pub struct Fetcher(pub Trust);

impl Fetcher {
    pub async fn get(&self, url: &Url, accept: &str) -> anyhow::Result<Answer> {
        Answer::of(self.ask(Method::GET, url, accept, None).await?)
    }

    /// Follows redirects, and gives the last response whatever its status. `authorization`, like a
    /// user and a password in the URL, goes to the URL's own server only.
    pub async fn ask(
        &self,
        method: Method,
        url: &Url,
        accept: &str,
        authorization: Option<&str>,
    ) -> anyhow::Result<Response<Answer>> {
        let (origin, mut url) = (url.origin(), url.clone());
        for _ in 0..=MOST_REDIRECTS {
            let mut head = Request::builder().method(&method).header(header::ACCEPT, accept);
            if let Some(value) = authorization.filter(|_| url.origin() == origin) {
                head = head.header(header::AUTHORIZATION, value);
            }
            let response = self.send(head, &url, Vec::new()).await?;
            match response.headers().get(header::LOCATION) {
                Some(next) if response.status().is_redirection() => {
                    url = url.join(next.to_str()?).context("it redirects to no valid URL")?;
                }
                _ => return Ok(response),
            }
        }
        bail!("it redirects more than {MOST_REDIRECTS} times")
    }

    pub async fn post_form(&self, url: &Url, fields: &[(&str, &str)]) -> anyhow::Result<Answer> {
        let form =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let head =
            Request::post("/").header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
        Answer::of(self.send(head, url, form.into()).await?)
    }

    async fn send(
        &self,
        mut head: Builder,
        url: &Url,
        body: Vec<u8>,
    ) -> anyhow::Result<Response<Answer>> {
        ensure!(matches!(url.scheme(), "http" | "https"), "the URL is neither http nor https");
        if let Some((user, password)) = user_and_password(url) {
            head = head.header(header::AUTHORIZATION, basic_authorization(&user, &password));
        }
        let place = &url[Position::BeforeHost..Position::AfterQuery];
        let head = head.uri(format!("{}://{place}", url.scheme()));
        let request = head.header(header::USER_AGENT, USER_AGENT).body(body.into())?;
        let client = client(self.0.config(None)?, None, Proxy::for_target(url)?.as_ref())?;
        let response = timeout(IDLE_TIMEOUT, client.oneshot(request)).await;
        response
            .context("no answer in time")?
            .map(|response| response.map(Answer))
            .map_err(|error| anyhow::anyhow!("{}", anyhow::Error::from_boxed(error).root_cause()))
    }
}

/// The body of a response.
pub struct Answer(Incoming);

impl Answer {
    fn of(response: Response<Self>) -> anyhow::Result<Self> {
        ensure!(response.status().is_success(), "HTTP status {}", response.status());
        Ok(response.into_body())
    }

    /// The next piece, or nothing at the end.
    pub async fn piece(&mut self) -> anyhow::Result<Option<Bytes>> {
        let frame = timeout(IDLE_TIMEOUT, self.0.frame()).await.context("the answer stalled")?;
        Ok(frame.transpose()?.map(|frame| frame.into_data().unwrap_or_default()))
    }

    pub async fn whole(mut self, largest_mib: usize) -> anyhow::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while let Some(piece) = self.piece().await? {
            bytes.extend_from_slice(&piece);
            ensure!(bytes.len() <= largest_mib << 20, "the answer is over {largest_mib} MiB");
        }
        Ok(bytes)
    }
}
