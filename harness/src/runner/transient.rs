//! A cluster that comes and goes within an iteration. It is recorded while it lives, and is a
//! leftover if it is still there at the end.

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};
use soakloop_reports::model::{Gap, Id, Resource, Snapshot};

use super::clusters::{Attacher, Cluster};
use crate::cluster::kubeconfig;
use crate::observe::{Look, News, Source};
use crate::private_file::write_private;
use crate::scenario::{self, Access};

const POLL: Duration = Duration::from_millis(250);

pub struct Transient {
    spec: scenario::Cluster,
    pinned: PathBuf,
    attacher: Attacher,
    current: Mutex<Option<Arc<Cluster>>>,
    /// The pinned kubeconfig of the current cluster. Its lock keeps two checks from overlapping.
    checking: tokio::sync::Mutex<String>,
}

impl Transient {
    /// Starts to look out for the cluster, until the result is dropped.
    pub fn watch(spec: scenario::Cluster, pinned: PathBuf, attacher: Attacher) -> Arc<Self> {
        let transient = Arc::new(Self {
            spec,
            pinned,
            attacher,
            current: Mutex::default(),
            checking: Default::default(),
        });
        tokio::spawn(poll(Arc::downgrade(&transient)));
        transient
    }

    pub fn name(&self) -> &str {
        &self.spec.name
    }

    pub fn current(&self) -> Option<Arc<Cluster>> {
        self.current.lock().clone()
    }

    /// Finds out whether it exists now. An error means that this cannot be told.
    pub async fn check(&self) -> Result<Option<Arc<Cluster>>, String> {
        let Access::Kubeconfig { file, context } = &self.spec.access else { return Ok(None) };
        let mut known = self.checking.lock().await;
        let Ok(pinned) = kubeconfig::extract(file.as_deref(), context.as_deref()) else {
            self.set(None);
            return Ok(None);
        };
        if pinned != *known {
            self.set(None);
            write_private(&self.pinned, &pinned).map_err(|error| format!("{error:#}"))?;
            *known = pinned;
        }
        let answered = match self.current() {
            Some(cluster) => cluster
                .connection
                .api
                .get::<Value>("/api")
                .await
                .map(|_| cluster)
                .map_err(|error| error.to_string()),
            None => self
                .attacher
                .attach(&self.spec, &self.pinned)
                .await
                .map_err(|error| format!("{error:#}")),
        };
        match answered {
            Ok(cluster) => self.set(Some(cluster)),
            // A kubeconfig may outlast its cluster. Silence, though, proves nothing.
            Err(why) if why.contains("Connection refused") || why.contains("not known") => {
                self.set(None)
            }
            Err(why) => return Err(why),
        }
        Ok(self.current())
    }

    fn set(&self, cluster: Option<Arc<Cluster>>) {
        let has_gone = cluster.is_none();
        let before = std::mem::replace(&mut *self.current.lock(), cluster);
        if has_gone && before.is_some() {
            self.attacher.feed.announce(News::Gap {
                source: self.name().into(),
                kind: None,
                reason: "the cluster has gone".into(),
            });
        }
    }
}

async fn poll(transient: Weak<Transient>) {
    while let Some(transient) = transient.upgrade() {
        let _ = transient.check().await;
        drop(transient);
        tokio::time::sleep(POLL).await;
    }
}

impl Source for Transient {
    fn describe(&self) -> String {
        format!("cluster {} while it exists", self.name())
    }

    fn look(&self, look: Look) -> BoxFuture<'_, Snapshot> {
        async move {
            let mut snapshot = Snapshot::default();
            match if look == Look::Confirmed { self.check().await } else { Ok(self.current()) } {
                Ok(None) => {}
                Ok(Some(_)) => {
                    let id = Id::new(self.name(), "", "Cluster", None, self.name());
                    snapshot.insert(Arc::new(Resource::plain(
                        id,
                        &json!({"summary": "its API server answers"}),
                    )));
                }
                Err(why) => snapshot.gaps.push(Gap::whole(self.name(), why)),
            }
            snapshot
        }
        .boxed()
    }
}
