//! The support bundle: one archive, in the layout that troubleshoot's tools read.

mod abridge;
mod archive;
mod commands;
mod files;
mod host;
mod objects;
mod pod_logs;
mod retention;
mod run;
mod store;
mod tables;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::future::join_all;
use serde_json::json;

use self::archive::Archive;
pub use self::host::process_tree;
pub use self::run::Run;
pub use self::store::{FOLDER, Store};
pub use self::tables::table_path;
use crate::cluster::Api;
use crate::observe::kubernetes::{Contents, Kubernetes};
use crate::process::Shell;
use crate::redact::Redactor;
use crate::scenario::Scenario;

/// What to put in a bundle.
pub struct Request<'a> {
    /// Where the archive goes.
    pub folder: &'a Path,
    /// The archive's name. A number is added if it is taken.
    pub name: String,
    pub summary: String,
    pub scenario: Option<&'a Scenario>,
    /// Absent for a capture on demand.
    pub run: Option<Run<'a>>,
    pub clusters: Vec<Cluster>,
    pub shell: Shell,
    pub redactor: &'a Redactor,
}

pub struct Cluster {
    pub name: String,
    pub api: Api,
    pub source: Arc<Kubernetes>,
    /// The folder of an embedded control plane's logs.
    pub logs: Option<PathBuf>,
}

/// A cluster that has been read, and the folder in the bundle where its files go.
struct Section<'a> {
    root: String,
    cluster: &'a Cluster,
    contents: &'a Contents,
}

/// A complete bundle.
pub struct Written {
    pub file: String,
    versions: String,
    /// How many entries of the manifest say that something is missing.
    pub problems: usize,
    /// The reason for each cluster that did not answer.
    pub unreachable: Vec<String>,
}

const GUIDE: &str = "
To use kubectl on it:  soakloop serve BUNDLE --write-kubeconfig FILE

In this bundle, where there is any
  findings.json        the findings, as in result.json
  difference.txt       all that differs from the baseline, reported or not
  logs/                what the phases and services printed
  history/             every change and write request of this iteration, and a passing one
  cluster-resources/   every object and event, and the logs of pods, deleted ones included
  control-plane/       the logs of an embedded cluster's components
  clusters/NAME/       the same for each further cluster
  host/                load, memory, disk, limits, kernel log, and what each process waits on
  podman/, docker/     the container engine's state and logs
  artifacts/           what the phases put in SOAKLOOP_ARTIFACTS
  collected/           the scenario's [[collect]] commands and files
  manifest.json        what could not be collected
";

/// Writes a bundle, taking first what vanishes soonest. Only a failure to write it is an error.
pub async fn write(request: Request<'_>) -> anyhow::Result<Written> {
    let Request { clusters, run, shell, .. } = &request;
    // Nothing is written before the clusters are read, which teaches the redactor every Secret that exists now.
    let reading = join_all(clusters.iter().map(|cluster| cluster.source.contents()));
    let repeat = run.as_ref().and_then(|run| run.repeat.as_ref());
    let versions = async {
        match repeat.and_then(|repeat| repeat.versions.clone()) {
            Some(known) => known,
            None => commands::versions(shell).await,
        }
    };
    let (contents, host, versions) = tokio::join!(reading, host::read(request.folder), versions);
    let roots = clusters.iter().enumerate().map(|(position, cluster)| {
        if position == 0 { String::new() } else { format!("clusters/{}/", cluster.name) }
    });
    let section = |((root, cluster), contents)| Section { root, cluster, contents };
    let sections: Vec<_> = roots.zip(clusters).zip(&contents).map(section).collect();

    let mut archive = Archive::create(request.folder, &request.name, request.redactor)?;
    archive.text("summary.txt", format!("{}{GUIDE}", request.summary))?;
    archive.text("version.yaml", "apiVersion: troubleshoot.sh/v1beta2\nkind: SupportBundle\nspec:\n  versionNumber: soakloop\n")?;
    archive.text("versions.txt", &versions)?;
    for (path, text) in host {
        match text {
            Ok(text) => archive.text(&path, &text)?,
            Err(why) => archive.problem(&path, &why),
        }
    }
    for section in &sections {
        let saved = run.as_ref().map_or(&[][..], |run| &run.pod_logs);
        pod_logs::collect(&mut archive, section, saved).await?;
    }
    commands::collect(&mut archive, shell, request.scenario).await?;
    let leftovers = repeat.map_or(&[][..], |repeat| &repeat.earlier_leftovers);
    for section in &sections {
        tables::collect(&mut archive, section).await?;
        objects::collect(&mut archive, section, leftovers).await?;
        let to = format!("{}control-plane", section.root);
        files::collect_own(&mut archive, &to, section.cluster.logs.as_slice()).await?;
    }
    if let Some(scenario) = request.scenario {
        archive.text("scenario.toml", &scenario.text)?;
    }
    let mut manifest = match run {
        Some(run) => run.collect(&mut archive).await?,
        None => json!({"iteration": null}),
    };
    manifest["clusters"] = clusters.iter().map(|cluster| cluster.name.as_str()).collect();
    let gaps = contents.iter().filter(|contents| !contents.is_live()).flat_map(|it| &it.gaps);
    let unreachable = gaps.map(|gap| format!("{}: {}", gap.source, gap.reason)).collect();
    let problems = archive.problems.len();
    Ok(Written { file: archive.finish(manifest)?, versions, problems, unreachable })
}
