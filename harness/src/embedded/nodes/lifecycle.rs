//! What a pod on a simulated node does next. No I/O, no clock.

use std::time::Duration;

use serde_json::Value;

use crate::embedded::watch::is_terminating;

const START_DELAY: &str = "soakloop.dev/start-delay";
const STOP_DELAY: &str = "soakloop.dev/stop-delay";
const FAIL: &str = "soakloop.dev/fail";

/// What a pod's containers seem to be doing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    Creating,
    /// An annotation cannot be understood, for this reason.
    Misconfigured(String),
    Running,
    Crashing,
    Exited(u8),
}

/// What the node does next for a pod.
#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    /// Report this state, and look again after the time, if there is one.
    Report(State, Option<Duration>),
    Wait(Duration),
    /// Delete the pod for good, as its containers have ended.
    Remove,
    Nothing,
}

/// `age` counts from when the node first saw the pod, or first saw it terminating.
pub fn next(pod: &Value, age: Duration) -> Step {
    let phase = pod["status"]["phase"].as_str().unwrap_or("Pending");
    let ended = matches!(phase, "Succeeded" | "Failed");
    match (is_terminating(pod), ended) {
        (false, false) => run(pod, phase, age)
            .unwrap_or_else(|problem| Step::Report(State::Misconfigured(problem), None)),
        (true, false) => stop(pod, phase, age),
        (true, true) if grace(pod) > Duration::ZERO => Step::Remove,
        // Only finalizers can be holding a pod whose grace is over.
        (_, true) => Step::Nothing,
    }
}

fn run(pod: &Value, phase: &str, age: Duration) -> Result<Step, String> {
    let fails = match annotation(pod, FAIL) {
        None | Some("false") => false,
        Some("true") => true,
        Some(other) => return Err(format!("{FAIL} is {other:?}; write \"true\" or \"false\"")),
    };
    // A mistake in the stop delay is shown now, while there is a pod to show it on.
    delay(pod, STOP_DELAY)?;
    let left = delay(pod, START_DELAY)?.saturating_sub(age);
    if phase == "Pending" && !left.is_zero() {
        return Ok(Step::Report(State::Creating, Some(left)));
    }
    let state = match (runs_to_completion(pod), fails) {
        (true, _) => State::Exited(fails.into()),
        (false, true) => State::Crashing,
        (false, false) => State::Running,
    };
    Ok(Step::Report(state, None))
}

fn stop(pod: &Value, phase: &str, age: Duration) -> Step {
    // The exit codes of a process that SIGKILL and SIGTERM end.
    const KILLED: u8 = 128 + 9;
    const TERMINATED: u8 = 128 + 15;
    let wanted = delay(pod, STOP_DELAY).unwrap_or_default();
    let left = wanted.min(grace(pod)).saturating_sub(age);
    let code = match phase {
        "Running" if !left.is_zero() => return Step::Wait(left),
        "Running" if wanted > grace(pod) => KILLED,
        "Running" => 0,
        _ => TERMINATED,
    };
    Step::Report(State::Exited(code), None)
}

fn runs_to_completion(pod: &Value) -> bool {
    matches!(pod["spec"]["restartPolicy"].as_str(), Some("Never" | "OnFailure"))
}

fn grace(pod: &Value) -> Duration {
    Duration::from_secs(pod["metadata"]["deletionGracePeriodSeconds"].as_u64().unwrap_or(0))
}

fn annotation<'a>(pod: &'a Value, key: &str) -> Option<&'a str> {
    pod["metadata"]["annotations"][key].as_str()
}

fn delay(pod: &Value, key: &str) -> Result<Duration, String> {
    annotation(pod, key).map_or(Ok(Duration::ZERO), |text| {
        humantime::parse_duration(text)
            .map_err(|_| format!("{key} is {text:?}; write a duration such as \"5s\""))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(policy: &str, phase: &str, annotations: Value) -> Value {
        json!({
            "metadata": {"annotations": annotations},
            "spec": {"restartPolicy": policy},
            "status": {"phase": phase},
        })
    }

    fn deleted(mut pod: Value, grace: u64) -> Value {
        pod["metadata"]["deletionTimestamp"] = json!("2026-01-05T02:00:04Z");
        pod["metadata"]["deletionGracePeriodSeconds"] = json!(grace);
        pod
    }

    fn after(seconds: u64, pod: &Value) -> Step {
        next(pod, Duration::from_secs(seconds))
    }

    #[test]
    fn the_restart_policy_and_the_fail_annotation_decide_the_state() {
        for (policy, fail, state) in [
            ("Always", "false", State::Running),
            ("Always", "true", State::Crashing),
            ("Never", "false", State::Exited(0)),
            ("OnFailure", "false", State::Exited(0)),
            ("Never", "true", State::Exited(1)),
        ] {
            let pod = pod(policy, "Pending", json!({FAIL: fail}));
            assert_eq!(after(0, &pod), Step::Report(state, None));
        }
    }

    #[test]
    fn a_start_delay_holds_only_a_pod_that_has_not_started() {
        let slow = |phase| pod("Always", phase, json!({START_DELAY: "5s"}));
        let left = Some(Duration::from_secs(3));
        assert_eq!(after(2, &slow("Pending")), Step::Report(State::Creating, left));
        assert_eq!(after(5, &slow("Pending")), Step::Report(State::Running, None));
        assert_eq!(after(0, &slow("Running")), Step::Report(State::Running, None));
    }

    #[test]
    fn a_stop_delay_ends_with_the_grace_period() {
        let slow = |grace| deleted(pod("Always", "Running", json!({STOP_DELAY: "1m"})), grace);
        assert_eq!(after(10, &slow(30)), Step::Wait(Duration::from_secs(20)));
        assert_eq!(after(30, &slow(30)), Step::Report(State::Exited(137), None));
        assert_eq!(after(60, &slow(90)), Step::Report(State::Exited(0), None));
    }

    #[test]
    fn an_ended_pod_is_removed_once_and_only_when_deleted() {
        let ended = pod("Never", "Succeeded", json!({}));
        assert_eq!(after(0, &ended), Step::Nothing);
        assert_eq!(after(0, &deleted(ended.clone(), 30)), Step::Remove);
        assert_eq!(after(0, &deleted(ended, 0)), Step::Nothing);
    }

    #[test]
    fn a_bad_annotation_is_named_and_does_not_block_deletion() {
        for key in [START_DELAY, STOP_DELAY, FAIL] {
            let bad = pod("Always", "Pending", json!({key: "5"}));
            let step = after(0, &bad);
            assert!(
                matches!(step, Step::Report(State::Misconfigured(why), _) if why.contains(key))
            );
            assert_eq!(after(0, &deleted(bad, 30)), Step::Report(State::Exited(143), None));
        }
    }
}
