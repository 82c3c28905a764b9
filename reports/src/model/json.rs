//! Reads fields of objects as Go does: an absent field has its type's zero value.

use chrono::{DateTime, Utc};
use serde_json::Value;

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
