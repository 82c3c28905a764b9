//! Tells the run which workloads the simulated nodes have stood in for.
//!
//! Each is a small file in the cluster's folder until the run takes it. It is there before the
//! pod's status is written, so no phase that waits for a pod can end ahead of it.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;
use soakloop_reports::model::Workload;
use soakloop_reports::model::json::text;

use super::obstacles;
use crate::cluster::{Api, escape};
use crate::private_file::write_private;
use crate::process::blocking;

/// The start of the name of the pod with which a new cluster is tried.
pub const PROBE: &str = "soakloop-probe-";

fn folder(dir: &Path) -> PathBuf {
    dir.join("simulated")
}

/// Records the workload of a pending pod and, if it `is_starting`, what would stop a kubelet.
pub async fn record(api: &Api, dir: &Path, pod: &Value, is_starting: bool) {
    if pod["metadata"]["generateName"] == PROBE {
        return;
    }
    let obstacle = if is_starting { obstacles::find(api, pod).await } else { None };
    let plain = Workload::of(pod, job_of(api, pod).await.as_ref());
    let blocked = obstacle.map(|why| Workload { obstacle: Some(why), ..plain.clone() });
    for workload in blocked.into_iter().chain([plain]) {
        if let Err(error) = blocking(|| save(&folder(dir), &workload)) {
            tracing::warn!("a simulated node could not record a workload: {error:#}");
        }
    }
}

fn save(folder: &Path, workload: &Workload) -> Result<()> {
    let mut hasher = DefaultHasher::new();
    workload.hash(&mut hasher);
    fs::create_dir_all(folder)?;
    let path = folder.join(format!("{:016x}.json", hasher.finish()));
    write_private(&path, &serde_json::to_string(workload)?)
}

/// The workloads that the nodes of the cluster in `dir` have had since the last call.
pub fn take_simulated(dir: &Path) -> Result<Vec<Workload>> {
    let folder = folder(dir);
    let take = || {
        let entries = match fs::read_dir(&folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?.collect::<Result<Vec<_>, _>>()?,
        };
        let mut taken = Vec::new();
        // A file has another name while it is being written.
        for path in entries.iter().map(fs::DirEntry::path) {
            if path.extension().is_some_and(|extension| extension == "json") {
                let bytes = fs::read(&path)?;
                fs::remove_file(&path)?;
                taken.push(serde_json::from_slice(&bytes)?);
            }
        }
        anyhow::Ok(taken)
    };
    take().with_context(|| format!("cannot read {}", folder.display()))
}

async fn job_of(api: &Api, pod: &Value) -> Option<Value> {
    let (namespace, name) = (text(&pod["metadata"]["namespace"]), escape(Workload::job_of(pod)?));
    api.get_object(&format!("/apis/batch/v1/namespaces/{namespace}/jobs/{name}")).await.ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workload_is_taken_once_however_many_pods_it_had() {
        let (dir, workload) = (tempfile::tempdir().unwrap(), Workload::default());
        assert_eq!(take_simulated(dir.path()).unwrap(), []);
        (0..3).for_each(|_| save(&folder(dir.path()), &workload).unwrap());
        assert_eq!(take_simulated(dir.path()).unwrap(), [workload]);
        assert_eq!(take_simulated(dir.path()).unwrap(), []);
    }
}
