//! Adds the host's sources to the world, once `setup` has run.

use super::{Runner, clusters};
use crate::observe::host::{self, Site};
use crate::process::Shell;

impl Runner {
    /// How commands that only look are run: where the phases run, with their environment.
    pub(super) fn shell(&self) -> Shell {
        let mut env = self.env.clone();
        for (spec, cluster) in self.scenario.clusters.iter().zip(&self.clusters) {
            // What only looks bypasses the API proxy.
            env.extend(
                cluster
                    .as_ref()
                    .map(|it| (clusters::variable(spec), it.record.kubeconfig.clone().into())),
            );
        }
        let first = self.scenario.clusters.first().map(clusters::variable);
        let kubeconfig = first.and_then(|variable| env.get(&variable).cloned());
        env.extend(kubeconfig.map(|file| ("KUBECONFIG".to_owned(), file)));
        Shell { folder: self.scenario.folder.clone(), env }
    }

    pub(super) fn observe_host(&mut self) {
        let keepers = self.state.keepers(|_| true);
        self.check_saved(keepers.into_iter().try_for_each(|keeper| self.state.excuse(keeper)));
        self.add_host_sources();
    }

    pub(super) fn add_host_sources(&mut self) {
        let site = Site {
            shell: self.shell(),
            state: self.state.clone(),
            run_dir: self.record.run_dir.clone(),
            redactor: self.redactor.as_of_now(),
        };
        for source in host::sources(&self.scenario.host, &site) {
            self.world.add(source);
        }
    }
}
