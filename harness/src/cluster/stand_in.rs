//! The kubeconfigs that lead through an API proxy. The end of a token says whose it is.

use std::path::{Path, PathBuf};

use crate::private_file::write_private;

/// A proxy's folder, in that of its cluster.
pub const PROXY: &str = "proxy";

/// Neither a token nor a service's name has this in it.
const SEPARATOR: char = '~';
const OF_PHASES: &str = "~~phases";

/// The token for the commands of phases.
pub fn token(secret: &str) -> String {
    format!("{secret}{OF_PHASES}")
}

/// A token's secret, and its service if it has one.
pub fn split(token: &str) -> (&str, Option<&str>) {
    let (secret, owner) = token.split_once(SEPARATOR).unzip();
    (secret.unwrap_or(token), owner.filter(|owner| !owner.contains(SEPARATOR)))
}

/// Writes a service's copy of the phases' file as it is now, with whatever `setup` has changed in it.
pub fn for_service(file: &Path, service: &str) -> anyhow::Result<PathBuf> {
    let text = std::fs::read_to_string(file)?.replace(OF_PHASES, &format!("{SEPARATOR}{service}"));
    let copy = file.with_file_name(format!("service-{service}"));
    write_private(&copy, &text).map(|()| copy)
}
