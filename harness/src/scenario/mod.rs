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
mod overlay;
mod provocation;
mod provoke;
mod raw;
mod redact;
mod schema;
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
pub use overlay::write as write_overlay;
pub use provocation::{Act, Provocation, Provoke, Target};
pub use redact::Redact;
pub use schema::schema;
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
    /// The count of a scenario that has neither a count nor a duration, if not the usual one.
    pub default_iterations: Option<u64>,
}

impl Overrides {
    /// Whether they say which cluster to use.
    fn redirects(&self) -> bool {
        self.embedded || self.no_cluster || self.kubeconfig.is_some() || self.context.is_some()
    }
}

/// A scenario that can run, and what is doubtful about it.
#[derive(Clone, Debug)]
pub struct Loaded {
    pub scenario: Scenario,
    pub warnings: Vec<String>,
}

/// The scenario that a file names as its `base`, if it has one.
pub fn base_of(path: &Path) -> Option<PathBuf> {
    overlay::base(&source::Source::read(path).ok()?)
}

/// Reads and validates a scenario file.
pub fn load(path: &Path, overrides: &Overrides) -> Result<Loaded, ScenarioError> {
    let source = source::Source::read(path)?;
    if overlay::base(&source).is_some() {
        return overlay::build(&source, overrides);
    }
    build::build(&source, overrides)
}
