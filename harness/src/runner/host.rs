//! Adds the host's sources to the world, once `setup` has run.

use super::{Runner, clusters};
use crate::observe::host::{self, Shell, Site};

impl Runner {
    pub(super) fn observe_host(&mut self) {
        let mut env = self.env.clone();
        let first = self.scenario.clusters.first().map(clusters::variable);
        let kubeconfig = first.and_then(|variable| env.get(&variable).cloned());
        env.extend(kubeconfig.map(|file| ("KUBECONFIG".to_owned(), file)));
        let site = Site {
            shell: Shell { folder: self.scenario.folder.clone(), env },
            state: self.state.clone(),
            run_dir: self.record.run_dir.clone(),
            redactor: self.redactor.as_of_now(),
        };
        for source in host::sources(&self.scenario.host, &site) {
            self.world.add(source);
        }
    }
}
