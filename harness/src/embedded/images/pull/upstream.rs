//! Requests to registries, with the authentication that each asks for.

use std::collections::HashMap;

use anyhow::anyhow;
use http::header::WWW_AUTHENTICATE;
use http::{Method, Response, StatusCode};
use http_auth::ChallengeRef;
use oci_spec::distribution::Reference;
use parking_lot::Mutex;
use serde_json::Value;
use soakloop_reports::model::text::shortened;
use url::{Position, Url};

use super::mirrors::Mirrors;
use crate::net::proxy::user_and_password;
use crate::net::trust::Trust;
use crate::net::{Answer, Fetcher, basic_authorization, is_loopback};

const ACCEPT: &str = "application/vnd.oci.image.index.v1+json, \
                      application/vnd.oci.image.manifest.v1+json, \
                      application/vnd.docker.distribution.manifest.list.v2+json, \
                      application/vnd.docker.distribution.manifest.v2+json, */*";

/// An image that a node asks for.
#[derive(Clone)]
pub struct Wanted {
    pub image: Reference,
    /// The pod's pull secret, as the value of an `Authorization` header.
    pub credentials: Option<String>,
}

/// Why a pull failed.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// No answer, or one that says to come back later. The cache may stand in.
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Refused(String),
}

impl Failure {
    fn reworded(self, words: impl FnOnce(String) -> String) -> Self {
        match self {
            Self::Unavailable(why) => Self::Unavailable(words(why)),
            Self::Refused(why) => Self::Refused(words(why)),
        }
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::Refused(format!("{error:#}"))
    }
}

pub struct Upstream {
    mirrors: Mirrors,
    /// The `Authorization` that last worked for a repository and a pull secret.
    granted: Mutex<HashMap<(Url, Option<String>), String>>,
}

impl Upstream {
    pub fn new(mirrors: Mirrors) -> Self {
        Self { mirrors, granted: Mutex::default() }
    }

    /// The first success among the mirrors and the registry. `path` begins in the repository.
    pub async fn ask(
        &self,
        method: Method,
        wanted: &Wanted,
        path: &str,
    ) -> Result<Response<Answer>, Failure> {
        let mut earlier = String::new();
        let mut last = anyhow!("no server is known for it").into();
        for source in self.mirrors.sources(&wanted.image)? {
            let why = match self.ask_one(&method, &source, wanted, path).await {
                Ok(response) => return Ok(response),
                Err(failure) => failure,
            };
            let host = &source[Position::BeforeHost..Position::AfterPort];
            last = why.reworded(|why| format!("{earlier}{host} {why}"));
            earlier =
                format!("the mirror {}; ", last.to_string().trim_start_matches("the mirror "));
        }
        Err(last)
    }

    async fn ask_one(
        &self,
        method: &Method,
        source: &Url,
        wanted: &Wanted,
        path: &str,
    ) -> Result<Response<Answer>, Failure> {
        let own = user_and_password(source).map(|(user, word)| basic_authorization(&user, &word));
        let credentials = own.or_else(|| wanted.credentials.clone());
        let mut url = source.clone();
        url.set_path(&format!("{}{path}", source.path()));
        let _ = (url.set_username(""), url.set_password(None));
        let key = (source.clone(), credentials.clone());
        let known = self.granted.lock().get(&key).cloned();
        let mut response = send(method, &url, known.as_deref()).await?;
        if response.status() == StatusCode::UNAUTHORIZED
            && let Some(granted) =
                authorize(challenges(&response), &url, credentials.as_deref()).await?
        {
            response = send(method, &url, Some(&granted)).await?;
            self.granted.lock().insert(key, granted);
        }
        succeeded(response, credentials.is_some()).await
    }
}

/// As with Docker, a server on loopback may speak plain HTTP, or TLS with any certificate.
async fn send(
    method: &Method,
    url: &Url,
    authorization: Option<&str>,
) -> Result<Response<Answer>, Failure> {
    let is_local = is_loopback(url.as_str());
    let fetcher = Fetcher(if is_local { Trust::Any } else { Trust::System });
    let mut outcome = fetcher.ask(method.clone(), url, ACCEPT, authorization).await;
    let may_want_tls = !outcome.as_ref().is_ok_and(|it| it.status() != StatusCode::BAD_REQUEST);
    let mut secure = url.clone();
    if is_local && may_want_tls && url.scheme() == "http" && secure.set_scheme("https").is_ok() {
        outcome = fetcher.ask(method.clone(), &secure, ACCEPT, authorization).await.or(outcome);
    }
    outcome.map_err(|error| Failure::Unavailable(format!("cannot be reached: {error:#}")))
}

fn challenges(response: &Response<Answer>) -> Vec<String> {
    let values = response.headers().get_all(WWW_AUTHENTICATE).iter();
    values.filter_map(|value| Some(value.to_str().ok()?.to_owned())).collect()
}

/// What to ask again with, if anything.
async fn authorize(
    headers: Vec<String>,
    registry: &Url,
    credentials: Option<&str>,
) -> Result<Option<String>, Failure> {
    let mut offered =
        headers.iter().flat_map(|it| http_auth::parse_challenges(it).unwrap_or_default());
    let Some(bearer) = offered.find(|it| it.scheme.eq_ignore_ascii_case("bearer")) else {
        return Ok(credentials.map(str::to_owned));
    };
    let service = token_service(&bearer).ok_or_else(|| anyhow!("names no valid token service"))?;
    let is_exposed = service.scheme() != registry.scheme() && service.scheme() == "http";
    if is_exposed && credentials.is_some() && !is_loopback(service.as_str()) {
        return Err(anyhow!("wants the password sent to its token service without TLS").into());
    }
    let asked = async {
        succeeded(send(&Method::GET, &service, credentials).await?, credentials.is_some()).await
    };
    let response =
        asked.await.map_err(|why| why.reworded(|why| format!("has a token service that {why}")))?;
    let answer = json(response.into_body()).await;
    let token = ["token", "access_token"]
        .iter()
        .find_map(|key| answer[key].as_str().filter(|it| !it.is_empty()));
    Ok(Some(format!("Bearer {}", token.ok_or_else(|| anyhow!("gave no token"))?)))
}

fn token_service(challenge: &ChallengeRef) -> Option<Url> {
    let value = |name: &str| {
        let found = challenge.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.to_unescaped())
    };
    let mut url = Url::parse(&value("realm")?).ok()?;
    let scopes = value("scope").unwrap_or_default();
    url.query_pairs_mut()
        .extend_pairs(value("service").map(|service| ("service", service)))
        .extend_pairs(scopes.split_whitespace().map(|scope| ("scope", scope)));
    Some(url)
}

async fn succeeded(
    response: Response<Answer>,
    has_credentials: bool,
) -> Result<Response<Answer>, Failure> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let body = json(response.into_body()).await;
    let said = body["errors"][0]["message"].as_str().map(|it| format!(": {}", shortened(it, 200)));
    let answer = format!("{status}{}", said.unwrap_or_default());
    Err(match status.as_u16() {
        401 | 403 if has_credentials => {
            Failure::Refused(format!("refuses the credentials ({answer})"))
        }
        401 | 403 => Failure::Refused(format!(
            "has no such image, or wants credentials in the pod's imagePullSecrets ({answer})"
        )),
        404 => Failure::Refused(format!("does not have it ({answer})")),
        408 | 429 | 500.. => Failure::Unavailable(format!("answers {answer}")),
        _ => Failure::Refused(format!("answers {answer}")),
    })
}

async fn json(body: Answer) -> Value {
    body.whole(1).await.ok().and_then(|it| serde_json::from_slice(&it).ok()).unwrap_or_default()
}
