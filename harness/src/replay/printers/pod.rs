//! A pod's row. Its status is a summary of its containers' states.

use serde_json::{Value, json};
use soakloop_reports::model::json::{items, number, text, time};

use super::{Now, age, duration, has_condition, is_deleted, name, or};

pub const COLUMNS: &str =
    "Name,Ready,Status,Restarts,Age,+IP,+Node,+Nominated Node,+Readiness Gates";

pub fn cells(pod: &Value, now: Now) -> Value {
    let (spec, status) = (&pod["spec"], &pod["status"]);
    let (inits, mains) =
        (items(&status["initContainerStatuses"]), items(&status["containerStatuses"]));
    let sidecars: Vec<_> = items(&spec["initContainers"])
        .iter()
        .filter(|container| container["restartPolicy"] == "Always")
        .map(|container| &container["name"])
        .collect();
    let is_sidecar = |container: &Value| sidecars.contains(&&container["name"]);
    let has_succeeded = |container: &Value| container["state"]["terminated"]["exitCode"] == 0;
    let is_up = |container: &Value| is_sidecar(container) && container["started"] == true;
    let blocking = inits.iter().enumerate().find(|(_, init)| !has_succeeded(init) && !is_up(init));
    let reached = || inits.iter().take(blocking.map_or(usize::MAX, |(position, _)| position + 1));

    let mut ready = reached().filter(|init| is_up(init) && init["ready"] == true).count();
    let mut reason = match blocking {
        Some((position, init)) => init_reason(init, position, items(&spec["initContainers"]).len()),
        None => own_reason(pod).to_owned(),
    };
    let counted: Vec<&Value> = if blocking.is_none() || has_condition(pod, "Initialized") {
        let running = mains.iter().filter(|main| is_running(main)).count();
        ready += running;
        reason = main_reason(pod, mains, running > 0).unwrap_or(reason);
        reached().filter(|init| is_sidecar(init)).chain(mains).collect()
    } else {
        reached().collect()
    };
    if is_deleted(pod) && status["reason"] == "NodeLost" {
        reason = "Unknown".into();
    } else if is_deleted(pod) && !matches!(text(&status["phase"]), "Succeeded" | "Failed") {
        reason = "Terminating".into();
    }
    json!([
        name(pod),
        format!("{ready}/{}", items(&spec["containers"]).len() + sidecars.len()),
        reason,
        restarts(&counted, now),
        age(pod, now),
        or(&status["podIPs"][0]["ip"], or(&status["podIP"], "<none>")),
        or(&spec["nodeName"], "<none>"),
        or(&status["nominatedNodeName"], "<none>"),
        gates(pod),
    ])
}

fn is_running(container: &Value) -> bool {
    container["ready"] == true && container["state"]["running"].is_object()
}

fn own_reason(pod: &Value) -> &str {
    let status = &pod["status"];
    let is_gated = items(&status["conditions"]).iter().any(|condition| {
        condition["type"] == "PodScheduled" && condition["reason"] == "SchedulingGated"
    });
    if is_gated { "SchedulingGated" } else { or(&status["reason"], text(&status["phase"])) }
}

fn init_reason(init: &Value, position: usize, count: usize) -> String {
    match stopped_because(init) {
        Some(reason) if reason != "PodInitializing" => format!("Init:{reason}"),
        _ => format!("Init:{position}/{count}"),
    }
}

fn main_reason(pod: &Value, mains: &[Value], any_runs: bool) -> Option<String> {
    let reason = mains.iter().find_map(stopped_because)?;
    if reason != "Completed" {
        return Some(reason);
    }
    let failed = mains.iter().find(|main| number(&main["state"]["terminated"]["exitCode"]) != 0);
    match failed {
        _ if any_runs && has_condition(pod, "Ready") => Some("Running".into()),
        Some(failed) => stopped_because(failed),
        None if any_runs => Some("NotReady".into()),
        None => Some(reason),
    }
}

fn stopped_because(container: &Value) -> Option<String> {
    let (waiting, ended) = (&container["state"]["waiting"], &container["state"]["terminated"]);
    match (or(&waiting["reason"], text(&ended["reason"])), number(&ended["signal"])) {
        ("", _) if ended.is_null() => None,
        ("", 0) => Some(format!("ExitCode:{}", number(&ended["exitCode"]))),
        ("", signal) => Some(format!("Signal:{signal}")),
        (reason, _) => Some(reason.to_owned()),
    }
}

fn restarts(containers: &[&Value], now: Now) -> String {
    let counts = containers.iter().map(|container| number(&container["restartCount"]));
    let count = counts.fold(0, i64::saturating_add);
    let ended = |container: &&Value| time(&container["lastState"]["terminated"]["finishedAt"]);
    match containers.iter().filter_map(ended).max() {
        Some(last) if count != 0 => format!("{count} ({} ago)", duration(now - last)),
        _ => count.to_string(),
    }
}

fn gates(pod: &Value) -> String {
    let gates = items(&pod["spec"]["readinessGates"]);
    let open = gates.iter().filter(|gate| has_condition(pod, text(&gate["conditionType"])));
    if gates.is_empty() { "<none>".into() } else { format!("{}/{}", open.count(), gates.len()) }
}
