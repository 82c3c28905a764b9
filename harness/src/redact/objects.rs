//! Redaction of JSON, string by string, so that the result is still JSON.

use std::borrow::Cow;

use serde_json::{Map, Value};

use super::names::{Sensitivity, sensitivity};
use super::places::{Document, Place};
use super::{Redactor, is_mark, mark_ranges};

/// Annotations that hold a copy of the whole object, as kubectl and kapp write them.
pub const COPIES: [&str; 2] =
    ["kubectl.kubernetes.io/last-applied-configuration", "kapp.k14s.io/original"];

/// A key is replaced only for a value this long, since a password may well be `password`.
const SHORTEST_IN_KEY: usize = 16;

/// One pass over a document.
struct Walk<'a> {
    redactor: &'a Redactor,
    /// Such a pass learns secrets and ignores the known ones, so its result is always the same.
    is_learning: bool,
    changed: bool,
}

impl Redactor {
    /// Redacts the strings in `value`, and says whether any changed.
    pub fn json(&self, document: Document, value: &mut Value) -> bool {
        let mut walk = Walk { redactor: self, is_learning: false, changed: false };
        self.is_enabled() && walk.run(document, value)
    }

    /// Like [`Self::json`], but it learns what it replaces, and does not look for known secrets.
    pub(super) fn learn_and_redact_json(&self, document: Document, value: &mut Value) -> bool {
        Walk { redactor: self, is_learning: true, changed: false }.run(document, value)
    }

    /// Redacts a document that is written out. One that does not parse is redacted as text.
    /// The result is borrowed if nothing was replaced.
    pub(super) fn json_text<'a>(
        &self,
        document: Document,
        text: &'a [u8],
        write: fn(&Value) -> String,
    ) -> Cow<'a, [u8]> {
        let Ok(mut value) = serde_json::from_slice(text) else { return self.bytes(text) };
        if self.json(document, &mut value) {
            write(&value).into_bytes().into()
        } else {
            text.into()
        }
    }
}

impl Walk<'_> {
    fn run(&mut self, document: Document, value: &mut Value) -> bool {
        self.value(value, document.into());
        self.changed
    }

    fn value(&mut self, value: &mut Value, place: Place) {
        match value {
            _ if place == Place::Fixed => {}
            Value::String(text) if place != Place::Edit => self.text(text),
            Value::Array(items) => self.list(items, place),
            Value::Object(fields) if place == Place::Finding => self.finding(fields),
            Value::Object(fields) => self.fields(fields, place),
            Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
        }
    }

    fn list(&mut self, items: &mut [Value], place: Place) {
        let mut flag: Option<String> = None;
        for item in items {
            let is_flag = |text: &&str| text.starts_with('-');
            let next = item.as_str().filter(is_flag).map(str::to_owned);
            if let (Some(flag), None) = (flag.filter(|flag| is_word(flag)), &next) {
                self.named(&flag, item);
            }
            flag = next;
            self.value(item, place);
        }
    }

    fn fields(&mut self, fields: &mut Map<String, Value>, place: Place) {
        let text = |key| fields.get(key).and_then(Value::as_str);
        let target = text("path").filter(|_| place == Place::Patch).map(Place::at);
        // A variable's name stands beside its value. A patch needs no such rule, because it is
        // made from objects that were redacted when they were read.
        let name = text("name").filter(|_| fields.contains_key("value")).map(str::to_owned);
        if let (Some(name), Some(value)) = (name, fields.get_mut("value")) {
            self.named(&name, value);
        }
        for (key, value) in fields.iter_mut() {
            let below = target.filter(|_| key == "value").unwrap_or_else(|| place.below(key));
            if below != Place::Fixed && place != Place::Labels {
                self.named(key, value);
            }
            self.value(value, below);
        }
        if !self.is_learning {
            self.keys(fields);
        }
    }

    fn keys(&mut self, fields: &mut Map<String, Value>) {
        let long = fields.keys().filter(|key| key.len() >= SHORTEST_IN_KEY);
        let renamed: Vec<_> = long
            .filter_map(|key| {
                let mut spans = self.redactor.known_spans(key.as_bytes());
                spans.retain(|span| span.range.len() >= SHORTEST_IN_KEY);
                let new = self.redactor.replace(key.as_bytes(), spans)?;
                Some((key.clone(), String::from_utf8_lossy(&new).into_owned()))
            })
            .collect();
        for (old, new) in renamed {
            let value = fields.remove(&old).unwrap_or_default();
            fields.insert(new, value);
            self.changed = true;
        }
    }

    /// Replaces a whole value if its name says that it is a credential.
    fn named(&mut self, name: &str, value: &mut Value) {
        let (text, least) = match &*value {
            Value::String(text) => (Cow::from(text), Sensitivity::Perhaps),
            Value::Number(number) => (number.to_string().into(), Sensitivity::Password),
            Value::Null | Value::Bool(_) | Value::Array(_) | Value::Object(_) => return,
        };
        let level = match COPIES.contains(&name) {
            true => Some(Sensitivity::Perhaps),
            false => sensitivity(name, &text),
        };
        if level >= Some(least) && !is_mark(text.as_bytes()) {
            if self.is_learning && level > Some(Sensitivity::Perhaps) {
                self.redactor.learn(text.as_bytes());
            }
            *value = self.redactor.mark(text.as_bytes()).into();
            self.changed = true;
        }
    }

    fn text(&mut self, text: &mut String) {
        let redacted = match self.is_learning {
            true => self.redactor.learn_and_redact_text(text.as_bytes()),
            false => self.redactor.bytes(text.as_bytes()),
        };
        if let Cow::Owned(redacted) = redacted {
            *text = String::from_utf8_lossy(&redacted).into_owned();
            self.changed = true;
        }
    }

    /// An object's name is no secret and stays. But a finding's name can also be a probe's line or
    /// a command line, which may hold one.
    fn finding(&mut self, fields: &mut Map<String, Value>) {
        let text = |fields: &Map<String, Value>, key| {
            fields.get(key).and_then(Value::as_str).unwrap_or_default().to_owned()
        };
        let name = text(fields, "name");
        let is_object = !text(fields, "uid").is_empty()
            && name.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.' | b':'));
        let derived = [text(fields, "signature"), text(fields, "allow")];
        for (key, value) in fields.iter_mut() {
            if !(is_object && matches!(key.as_str(), "name" | "signature" | "allow")) {
                self.value(value, Place::Finding.below(key));
            }
        }
        let mut new_name = text(fields, "name");
        if new_name == name || !fields.contains_key("signature") {
            return;
        }
        // The signature and the rule hold the name with stars for its random parts, in which no
        // search would find the secret. Learning them also takes them out of summaries.
        let lines = derived.iter().flat_map(|text| text.lines());
        for line in lines.filter(|line| line.starts_with("name = ") || *line == derived[0]) {
            self.redactor.learn(line.as_bytes());
        }
        for mark in mark_ranges(new_name.as_bytes()).into_iter().rev() {
            new_name.replace_range(mark, "*");
        }
        let [type_, source, kind] = ["type", "source", "kind"].map(|key| text(fields, key));
        let signature = format!("{type_}:{source}/{kind}/{new_name} (redacted)");
        fields.insert("signature".into(), signature.into());
        fields.insert("allow".into(), Value::Null);
    }
}

fn is_word(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}
