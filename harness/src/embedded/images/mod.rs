//! The images of real nodes: those that the scenario gives, and those that pods make a node pull.
//!
//! Both end up in one [`store`]. The control plane [`serve`]s it as a registry, and containerd asks
//! that for every image.

mod given;
mod manifest;
mod pull;
mod server;
mod store;

use std::path::Path;

use anyhow::Result;

pub use self::given::Given;
pub use self::pull::{PROGRESS, log};
pub use self::server::{SOCKET, hosts_file, serve};
use self::store::Store;
use crate::process::Shell;
use crate::settings::embedded::Image;

/// Puts the images into the store and lists them in the cluster's folder. An error is bad input.
pub async fn prepare(dir: &Path, images: &[Image], shell: &Shell) -> Result<()> {
    pull::Mirrors::from_environment()?;
    Given::gather(images, &Store::open(dir)?, shell).await?.save(dir)
}
