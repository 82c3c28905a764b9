//! The kinds of cluster, behind one trait. Callers ask what a cluster can do, never what it is.

mod embedded;
mod external;
mod transient;

use std::path::{Path, PathBuf};

use futures::future::BoxFuture;
use soakloop_reports::model::Workload;

pub use self::embedded::CLUSTER_ARGUMENT;
use crate::cluster::Api;
pub use crate::embedded::kubeconfig;
use crate::embedded::real::RealNode;
use crate::keeper::StateDir;
use crate::process::Shell;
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
    /// It has [`Driver::save_baseline`] and [`Driver::put_back`].
    pub can_be_put_back: bool,
    /// It has [`Driver::real_nodes`], and its pods send their requests to an API proxy if there is one.
    pub runs_pods_here: bool,
}

/// What a cluster that is started needs to know of its loop.
pub struct Start<'a> {
    pub name: &'a str,
    pub dir: &'a Path,
    /// Whether what `dir` holds from an earlier start is to be thrown away.
    pub is_fresh: bool,
    /// Where its controllers find their kubeconfigs, from `dir`.
    pub controllers_in: &'a Path,
    /// Whether its kubelets are to start a container again after a second, however often it has ended.
    pub restarts_quickly: bool,
    /// For the tools that it asks for images.
    pub shell: &'a Shell,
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

    /// Fails, with the remedy, if it could not start on this machine. Nothing has run yet.
    fn check<'a>(&'a self, _dir: &'a Path, _shell: &'a Shell) -> BoxFuture<'a, anyhow::Result<()>> {
        Box::pin(async { Ok(()) })
    }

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

    /// Waits for what it still owes to the phase that has ended, such as the volume of a claim.
    fn catch_up<'a>(&'a self, _api: &'a Api) -> BoxFuture<'a, ()> {
        Box::pin(async {})
    }

    /// The workloads that its nodes have stood in for since the last call. Absent unless they are simulated.
    fn take_simulated(&self, _dir: &Path) -> Option<anyhow::Result<Vec<Workload>>> {
        None
    }

    /// The nodes whose files and containers are on this machine.
    fn real_nodes(&self, _dir: &Path) -> Vec<RealNode> {
        Vec::new()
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

    /// Remembers what it holds now, for [`Self::put_back`].
    fn save_baseline<'a>(&self, _dir: &'a Path) -> BoxFuture<'a, anyhow::Result<()>> {
        Box::pin(async { Ok(()) })
    }

    /// Makes it hold that again. With `nodes`, so do its real nodes, which takes a restart.
    fn put_back<'a>(&self, _dir: &'a Path, _nodes: bool) -> BoxFuture<'a, anyhow::Result<()>> {
        Box::pin(async { anyhow::bail!("this cluster cannot be put back") })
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
