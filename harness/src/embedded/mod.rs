//! A real control plane on loopback, with simulated nodes. It needs no root and no containers.
//!
//! [`find_or_download`] finds the programs, [`prepare`] fills a private folder, and [`serve`] runs the
//! cluster that the folder describes.

mod assets;
mod component;
mod control_plane;
mod credentials;
mod download;
mod folder;
mod nodes;
mod packages;
mod readiness;

pub use assets::{Assets, find_or_download};
pub use control_plane::{check_running, restart_api_server, serve};
pub use credentials::controller_kubeconfigs;
pub use folder::{audit_log, kubeconfig, logs, prepare};
