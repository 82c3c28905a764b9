//! Passes one request on to the API server, and its response back.

use std::sync::Arc;

use axum::body::Body;
use bytes::Bytes;
use http::request::Parts;
use http::{Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use url::form_urlencoded;

use super::errors::{HangUp, expired, refusal};
use super::rules::Rules;
use super::{stream, wire};
use crate::cluster::Api;
use crate::provoke::traffic::{Meta, What};
use crate::provoke::{Call, Sender, When};

/// The API server itself takes 3 MiB. Its proxy subresources take more.
const LARGEST_BODY: usize = 64 << 20;

type Upstream = Response<kube::client::Body>;

pub async fn forward(
    mut request: Request<Incoming>,
    sender: Option<Sender>,
    api: &Api,
    rules: &Arc<Rules>,
) -> anyhow::Result<Response<Body>> {
    let (call, downstream) = (Call::of(&request), hyper::upgrade::on(&mut request));
    let (mut head, body) = request.into_parts();
    let body = read(body).await?;
    for own in [header::HOST, header::TRANSFER_ENCODING, header::EXPECT] {
        head.headers.remove(own);
    }
    if let Some(call) = call {
        return exchange(with_body(Call { sender, ..call }, &body), head, body, api, rules).await;
    }
    let mut response = api.relay(Request::from_parts(head, body.into())).await?;
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        return Ok(response.map(Body::new));
    }
    let upstream = hyper::upgrade::on(&mut response);
    tokio::spawn(async move {
        if let Ok((ours, theirs)) = tokio::try_join!(downstream, upstream) {
            let (mut ours, mut theirs) = (TokioIo::new(ours), TokioIo::new(theirs));
            let _ = tokio::io::copy_bidirectional(&mut ours, &mut theirs).await;
        }
    });
    Ok(response.map(|_| Body::empty()))
}

pub async fn read(body: Incoming) -> anyhow::Result<Bytes> {
    let whole = Limited::new(body, LARGEST_BODY).collect().await;
    Ok(whole.map_err(anyhow::Error::from_boxed)?.to_bytes())
}

/// Adds what only the body of a write tells.
fn with_body(call: Call, body: &[u8]) -> Call {
    let Meta { name, prefix, version } = wire::meta(body);
    match call.verb.as_str() {
        "create" if call.name.is_empty() && name.is_empty() && !prefix.is_empty() => {
            Call { name: prefix + "*", ..call }
        }
        "create" if call.name.is_empty() => Call { name, ..call },
        "update" | "patch" => Call { version, ..call },
        _ => call,
    }
}

/// A request for objects, under the rules.
async fn exchange(
    call: Call,
    mut head: Parts,
    body: Bytes,
    api: &Api,
    rules: &Arc<Rules>,
) -> anyhow::Result<Response<Body>> {
    let _open = rules.opens(&call);
    rules.trigger(&call, When::Before).await?;
    if let Some(status) = rules.admit(&call).await {
        return Ok(refusal(status, "provoked by soakloop; try again"));
    }
    if let Some((version, oldest)) = rules.clients.too_old(&call) {
        rules.log.add(&call, What::Answer { status: 410, object: Meta::default() });
        return Ok(expired(version, oldest));
    }
    if call.is_write() || call.verb == "watch" {
        // These answers are read here.
        head.headers.remove(header::ACCEPT_ENCODING);
    }
    let response = match stale_answer(&call, &head, api, rules).await? {
        Some(stale) => stale,
        None => api.relay(Request::from_parts(head, body.into())).await?,
    };
    let (status, mut object) = (response.status(), Meta::default());
    let response = if call.verb == "watch" && status.is_success() {
        rules.clients.watches(&call);
        stream::relay(response, call.clone(), Arc::clone(rules))
    } else if call.is_write() {
        let (head, body) = response.into_parts();
        let body = body.collect_bytes().await?;
        object = wire::meta(&body);
        Response::from_parts(head, body.into())
    } else {
        response.map(Body::new)
    };
    rules.log.add(&call, What::Answer { status: status.as_u16(), object });
    if !status.is_success() {
        return Ok(response);
    }
    rules.trigger(&call, When::After).await?;
    let late = "Timeout: request did not complete within the allotted timeout";
    rules.loses_reply(&call).map_or(Ok(response), |status| Ok(refusal(status.ok_or(HangUp)?, late)))
}

/// The older world comes from the server's own history, so it is one that did exist.
async fn stale_answer(
    call: &Call,
    head: &Parts,
    api: &Api,
    rules: &Rules,
) -> anyhow::Result<Option<Upstream>> {
    let Some((position, version)) = rules.stale_version(call) else { return Ok(None) };
    let query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
    // The cache that would have answered ignores `limit`.
    let replaced = ["resourceVersion", "resourceVersionMatch", "limit"];
    let query = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(query.filter(|(key, _)| !replaced.contains(&&**key)))
        .append_pair("resourceVersion", &version.to_string())
        .append_pair("resourceVersionMatch", "Exact")
        .finish();
    let mut head = head.clone();
    head.uri = format!("{}?{query}", head.uri.path()).parse()?;
    let response = api.relay(Request::from_parts(head, Bytes::new().into())).await?;
    Ok(response.status().is_success().then(|| {
        rules.served_stale(position, call, version);
        response
    }))
}
