//! The built-in gauges of the containers on real nodes.

use std::collections::{BTreeMap, HashMap};

use soakloop_reports::model::Workload;
use soakloop_reports::model::json::{items, text};

use super::usage::usage;
use crate::cluster::{Api, ApiError};
use crate::embedded::real::RealNode;
use crate::judge::stable;
use crate::process::{Process, blocking};

pub const RESTARTS: &str = "restarts";

/// The gauges of pods that are meant to keep running, as `NAMESPACE/WORKLOAD/CONTAINER/WHAT`. The
/// pods of a workload add up.
pub async fn of_containers(
    api: &Api,
    nodes: &[RealNode],
) -> Result<BTreeMap<String, f64>, ApiError> {
    let list = api.get_object("/api/v1/pods").await?;
    let lasting = items(&list["items"]).iter().filter(|pod| {
        pod["spec"]["restartPolicy"] == "Always" && pod["metadata"]["deletionTimestamp"].is_null()
    });
    let (lasting, mut gauges) = (Vec::from_iter(lasting), BTreeMap::new());
    if lasting.is_empty() {
        return Ok(gauges);
    }
    blocking(|| {
        let running: HashMap<_, _> = nodes.iter().flat_map(RealNode::containers).collect();
        for pod in lasting {
            let Workload { namespace, name, .. } = Workload::of(pod, None);
            for status in items(&pod["status"]["containerStatuses"]) {
                let first = running.get(text(&status["containerID"])).copied();
                let mut processes = Process::descendants(first.as_slice());
                processes.extend(first.and_then(Process::info));
                let restarts = (RESTARTS, status["restartCount"].as_f64().unwrap_or_default());
                for (what, value) in usage(&processes).into_iter().chain([restarts]) {
                    let name = format!(
                        "{}/{}/{}/{what}",
                        stable(&namespace),
                        stable(&name),
                        text(&status["name"])
                    );
                    *gauges.entry(name).or_default() += value;
                }
            }
        }
    });
    Ok(gauges)
}
