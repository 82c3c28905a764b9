//! Answers `kubectl logs` from the stored files.

use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use serde_json::Value;
use soakloop_reports::model::json::{items, key, text};

use super::ServedCluster;
use super::reply::{Query, failure, warn};

pub fn answer(world: &ServedCluster, pod: &Value, query: &Query) -> Response {
    let container = match (query.get("container"), items(&pod["spec"]["containers"])) {
        ("", [only]) => text(&only["name"]),
        ("", _) => return failure(StatusCode::BAD_REQUEST, "a container name must be specified"),
        (named, _) => named,
    };
    let (suffix, which) =
        if query.is_on("previous") { ("-previous", "previous ") } else { ("", "") };
    let Some(log) = world.logs.get(&format!("{}/{container}{suffix}.log", key(pod))) else {
        let message =
            format!("the bundle has no {which}log of container {container} in pod {}", key(pod));
        return failure(StatusCode::BAD_REQUEST, &message);
    };
    let limit = |name| query.get(name).parse().unwrap_or(usize::MAX);
    let lines = log.split_inclusive(|byte| *byte == b'\n').rev().take(limit("tailLines"));
    let start = log.len() - lines.map(<[u8]>::len).sum::<usize>();
    let shown: Vec<u8> = log[start..].iter().copied().take(limit("limitBytes")).collect();
    let response = ([(header::CONTENT_TYPE, "text/plain")], shown).into_response();
    let is_timed = ["sinceSeconds", "sinceTime"].iter().any(|name| !query.get(name).is_empty());
    if is_timed || query.is_on("timestamps") {
        return warn(response, "logs are shown as stored; --since and --timestamps do nothing");
    }
    response
}

/// Whether the bundle has a log of the pod with this key.
pub fn exist(world: &ServedCluster, pod: &str) -> bool {
    let folder = format!("{pod}/");
    world.logs.range(folder.clone()..).next().is_some_and(|(path, _)| path.starts_with(&folder))
}
