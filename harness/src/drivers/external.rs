//! A cluster that someone else runs, or that `setup` creates.

use std::path::{Path, PathBuf};

use super::{Capabilities, Driver};
use crate::cluster::kubeconfig::extract;
use crate::settings::clusters::External;

impl Driver for External {
    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    fn describe(&self) -> String {
        let context = self.context.as_ref().map(|context| format!("context {context}"));
        let file = self.file.as_ref().map(|file| format!(" of {}", file.display()));
        context.unwrap_or("the current context".into()) + &file.unwrap_or_default()
    }

    /// Tools such as kind write to whichever file `KUBECONFIG` names, others to the usual one.
    fn find(&self, dir: &Path) -> anyhow::Result<String> {
        let context = self.context.as_deref();
        match &self.file {
            Some(file) => extract(Some(file), context),
            None => {
                extract(Some(&super::kubeconfig(dir)), context).or_else(|_| extract(None, context))
            }
        }
    }

    fn is_named(&self) -> bool {
        self.file.is_some() || self.context.is_some()
    }

    /// With only a context named, `setup` gets the private file, so it cannot reach another cluster.
    fn creators_kubeconfig(&self, dir: &Path) -> Option<PathBuf> {
        self.is_named().then(|| self.file.clone().unwrap_or_else(|| super::kubeconfig(dir)))
    }
}
