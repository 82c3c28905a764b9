//! Starts one of soakloop's own hidden subcommands under a keeper: a control plane, or a proxy.

use std::path::Path;

use anyhow::anyhow;
use tokio::sync::mpsc;

use super::{Launch, Output, Role, StateDir, own_binary, spawn};

impl Output for mpsc::UnboundedSender<Vec<u8>> {
    fn write(&mut self, bytes: &[u8]) {
        let _ = self.send(bytes.to_vec());
    }
}

/// Starts `soakloop SUBCOMMAND DIR`. The result gives what follows `ready` on a line of its output.
///
/// A helper has time limits of its own, and exits with the reason when it misses one.
pub fn start_helper(
    subcommand: &str,
    dir: &Path,
    state: &StateDir,
) -> anyhow::Result<impl Future<Output = anyhow::Result<String>> + use<>> {
    let argv = [&own_binary()?, Path::new(subcommand), dir]
        .map(|word| word.to_string_lossy().into_owned());
    let (sender, mut said) = mpsc::unbounded_channel();
    let (argv, env) = (argv.into(), &Default::default());
    spawn(Launch { argv, role: Role::Cluster, folder: dir, env, state, sudo: false }, sender)?;
    Ok(async move {
        let mut text = String::new();
        while let Some(bytes) = said.recv().await {
            text.push_str(&String::from_utf8_lossy(&bytes));
            let mut whole_lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
            if let Some(rest) = whole_lines.find_map(|line| line.strip_prefix("ready")) {
                return Ok(rest.trim().to_owned());
            }
        }
        Err(anyhow!("{}", text.trim().trim_start_matches("error: ")))
    })
}
