//! Redacts objects as they are read, so that no history, diff or finding ever holds their secrets.
//!
//! The result depends on the object alone. If it depended on what is known, an object would seem
//! to change when a value is learned.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use soakloop_reports::model::Id;

use super::names::sensitivity;
use super::objects::COPIES;
use super::places::Document;
use super::{Redactor, patterns};

/// Keys of a Secret whose values the cluster also publishes elsewhere.
const PUBLIC_KEYS: [&str; 4] = ["namespace", "ca.crt", "tls.crt", "auth-extra-groups"];

impl Redactor {
    /// Learns an object's secrets and replaces them by marks.
    pub fn learn_and_redact(&self, id: &Id, body: Box<RawValue>) -> Box<RawValue> {
        let (is_secret, is_config_map) = (id.is("", "Secret"), id.is("", "ConfigMap"));
        let text = body.get();
        let is_suspect = || {
            is_secret
                || is_config_map && (text.contains("binaryData") || text.contains("helm"))
                || !self.0.settings.patterns.is_empty()
                || patterns::may_hold_credential(text.as_bytes())
                || COPIES.iter().any(|copy| text.contains(copy))
        };
        if !self.is_enabled() {
            return body;
        }
        self.learn_kind(&id.kind);
        if !is_suspect() {
            return body;
        }
        let mut object = soakloop_reports::model::json::parse(&body);
        let mut changed = false;
        if is_secret {
            // A release is not learned: it is large, new in each iteration, and found by a pattern.
            let is_release = object["type"] == "helm.sh/release.v1";
            changed = self.redact_encoded(object.get_mut("data"), |key| {
                !is_release && !PUBLIC_KEYS.contains(&key)
            });
        } else if is_config_map {
            let is_credential = |key: &str| sensitivity(key, "X").is_some();
            changed = self.redact_encoded(object.get_mut("binaryData"), is_credential);
            let is_helms = object["metadata"]["labels"]["owner"] == "helm";
            if is_helms && let Some(Value::String(release)) = object.pointer_mut("/data/release") {
                (*release, changed) = (self.mark(release.as_bytes()), true);
            }
        }
        changed |= self.learn_and_redact_json(Document::Object, &mut object);
        if changed { to_raw_value(&object).unwrap_or_default() } else { body }
    }

    /// Replaces each value of a map by its mark, in base64 as the field demands.
    fn redact_encoded(&self, map: Option<&mut Value>, learns: impl Fn(&str) -> bool) -> bool {
        let Some(map) = map.and_then(Value::as_object_mut) else { return false };
        for (key, encoded) in map {
            let text = encoded.as_str().unwrap_or_default();
            let value = BASE64_STANDARD.decode(text).unwrap_or_else(|_| text.into());
            if learns(key) {
                self.learn(&value);
                self.learn_parts(&value);
            }
            *encoded = BASE64_STANDARD.encode(self.mark(&value)).into();
        }
        true
    }

    /// Learns the credentials inside a value that is a URL, a configuration file or the like.
    fn learn_parts(&self, value: &[u8]) {
        for (range, _) in patterns::find(value, &self.0.settings.patterns) {
            // A registry's `auth` is `user:password` in base64.
            let pair = BASE64_STANDARD.decode(&value[range]).unwrap_or_default();
            if let Some((_, password)) = str::from_utf8(&pair).ok().and_then(|p| p.split_once(':'))
            {
                self.learn(password.as_bytes());
            }
        }
        self.learn_and_redact_text(value);
        if let Ok(mut document) = serde_json::from_slice(value) {
            self.learn_and_redact_json(Document::Other, &mut document);
        }
    }
}
