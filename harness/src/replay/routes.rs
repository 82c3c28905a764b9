//! The part of the Kubernetes API that reads.

use std::borrow::Cow;
use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use http::{Method, StatusCode, header};
use serde_json::{Value, json};
use soakloop_reports::model::json::text;

use super::reply::{self, LIST_VERSION, Query, failure, warn};
use super::selector::Selector;
use super::table::TableLayout;
use super::{ServedCluster, discovery, logs};
use crate::cluster::Kind;

const READ_ONLY: &str = "this is a bundle served by soakloop, and it is read-only: \
                         writes, exec, attach and port-forward need a live cluster";

/// What a path below a group's version names.
struct Target<'a> {
    world: &'a ServedCluster,
    kind: &'a Kind,
    namespace: Option<&'a str>,
    query: &'a Query,
}

pub fn answer(world: &ServedCluster, method: &Method, path: &[&str], query: &Query) -> Response {
    if method != Method::GET {
        return failure(StatusCode::FORBIDDEN, READ_ONLY);
    }
    let document = match path {
        ["version"] if world.version.is_null() => {
            return failure(StatusCode::NOT_FOUND, "the bundle does not have the server's version");
        }
        ["version"] => Some(world.version.clone()),
        ["healthz" | "livez" | "readyz"] => return "ok".into_response(),
        // `apply` asks for the schema first, and prints the reason only if it is plain text.
        ["openapi", ..] => {
            return (StatusCode::FORBIDDEN, format!("no schemas are stored; {READ_ONLY}"))
                .into_response();
        }
        ["api"] => Some(json!({"kind": "APIVersions", "versions": ["v1"]})),
        ["apis"] => Some(discovery::groups(&world.kinds)),
        ["apis", group] => discovery::group(&world.kinds, group),
        ["api", version] => discovery::resources(&world.kinds, "", version),
        ["apis", group, version] => discovery::resources(&world.kinds, group, version),
        ["api", version, rest @ ..] => return resource(world, "", version, rest, query),
        ["apis", group, version, rest @ ..] => return resource(world, group, version, rest, query),
        _ => None,
    };
    document.as_ref().map_or_else(no_such_path, reply::json)
}

fn no_such_path() -> Response {
    failure(StatusCode::NOT_FOUND, "the server could not find the requested resource")
}

fn resource(
    world: &ServedCluster,
    group: &str,
    version: &str,
    path: &[&str],
    query: &Query,
) -> Response {
    let (namespace, plural, rest) = match path {
        ["namespaces", namespace, plural, rest @ ..] if *plural != "status" => {
            (Some(*namespace), plural, rest)
        }
        [plural, rest @ ..] => (None, plural, rest),
        [] => return no_such_path(),
    };
    let Some(kind) = world.kinds.iter().find(|kind| {
        (&*kind.group, &*kind.version, &*kind.plural) == (group, version, plural)
            && (kind.namespaced || namespace.is_none())
    }) else {
        return no_such_path();
    };
    let target = Target { world, kind, namespace, query };
    let response = match rest {
        [] if !kind.can("list") => {
            return failure(StatusCode::METHOD_NOT_ALLOWED, "this kind cannot be listed");
        }
        [] => target.list(),
        [name] | [name, "status"] => target.with_object(name, |it| reply::json(&target.shown(it))),
        [name, "log"] => target.with_object(name, |pod| logs::answer(world, pod, query)),
        [_, "exec" | "attach" | "portforward" | "proxy", ..] => {
            failure(StatusCode::FORBIDDEN, READ_ONLY)
        }
        _ => no_such_path(),
    };
    if world.covers(kind) {
        return response;
    }
    let plural = &kind.plural;
    warn(response, &format!("the bundle does not store {plural}; the cluster may have had some"))
}

impl Target<'_> {
    fn with_object(&self, name: &str, answer: impl FnOnce(&Value) -> Response) -> Response {
        let Kind { group, kind, plural, .. } = self.kind;
        let key = format!("{}/{name}", self.namespace.unwrap_or_default());
        if let Some(object) = self.world.of(group, kind).and_then(|objects| objects.get(&key)) {
            return self
                .convert(object)
                .map_or_else(|| self.unconvertible(object), |it| answer(&it));
        }
        let dot = if group.is_empty() { "" } else { "." };
        let response =
            failure(StatusCode::NOT_FOUND, &format!("{plural}{dot}{group} {name:?} not found"));
        if &**kind == "Pod" && logs::exist(self.world, &key) {
            let hint = "the bundle has its log; serve it with --at a time when it lived";
            return warn(response, hint);
        }
        response
    }

    fn convert<'a>(&self, object: &'a Value) -> Option<Cow<'a, Value>> {
        let (mut converted, api_version) = (Cow::Borrowed(object), self.kind.api_version());
        if object["apiVersion"] != api_version {
            converted.to_mut()["apiVersion"] = api_version.into();
        }
        self.world.can_show_as(object, self.kind).then_some(converted)
    }

    fn unconvertible(&self, object: &Value) -> Response {
        let message = format!(
            "the bundle has {} as {}, and only a live cluster can convert them; ask for that version",
            self.kind.plural,
            text(&object["apiVersion"])
        );
        failure(StatusCode::NOT_ACCEPTABLE, &message)
    }

    /// One object in the form that the client accepts.
    fn shown(&self, object: &Value) -> Value {
        if self.query.wants_table { self.table(&[object]) } else { object.clone() }
    }

    fn table(&self, objects: &[&Value]) -> Value {
        TableLayout::new(self.world, self.kind).table(objects, self.query.get("includeObject"))
    }

    /// The whole list. A server may ignore `limit`, if it gives no `continue`.
    fn list(&self) -> Response {
        let (labels, fields) = (self.query.get("labelSelector"), self.query.get("fieldSelector"));
        let selector = match Selector::parse(labels, fields) {
            Ok(selector) => selector,
            Err(why) => return failure(StatusCode::BAD_REQUEST, &why),
        };
        let mut objects = Vec::new();
        for (_, object) in self.world.of(&self.kind.group, &self.kind.kind).into_iter().flatten() {
            let namespace = &object["metadata"]["namespace"];
            if self.namespace.is_none_or(|wanted| namespace == wanted) && selector.matches(object) {
                let Some(converted) = self.convert(object) else {
                    return self.unconvertible(object);
                };
                objects.push(converted);
            }
        }
        let objects: Vec<&Value> = objects.iter().map(|object| &**object).collect();
        if self.query.is_on("watch") {
            self.watch(&objects)
        } else if self.query.wants_table {
            reply::json(&self.table(&objects))
        } else {
            reply::json(&json!({"kind": format!("{}List", self.kind.kind), "items": objects,
                "apiVersion": self.kind.api_version(), "metadata": {"resourceVersion": LIST_VERSION}}))
        }
    }

    /// Sends the present state if it is asked for, and then stays open and silent.
    fn watch(&self, objects: &[&Value]) -> Response {
        let event = |type_, object| format!("{}\n", json!({"type": type_, "object": object}));
        let is_streamed_list = self.query.is_on("sendInitialEvents");
        let mut events = Vec::new();
        if is_streamed_list || matches!(self.query.get("resourceVersion"), "" | "0") {
            events.extend(objects.iter().map(|object| event("ADDED", self.shown(object))));
        }
        if is_streamed_list {
            // KEP-3157 ends the initial events with this bookmark.
            let end = json!({"kind": self.kind.kind, "apiVersion": self.kind.api_version(),
                "metadata": {"resourceVersion": LIST_VERSION,
                    "annotations": {"k8s.io/initial-events-end": "true"}}});
            events.push(event("BOOKMARK", end));
        }
        let seconds = self.query.get("timeoutSeconds").parse().ok().filter(|seconds| *seconds > 0);
        let idle = stream::once(async move {
            tokio::time::sleep(seconds.map_or(Duration::MAX, Duration::from_secs)).await;
            String::new()
        });
        let body = Body::from_stream(stream::iter(events).chain(idle).map(Ok::<_, Infallible>));
        ([(header::CONTENT_TYPE, "application/json")], body).into_response()
    }
}
