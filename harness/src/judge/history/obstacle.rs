//! Why one object is not ready, in the cluster's own words.

use serde_json::Value;
use soakloop_reports::model::json::{items, non_empty, text};
use soakloop_reports::model::{Id, Phase, Resource};

use super::super::blockers;
use super::super::readiness::{self, State, containers};
use super::super::signature::{stable, stable_name};
use super::IterationHistory;

/// The most characters of a message that are quoted.
const QUOTED: usize = 500;

/// The reasons for which a healthy container waits.
const STARTING: [&str; 2] = ["ContainerCreating", "PodInitializing"];

/// Healthy objects have these events too while they start, but not this often.
const USUAL_AT_FIRST: [&str; 4] =
    ["Unhealthy", "FailedMount", "FailedBinding", "ExternalProvisioning"];
const USUAL_REPEATS: u64 = 4;

/// An event that may say why its object is not ready.
pub(super) struct Warning {
    reason: String,
    message: String,
    is_fault: bool,
}

impl Warning {
    pub fn of(event: &Value) -> Option<Self> {
        let reason = text(&event["reason"]);
        let is_usual = USUAL_AT_FIRST.contains(&reason);
        let is_fault = !is_usual || event["count"].as_u64() > Some(USUAL_REPEATS);
        // A pod's own condition tells of scheduling, and unlike the event it ends when the pod is placed.
        (is_usual || (event["type"] == "Warning" && reason != "FailedScheduling")).then(|| Self {
            reason: reason.into(),
            message: quoted(text(&event["message"])),
            is_fault,
        })
    }
}

/// Something that the cluster is waiting for, followed to its root.
#[derive(Clone, Debug)]
pub struct Obstacle {
    /// Each waits for the next. Never empty.
    pub chain: Vec<Id>,
    /// What is wrong with the last of them.
    pub words: String,
    /// The same without all that varies from one iteration to the next.
    pub cause: String,
    /// Whether something is wrong, and it is not merely still under way.
    pub is_fault: bool,
    /// The root's container whose log may say more, and whether that is the log of its previous run.
    pub container: Option<(String, bool)>,
}

impl Obstacle {
    pub(super) fn new(object: &Resource, reason: &str, words: String) -> Self {
        let cause = format!("{}: {reason}", stable_title(object));
        Self { chain: vec![object.id.clone()], words, cause, is_fault: true, container: None }
    }

    /// The same, as what `object` waits for. ReplicaSets only lengthen a chain.
    pub(super) fn below(mut self, object: &Resource) -> Self {
        if !object.id.is("apps", "ReplicaSet") {
            self.chain.insert(0, object.id.clone());
        }
        self
    }

    pub fn root(&self) -> Option<&Id> {
        self.chain.last()
    }
}

impl std::fmt::Display for Obstacle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let chain: Vec<String> = self.chain.iter().map(ToString::to_string).collect();
        write!(f, "{} {}", chain.join(" -> "), self.words)
    }
}

fn stable_title(object: &Resource) -> String {
    let namespace = object.id.namespace.as_deref().map(|it| stable(it).into());
    // A hash that reads like a word would stay in the name of a ReplicaSet or its pod.
    let hash = object.field(&["metadata", "labels", "pod-template-hash"]);
    let name = non_empty(&hash)
        .and_then(|hash| object.id.name.split_once(hash))
        .map_or_else(|| stable_name(object), |(name, _)| format!("{}*", stable(name)));
    Id { namespace, name: name.into(), ..object.id.clone() }.to_string()
}

/// It is cut between words, since half a secret would escape redaction.
pub(super) fn quoted(message: &str) -> String {
    let Some((end, _)) = message.char_indices().nth(QUOTED) else {
        return message.trim().to_owned();
    };
    format!("{} …", message[..end].rsplit_once(' ').unwrap_or_default().0)
}

/// Whether it has a state to reach, and is not there.
pub(super) fn is_unready(object: &Resource) -> bool {
    let kind = (&*object.id.group, &*object.id.kind);
    if object.deleting.is_some()
        || (readiness::never_has_conditions(kind) && kind != ("", "Service"))
    {
        return false;
    }
    let body = object.value();
    let has_state =
        ["Ready", "Available", "Stalled"].iter().any(|it| readiness::find(&body, it).is_some())
            || matches!(
                kind,
                ("apps", "Deployment" | "DaemonSet" | "StatefulSet" | "ReplicaSet")
                    | ("batch", "Job")
                    | ("", "Pod" | "PersistentVolumeClaim")
            );
    lacks_address(&body) || (has_state && readiness::ready(kind, &body) != State::Reached)
}

fn lacks_address(service: &Value) -> bool {
    service["kind"] == "Service"
        && service["spec"]["type"] == "LoadBalancer"
        && items(&service["status"]["loadBalancer"]["ingress"]).is_empty()
}

impl IterationHistory {
    /// What the object's own status and events say.
    pub(super) fn obstacle_of(&self, object: &Resource) -> Obstacle {
        let body = object.value();
        let of_pod = object
            .id
            .is("", "Pod")
            .then(|| self.unscheduled(object, &body).or_else(|| container_fault(object, &body)));
        let warned = || {
            let Warning { reason, message, is_fault } = self.waits.warning_for(object)?;
            let words = format!("has the event {reason}, which says: {message}");
            Some(Obstacle { is_fault: *is_fault, ..Obstacle::new(object, reason, words) })
        };
        of_pod.flatten().or_else(warned).unwrap_or_else(|| from_status(object, &body))
    }

    fn unscheduled(&self, pod: &Resource, body: &Value) -> Option<Obstacle> {
        let condition =
            readiness::find(body, "PodScheduled").filter(|it| it["status"] == "False")?;
        let said = format!("the scheduler says: {}", quoted(text(&condition["message"])));
        for id in blockers::claims(pod) {
            let name = &id.name;
            let claim = self.live.resources.get(&id);
            let state = match claim {
                Some(claim) if self.waits.is_unready(claim) => {
                    return Some(self.obstacle_of(claim).below(pod));
                }
                Some(claim) if claim.deleting.is_none() => continue,
                Some(_) => "is being deleted",
                None if self.live.hides(&id) => continue,
                None => "does not exist",
            };
            let mut lives = self
                .by_uid
                .values()
                .filter(|life| life.latest.as_ref().is_some_and(|it| it.id == id));
            let fate = match lives.find_map(|life| life.deletion_began.as_ref()) {
                Some(made) if made.phase == Phase::Down => {
                    format!("went with the earlier install, deleted {}", made.words())
                }
                Some(made) => format!("was deleted {}", made.words()),
                None => state.to_owned(),
            };
            return Some(Obstacle::new(
                pod,
                "its claim is missing",
                format!("is unschedulable, because its claim {name} {fate}; {said}"),
            ));
        }
        Some(Obstacle::new(pod, "unschedulable", format!("is unschedulable; {said}")))
    }
}

/// `exit code 137, OOMKilled`.
pub(super) fn ending(terminated: &Value) -> Option<String> {
    let reason =
        non_empty(&terminated["reason"]).filter(|it| *it != "Error").map(|it| format!(", {it}"));
    Some(format!("exit code {}{}", terminated["exitCode"].as_i64()?, reason.unwrap_or_default()))
}

fn container_fault(pod: &Resource, body: &Value) -> Option<Obstacle> {
    containers(&body["status"]).find_map(|container| {
        let (name, state) = (text(&container["name"]), &container["state"]);
        let (reason, last) =
            (text(&state["waiting"]["reason"]), &container["lastState"]["terminated"]);
        let has_failed = state["terminated"]["exitCode"].as_i64().is_some_and(|code| code != 0);
        // Between two crashes it runs for a moment.
        let is_between_crashes =
            state["running"].is_object() && container["ready"] != true && last.is_object();
        if has_failed || is_between_crashes || reason == "CrashLoopBackOff" {
            let how = ending(if has_failed { &state["terminated"] } else { last })
                .map(|it| format!(" ({it})"))
                .unwrap_or_default();
            let what = if body["spec"]["restartPolicy"] == "Never" {
                "has failed"
            } else {
                "keeps crashing"
            };
            let obstacle = Obstacle::new(
                pod,
                &format!("container {name} crashes"),
                format!("has a container {name} that {what}{how}"),
            );
            return Some(Obstacle { container: Some((name.into(), !has_failed)), ..obstacle });
        }
        let cause = if matches!(reason, "ErrImagePull" | "ImagePullBackOff") {
            "its image cannot be pulled"
        } else {
            reason
        };
        let words = format!(
            "cannot start its container {name} ({reason}); the kubelet says: {}",
            quoted(text(&state["waiting"]["message"]))
        );
        (!reason.is_empty() && !STARTING.contains(&reason))
            .then(|| Obstacle::new(pod, cause, words))
    })
}

fn from_status(object: &Resource, body: &Value) -> Obstacle {
    let holds = |type_| readiness::find(body, type_).filter(|it| it["status"] == "True");
    if let Some(found) = ["ReplicaFailure", "Stalled", "Failed"].into_iter().find_map(holds) {
        let reason = non_empty(&found["reason"]).unwrap_or(text(&found["type"]));
        return Obstacle::new(
            object,
            reason,
            format!("has failed, and says: {}", quoted(&readiness::describe(found))),
        );
    }
    let seen = match readiness::ready((&object.id.group, &object.id.kind), body) {
        State::Pending(seen) | State::Hopeless(seen) => {
            format!("is not ready, and says: {}", quoted(&seen))
        }
        State::Reached => "has no address yet".to_owned(),
    };
    let reason = readiness::find(body, "Ready").and_then(|it| non_empty(&it["reason"]));
    Obstacle { is_fault: false, ..Obstacle::new(object, reason.unwrap_or("not ready"), seen) }
}
