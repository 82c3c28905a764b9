//! The kubeconfig that leads to a served bundle.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde_json::json;

use crate::cluster::kubeconfig::Names;
use crate::private_file::write_private;

/// kubectl drops comments when it edits a file, so one that the user has added to loses this mark.
const MARK: &str = "# Written by soakloop serve, which removes it when it ends.\n";

/// A written kubeconfig. Dropping it removes the file, unless that has been replaced.
pub struct Kubeconfig {
    path: PathBuf,
    text: String,
}

impl Kubeconfig {
    /// Fails if something other than an empty file or an earlier server's is at `path`.
    pub fn check(path: &Path) -> anyhow::Result<()> {
        let metadata = match std::fs::symlink_metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            other => other.with_context(|| format!("cannot write {}", path.display()))?,
        };
        let is_ours = |bytes: Vec<u8>| bytes.is_empty() || bytes.starts_with(MARK.as_bytes());
        ensure!(
            metadata.is_file() && std::fs::read(path).is_ok_and(is_ours),
            "{} exists, and `soakloop serve` did not write it; give --write-kubeconfig a new file",
            path.display()
        );
        Ok(())
    }

    /// Writes it whole, readable by its owner alone.
    pub fn write(path: &Path, url: &str) -> anyhow::Result<Self> {
        Self::check(path)?;
        let config = Names::all("bundle").document(json!({"server": url}), json!({}));
        let text = format!("{MARK}{config:#}\n");
        write_private(path, &text)?;
        Ok(Self { path: path.to_owned(), text })
    }
}

impl Drop for Kubeconfig {
    fn drop(&mut self) {
        if std::fs::read_to_string(&self.path).is_ok_and(|text| text == self.text) {
            let _ = std::fs::remove_file(&self.path);
        }
    }
}
