//! Connections to API servers, and what they serve.

mod access;
mod api;
mod discovery;
pub mod in_use;
pub mod kubeconfig;
mod lease;
pub mod lock;
pub mod safety;
pub mod stand_in;
pub mod yaml;

pub use api::{Api, ApiError, Written, parse};
pub use discovery::{Catalogue, Kind, escape};
pub use lease::renewed_lease;
