//! One of the scenario's clusters in one loop: its driver, and its observation while it exists.

mod attacher;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use anyhow::Context;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};
use soakloop_reports::model::{Gap, Id, Resource, Snapshot};

pub use self::attacher::{Attached, Attacher, answering, claimant};
use crate::cluster::stand_in;
use crate::cluster::{Api, ApiError, kubeconfig};
use crate::drivers::{self, Driver};
use crate::keeper::StateDir;
use crate::observe::{Look, Source, Update};
use crate::private_file::write_private;
use crate::process::Shell;
use crate::settings;

/// How often to look for a cluster that comes and goes.
const POLL: Duration = Duration::from_millis(250);

/// client-go's informers back off for up to a minute when their watch is refused, and again when
/// the new server finds its version too old.
const BACK_OFF: Duration = Duration::from_secs(120);

pub struct Cluster {
    pub spec: settings::Cluster,
    pub dir: PathBuf,
    attacher: Arc<Attacher>,
    attached: Mutex<Option<Arc<Attached>>>,
    /// The kubeconfig that the latest check found. Its lock keeps two checks from overlapping.
    checked: tokio::sync::Mutex<String>,
    /// When its API server last came back.
    restarted: Mutex<Option<Instant>>,
}

impl Cluster {
    pub fn new(spec: &settings::Cluster, state: &StateDir, attacher: &Arc<Attacher>) -> Self {
        let (dir, attacher) = (drivers::folder(state, spec), Arc::clone(attacher));
        Self {
            spec: spec.clone(),
            dir,
            attacher,
            attached: None.into(),
            checked: Default::default(),
            restarted: None.into(),
        }
    }

    pub fn driver(&self) -> &dyn Driver {
        drivers::of(&self.spec)
    }

    pub fn comes_and_goes(&self) -> bool {
        self.driver().capabilities().comes_and_goes
    }

    /// The variable that names its kubeconfig.
    pub fn variable(&self) -> String {
        format!("SOAKLOOP_KUBECONFIG_{}", self.spec.name.to_ascii_uppercase().replace('-', "_"))
    }

    /// Points `KUBECONFIG` at the file that its own variable names.
    pub fn make_current(&self, shell: &mut Shell) {
        if let Some(own) = shell.env.get(&self.variable()).cloned() {
            kubeconfig::make_current(shell, own);
        }
    }

    /// If its variable leads through an API proxy, gives the service a token of its own there.
    pub fn identify(&self, service: &str, shell: &mut Shell) -> anyhow::Result<()> {
        let proxy = self.dir.join(stand_in::PROXY);
        if let Some(file) =
            shell.env.get_mut(&self.variable()).filter(|it| Path::new(it).starts_with(&proxy))
        {
            *file = stand_in::for_service(file.as_ref(), service)?.into();
        }
        Ok(())
    }

    pub fn attached(&self) -> Option<Arc<Attached>> {
        self.attached.lock().clone()
    }

    /// Begins to observe it, through the kubeconfig that is pinned in its folder.
    pub async fn attach(&self) -> anyhow::Result<Arc<Attached>> {
        let attached = self.attacher.attach(&self.spec, &self.dir).await?;
        Ok(self.attached.lock().insert(Arc::new(attached)).clone())
    }

    pub async fn api(&self) -> anyhow::Result<Api> {
        if self.comes_and_goes() {
            self.check().await?;
        }
        let api = self.attached().map(|attached| attached.connection.api.clone());
        api.with_context(|| format!("the cluster {} does not exist yet", self.spec.name))
    }

    pub async fn restart_api_server(&self) -> anyhow::Result<()> {
        self.driver().restart_api_server(&self.dir, &self.api().await?).await?;
        *self.restarted.lock() = Some(Instant::now());
        Ok(())
    }

    /// How much longer its controllers may stay away because of such a restart.
    pub fn back_off_left(&self) -> Duration {
        self.restarted.lock().map_or(Duration::ZERO, |at| BACK_OFF.saturating_sub(at.elapsed()))
    }

    /// Attaches it whenever it comes, until it is dropped.
    pub async fn keep_checking(cluster: Weak<Self>) {
        while let Some(cluster) = cluster.upgrade() {
            let _ = cluster.check().await;
            drop(cluster);
            tokio::time::sleep(POLL).await;
        }
    }

    /// Finds out whether it exists now. An error means that this cannot be told.
    pub async fn check(&self) -> anyhow::Result<()> {
        let mut checked = self.checked.lock().await;
        if self.is_kubeconfig_removed()? {
            self.detach();
            return Ok(());
        }
        let found = self.driver().find(&self.dir).ok();
        if found.as_ref() != Some(&checked) {
            if self.is_still_where_it_was(found.as_deref()).await? {
                return Ok(());
            }
            self.detach();
            let Some(found) = found else { return Ok(()) };
            write_private(&drivers::kubeconfig(&self.dir), &found)?;
            *checked = found;
        }
        let answer = match self.attached() {
            Some(known) => {
                known.connection.api.get::<Value>("/api").await.map(drop).map_err(Into::into)
            }
            None => self.attach().await.map(drop),
        };
        // A kubeconfig may outlast its cluster. Silence, though, proves nothing.
        answer.or_else(|error| {
            let is_gone = error.downcast_ref().is_some_and(ApiError::is_nobody_there);
            is_gone.then(|| self.detach()).ok_or(error)
        })
    }

    /// Removing that file is how a scenario says that the cluster has gone.
    fn is_kubeconfig_removed(&self) -> anyhow::Result<bool> {
        let Some(file) = self.driver().creators_kubeconfig(&self.dir) else { return Ok(false) };
        match std::fs::read(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(true),
            read => read.map(|_| false).with_context(|| format!("cannot read {}", file.display())),
        }
    }

    /// Whether the attached server answers, while the kubeconfig has come to lead to none that does.
    async fn is_still_where_it_was(&self, found: Option<&str>) -> anyhow::Result<bool> {
        let Some(old) = self.attached() else { return Ok(false) };
        if let Some(found) = found {
            let trial = self.dir.join("kubeconfig.trial");
            write_private(&trial, found)?;
            if answering(&trial).await.is_ok() {
                return Ok(false);
            }
        }
        let answer = old.connection.api.get::<Value>("/api").await;
        Ok(answer.err().is_none_or(|error| error.code().is_some()))
    }

    fn detach(&self) {
        if self.attached.lock().take().is_some() {
            let (source, reason) = (self.spec.name.as_str().into(), "the cluster has gone".into());
            self.attacher.feed.announce(Update::Gap { source, kind: None, reason });
        }
    }
}

/// A cluster that comes and goes is itself a resource, and so a leftover if it stays.
impl Source for Cluster {
    fn describe(&self) -> String {
        format!("cluster {} while it exists", self.spec.name)
    }

    fn look(&self, look: Look) -> BoxFuture<'_, Snapshot> {
        Box::pin(async move {
            let (mut snapshot, name) = (Snapshot::default(), &self.spec.name);
            if look == Look::Confirmed
                && let Err(error) = self.check().await
            {
                snapshot.gaps.push(Gap::whole(name, format!("{error:#}")));
            } else if self.attached().is_some() {
                let id = Id::new(name, "", "Cluster", None, name);
                snapshot.insert(Arc::new(Resource::plain(
                    id,
                    &json!({"summary": "its API server answers"}),
                )));
            }
            snapshot
        })
    }
}
