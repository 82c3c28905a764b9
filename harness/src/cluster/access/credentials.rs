//! What proves who sends a request, and the ways that a kubeconfig's user can state it outright.

use anyhow::Context;
use chrono::{DateTime, TimeDelta, Utc};
use http::HeaderValue;
use serde_json::Value;
use soakloop_reports::model::json::{non_empty, text};

use super::{data_or_file, file};
use crate::net::basic_authorization;
use crate::net::trust::Identity;

/// How long a file's content is used, as in client-go. The kubelet rotates a pod's token in place.
const REREAD_AFTER: TimeDelta = TimeDelta::minutes(1);

#[derive(Clone, Default)]
pub struct Credentials {
    pub authorization: Option<HeaderValue>,
    pub identity: Option<Identity>,
    pub expires: Option<DateTime<Utc>>,
}

impl Credentials {
    /// Reads a token, a password or a certificate. `tokenFile` beats `token` while it can be read.
    pub fn stated(user: &Value) -> anyhow::Result<Self> {
        let inline = non_empty(&user["token"]);
        let in_file = match file(user, "tokenFile") {
            Err(_) if inline.is_some() => None,
            read => read?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()),
        };
        let token = in_file.as_deref().filter(|it| !it.trim().is_empty()).or(inline);
        let authorization = match (token, non_empty(&user["username"])) {
            (Some(token), _) => Some(bearer(token)?),
            (None, Some(name)) => Some(header(basic_authorization(name, text(&user["password"])))?),
            (None, None) => None,
        };
        let identity = data_or_file(user, "client-certificate")?.map(|chain| {
            let key = data_or_file(user, "client-key")?;
            anyhow::Ok(Identity { chain, key: key.context("its certificate has no client-key")? })
        });
        let expires = Some(Utc::now() + REREAD_AFTER);
        Ok(Self { authorization, identity: identity.transpose()?, expires })
    }

    /// For when their files have gone, as some are removed once a program has started.
    pub fn prolonged(&self) -> Self {
        Self { expires: Some(Utc::now() + REREAD_AFTER), ..self.clone() }
    }

    pub fn are_empty(&self) -> bool {
        self.authorization.is_none() && self.identity.is_none()
    }

    pub fn have_expired(&self) -> bool {
        self.expires.is_some_and(|end| end <= Utc::now())
    }

    pub fn prove_the_same_as(&self, other: &Self) -> bool {
        self.authorization == other.authorization && self.identity == other.identity
    }

    /// The token or the encoded password, and the key.
    pub fn secrets(&self) -> impl Iterator<Item = String> {
        let token = self.authorization.iter().filter_map(|it| it.to_str().ok()?.split_once(' '));
        let key = self.identity.iter().map(|it| String::from_utf8_lossy(&it.key).trim().to_owned());
        token.map(|(_, token)| token.to_owned()).chain(key)
    }
}

pub fn bearer(token: &str) -> anyhow::Result<HeaderValue> {
    header(format!("Bearer {}", token.trim()))
}

fn header(text: String) -> anyhow::Result<HeaderValue> {
    let mut value =
        HeaderValue::try_from(text).ok().context("its token is not one line of text")?;
    value.set_sensitive(true);
    Ok(value)
}
