//! Stand-ins for Helm's release records. A record holds the chart's values and manifests, so it is
//! redacted whole, and helm passes over one that it cannot decode as if there were no release.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::DateTime;
use serde_json::{Value, json};
use soakloop_reports::model::json::{text, time};

use super::load::Objects;

pub const NOTE: &str = "Helm's release records are redacted: helm shows each release's name, \
                        revision and status, but not its chart, values or manifest";

/// Replaces each redacted record by one made from its labels. Says whether there was any.
pub fn stand_in_for_releases(objects: &mut Objects) -> bool {
    let mut has_any = false;
    for (kind, is_encoded) in [("Secret", true), ("ConfigMap", false)] {
        let of_kind = objects.get_mut(&("".into(), kind.into())).into_iter().flatten();
        for (_, object) in of_kind.filter(|(_, it)| it["metadata"]["labels"]["owner"] == "helm") {
            let record = BASE64_STANDARD.encode(release(&object["metadata"]).to_string());
            let Some(Value::String(stored)) = object.pointer_mut("/data/release") else { continue };
            // The record's own alphabet, base64, has no bracket.
            let decoded = BASE64_STANDARD.decode(&*stored).ok().filter(|_| is_encoded);
            if decoded.as_deref().unwrap_or(stored.as_bytes()).contains(&b'[') {
                *stored = if is_encoded { BASE64_STANDARD.encode(record) } else { record };
                has_any = true;
            }
        }
    }
    has_any
}

/// The JSON of helm's `release.Release`, which helm also reads uncompressed.
fn release(metadata: &Value) -> Value {
    let labels = &metadata["labels"];
    let number = |label: &str| text(&labels[label]).parse::<i64>().ok();
    let created = time(&metadata["creationTimestamp"]).unwrap_or_default();
    let modified = number("modifiedAt").and_then(|seconds| DateTime::from_timestamp(seconds, 0));
    json!({
        "name": labels["name"],
        "namespace": metadata["namespace"],
        "version": number("version"),
        "info": {"status": labels["status"], "first_deployed": created,
            "last_deployed": modified.unwrap_or(created), "description": "redacted", "notes": NOTE},
        "chart": {"metadata": {"name": "chart", "version": "redacted", "appVersion": "redacted"}},
        "config": {"redacted": NOTE},
        "manifest": format!("# {NOTE}\n"),
    })
}
