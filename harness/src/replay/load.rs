//! Finds the objects under `cluster-resources`, in every shape that troubleshoot has written.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::Value;
use soakloop_reports::model::json::{key, text};

use super::discovery::split;
use crate::cluster::Kind;

/// Objects by group and kind, and then by [`key`]. Each is a JSON object.
pub type Objects = HashMap<(Arc<str>, Arc<str>), BTreeMap<String, Value>>;

/// Reads every file of objects. What cannot be read is added to `notes`, and the rest is served.
pub fn objects(
    files: &BTreeMap<String, Vec<u8>>,
    kinds: &[Kind],
    notes: &mut Vec<String>,
) -> Objects {
    let mut objects = Objects::new();
    for (path, bytes) in files {
        let Some((stem, extension)) =
            path.strip_prefix("cluster-resources/").and_then(|inner| inner.rsplit_once('.'))
        else {
            continue;
        };
        let has_json_copy = || files.contains_key(&format!("cluster-resources/{stem}.json"));
        let parsed = match extension {
            _ if bytes.is_empty() || stem.starts_with("pods/logs/") => continue,
            "json" => serde_json::from_slice(bytes).map_err(|error| error.to_string()),
            "yaml" if !has_json_copy() => serde_saphyr::from_str(&String::from_utf8_lossy(bytes))
                .map_err(|_| "it is not YAML".to_owned()),
            _ => continue,
        };
        // Deeper down, the file's name is that of a namespace, which may end in any word.
        let subject = stem.strip_prefix("custom-resources/").unwrap_or(stem);
        match parsed {
            Ok(errors) if subject.ends_with("-errors") && !subject.contains('/') => {
                if ![Value::Null, Value::Array(Vec::new()), serde_json::json!({})].contains(&errors)
                {
                    notes.push(format!("something could not be collected; see {path}"));
                }
            }
            Ok(content) => add(&mut objects, content, named(kinds, subject)),
            Err(error) => notes.push(format!("{path} is damaged and left out: {error}")),
        }
    }
    objects
}

/// Adds a `List`, a bare array or a single object. Items need not say what they are.
fn add(objects: &mut Objects, mut content: Value, by_name: Option<&Kind>) {
    let declared = |value: &Value| {
        Some((value["apiVersion"].as_str()?.to_owned(), value["kind"].as_str()?.to_owned()))
    };
    let default = declared(&content)
        .and_then(|(version, list)| Some((version, list.strip_suffix("List")?.to_owned())))
        .filter(|(_, kind)| !kind.is_empty())
        .or(by_name.map(|kind| (kind.api_version(), kind.kind.to_string())));
    if let Some((api_version, kind)) = &default {
        objects.entry((split(api_version).0.into(), kind.as_str().into())).or_default();
    }
    let mut content = content.get_mut("items").map(Value::take).unwrap_or(content);
    let items = content.as_array_mut().map(std::mem::take).unwrap_or_else(|| vec![content]);
    for mut item in items.into_iter().filter(|item| !text(&item["metadata"]["name"]).is_empty()) {
        let Some((api_version, kind)) = declared(&item).or_else(|| default.clone()) else {
            continue;
        };
        let of_kind = objects.entry((split(&api_version).0.into(), kind.as_str().into()));
        (item["apiVersion"], item["kind"]) = (api_version.into(), kind.into());
        of_kind.or_default().insert(key(&item), item);
    }
}

/// The kind that a path names: `pods/x`, `pvcs`, `network-policy`, `widgets.example.com/x`.
fn named<'a>(kinds: &'a [Kind], path: &str) -> Option<&'a Kind> {
    let stem = path.split('/').next()?;
    let is_it = |kind: &&Kind| match stem.split_once('.') {
        Some((plural, group)) => kind.plural == plural && *kind.group == *group,
        None => {
            let word = stem.replace('-', "");
            kind.is_called(&word) || word.strip_suffix('s').is_some_and(|one| kind.is_called(one))
        }
    };
    // Old clusters serve workloads in `extensions` as well, which troubleshoot does not read.
    kinds.iter().filter(is_it).min_by_key(|kind| &*kind.group == "extensions")
}
