//! The rows of the kinds that make pods.

use serde_json::{Value, json};

use super::{Cells, Now, age, duration, holds, is_deleted, joined, name, or, pairs, since};
use soakloop_reports::model::json::{items, number, text, time, words};

pub const DEPLOYMENT: (&str, Cells) =
    ("Name,Ready,Up-to-date,Available,Age,+Containers,+Images,+Selector", |object, now| {
        let count = |key| number(&object["status"][key]);
        let (updated, available) = (count("updatedReplicas"), count("availableReplicas"));
        wide(
            json!([name(object), ready(object), updated, available, age(object, now)]),
            &object["spec"],
        )
    });

pub const REPLICA_SET: (&str, Cells) =
    ("Name,Desired,Current,Ready,Age,+Containers,+Images,+Selector", |object, now| {
        let (spec, count) = (&object["spec"], |key| number(&object["status"][key]));
        let (current, ready) = (count("replicas"), count("readyReplicas"));
        wide(
            json!([name(object), number(&spec["replicas"]), current, ready, age(object, now)]),
            spec,
        )
    });

pub const DAEMON_SET: (&str, Cells) = (
    "Name,Desired,Current,Ready,Up-to-date,Available,Node Selector,Age,+Containers,+Images,+Selector",
    |object, now| {
        let count = |key| number(&object["status"][key]);
        let cells = json!([
            name(object),
            count("desiredNumberScheduled"),
            count("currentNumberScheduled"),
            count("numberReady"),
            count("updatedNumberScheduled"),
            count("numberAvailable"),
            joined(pairs(&object["spec"]["template"]["spec"]["nodeSelector"]), "<none>"),
            age(object, now),
        ]);
        wide(cells, &object["spec"])
    },
);

pub const STATEFUL_SET: (&str, Cells) = ("Name,Ready,Age,+Containers,+Images", |object, now| {
    let [names, images] = containers(&object["spec"]);
    json!([name(object), ready(object), age(object, now), names, images])
});

pub const JOB: (&str, Cells) =
    ("Name,Status,Completions,Duration,Age,+Containers,+Images,+Selector", job);

pub const CRON_JOB: (&str, Cells) = (
    "Name,Schedule,Timezone,Suspend,Active,Last Schedule,Age,+Containers,+Images,+Selector",
    |object, now| {
        let (spec, last) = (&object["spec"], &object["status"]["lastScheduleTime"]);
        let cells = json!([
            name(object),
            text(&spec["schedule"]),
            or(&spec["timeZone"], "<none>"),
            spec["suspend"].as_bool().map_or("<unset>", |on| if on { "True" } else { "False" }),
            items(&object["status"]["active"]).len(),
            if last.is_null() { "<none>".into() } else { since(last, now) },
            age(object, now),
        ]);
        wide(cells, &spec["jobTemplate"]["spec"])
    },
);

fn job(job: &Value, now: Now) -> Value {
    let (spec, status) = (&job["spec"], &job["status"]);
    let first = |types: &[&'static str]| types.iter().copied().find(|type_| holds(job, type_));
    let state = first(&["Complete", "Failed"])
        .or(is_deleted(job).then_some("Terminating"))
        .or(first(&["Suspended", "FailureTarget", "SuccessCriteriaMet"]))
        .unwrap_or("Running");
    let succeeded = number(&status["succeeded"]);
    let completions = match (spec["completions"].as_i64(), number(&spec["parallelism"])) {
        (Some(wanted), _) => format!("{succeeded}/{wanted}"),
        (None, parallel @ 2..) => format!("{succeeded}/1 of {parallel}"),
        (None, _) => format!("{succeeded}/1"),
    };
    let end = time(&status["completionTime"]).unwrap_or(now);
    let took = time(&status["startTime"]).map(|start| duration(end - start)).unwrap_or_default();
    wide(json!([name(job), state, completions, took, age(job, now)]), spec)
}

fn ready(object: &Value) -> String {
    format!(
        "{}/{}",
        number(&object["status"]["readyReplicas"]),
        number(&object["spec"]["replicas"])
    )
}

/// Adds the containers, images and selector.
fn wide(cells: Value, spec: &Value) -> Value {
    let more = containers(spec).into_iter().chain([selector(&spec["selector"])]);
    items(&cells).iter().cloned().chain(more.map(Value::from)).collect()
}

fn containers(spec: &Value) -> [String; 2] {
    let containers = items(&spec["template"]["spec"]["containers"]);
    ["name", "image"].map(|key| {
        joined(containers.iter().map(|container| text(&container[key]).to_owned()).collect(), "")
    })
}

fn selector(selector: &Value) -> String {
    let mut terms = pairs(&selector["matchLabels"]);
    for expression in items(&selector["matchExpressions"]) {
        let (key, mut values) = (text(&expression["key"]), words(&expression["values"]));
        values.sort();
        terms.push(match text(&expression["operator"]) {
            "Exists" => key.to_owned(),
            "DoesNotExist" => format!("!{key}"),
            operator => format!("{key} {} ({})", operator.to_lowercase(), values.join(",")),
        });
    }
    terms.sort_by_key(|term| {
        term.trim_start_matches('!').split(['=', ' ']).next().map(String::from)
    });
    joined(terms, "<none>")
}
