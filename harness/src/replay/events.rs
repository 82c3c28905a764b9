//! Events as the group `events.k8s.io` shows them. A bundle stores only the core group's form.

use serde_json::{Map, Value};

use soakloop_reports::model::json::fields;

pub const GROUP: &str = "events.k8s.io";

/// From the conversion in Kubernetes' pkg/apis/events/v1.
const RENAMED: [(&str, &str); 7] = [
    ("involvedObject", "regarding"),
    ("message", "note"),
    ("source", "deprecatedSource"),
    ("firstTimestamp", "deprecatedFirstTimestamp"),
    ("lastTimestamp", "deprecatedLastTimestamp"),
    ("count", "deprecatedCount"),
    ("reportingComponent", "reportingController"),
];

pub fn from_core(event: &Value) -> Value {
    let mut converted = Map::new();
    for (name, value) in fields(event).filter(|(_, value)| *value != "") {
        let renamed = RENAMED.iter().find(|(old, _)| old == name).map(|(_, new)| *new);
        converted.insert(renamed.unwrap_or(name).to_owned(), value.clone());
    }
    converted.insert("apiVersion".into(), format!("{GROUP}/v1").into());
    converted.into()
}
