//! The status that a kubelet would write for a pod in a given state. It is a patch, in which null
//! removes a field, and k8s-openapi's types cannot say that.

use serde_json::{Value, json};
use soakloop_reports::model::json::{condition, items, text};

use super::ADDRESS;
use super::lifecycle::State;

/// The patch that brings the pod's status to `state`, unless it is there already. Times that the
/// status has are kept, so that the same state always gives the same status.
pub fn patch(pod: &Value, state: &State, ip: &str, now: &str) -> Option<Value> {
    let old = &pod["status"];
    let started = !matches!(state, State::Creating | State::Misconfigured(_));
    let phase = match state {
        State::Exited(0) => "Succeeded",
        State::Exited(_) => "Failed",
        State::Creating | State::Misconfigured(_) if old["phase"] != "Running" => "Pending",
        State::Creating | State::Misconfigured(_) | State::Running | State::Crashing => "Running",
    };
    let main = items(&pod["spec"]["containers"]).iter();
    let main = main.map(|spec| container(spec, &old["containerStatuses"], state, now));
    let init = items(&pod["spec"]["initContainers"]).iter().map(|spec| {
        let is_sidecar = spec["restartPolicy"] == "Always";
        let state = if started && !is_sidecar { &State::Exited(0) } else { state };
        container(spec, &old["initContainerStatuses"], state, now)
    });
    let new = json!({
        "phase": phase,
        "hostIP": ADDRESS,
        "hostIPs": [{"ip": ADDRESS}],
        "podIP": ip,
        "podIPs": [{"ip": ip}],
        "startTime": old["startTime"].as_str().unwrap_or(now),
        "conditions": conditions(pod, state, started, now),
        "containerStatuses": main.collect::<Vec<_>>(),
        "initContainerStatuses": init.collect::<Vec<_>>(),
    });
    (!is_reported(&new, old)).then_some(new)
}

fn is_reported(new: &Value, old: &Value) -> bool {
    let same_condition = |it: &Value| condition(old, text(&it["type"]))["status"] == it["status"];
    let containers = |status: &Value| -> Vec<_> {
        let all = ["containerStatuses", "initContainerStatuses"].map(|list| items(&status[list]));
        all.into_iter().flatten().map(|it| [it["image"].clone(), it["state"].clone()]).collect()
    };
    new["phase"] == old["phase"]
        && items(&new["conditions"]).iter().all(same_condition)
        && containers(new) == containers(old)
}

fn conditions(pod: &Value, state: &State, started: bool, now: &str) -> [Value; 5] {
    let status = &pod["status"];
    let running = *state == State::Running;
    let ended = matches!(state, State::Exited(_));
    let gates_open = items(&pod["spec"]["readinessGates"])
        .iter()
        .all(|gate| condition(status, text(&gate["conditionType"]))["status"] == "True");
    let reason = match state {
        State::Running => "ReadinessGatesNotReady",
        State::Exited(0) => "PodCompleted",
        State::Exited(_) => "PodFailed",
        State::Creating | State::Misconfigured(_) | State::Crashing => "ContainersNotReady",
    };
    [
        ("PodScheduled", true),
        ("PodReadyToStartContainers", started && !ended),
        ("Initialized", started || pod["spec"]["initContainers"].is_null()),
        ("ContainersReady", running),
        ("Ready", running && gates_open),
    ]
    .map(|(type_, holds)| {
        let value = if holds { "True" } else { "False" };
        let old = condition(status, type_);
        let since = old["lastTransitionTime"].as_str().filter(|_| old["status"] == value);
        json!({
            "type": type_,
            "status": value,
            "reason": (!holds).then_some(reason),
            "lastTransitionTime": since.unwrap_or(now),
        })
    })
}

fn container(spec: &Value, statuses: &Value, state: &State, now: &str) -> Value {
    let old = items(statuses).iter().find(|it| it["name"] == spec["name"]).unwrap_or(&Value::Null);
    let time = |key: &str| {
        let kept = |state: &str| old["state"][state][key].as_str();
        kept("running").or(kept("terminated")).unwrap_or(now)
    };
    let waiting =
        |reason, message: &str| json!({"waiting": {"reason": reason, "message": message}});
    let detail = match state {
        State::Creating => waiting("ContainerCreating", "an annotation delays the start"),
        State::Misconfigured(problem) => waiting("CreateContainerConfigError", problem),
        State::Crashing => waiting("CrashLoopBackOff", "an annotation makes it fail"),
        State::Running => json!({"running": {"startedAt": time("startedAt")}}),
        State::Exited(code) => json!({"terminated": {
            "exitCode": code,
            "reason": if *code == 0 { "Completed" } else { "Error" },
            "startedAt": time("startedAt"),
            "finishedAt": time("finishedAt"),
        }}),
    };
    json!({
        "name": spec["name"],
        "image": spec["image"],
        "imageID": "",
        "ready": *state == State::Running,
        "started": *state == State::Running,
        "restartCount": old["restartCount"].as_u64().unwrap_or(0).max((*state == State::Crashing).into()),
        "state": detail,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reported(state: &State, mut pod: Value) -> Value {
        pod["status"] = patch(&pod, state, "127.128.0.1", "earlier").unwrap();
        pod
    }

    fn pod() -> Value {
        json!({"spec": {
            "initContainers": [{"name": "migrate"}, {"name": "proxy", "restartPolicy": "Always"}],
            "containers": [{"name": "web", "image": "web:1"}],
        }})
    }

    #[test]
    fn a_state_is_reported_once() {
        for state in [State::Creating, State::Running, State::Crashing, State::Exited(1)] {
            assert_eq!(patch(&reported(&state, pod()), &state, "127.128.0.1", "later"), None);
        }
    }

    #[test]
    fn init_containers_complete_and_sidecars_run() {
        let pod = reported(&State::Running, pod());
        let init = &pod["status"]["initContainerStatuses"];
        assert_eq!(init[0]["state"]["terminated"]["exitCode"], 0);
        assert_eq!(init[1]["state"]["running"]["startedAt"], "earlier");
        assert_eq!(condition(&pod["status"], "Ready")["status"], "True");
    }

    #[test]
    fn a_readiness_gate_holds_the_pod_back_until_it_opens() {
        let mut gated = pod();
        gated["spec"]["readinessGates"] = json!([{"conditionType": "example.com/routed"}]);
        let mut gated = reported(&State::Running, gated);
        assert_eq!(condition(&gated["status"], "Ready")["status"], "False");
        let open = json!({"type": "example.com/routed", "status": "True"});
        gated["status"]["conditions"].as_array_mut().unwrap().push(open);
        let gated = reported(&State::Running, gated);
        assert_eq!(condition(&gated["status"], "Ready")["status"], "True");
    }
}
