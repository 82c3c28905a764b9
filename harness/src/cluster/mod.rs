//! Connections to API servers, and what they serve.

mod api;
mod discovery;

pub use api::{Api, ApiError, parse};
pub use discovery::{Catalogue, Kind, escape};
