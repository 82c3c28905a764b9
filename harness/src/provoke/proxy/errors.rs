//! Errors in the API server's own form, which clients know what to do about.

use axum::body::Body;
use http::{Response, header};
use serde_json::{Value, json};

/// What the proxy gives a client in place of an answer: it closes the connection.
#[derive(Debug, thiserror::Error)]
#[error("hung up on purpose")]
pub struct HangUp;

pub fn refusal(code: u16, message: &str) -> Response<Body> {
    let (mut status, mut response) = (status(code, message), json_response(code));
    if matches!(code, 429 | 503) {
        status["details"] = json!({"retryAfterSeconds": 1});
        response = response.header(header::RETRY_AFTER, "1");
    }
    response.body(status.to_string().into()).unwrap_or_default()
}

/// A watch from a version that is too old opens, and has this one event.
pub fn expired(version: u64, oldest: u64) -> Response<Body> {
    let status = status(410, &format!("too old resource version: {version} ({oldest})"));
    let event = json!({"type": "ERROR", "object": status});
    json_response(200).body(format!("{event}\n").into()).unwrap_or_default()
}

fn json_response(code: u16) -> http::response::Builder {
    Response::builder().status(code).header(header::CONTENT_TYPE, "application/json")
}

fn status(code: u16, message: &str) -> Value {
    let reason = match code {
        401 => "Unauthorized",
        409 => "Conflict",
        410 => "Expired",
        429 => "TooManyRequests",
        503 => "ServiceUnavailable",
        504 => "Timeout",
        _ => "InternalError",
    };
    json!({
        "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
        "code": code, "reason": reason, "message": message,
    })
}
