//! From TOML to a validated [`Scenario`].

mod types;

pub use types::*;
