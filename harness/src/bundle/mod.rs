//! The support bundle: one archive, in the layout that troubleshoot's tools read.

mod archive;
mod host;
mod objects;
mod pod_logs;

use std::path::{Path, PathBuf};

use futures::future::join_all;
use soakloop_reports::model::Finding;
use walkdir::WalkDir;

use self::archive::Archive;
pub use self::host::process_tree;
use crate::cluster::Api;
use crate::observe::kubernetes::Kubernetes;
use crate::redact::Redactor;

/// What to put in a bundle.
pub struct Request<'a> {
    pub run_dir: &'a Path,
    /// The archive's name. A number is added if it is taken.
    pub name: String,
    pub summary: String,
    pub findings: Vec<Finding>,
    /// The folder of the phases' logs, from the run directory.
    pub logs: PathBuf,
    pub artifacts: Vec<PathBuf>,
    pub scenario: &'a str,
    /// The run's processes, from [`process_tree`].
    pub processes: String,
    pub clusters: Vec<Cluster<'a>>,
    pub redactor: &'a Redactor,
}

pub struct Cluster<'a> {
    pub name: &'a str,
    pub api: &'a Api,
    pub source: &'a Kubernetes,
}

const GUIDE: &str = "
In this bundle
  findings.json          the findings, as in result.json
  logs/                  what the phases printed
  artifacts/             what they put in SOAKLOOP_ARTIFACTS
  cluster-resources/     every object, the events and the pods' logs
  clusters/NAME/         the same for any further cluster
  manifest.json          what could not be collected
";

/// Writes a bundle, and returns its path from the run directory.
pub async fn write(request: Request<'_>) -> anyhow::Result<String> {
    // Reading comes first, because it teaches the redactor every Secret that exists now.
    let contents = join_all(request.clusters.iter().map(|cluster| cluster.source.contents())).await;
    let mut archive =
        Archive::create(&request.run_dir.join("bundles"), &request.name, request.redactor)?;
    archive.text("summary.txt", &(request.summary + GUIDE))?;
    archive.text("version.yaml", "apiVersion: troubleshoot.sh/v1beta2\nkind: SupportBundle\nspec:\n  versionNumber: soakloop\n")?;
    archive.json("findings.json", serde_json::to_value(&request.findings)?)?;
    archive.text("scenario.toml", request.scenario)?;
    archive.text("host/processes.txt", &request.processes)?;
    host::collect(&mut archive, request.run_dir).await?;
    for (position, (cluster, contents)) in request.clusters.iter().zip(&contents).enumerate() {
        let root =
            if position == 0 { String::new() } else { format!("clusters/{}/", cluster.name) };
        pod_logs::collect(&mut archive, &root, cluster.api, contents).await?;
        objects::collect(&mut archive, &root, cluster.api, contents).await?;
    }
    let logs = files(&request.run_dir.join(&request.logs), 1)
        .into_iter()
        .chain([(request.run_dir.join("setup.log"), "setup.log".into())]);
    let logs: std::collections::BTreeMap<_, _> =
        logs.filter(|(path, name)| name.ends_with(".log") && path.exists()).collect();
    for (path, name) in logs {
        archive.file(&format!("logs/{name}"), &path)?;
    }
    let artifacts: std::collections::BTreeMap<_, _> = request
        .artifacts
        .iter()
        .flat_map(|folder| files(folder, usize::MAX))
        .map(|(path, name)| (name, path))
        .collect();
    for (name, path) in artifacts {
        archive.file(&format!("artifacts/{name}"), &path)?;
    }
    Ok(format!("bundles/{}", archive.finish()?))
}

/// The regular files below a folder, each with its path from there. Links are not followed.
fn files(folder: &Path, depth: usize) -> Vec<(PathBuf, String)> {
    let entries = WalkDir::new(folder)
        .max_depth(depth)
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file());
    entries
        .filter_map(|entry| {
            Some((
                entry.path().to_owned(),
                entry.path().strip_prefix(folder).ok()?.to_string_lossy().into_owned(),
            ))
        })
        .collect()
}
