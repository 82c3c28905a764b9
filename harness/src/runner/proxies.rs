//! Puts a proxy between a cluster and what the scenario runs, where provocations need one.

use std::path::{Path, PathBuf};

use super::{Runner, clusters};
use crate::embedded;
use crate::provoke::proxy::Proxy;

/// A proxy's folder, in that of its cluster.
pub const PROXY: &str = "proxy";

impl Runner {
    /// Starts the proxy of a cluster whose kubeconfig is, or will be, `pinned`, if it needs one.
    pub(super) async fn start_proxy(
        &mut self,
        position: usize,
        pinned: &Path,
    ) -> anyhow::Result<()> {
        let cluster = &self.scenario.clusters[position];
        let is_needed = self.director.is_some()
            || self.scenario.provoke.iter().map(|table| &table.least).any(|provocation| {
                provocation.act.is_by_proxy()
                    && self.scenario.cluster_position(provocation.cluster.as_deref())
                        == Some(position)
            });
        if !is_needed || self.proxies.contains_key(&position) {
            return Ok(());
        }
        let dir = self.state.folder(clusters::folder(cluster).join(PROXY))?;
        let controllers = match pinned.parent().filter(|_| cluster.proxy_controllers) {
            Some(folder) => embedded::controller_kubeconfigs(folder).to_vec(),
            None => Vec::new(),
        };
        let routes = [&controllers[..], &[pinned.to_owned()]].concat();
        let proxy = Proxy::start(&dir, &routes, &self.state, &self.redactor).await?;
        controllers.iter().try_for_each(|real| proxy.stand_in_for(real).map(drop))?;
        self.proxies.insert(position, proxy);
        Ok(())
    }

    /// The kubeconfig that phases and services get for a cluster that exists.
    pub(super) async fn kubeconfig_for_commands(
        &mut self,
        position: usize,
        pinned: &Path,
    ) -> anyhow::Result<PathBuf> {
        self.start_proxy(position, pinned).await?;
        self.proxies
            .get(&position)
            .map_or(Ok(pinned.to_owned()), |proxy| proxy.stand_in_for(pinned))
    }
}
