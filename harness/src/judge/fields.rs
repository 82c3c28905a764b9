//! The differences between two states of one resource, field by field.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;
use soakloop_reports::model::text::shortened;

/// The keys by which Kubernetes tells the items of a list apart.
const ITEM_KEYS: [&str; 4] = ["name", "type", "key", "uid"];

/// How `[redacted:` begins in base64.
const ENCODED_MARK: &str = "W3JlZGFjdGVkO";

/// The most characters of a value that a message quotes.
pub const QUOTED: usize = 120;

/// One field that differs.
#[derive(Clone, Debug, PartialEq)]
pub struct FieldChange {
    /// Such as `metadata.labels["example.com/done"]` or `spec.taints[key="gpu"]`.
    pub field: String,
    pub before: Option<Value>,
    pub after: Option<Value>,
    /// The field above it that came or went as a whole, if one did.
    pub within: Option<String>,
}

/// Every field that differs between two states of an object, but for the API server's bookkeeping.
pub fn changed_fields(before: &Value, after: &Value) -> Vec<FieldChange> {
    let kept_by_server =
        ["metadata.resourceVersion", "metadata.generation", "metadata.managedFields"];
    let mut found = between(before, after);
    found.retain(|change| !kept_by_server.iter().any(|field| overlap(field, &change.field)));
    found
}

/// Every field that differs.
pub fn between(before: &Value, after: &Value) -> Vec<FieldChange> {
    let mut found = Vec::new();
    compare("", None, [Some(before), Some(after)], &mut found);
    found
}

/// The parts of a map or a list, by their paths.
type Parts<'a> = BTreeMap<String, &'a Value>;

fn compare(
    path: &str,
    within: Option<&str>,
    states: [Option<&Value>; 2],
    found: &mut Vec<FieldChange>,
) {
    let [before, after] = states.map(|state| state.filter(|value| !value.is_null()));
    if before == after {
        return;
    }
    // A list item that came or went is one change, but the first label in a map is still a label.
    let is_new_item = path.ends_with(']') && (before.is_none() || after.is_none());
    let parts = match (before.or(after), is_new_item) {
        (Some(Value::Object(_)), false) => fields(path, before).zip(fields(path, after)),
        (Some(Value::Array(_)), false) => {
            ITEM_KEYS.iter().find_map(|key| items(path, before, key).zip(items(path, after, key)))
        }
        _ => None,
    };
    let Some((before, after)) = parts else {
        let is_empty = |value: Option<&Value>| {
            value.is_none_or(|value| value.as_array().is_some_and(Vec::is_empty))
        };
        if !(is_empty(before) && is_empty(after)) {
            let [before, after] = [before, after].map(|it| it.cloned().map(with_readable_marks));
            let within = within.map(str::to_owned);
            found.push(FieldChange { field: path.to_owned(), before, after, within });
        }
        return;
    };
    let is_whole =
        states.iter().any(|state| state.is_none_or(Value::is_null)) && !is_free_form(path);
    let within = within.or(is_whole.then_some(path));
    for part in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        compare(part, within, [before.get(part).copied(), after.get(part).copied()], found);
    }
}

fn fields<'a>(path: &str, value: Option<&'a Value>) -> Option<Parts<'a>> {
    let Some(value) = value else { return Some(Parts::new()) };
    Some(value.as_object()?.iter().map(|(key, value)| (join(path, key), value)).collect())
}

/// A list's items by `key`, if each has a value of its own for it.
fn items<'a>(path: &str, value: Option<&'a Value>, key: &str) -> Option<Parts<'a>> {
    let Some(value) = value else { return Some(Parts::new()) };
    let list = value.as_array()?;
    let keyed = |item: &'a Value| {
        Some((format!("{path}[{key}={}]", item.get(key).filter(|name| name.is_string())?), item))
    };
    list.iter().map(keyed).collect::<Option<Parts>>().filter(|items| items.len() == list.len())
}

/// The path of `key` below `path`.
pub fn join(path: &str, key: &str) -> String {
    let is_word = key.starts_with(|c: char| c.is_ascii_alphabetic())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    match (is_word && !is_free_form(path), path) {
        (true, "") => key.to_owned(),
        (true, _) => format!("{path}.{key}"),
        (false, _) => format!("{path}[{}]", Value::from(key)),
    }
}

fn is_free_form(path: &str) -> bool {
    path.ends_with("labels") || path.ends_with("annotations")
}

/// A Secret holds the marks of its values in base64, in which nobody would know them for marks.
pub fn with_readable_marks(mut value: Value) -> Value {
    fn decode(value: &mut Value) {
        match value {
            Value::String(text) if text.starts_with(ENCODED_MARK) => {
                let decoded =
                    BASE64_STANDARD.decode(&text).ok().and_then(|it| String::from_utf8(it).ok());
                decoded.into_iter().for_each(|mark| *text = mark);
            }
            Value::Array(items) => items.iter_mut().for_each(decode),
            Value::Object(fields) => fields.values_mut().for_each(decode),
            Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
        }
    }
    decode(&mut value);
    value
}

/// Whether two paths are the same, or one lies below the other.
pub fn overlap(a: &str, b: &str) -> bool {
    let is_below = |inner: &str, outer: &str| {
        inner
            .strip_prefix(outer)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    };
    is_below(a, b) || is_below(b, a)
}

impl std::fmt::Display for FieldChange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let quote = |value: &Value| shortened(&value.to_string(), QUOTED).into_owned();
        let field = &self.field;
        match (self.before.as_ref().map(quote), self.after.as_ref().map(quote)) {
            (Some(before), Some(after)) => write!(f, "{field} went from {before} to {after}"),
            (None, Some(after)) => write!(f, "{field} = {after} was added"),
            (before, None) => write!(f, "{field} = {} was removed", before.unwrap_or_default()),
        }
    }
}
