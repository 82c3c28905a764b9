//! Connects to a cluster that exists, and begins to observe it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use serde_json::Value;

use crate::cluster::in_use::{self, Claimant, InUse};
use crate::cluster::kubeconfig::{self, Connection};
use crate::cluster::safety;
use crate::drivers::{self, Capabilities};
use crate::journal::Journal;
use crate::keeper::ClusterRecord;
use crate::observe::Feed;
use crate::observe::kubernetes::Kubernetes;
use crate::process::Process;
use crate::record::Recorder;
use crate::redact::Redactor;
use crate::settings;

/// A cluster that is being observed.
pub struct Attached {
    pub record: ClusterRecord,
    pub connection: Connection,
    pub source: Arc<Kubernetes>,
    /// The folder with its components' logs.
    pub logs: Option<PathBuf>,
    /// Why a freeze may not lock it, if it may not.
    pub no_lock: Option<&'static str>,
    pub in_use: Option<InUse>,
}

/// What it takes to begin observing a cluster.
pub struct Attacher {
    pub feed: Feed,
    pub redactor: Redactor,
    pub recorder: Recorder,
    pub journal: Journal,
    pub claimant: Claimant,
}

impl Attacher {
    pub async fn attach(&self, spec: &settings::Cluster, dir: &Path) -> anyhow::Result<Attached> {
        let (driver, pinned) = (drivers::of(spec), drivers::kubeconfig(dir));
        let connection = answering(&pinned).await?;
        connection.credentials.iter().for_each(|secret| self.redactor.learn(secret.as_bytes()));
        let Capabilities { is_private, comes_and_goes, .. } = driver.capabilities();
        let disposable = is_private || safety::is_disposable(&connection).await;
        if !disposable && !driver.is_named() {
            bail!(
                "the current context, {}, is not disposable and was not named",
                connection.context
            );
        }
        let no_lock = match spec.lock {
            Some(false) => Some("the scenario says `lock = false`"),
            None if !disposable => {
                Some("it is not a disposable cluster, and the scenario does not say `lock = true`")
            }
            _ => None,
        };
        let mut in_use = None;
        if !is_private && !comes_and_goes {
            let journal = self.journal.clone();
            let lost = move |why: String| journal.cannot_write(&why);
            match in_use::take(&connection.api, &self.claimant, lost).await? {
                Ok(lease) => in_use = Some(lease),
                Err(error) => self.journal.note(format!(
                    "cannot mark {} as in use, so a second run there would not be refused: {error}",
                    connection.context
                )),
            }
        }
        if let Some(log) = driver.audit_log(dir).or_else(|| spec.audit_log.clone())
            && let Err(error) = self.recorder.follow_audit_log(&spec.name, &log)
        {
            self.journal.note(format!(
                "cannot read the audit log {} ({error}), so writers come from managedFields",
                log.display()
            ));
        }
        if driver.capabilities().runs_pods_here {
            self.recorder.name_workloads(&spec.name);
        }
        let source = Kubernetes::follow(
            &spec.name,
            connection.api.clone(),
            spec.namespaces.clone(),
            self.redactor.clone(),
            self.feed.clone(),
        );
        let record = ClusterRecord {
            name: spec.name.clone(),
            kubeconfig: pinned,
            is_private,
            comes_and_goes,
            locked: false,
            was_locked: false,
        };
        Ok(Attached { record, connection, source, logs: driver.logs(dir), no_lock, in_use })
    }
}

/// A connection to an API server that has just answered.
pub async fn answering(pinned: &Path) -> anyhow::Result<Connection> {
    let connection = kubeconfig::connect(pinned).await?;
    connection
        .api
        .get::<Value>("/api")
        .await
        .with_context(|| format!("context {} at {}", connection.context, connection.server))?;
    Ok(connection)
}

/// This process, as the Lease that marks a cluster as in use names it.
pub fn claimant(run: &str, dir: &Path) -> Claimant {
    let place =
        format!("{}:{}", rustix::system::uname().nodename().to_string_lossy(), dir.display());
    Claimant {
        run: run.to_owned(),
        place,
        process: Process::own_name(),
        is_dead: Process::has_ended,
    }
}
