//! Redaction of JSON, string by string, so that the result is still JSON.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::Redactor;

/// Keys of a Secret whose values the cluster also publishes elsewhere.
const PUBLIC_KEYS: [&str; 4] = ["namespace", "ca.crt", "tls.crt", "auth-extra-groups"];

/// Keys whose values tie objects and journal lines together. A user name in a Secret often equals one.
const STRUCTURAL_KEYS: [&str; 21] = [
    "apiVersion",
    "kind",
    "group",
    "name",
    "namespace",
    "uid",
    "source",
    "type",
    "at",
    "event",
    "action",
    "phase",
    "step",
    "outcome",
    "run",
    "scenario",
    "signature",
    "record",
    "evidence",
    "op",
    "path",
];

impl Redactor {
    /// Learns a Secret's values and replaces them by marks, in base64 as the field demands.
    pub fn seal_secret(&self, secret: &mut Value) {
        let data = secret.get_mut("data").and_then(Value::as_object_mut);
        for (key, encoded) in data.into_iter().flatten() {
            let text = encoded.as_str().unwrap_or_default();
            let value = BASE64_STANDARD.decode(text).unwrap_or_else(|_| text.into());
            if !PUBLIC_KEYS.contains(&key.as_str()) {
                self.learn(&value);
            }
            *encoded = BASE64_STANDARD.encode(self.mark(&value)).into();
        }
        let copy = "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration";
        if let Some(Value::String(copy)) = secret.pointer_mut(copy) {
            *copy = self.mark(copy.as_bytes());
        }
    }

    /// Redacts the strings in `value`, and says whether any changed.
    pub fn json(&self, value: &mut Value) -> bool {
        match value {
            Value::String(text) => match self.bytes(text.as_bytes()) {
                Cow::Owned(redacted) if redacted != text.as_bytes() => {
                    *text = String::from_utf8_lossy(&redacted).into_owned();
                    true
                }
                _ => false,
            },
            Value::Array(items) => {
                items.iter_mut().fold(false, |changed, item| self.json(item) | changed)
            }
            Value::Object(fields) => fields
                .iter_mut()
                .filter(|(key, value)| {
                    !(value.is_string() && STRUCTURAL_KEYS.contains(&key.as_str()))
                })
                .fold(false, |changed, (_, value)| self.json(value) | changed),
            _ => false,
        }
    }
}
