//! The read-only API server over a bundle.
//!
//! A bundle may come from anyone. It is read into memory within fixed limits, and nothing in it
//! ever becomes a path on disk.

mod bundle;
mod discovery;
mod events;
mod files;
mod helm;
mod kubeconfig;
mod load;
mod logs;
mod moment;
mod printers;
mod reply;
mod routes;
mod selector;
mod server;
mod stored_table;
mod table;
mod world;

pub use bundle::Bundle;
pub use kubeconfig::Kubeconfig;
pub use server::Server;
pub use world::ServedCluster;
