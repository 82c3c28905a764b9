//! The kinds of cluster, behind one trait. Callers ask what a cluster can do, never what it is.

mod embedded;
mod external;
mod transient;

use std::path::{Path, PathBuf};

use futures::future::BoxFuture;

pub use self::embedded::CLUSTER_ARGUMENT;
use crate::cluster::Api;
pub use crate::embedded::kubeconfig;
use crate::keeper::StateDir;
use crate::settings::{Access, Cluster};

pub fn of(cluster: &Cluster) -> &dyn Driver {
    match &cluster.access {
        Access::Embedded(driver) => driver,
        Access::External(driver) => driver,
        Access::Transient(driver) => driver,
    }
}

/// A cluster's folder, in that of a loop.
pub fn folder(state: &StateDir, cluster: &Cluster) -> PathBuf {
    state.path().join("clusters").join(&cluster.name)
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Capabilities {
    /// Each loop has its own, which ends with it. So it is disposable, and no other run can be on it.
    pub is_private: bool,
    /// The phases create and delete it. It is a leftover if it outlasts `down`.
    pub comes_and_goes: bool,
    pub can_restart_api_server: bool,
}

/// What a cluster that is started needs to know of its loop.
pub struct Start<'a> {
    pub name: &'a str,
    pub dir: &'a Path,
    /// Whether what `dir` holds from an earlier start is to be thrown away.
    pub is_fresh: bool,
    /// Where its controllers find their kubeconfigs, from `dir`.
    pub controllers_in: &'a Path,
}

/// `dir` is always the cluster's [`folder`]. The defaults suit a cluster that someone else runs.
pub trait Driver: Sync {
    fn capabilities(&self) -> Capabilities;

    /// Its line in `check`.
    fn describe(&self) -> String;

    /// The text of a kubeconfig with only the context that leads to it now.
    fn find(&self, dir: &Path) -> anyhow::Result<String>;

    /// Whether the scenario says which cluster it means. The current context does not.
    fn is_named(&self) -> bool {
        true
    }

    /// The kubeconfig that a phase writes to when it creates the cluster, if one can.
    fn creators_kubeconfig(&self, dir: &Path) -> Option<PathBuf>;

    /// Fetches and writes what [`Self::start`] needs. Returns folders of tools for commands' `PATH`.
    fn prepare<'a>(&'a self, _start: Start<'a>) -> BoxFuture<'a, anyhow::Result<Vec<PathBuf>>> {
        Box::pin(async { Ok(Vec::new()) })
    }

    /// Returns when it is ready. Its processes run under keepers of the role `Cluster`, which is
    /// how any later command stops it, with no scenario at hand.
    fn start<'a>(&self, _dir: &'a Path, _state: &'a StateDir) -> BoxFuture<'a, anyhow::Result<()>> {
        Box::pin(async { Ok(()) })
    }

    /// Fails if a part of what [`Self::start`] started has ended.
    fn check_running(&self, _dir: &Path) -> anyhow::Result<()> {
        Ok(())
    }

    /// The kubeconfigs of its own controllers, for a proxy to stand in for.
    fn controller_kubeconfigs(&self, _dir: &Path) -> Vec<PathBuf> {
        Vec::new()
    }

    fn audit_log(&self, _dir: &Path) -> Option<PathBuf> {
        None
    }

    /// The folder with its components' logs.
    fn logs(&self, _dir: &Path) -> Option<PathBuf> {
        None
    }

    /// Kills the API server, and returns when another is ready.
    fn restart_api_server<'a>(
        &self,
        _dir: &'a Path,
        _api: &'a Api,
    ) -> BoxFuture<'a, anyhow::Result<()>> {
        Box::pin(async { anyhow::bail!("this cluster cannot restart its API server") })
    }
}
