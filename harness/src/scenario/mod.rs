//! From TOML to a validated [`Scenario`].
//!
//! `raw` mirrors the file and rejects what has the wrong shape. `build` and its helpers check what
//! the values mean. A new table needs a struct in `raw` and a line in `build`; a new kind of step
//! needs a key in `raw` and a line in `steps`.

mod allow;
mod build;
mod clusters;
mod collect;
mod commands;
mod describe;
mod error;
mod gauge;
mod generate;
mod helm;
mod host;
mod init;
mod log;
mod notify;
mod raw;
mod redact;
mod service;
mod shapes;
mod source;
mod steps;
#[cfg(test)]
mod tests;
mod types;
mod values;

use std::path::{Path, PathBuf};
use std::time::Duration;

use soakloop_reports::model::Action;

pub use collect::{Collect, What};
pub use describe::describe;
pub use error::ScenarioError;
pub use gauge::{Gauge, Reading, Series};
pub use generate::{from_chart, from_commands};
pub use host::{Engine, Host, Probe};
pub use init::init;
pub use log::LogRule;
pub use notify::Notify;
pub use redact::Redact;
pub use service::{Ready, Service};
pub use types::*;
pub use values::{parse_duration, parse_env};

/// What the command line says. It beats the file.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub iterations: Option<u64>,
    pub duration: Option<Duration>,
    pub env: Vec<(String, String)>,
    pub on_anomaly: Option<Action>,
    /// Relative to the current directory, not to the scenario.
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub embedded: bool,
    pub no_cluster: bool,
    pub no_redact: bool,
}

/// A scenario that can run, and what is doubtful about it.
#[derive(Clone, Debug)]
pub struct Loaded {
    pub scenario: Scenario,
    pub warnings: Vec<String>,
}

/// Reads and validates a scenario file.
pub fn load(path: &Path, overrides: &Overrides) -> Result<Loaded, ScenarioError> {
    build::build(&source::Source::read(path)?, overrides)
}
