//! A control plane that soakloop runs itself.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use futures::future::BoxFuture;
use soakloop_reports::model::Workload;
use soakloop_reports::model::text::count;

use super::{Capabilities, Driver, Start};
use crate::cluster::{Api, kubeconfig};
use crate::embedded::real::{self, RealNode};
use crate::embedded::{self, Order, images};
use crate::keeper::{self, StateDir};
use crate::process::{Shell, blocking, control_groups, remove_tree};
use crate::settings::embedded::Embedded;

/// The hidden subcommand that runs an embedded cluster.
pub const CLUSTER_ARGUMENT: &str = "__cluster";

impl Driver for Embedded {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            is_private: true,
            comes_and_goes: false,
            can_restart_api_server: true,
            can_be_put_back: true,
            runs_pods_here: self.real.is_some(),
        }
    }

    fn describe(&self) -> String {
        let node = if self.real.is_some() { "real node" } else { "simulated node" };
        format!("embedded, {}", count(self.nodes as usize, node))
    }

    fn find(&self, dir: &Path) -> Result<String> {
        kubeconfig::extract(Some(&embedded::kubeconfig(dir)), None)
    }

    fn creators_kubeconfig(&self, _: &Path) -> Option<PathBuf> {
        None
    }

    fn check<'a>(&'a self, dir: &'a Path, shell: &'a Shell) -> BoxFuture<'a, Result<()>> {
        Box::pin(async {
            let Some(pods) = &self.real else { return Ok(()) };
            blocking(real::system::check)?;
            images::prepare(dir, &pods.images, shell).await
        })
    }

    fn prepare<'a>(&'a self, start: Start<'a>) -> BoxFuture<'a, Result<Vec<PathBuf>>> {
        Box::pin(async move {
            let Start { name, dir, is_fresh, controllers_in, shell, restarts_quickly } = start;
            let (cluster, mut own) = (self.clone(), self.clone());
            // Earlier kubelets lack the setting, and those in a folder of the user's may be any.
            let can = self.kubernetes >= "1.32" && self.assets.is_none();
            own.real.iter_mut().for_each(|pods| pods.restarts_quickly = restarts_quickly && can);
            let assets =
                tokio::task::spawn_blocking(move || embedded::find_or_download(&cluster)).await??;
            if is_fresh {
                control_groups::remove(dir).and_then(|()| remove_tree(dir))?;
                let context = format!("soakloop-{name}");
                let authority = embedded::prepare(dir, &context, &assets, &own, controllers_in)?;
                if let Some(pods) = &self.real {
                    real::credentials::create(dir, &authority, self.nodes)?;
                    images::prepare(dir, &pods.images, shell).await?;
                }
            }
            Ok(assets.tool_dirs())
        })
    }

    fn start<'a>(&self, dir: &'a Path, state: &'a StateDir) -> BoxFuture<'a, Result<()>> {
        Box::pin(async {
            let (ready, name) = (
                keeper::start_helper(CLUSTER_ARGUMENT, dir, state)?,
                dir.file_name().unwrap_or_default(),
            );
            ready
                .await
                .map(drop)
                .with_context(|| format!("the embedded cluster {} did not start", name.display()))
        })
    }

    fn check_running(&self, dir: &Path) -> Result<()> {
        let name = dir.file_name().unwrap_or_default().display();
        embedded::check_running(dir).with_context(|| format!("the embedded cluster {name} is down"))
    }

    fn catch_up<'a>(&'a self, api: &'a Api) -> BoxFuture<'a, ()> {
        Box::pin(embedded::claims_bound(api, self.real.is_some()))
    }

    fn take_simulated(&self, dir: &Path) -> Option<Result<Vec<Workload>>> {
        self.real.is_none().then(|| embedded::take_simulated(dir))
    }

    fn real_nodes(&self, dir: &Path) -> Vec<RealNode> {
        self.real.iter().flat_map(|_| real::nodes(dir, self.nodes)).collect()
    }

    fn controller_kubeconfigs(&self, dir: &Path) -> Vec<PathBuf> {
        embedded::controller_kubeconfigs(dir).into()
    }

    fn audit_log(&self, dir: &Path) -> Option<PathBuf> {
        Some(embedded::audit_log(dir))
    }

    fn logs(&self, dir: &Path) -> Option<PathBuf> {
        Some(embedded::logs(dir))
    }

    fn save_baseline<'a>(&self, dir: &'a Path) -> BoxFuture<'a, Result<()>> {
        Box::pin(embedded::give(dir, Order::SaveBaseline))
    }

    fn put_back<'a>(&self, dir: &'a Path, nodes: bool) -> BoxFuture<'a, Result<()>> {
        Box::pin(embedded::give(dir, Order::PutBack { nodes }))
    }

    fn restart_api_server<'a>(&self, dir: &'a Path, api: &'a Api) -> BoxFuture<'a, Result<()>> {
        Box::pin(embedded::restart_api_server(dir, api))
    }
}
