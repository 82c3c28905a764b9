//! What an object's status says about a wait.

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::Value;
use soakloop_reports::model::json::{items, non_empty, text, time};

/// How long kstatus lets a new pod be unschedulable.
const SCHEDULE_WINDOW: TimeDelta = TimeDelta::seconds(15);

/// An API group and a kind.
type Kind<'a> = (&'a str, &'a str);

/// How a wait stands.
#[derive(Debug, PartialEq, Eq)]
pub enum State {
    Reached,
    /// Not yet, with what was seen instead.
    Pending(String),
    /// Never, with the reason.
    Hopeless(String),
}

impl State {
    pub fn when(reached: bool, otherwise: impl Into<String>) -> Self {
        if reached { Self::Reached } else { Self::Pending(otherwise.into()) }
    }
}

/// Whether an object is ready, in the sense that its kind gives the word.
pub fn ready(kind: Kind<'_>, object: &Value) -> State {
    if !object["metadata"]["deletionTimestamp"].is_null() {
        return State::Pending(presence(object));
    }
    let phase = non_empty(&object["status"]["phase"]).unwrap_or("not set");
    let in_phase = |wanted| State::when(phase == wanted, format!("its phase is {phase}"));
    match kind {
        ("apps", "Deployment" | "DaemonSet" | "StatefulSet" | "ReplicaSet") => {
            rolled_out(kind.1, object)
        }
        ("", "Pod") if phase == "Succeeded" => State::Reached,
        ("", "Pod") if phase == "Failed" => State::Hopeless("the pod failed".into()),
        ("", "Pod") => pod_ready(object, phase),
        ("", "Namespace") => in_phase("Active"),
        ("", "PersistentVolumeClaim") => in_phase("Bound"),
        ("batch", "Job") => unless(object, ("Failed", "True"), "Complete"),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => {
            unless(object, ("NamesAccepted", "False"), "Established")
        }
        _ => match ["Ready", "Available"].into_iter().find(|name| find(object, name).is_some()) {
            Some(name) => condition(object, name, "True"),
            None if never_has_conditions(kind) => State::Reached,
            None => State::Pending("it has no Ready or Available condition".into()),
        },
    }
}

/// Why the object has failed, by the rules of kstatus in kubernetes-sigs/cli-utils.
pub fn final_failure(kind: Kind<'_>, object: &Value, now: DateTime<Utc>) -> Option<String> {
    let observed = object["status"]["observedGeneration"].as_i64();
    if observed.is_some_and(|it| it < generation(object))
        || !object["metadata"]["deletionTimestamp"].is_null()
    {
        return None;
    }
    let with_reason = |type_, reason: &str| find(object, type_).filter(|it| it["reason"] == reason);
    let has_had_time =
        time(&object["metadata"]["creationTimestamp"]).is_some_and(|at| now - at > SCHEDULE_WINDOW);
    let found = match (kind, text(&object["status"]["phase"])) {
        _ if condition(object, "Stalled", "True") == State::Reached => find(object, "Stalled"),
        (("apps", "Deployment"), _) => with_reason("Progressing", "ProgressDeadlineExceeded"),
        (("", "Pod"), "Pending") if has_had_time => with_reason("PodScheduled", "Unschedulable"),
        (("", "Pod"), "Running") => {
            let mut containers = items(&object["status"]["containerStatuses"]).iter();
            let crashing =
                containers.find(|it| it["state"]["waiting"]["reason"] == "CrashLoopBackOff")?;
            return Some(format!(
                "its container {} is in CrashLoopBackOff",
                text(&crashing["name"])
            ));
        }
        _ => None,
    };
    found.map(describe)
}

/// Whether a condition has a status. As in kubectl, case does not matter, and a condition about
/// an earlier generation does not count.
pub fn condition(object: &Value, type_: &str, status: &str) -> State {
    let Some(found) = find(object, type_) else {
        let all = items(&object["status"]["conditions"])
            .iter()
            .filter_map(|other| non_empty(&other["type"]));
        let all = all.collect::<Vec<_>>().join(", ");
        let others = if all.is_empty() { all } else { format!(", only {all}") };
        return State::Pending(format!("it has no {type_} condition{others}"));
    };
    let observed = found.get("observedGeneration").or(object["status"].get("observedGeneration"));
    if observed.and_then(Value::as_i64).is_some_and(|observed| observed < generation(object)) {
        return stale();
    }
    State::when(has_status(found, status), describe(found))
}

/// Says what keeps an object in existence.
pub fn presence(object: &Value) -> String {
    let metadata = &object["metadata"];
    if metadata["deletionTimestamp"].is_null() {
        return "it exists and is not being deleted".into();
    }
    let finalizers =
        items(&metadata["finalizers"]).iter().chain(items(&object["spec"]["finalizers"]));
    match finalizers.filter_map(non_empty).collect::<Vec<_>>().as_slice() {
        [] => "it is being deleted".into(),
        names => format!("it is being deleted, held by the finalizer {}", names.join(" and ")),
    }
}

/// These kinds are ready as soon as they exist.
pub(super) fn never_has_conditions(kind: Kind<'_>) -> bool {
    matches!(
        kind,
        ("", "ConfigMap" | "Secret" | "ServiceAccount" | "Service")
            | ("rbac.authorization.k8s.io", _)
    )
}

/// Follows `kubectl rollout status`, and also takes the strategies that it refuses.
fn rolled_out(kind: &str, object: &Value) -> State {
    let (spec, status) = (&object["spec"], &object["status"]);
    let count = |key: &str| status[key].as_i64().unwrap_or(0);
    if count("observedGeneration") < generation(object) {
        return stale();
    }
    let replicas = spec["replicas"].as_i64().unwrap_or(1);
    let (wanted, available, updated, present) = match kind {
        "DaemonSet" => (
            count("desiredNumberScheduled"),
            count("numberAvailable"),
            count("updatedNumberScheduled"),
            count("currentNumberScheduled"),
        ),
        "ReplicaSet" => (replicas, count("availableReplicas"), replicas, count("replicas")),
        _ => (replicas, count("availableReplicas"), count("updatedReplicas"), count("replicas")),
    };
    let strategy = &spec["updateStrategy"];
    let held_back = match non_empty(&strategy["type"]) {
        Some("OnDelete") => wanted,
        _ => strategy["rollingUpdate"]["partition"].as_i64().unwrap_or(0),
    };
    if available < wanted {
        State::Pending(format!("{available} of {wanted} pods are available"))
    } else if updated < wanted.saturating_sub(held_back) {
        State::Pending(format!("{updated} of {wanted} pods are up to date"))
    } else {
        State::when(present <= wanted, format!("it has {present} pods and wants {wanted}"))
    }
}

/// The entries for init containers and containers in a pod's status.
pub(super) fn containers(status: &Value) -> impl Iterator<Item = &Value> {
    items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]))
}

fn pod_ready(pod: &Value, phase: &str) -> State {
    let State::Pending(seen) = condition(pod, "Ready", "True") else { return State::Reached };
    let waiting = containers(&pod["status"])
        .find_map(|container| non_empty(&container["state"]["waiting"]["reason"]));
    let unscheduled = find(pod, "PodScheduled").filter(|found| has_status(found, "False"));
    let why = waiting.map(str::to_owned).or(unscheduled.map(describe)).unwrap_or(seen);
    State::Pending(format!("its phase is {phase}: {why}"))
}

fn unless(object: &Value, (fatal, status): (&str, &str), wanted: &str) -> State {
    match find(object, fatal).filter(|found| has_status(found, status)) {
        Some(found) => State::Hopeless(describe(found)),
        None => condition(object, wanted, "True"),
    }
}

pub(super) fn find<'a>(object: &'a Value, type_: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"]).iter().find(|found| {
        non_empty(&found["type"]).is_some_and(|name| name.eq_ignore_ascii_case(type_))
    })
}

fn has_status(condition: &Value, status: &str) -> bool {
    non_empty(&condition["status"]).is_some_and(|found| found.eq_ignore_ascii_case(status))
}

pub(super) fn describe(condition: &Value) -> String {
    let field = |key: &str| non_empty(&condition[key]);
    let why: Vec<_> = ["reason", "message"].into_iter().filter_map(field).collect();
    let why = if why.is_empty() { String::new() } else { format!(" ({})", why.join(": ")) };
    format!("{} is {}{why}", field("type").unwrap_or_default(), field("status").unwrap_or("empty"))
}

fn generation(object: &Value) -> i64 {
    object["metadata"]["generation"].as_i64().unwrap_or(0)
}

fn stale() -> State {
    State::Pending("its controller has not seen its latest change".into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[track_caller]
    fn check(kind: &str, status: Value, expected: &str) {
        let kind = kind.split_once('/').unwrap();
        let object =
            json!({"metadata": {"generation": 2}, "spec": {"replicas": 2}, "status": status});
        let state = format!("{:?}", ready(kind, &object));
        assert!(state.contains(expected), "{state}");
    }

    fn having(type_: &str, status: &str) -> Value {
        json!({"conditions": [{"type": type_, "status": status, "reason": "Why"}]})
    }

    #[test]
    fn a_workload_is_ready_when_its_latest_generation_is_rolled_out() {
        let status = |observed, available, updated, all| {
            json!({"observedGeneration": observed, "availableReplicas": available,
                "updatedReplicas": updated, "replicas": all})
        };
        for kind in ["apps/Deployment", "apps/StatefulSet"] {
            check(kind, status(2, 2, 2, 2), "Reached");
            check(kind, status(1, 2, 2, 2), "has not seen");
            check(kind, status(2, 1, 2, 2), "1 of 2 pods are available");
            check(kind, status(2, 2, 1, 2), "1 of 2 pods are up to date");
            check(kind, status(2, 2, 2, 3), "3 pods and wants 2");
        }
        check("apps/ReplicaSet", status(2, 2, 0, 2), "Reached");
        check("apps/DaemonSet", json!({"desiredNumberScheduled": 0}), "has not seen");
        let daemons = |available| {
            json!({"observedGeneration": 2, "desiredNumberScheduled": 3,
                "updatedNumberScheduled": 3, "numberAvailable": available})
        };
        check("apps/DaemonSet", daemons(2), "2 of 3");
        check("apps/DaemonSet", daemons(3), "Reached");
    }

    #[test]
    fn what_has_failed_for_good_ends_the_wait() {
        check("batch/Job", having("Failed", "True"), "Hopeless(\"Failed is True (Why)");
        check("batch/Job", having("Complete", "True"), "Reached");
        check("batch/Job", json!({}), "Pending");
        check("/Pod", json!({"phase": "Failed"}), "Hopeless");
        let definition = "apiextensions.k8s.io/CustomResourceDefinition";
        check(definition, having("NamesAccepted", "False"), "Hopeless");
        check(definition, having("Established", "True"), "Reached");
    }

    #[test]
    fn what_kstatus_calls_failed_is_final_unless_it_is_outdated() {
        let is_final = |kind, age: i64, status: Value| {
            let metadata = json!({"generation": 2, "creationTimestamp": "1970-01-01T00:00:00Z"});
            let now = DateTime::UNIX_EPOCH + TimeDelta::seconds(age);
            final_failure(kind, &json!({"metadata": metadata, "status": status}), now).is_some()
        };
        let late = |observed| json!({"observedGeneration": observed, "conditions": [{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]});
        assert_eq!([2, 1].map(|it| is_final(("apps", "Deployment"), 0, late(it))), [true, false]);
        let stalled = |status| is_final(("example.com", "Pool"), 0, having("Stalled", status));
        assert_eq!(["True", "False"].map(stalled), [true, false]);
        let unplaced = json!({"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]});
        assert_eq!([16, 14].map(|age| is_final(("", "Pod"), age, unplaced.clone())), [true, false]);
        let waiting = |reason| json!({"phase": "Running", "containerStatuses": [{"state": {"waiting": {"reason": reason}}}]});
        let reasons = ["CrashLoopBackOff", "ContainerCreating"];
        assert_eq!(reasons.map(|it| is_final(("", "Pod"), 0, waiting(it))), [true, false]);
    }

    #[test]
    fn other_kinds_go_by_phase_or_condition() {
        check("/Pod", having("Ready", "True"), "Reached");
        check("/Pod", having("PodScheduled", "False"), "PodScheduled is False (Why)");
        check("/PersistentVolumeClaim", json!({"phase": "Pending"}), "its phase is Pending");
        check("/Namespace", json!({"phase": "Active"}), "Reached");
        check("/ConfigMap", Value::Null, "Reached");
        check("example.com/Job", having("Available", "True"), "Reached");
        check("example.com/Job", having("Ready", "False"), "Ready is False (Why)");
        check("example.com/Job", Value::Null, "no Ready or Available");
    }

    #[test]
    fn a_condition_counts_only_for_the_current_generation() {
        let object = |observed| {
            json!({"metadata": {"generation": 2}, "status": {"conditions":
                [{"type": "Synced", "status": "True", "observedGeneration": observed}]}})
        };
        assert_eq!(condition(&object(2), "synced", "true"), State::Reached);
        assert_eq!(condition(&object(1), "Synced", "True"), stale());
        let missing = State::Pending("it has no Done condition, only Synced".into());
        assert_eq!(condition(&object(2), "Done", "True"), missing);
    }
}
