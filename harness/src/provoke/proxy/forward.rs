//! Passes one request on to the API server, and its response back.

use std::sync::Arc;

use axum::body::Body;
use bytes::Bytes;
use http::{Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::rules::Rules;
use crate::cluster::Api;
use crate::provoke::Call;

/// The API server itself takes 3 MiB. Its proxy subresources take more.
const LARGEST_BODY: usize = 64 << 20;

/// How many pieces of a lagging watch wait here before the server is made to.
const BACKLOG: usize = 4096;

pub async fn forward(
    mut request: Request<Incoming>,
    api: &Api,
    rules: &Arc<Rules>,
) -> anyhow::Result<Response<Body>> {
    let (call, downstream) = (Call::of(&request), hyper::upgrade::on(&mut request));
    let (mut head, body) = request.into_parts();
    let body = read(body).await?;
    if let Some(call) = &call
        && let Some(status) = rules.admit(call).await
    {
        return Ok(refusal(status, "provoked by soakloop; try again"));
    }
    for own in [header::HOST, header::TRANSFER_ENCODING, header::EXPECT] {
        head.headers.remove(own);
    }
    let mut response = api.relay(Request::from_parts(head, body.into())).await?;
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let upstream = hyper::upgrade::on(&mut response);
        tokio::spawn(async move {
            if let Ok((ours, theirs)) = tokio::try_join!(downstream, upstream) {
                let _ = tokio::io::copy_bidirectional(
                    &mut TokioIo::new(ours),
                    &mut TokioIo::new(theirs),
                )
                .await;
            }
        });
        return Ok(response.map(|_| Body::empty()));
    }
    Ok(match call.filter(|call| call.verb == "watch" && response.status().is_success()) {
        Some(call) => response.map(|body| watch(body, call, Arc::clone(rules))),
        None => response.map(Body::new),
    })
}

pub async fn read(body: Incoming) -> anyhow::Result<Bytes> {
    Ok(Limited::new(body, LARGEST_BODY)
        .collect()
        .await
        .map_err(anyhow::Error::from_boxed)?
        .to_bytes())
}

/// Each piece is late by the lag at its arrival, so lags do not add up and the order holds.
fn watch(mut body: kube::client::Body, call: Call, rules: Arc<Rules>) -> Body {
    let (sender, mut pieces) = mpsc::channel::<(Instant, Bytes)>(BACKLOG);
    tokio::spawn(async move {
        let copy = async {
            while let Some(Ok(frame)) = body.frame().await {
                let Ok(piece) = frame.into_data() else { continue };
                let _ = sender.send((Instant::now() + rules.lag(&call), piece)).await;
            }
        };
        tokio::select! {
            () = copy => {}
            () = rules.breaks(&call) => {}
            () = sender.closed() => {}
        }
    });
    let pieces = futures::stream::poll_fn(move |context| pieces.poll_recv(context));
    Body::from_stream(futures::StreamExt::then(pieces, |(due, piece)| async move {
        if due > Instant::now() {
            sleep_until(due).await;
        }
        Ok::<_, std::io::Error>(piece)
    }))
}

/// An error in the API server's own form, which clients know what to do about.
pub fn refusal(code: u16, message: &str) -> Response<Body> {
    let reason = match code {
        401 => "Unauthorized",
        409 => "Conflict",
        429 => "TooManyRequests",
        503 => "ServiceUnavailable",
        _ => "InternalError",
    };
    let mut status = json!({
        "kind": "Status", "apiVersion": "v1", "status": "Failure",
        "code": code, "reason": reason, "message": message,
    });
    let mut response =
        Response::builder().status(code).header(header::CONTENT_TYPE, "application/json");
    if matches!(code, 429 | 503) {
        status["details"] = json!({"retryAfterSeconds": 1});
        response = response.header(header::RETRY_AFTER, "1");
    }
    response.body(status.to_string().into()).unwrap_or_default()
}
