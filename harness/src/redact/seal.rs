//! Seals objects as they are read, so that no history, diff or finding ever holds their secrets.
//!
//! The result depends on the object alone. If it depended on what is known, an object would seem
//! to change when a value is learned.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use soakloop_reports::model::Id;

use super::names::{Sensitivity, sensitivity};
use super::objects::{COPIES, Walk};
use super::places::Place;
use super::{Redactor, Span, patterns};

/// Keys of a Secret whose values the cluster also publishes elsewhere.
const PUBLIC_KEYS: [&str; 4] = ["namespace", "ca.crt", "tls.crt", "auth-extra-groups"];

impl Redactor {
    /// Learns an object's secrets and replaces them by marks.
    pub fn seal(&self, id: &Id, body: Box<RawValue>) -> Box<RawValue> {
        let (is_secret, is_config_map) = (id.is("", "Secret"), id.is("", "ConfigMap"));
        let text = body.get();
        let is_suspect = || {
            is_secret
                || is_config_map && (text.contains("binaryData") || text.contains("helm"))
                || !self.0.settings.patterns.is_empty()
                || patterns::may_hold_credential(text.as_bytes())
                || COPIES.iter().any(|copy| text.contains(copy))
        };
        if !self.is_enabled() || !is_suspect() {
            return body;
        }
        // What is nested too deeply to be parsed cannot be parsed for a report or a bundle either.
        let Ok(mut object) = serde_json::from_str::<Value>(text) else { return body };
        let mut changed = false;
        if is_secret {
            // A release is large, and new in each iteration. Its shape gives it away in logs.
            let is_release = object["type"] == "helm.sh/release.v1";
            changed = self.seal_encoded(object.get_mut("data"), |key| {
                !is_release && !PUBLIC_KEYS.contains(&key)
            });
        } else if is_config_map {
            let is_credential = |key: &str| sensitivity(key, "X").is_some();
            changed = self.seal_encoded(object.get_mut("binaryData"), is_credential);
            let is_helms = object["metadata"]["labels"]["owner"] == "helm";
            if let (true, Some(Value::String(release))) =
                (is_helms, object.pointer_mut("/data/release"))
            {
                (*release, changed) = (self.mark(release.as_bytes()), true);
            }
        }
        changed |= Walk::over(self, &mut object, Place::Object, true);
        if changed { to_raw_value(&object).unwrap_or_default() } else { body }
    }

    /// Replaces each value of a map by its mark, in base64 as the field demands.
    fn seal_encoded(&self, map: Option<&mut Value>, learns: impl Fn(&str) -> bool) -> bool {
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
        self.seal_text(value);
        if let Ok(mut document) = serde_json::from_slice(value) {
            Walk::over(self, &mut document, Place::Free, true);
        }
    }

    /// Learns and replaces what can be told by its shape.
    pub(super) fn seal_text<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let found = patterns::find(text, &self.0.settings.patterns);
        for (range, level) in &found {
            let value = &text[range.clone()];
            // Documentation, as in a CRD, has examples such as `https://user:password@host`.
            if *level > Sensitivity::Perhaps && !is_example(value) {
                self.learn(value);
            }
        }
        let spans = found.into_iter().map(|(range, _)| Span { range, mark: None }).collect();
        self.replace(text, spans).map_or(text.into(), Cow::Owned)
    }
}

/// Whether a value is an ordinary word, which would be wrong to take out of all other text.
fn is_example(value: &[u8]) -> bool {
    /// Few English words are longer.
    const LONGEST_WORD: usize = 12;
    value.len() <= LONGEST_WORD && value.iter().skip(1).all(u8::is_ascii_lowercase)
}
