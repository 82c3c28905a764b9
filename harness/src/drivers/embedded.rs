//! A control plane that soakloop runs itself.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use futures::future::BoxFuture;
use soakloop_reports::model::text::count;

use super::{Capabilities, Driver, Start};
use crate::cluster::{Api, kubeconfig};
use crate::embedded;
use crate::keeper::{self, StateDir};
use crate::settings::clusters::Embedded;

/// The hidden subcommand that runs an embedded cluster.
pub const CLUSTER_ARGUMENT: &str = "__cluster";

impl Driver for Embedded {
    fn capabilities(&self) -> Capabilities {
        Capabilities { is_private: true, comes_and_goes: false, can_restart_api_server: true }
    }

    fn describe(&self) -> String {
        format!("embedded, {}", count(self.nodes as usize, "simulated node"))
    }

    fn find(&self, dir: &Path) -> Result<String> {
        kubeconfig::extract(Some(&embedded::kubeconfig(dir)), None)
    }

    fn creators_kubeconfig(&self, _: &Path) -> Option<PathBuf> {
        None
    }

    fn prepare<'a>(&'a self, start: Start<'a>) -> BoxFuture<'a, Result<Vec<PathBuf>>> {
        Box::pin(async move {
            let (Start { name, dir, is_fresh, controllers_in }, given) =
                (start, self.assets.clone());
            let assets =
                tokio::task::spawn_blocking(move || embedded::find_or_download(given.as_deref()))
                    .await??;
            if is_fresh {
                let _ = tokio::fs::remove_dir_all(dir).await;
                embedded::prepare(
                    dir,
                    &format!("soakloop-{name}"),
                    &assets,
                    self.nodes,
                    controllers_in,
                )?;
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

    fn controller_kubeconfigs(&self, dir: &Path) -> Vec<PathBuf> {
        embedded::controller_kubeconfigs(dir).into()
    }

    fn audit_log(&self, dir: &Path) -> Option<PathBuf> {
        Some(embedded::audit_log(dir))
    }

    fn logs(&self, dir: &Path) -> Option<PathBuf> {
        Some(embedded::logs(dir))
    }

    fn restart_api_server<'a>(&self, dir: &'a Path, api: &'a Api) -> BoxFuture<'a, Result<()>> {
        Box::pin(embedded::restart_api_server(dir, api))
    }
}
