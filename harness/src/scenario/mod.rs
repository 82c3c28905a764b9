//! From a TOML file or flags to a validated [`Scenario`]: its settings, steps and provocations.

mod build;
mod describe;
mod file;
mod flag_tables;
mod generate;
mod init;
mod overlay;
mod raw;
mod schema;
#[cfg(test)]
mod tests;
mod types;
mod upgrade;
mod variants;

use std::path::{Path, PathBuf};

pub use describe::describe;
pub use generate::{Chart, Subject, from_flags};
pub use init::{init, init_from_flags};
pub use overlay::write as write_overlay;
pub use schema::schema;
pub use types::{Loaded, Scenario, Settle};
pub use variants::{UpgradePath, Variant};

use crate::settings::{Overrides, ScenarioError};

/// The scenario that a file names as its `base`, if it has one.
pub fn base_of(path: &Path) -> Option<PathBuf> {
    overlay::base(&file::read(path).ok()?)
}

/// Reads and validates a scenario file.
pub fn load(path: &Path, overrides: &Overrides) -> Result<Loaded, ScenarioError> {
    let source = file::read(path)?;
    if overlay::base(&source).is_some() {
        return overlay::build(&source, overrides);
    }
    build::build(&source, overrides)
}
