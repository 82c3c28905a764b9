//! Connections to API servers, and what they serve.

mod api;
mod discovery;
pub mod in_use;
pub mod kubeconfig;
pub mod lock;
pub mod safety;
pub mod yaml;

pub use api::{Api, ApiError, parse};
pub use discovery::{Catalogue, Kind, escape};
