//! A real control plane on loopback, with simulated or real nodes. It needs no root and no Docker.
//!
//! [`find_or_download`] finds the programs, [`prepare`] fills a private folder, and [`serve`] runs the
//! cluster that the folder describes.

mod addons;
mod arguments;
mod assets;
mod component;
mod control_plane;
mod credentials;
mod download;
mod folder;
pub mod images;
mod keys;
mod nodes;
mod orders;
mod packages;
mod readiness;
pub mod real;
mod watch;

pub use addons::claims_bound;
pub use assets::{Assets, find_or_download};
pub use control_plane::{check_running, restart_api_server, serve};
pub use credentials::controller_kubeconfigs;
pub use folder::{anonymous_kubeconfig, audit_log, kubeconfig, logs, prepare};
pub use nodes::take_simulated;
pub use orders::{Order, give};
