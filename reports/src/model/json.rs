//! Reads fields of objects as Go does: an absent field has its type's zero value.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde_json::Value;
use serde_json::value::RawValue;

/// serde_json reads 127 levels. The rest are for the histories and lists that hold an object.
const DEEPEST: usize = 120;

/// Parses an object. A part that is nested too deeply, or that a `Value` cannot hold, becomes a
/// string of its JSON, so that it still compares and the rest is still seen.
pub fn parse(object: &RawValue) -> Value {
    let whole = serde_json::from_str(object.get()).ok();
    whole.filter(|value| depth(value) <= DEEPEST).unwrap_or_else(|| parse_by_level(object, DEEPEST))
}

/// Parses only the part of an object that `keys` lead to; null if there is none.
pub fn parse_at(object: &RawValue, keys: &[&str]) -> Value {
    let part = keys.iter().try_fold(object, |part, key| parts(part)?.remove(*key));
    part.map(parse).unwrap_or_default()
}

fn parts(object: &RawValue) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_str(object.get()).ok()
}

fn depth(value: &Value) -> usize {
    let inner = items(value).iter().chain(fields(value).map(|(_, field)| field));
    usize::from(value.is_array() || value.is_object()) + inner.map(depth).max().unwrap_or(0)
}

fn parse_by_level(part: &RawValue, levels: usize) -> Value {
    let (text, below) = (part.get(), |inner| parse_by_level(inner, levels - 1));
    let parsed = match text.bytes().next() {
        Some(b'{' | b'[') if levels == 0 => None,
        Some(b'{') => parts(part).map(|all| all.into_iter().map(|(k, v)| (k, below(v))).collect()),
        Some(b'[') => {
            let all = serde_json::from_str::<Vec<&RawValue>>(text).ok();
            all.map(|all| all.into_iter().map(below).collect())
        }
        _ => serde_json::from_str(text).ok(),
    };
    parsed.unwrap_or_else(|| text.into())
}

/// A string.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A string, unless it is empty.
pub fn non_empty(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

/// An integer.
pub fn number(value: &Value) -> i64 {
    value.as_i64().unwrap_or_default()
}

/// The items of a list.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A list of strings.
pub fn words(value: &Value) -> Vec<String> {
    items(value).iter().map(|word| text(word).to_owned()).collect()
}

/// The entries of a map.
pub fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// The condition of this type in a status, or null.
pub fn condition<'a>(status: &'a Value, type_: &str) -> &'a Value {
    items(&status["conditions"]).iter().find(|it| it["type"] == type_).unwrap_or(&Value::Null)
}

/// A timestamp.
pub fn time(value: &Value) -> Option<DateTime<Utc>> {
    Some(DateTime::parse_from_rfc3339(value.as_str()?).ok()?.to_utc())
}

/// A string as it is, nothing for null, and anything else as JSON.
pub fn plain(value: &Value) -> String {
    if value.is_null() || value.is_string() { text(value).to_owned() } else { value.to_string() }
}

/// An object's key within its kind. The API server lists objects in the order of this text.
pub fn key(object: &Value) -> String {
    format!("{}/{}", text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]))
}

/// Whether two values describe the same version of the same incarnation.
pub fn same_version(a: &Value, b: &Value) -> bool {
    let (a, b) = (&a["metadata"], &b["metadata"]);
    a["resourceVersion"].is_string()
        && a["resourceVersion"] == b["resourceVersion"]
        && a["uid"] == b["uid"]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_value_cannot_hold_becomes_text_and_hides_nothing_else() {
        let nested = |levels| format!("{}1{}", r#"{"a":["#.repeat(levels), "]}".repeat(levels));
        for odd in [nested(62), nested(65), nested(5000), "1e999".into(), r#""\ud800""#.into()] {
            let object = |odd: &str| {
                parse(&RawValue::from_string(format!(r#"{{"odd":{odd},"label":"x"}}"#)).unwrap())
            };
            let value = object(&odd);
            assert_eq!(value["label"], "x");
            assert_ne!(value, object(&odd.replace(['1', '8'], "9")));
            let wrapped = serde_json::json!([[[[[value]]]]]).to_string();
            assert!(serde_json::from_str::<Value>(&wrapped).is_ok());
        }
    }
}
