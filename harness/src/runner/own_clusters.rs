//! Starts the scenario's embedded clusters.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;

use super::Runner;
use super::clusters::folder;
use super::proxies::PROXY;
use crate::scenario::Access;
use crate::{embedded, keeper};

/// The hidden subcommand that runs an embedded cluster.
pub const CLUSTER_ARGUMENT: &str = "__cluster";

impl Runner {
    pub(super) async fn start_embedded(&mut self) -> anyhow::Result<()> {
        let mut starting = Vec::new();
        let scenario = Arc::clone(&self.scenario);
        for (position, cluster) in scenario.clusters.iter().enumerate() {
            let Access::Embedded { nodes, assets } = cluster.access.clone() else { continue };
            let assets =
                tokio::task::spawn_blocking(move || embedded::provide(assets.as_deref())).await??;
            let is_new = !super::recover::has_baseline(&self.state);
            if is_new {
                // An earlier loop of a hunt, or a start that was killed, may have left one.
                let _ = std::fs::remove_dir_all(self.state.path().join(folder(cluster)));
            }
            let dir = self.state.folder(folder(cluster))?;
            if cluster.proxy_controllers {
                self.start_proxy(position, &embedded::kubeconfig(&dir)).await?;
            }
            let controllers_in =
                Path::new(if self.proxies.contains_key(&position) { PROXY } else { "" });
            if is_new {
                embedded::prepare(
                    &dir,
                    &format!("soakloop-{}", cluster.name),
                    &assets,
                    nodes,
                    controllers_in,
                )?;
            }
            // The user's own kubectl and helm come first: they are what the scenario was written for.
            let path = self
                .env
                .get("PATH")
                .cloned()
                .or_else(|| std::env::var_os("PATH"))
                .unwrap_or_default();
            let mut folders: Vec<PathBuf> = std::env::split_paths(&path).collect();
            folders.extend(
                assets
                    .tool_dirs()
                    .into_iter()
                    .filter(|tools| !std::env::split_paths(&path).any(|known| known == *tools)),
            );
            self.env.insert("PATH".into(), std::env::join_paths(folders)?);

            starting
                .push((&cluster.name, keeper::start_helper(CLUSTER_ARGUMENT, &dir, &self.state)?));
        }
        for (name, ready) in starting {
            ready.await.with_context(|| format!("the embedded cluster {name} did not start"))?;
        }
        Ok(())
    }
}
