//! A kubeconfig's `oidc` provider: an ID token, and a refresh token that gets the next one.

use anyhow::Context;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use chrono::{DateTime, TimeDelta, Utc};
use serde_json::Value;
use soakloop_reports::model::json::{non_empty, text};
use url::Url;

use super::data_or_file;
use crate::net::trust::Trust;
use crate::net::{Answer, Fetcher};

/// A token is given up this long before its end, as in client-go.
const MARGIN: TimeDelta = TimeDelta::seconds(10);

/// A token that is good, and until when. New tokens are kept in `config`.
pub async fn id_token(config: &mut Value) -> anyhow::Result<(String, Option<DateTime<Utc>>)> {
    if good_until(text(&config["id-token"])).is_none_or(|end| end <= Utc::now()) {
        refresh(config).await.context("cannot renew the OIDC token; log in again")?;
    }
    let token = text(&config["id-token"]);
    Ok((token.to_owned(), good_until(token)))
}

fn good_until(token: &str) -> Option<DateTime<Utc>> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    let seconds = serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()?;
    DateTime::from_timestamp(seconds as i64, 0)?.checked_sub_signed(MARGIN)
}

async fn refresh(config: &mut Value) -> anyhow::Result<()> {
    let token = non_empty(&config["refresh-token"]).context("there is no refresh-token")?;
    let authority = data_or_file(config, "idp-certificate-authority")?;
    let provider = Fetcher(authority.map_or(Ok(Trust::System), |pem| Trust::listed(&pem))?);
    let issuer = text(&config["idp-issuer-url"]).trim_end_matches('/');
    let about = Url::parse(&format!("{issuer}/.well-known/openid-configuration"));
    let about = provider.get(&about.context("idp-issuer-url")?, "application/json").await?;
    let endpoint = Url::parse(text(&json(about).await?["token_endpoint"]));
    let endpoint = endpoint.context("the provider names no token_endpoint")?;

    // Some providers want the client's name and secret in a header, and others in the form.
    let (id, secret) = (text(&config["client-id"]), text(&config["client-secret"]));
    let mut form = vec![("grant_type", "refresh_token"), ("refresh_token", token)];
    let mut as_client = endpoint.clone();
    // The header's parts are encoded once more than a URL's.
    let encode = |part| encoded(&encoded(part));
    let _ = (as_client.set_username(&encode(id)), as_client.set_password(Some(&encode(secret))));
    let answer = match provider.post_form(&as_client, &form).await {
        Ok(answer) => answer,
        Err(_) => {
            form.push(("client_id", id));
            form.extend((!secret.is_empty()).then_some(("client_secret", secret)));
            provider.post_form(&endpoint, &form).await?
        }
    };
    let tokens = json(answer).await?;
    config["id-token"] = non_empty(&tokens["id_token"]).context("it gave no id_token")?.into();
    if let Some(next) = non_empty(&tokens["refresh_token"]) {
        config["refresh-token"] = next.into();
    }
    Ok(())
}

fn encoded(part: &str) -> String {
    url::form_urlencoded::byte_serialize(part.as_bytes()).collect()
}

async fn json(answer: Answer) -> anyhow::Result<Value> {
    serde_json::from_slice(&answer.whole(1).await?).context("the provider's answer is not JSON")
}
