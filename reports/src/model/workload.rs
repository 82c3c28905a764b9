//! What a pod runs for.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::json::{items, non_empty, text};

/// A workload, or a pod that has none.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Workload {
    /// Its cluster, in a run that has several.
    pub cluster: Option<String>,
    /// A kind such as `Job`, or else `pod`, `test pod` or `hook pod`.
    pub kind: String,
    /// Its namespace.
    pub namespace: String,
    /// Its name. A part that the API server generated is `*`.
    pub name: String,
    /// Whether its pods are meant to end.
    pub runs_to_completion: bool,
    /// Why no kubelet would have started it, though a simulated node did. Such a workload is also listed without this.
    pub obstacle: Option<String>,
}

impl Workload {
    /// What the user would call the thing that `pod` runs for. `job` is the pod's Job, if it has one.
    pub fn of(pod: &Value, job: Option<&Value>) -> Self {
        let own_name = |object: &Value| match non_empty(&object["metadata"]["generateName"]) {
            Some(prefix) => format!("{prefix}*"),
            None => text(&object["metadata"]["name"]).to_owned(),
        };
        let (kind, name) = match (controller(job.unwrap_or(pod)), job) {
            (Some(owner), _) if job.is_none() || owner["kind"] == "CronJob" => {
                let hash = format!("-{}", text(&pod["metadata"]["labels"]["pod-template-hash"]));
                let (kind, name) = (text(&owner["kind"]), text(&owner["name"]));
                match name.strip_suffix(&hash).filter(|_| kind == "ReplicaSet") {
                    Some(deployment) => ("Deployment", deployment.to_owned()),
                    None => (kind, name.to_owned()),
                }
            }
            (_, Some(job)) => ("Job", own_name(job)),
            (_, None) => match pod["metadata"]["annotations"]["helm.sh/hook"].as_str() {
                Some(hooks) if hooks.contains("test") => ("test pod", own_name(pod)),
                Some(_) => ("hook pod", own_name(pod)),
                None => ("pod", own_name(pod)),
            },
        };
        Self {
            kind: kind.to_owned(),
            namespace: text(&pod["metadata"]["namespace"]).to_owned(),
            name,
            runs_to_completion: matches!(
                text(&pod["spec"]["restartPolicy"]),
                "Never" | "OnFailure"
            ),
            ..Self::default()
        }
    }

    /// The name of the Job that made `pod`, if one did.
    pub fn job_of(pod: &Value) -> Option<&str> {
        controller(pod).filter(|it| it["kind"] == "Job" && it["apiVersion"] == "batch/v1")?["name"]
            .as_str()
    }
}

fn controller(object: &Value) -> Option<&Value> {
    items(&object["metadata"]["ownerReferences"]).iter().find(|it| it["controller"] == true)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_is_named_after_what_made_it() {
        let owned = |kind, name| {
            let owner = json!({"kind": kind, "name": name, "controller": true});
            let labels = json!({"pod-template-hash": "7d4b9"});
            json!({"metadata": {"name": "own", "ownerReferences": [owner], "labels": labels}})
        };
        let hook =
            |hooks| json!({"metadata": {"name": "own", "annotations": {"helm.sh/hook": hooks}}});
        let generated = json!({"metadata": {"name": "load-x2xlp", "generateName": "load-"}});
        for (pod, job, expected) in [
            (owned("ReplicaSet", "web-7d4b9"), None, "Deployment web"),
            (owned("ReplicaSet", "bare"), None, "ReplicaSet bare"),
            (owned("Job", "gone"), None, "Job gone"),
            (owned("Job", "own"), Some(owned("CronJob", "nightly")), "CronJob nightly"),
            (owned("Job", "own"), Some(owned("Database", "main")), "Job own"),
            (owned("Job", "load-x2xlp"), Some(generated.clone()), "Job load-*"),
            (hook("test-success"), None, "test pod own"),
            (hook("pre-install,pre-delete"), None, "hook pod own"),
            (generated, None, "pod load-*"),
        ] {
            let Workload { kind, name, .. } = Workload::of(&pod, job.as_ref());
            assert_eq!(format!("{kind} {name}"), expected);
        }
    }
}
