//! Redaction of JSON, string by string, so that the result is still JSON.

use std::borrow::Cow;

use serde_json::{Map, Value};

use super::names::{Sensitivity, is_numeric_password, sensitivity};
use super::places::{Document, Place};
use super::{Redactor, is_mark};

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
            Value::String(text) if place != Place::Edit => self.text(text, place),
            Value::Array(items) => self.list(items, place),
            Value::Object(fields) if place == Place::Finding => {
                self.changed |= self.redactor.subject(fields);
                self.fields(fields, place);
            }
            Value::Object(fields) if place == Place::Row => self.row(fields),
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
        let renamed: Vec<_> = (fields.keys())
            .filter_map(|key| {
                Some((key.clone(), String::from_utf8_lossy(&self.key(key)?).into_owned()))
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
        let text = match &*value {
            Value::String(text) => Cow::from(text),
            Value::Number(number) if is_numeric_password(name, &number.to_string()) => {
                number.to_string().into()
            }
            Value::Null
            | Value::Bool(_)
            | Value::Number(_)
            | Value::Array(_)
            | Value::Object(_) => {
                return;
            }
        };
        let level = match COPIES.contains(&name) {
            true => Some(Sensitivity::Perhaps),
            false => sensitivity(name, &text),
        };
        if level.is_some() && !is_mark(text.as_bytes()) {
            if self.is_learning && level > Some(Sensitivity::Perhaps) {
                self.redactor.learn(text.as_bytes());
            }
            *value = self.redactor.mark(text.as_bytes()).into();
            self.changed = true;
        }
    }

    /// A key, or a path of keys, if anything in it is replaced.
    fn key(&self, key: &str) -> Option<Vec<u8>> {
        if key.len() < SHORTEST_IN_KEY {
            return None;
        }
        let mut spans = self.redactor.known_spans(key.as_bytes());
        spans.retain(|span| span.range.len() >= SHORTEST_IN_KEY);
        self.redactor.replace(key.as_bytes(), spans)
    }

    fn text(&mut self, text: &mut String, place: Place) {
        let redacted = if self.is_learning {
            self.redactor.learn_and_redact_text(text.as_bytes())
        } else if place == Place::Prose {
            self.redactor.prose(text.as_bytes())
        } else if place == Place::Keys {
            self.key(text).map_or(text.as_bytes().into(), Cow::Owned)
        } else {
            self.redactor.bytes(text.as_bytes())
        };
        if let Cow::Owned(redacted) = redacted {
            *text = String::from_utf8_lossy(&redacted).into_owned();
            self.changed = true;
        }
    }

    /// A row of a table names its object, also in one of its cells.
    fn row(&mut self, fields: &mut Map<String, Value>) {
        let name = fields.get("object").map(|object| object["metadata"]["name"].clone());
        let cells = fields.get_mut("cells").and_then(Value::as_array_mut).into_iter().flatten();
        for cell in cells.filter(|cell| Some(&**cell) != name.as_ref()) {
            self.value(cell, Place::Free);
        }
    }
}

fn is_word(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}
