//! A cluster that the phases create and delete within an iteration.

use std::path::{Path, PathBuf};

use super::{Capabilities, Driver};
use crate::cluster::kubeconfig;
use crate::settings::clusters::{External, Transient};

impl Driver for Transient {
    fn capabilities(&self) -> Capabilities {
        Capabilities { comes_and_goes: true, ..Capabilities::default() }
    }

    fn describe(&self) -> String {
        External { file: Some(self.file.clone()), context: self.context.clone() }.describe()
    }

    fn find(&self, _: &Path) -> anyhow::Result<String> {
        kubeconfig::extract(Some(&self.file), self.context.as_deref())
    }

    fn creators_kubeconfig(&self, _: &Path) -> Option<PathBuf> {
        Some(self.file.clone())
    }
}
