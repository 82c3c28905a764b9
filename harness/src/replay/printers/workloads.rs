//! The rows of the kinds that make pods.

use serde_json::{Value, json};
use soakloop_reports::model::json::{items, number, text, time, words};

use super::{
    FillRow, Now, age, duration, has_condition, is_deleted, joined, name, or, pairs, since,
};

const DEPLOYMENT: &str = "Name,Ready,Up-to-date,Available,Age,+Containers,+Images,+Selector";
const REPLICA_SET: &str = "Name,Desired,Current,Ready,Age,+Containers,+Images,+Selector";
const DAEMON_SET: &str = "Name,Desired,Current,Ready,Up-to-date,Available,Node Selector,Age,+Containers,+Images,+Selector";
const JOB: &str = "Name,Status,Completions,Duration,Age,+Containers,+Images,+Selector";
const CRON_JOB: &str =
    "Name,Schedule,Timezone,Suspend,Active,Last Schedule,Age,+Containers,+Images,+Selector";

/// The columns of a kind, and the function that fills them.
pub fn printer(group_and_kind: (&str, &str)) -> Option<(&'static str, FillRow)> {
    Some(match group_and_kind {
        ("apps", "Deployment") => (DEPLOYMENT, |it, now| {
            let [updated, available] = counts(it, ["updatedReplicas", "availableReplicas"]);
            wide(json!([name(it), ready(it), updated, available, age(it, now)]), &it["spec"])
        }),
        ("apps", "ReplicaSet") => (REPLICA_SET, |it, now| {
            let (spec, [current, ready]) = (&it["spec"], counts(it, ["replicas", "readyReplicas"]));
            wide(json!([name(it), number(&spec["replicas"]), current, ready, age(it, now)]), spec)
        }),
        ("apps", "StatefulSet") => ("Name,Ready,Age,+Containers,+Images", |it, now| {
            let [names, images] = containers(&it["spec"]);
            json!([name(it), ready(it), age(it, now), names, images])
        }),
        ("apps", "DaemonSet") => (DAEMON_SET, daemon_set),
        ("batch", "Job") => (JOB, job),
        ("batch", "CronJob") => (CRON_JOB, cron_job),
        _ => return None,
    })
}

fn counts<const N: usize>(object: &Value, keys: [&str; N]) -> [i64; N] {
    keys.map(|key| number(&object["status"][key]))
}

fn daemon_set(set: &Value, now: Now) -> Value {
    let [desired, current] = counts(set, ["desiredNumberScheduled", "currentNumberScheduled"]);
    let [ready, updated, available] =
        counts(set, ["numberReady", "updatedNumberScheduled", "numberAvailable"]);
    let nodes = joined(pairs(&set["spec"]["template"]["spec"]["nodeSelector"]), "<none>");
    let row = json!([name(set), desired, current, ready, updated, available, nodes, age(set, now)]);
    wide(row, &set["spec"])
}

fn cron_job(object: &Value, now: Now) -> Value {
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
}

fn job(job: &Value, now: Now) -> Value {
    let (spec, status) = (&job["spec"], &job["status"]);
    let first =
        |types: &[&'static str]| types.iter().copied().find(|type_| has_condition(job, type_));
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
    let [ready] = counts(object, ["readyReplicas"]);
    format!("{ready}/{}", number(&object["spec"]["replicas"]))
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
