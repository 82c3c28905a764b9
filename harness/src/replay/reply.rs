//! What a request asks, and the forms that answers take.

use std::collections::HashMap;

use axum::response::{IntoResponse, Response};
use http::{HeaderValue, StatusCode, header};
use serde_json::{Value, json};

/// Nothing ever changes, so every list has this version.
pub const LIST_VERSION: &str = "1";

/// A request's parameters.
pub struct Query {
    parameters: HashMap<String, String>,
    /// Whether the client accepts a `Table`.
    pub wants_table: bool,
}

impl Query {
    pub fn new(query: &str, accept: &str) -> Self {
        Self {
            parameters: url::form_urlencoded::parse(query.as_bytes()).into_owned().collect(),
            wants_table: accept.contains("as=Table"),
        }
    }

    /// A parameter; empty if it is absent.
    pub fn get(&self, name: &str) -> &str {
        self.parameters.get(name).map_or("", String::as_str)
    }

    pub fn is_on(&self, name: &str) -> bool {
        matches!(self.get(name), "true" | "1")
    }
}

pub fn json(body: &Value) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], body.to_string()).into_response()
}

/// A failure, as the `Status` object whose message kubectl prints.
pub fn failure(code: StatusCode, message: &str) -> Response {
    let reason = code.canonical_reason().unwrap_or_default().replace(' ', "");
    let status = json!({"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
        "message": message, "reason": reason, "code": code.as_u16()});
    (code, json(&status)).into_response()
}

/// Adds a line that kubectl prints on its standard error (KEP-1693).
pub fn warn(mut response: Response, text: &str) -> Response {
    if let Ok(value) = HeaderValue::from_str(&format!("299 - {text:?}")) {
        response.headers_mut().append(header::WARNING, value);
    }
    response
}
