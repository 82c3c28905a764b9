//! A scenario after validation. Every path in it is absolute.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::judge::AllowRule;
use crate::process::Shell;
use crate::provoke::Provoke;
use crate::settings::{Cluster, Collect, Gauge, Host, LogRule, Notify, OnAnomaly, Redact};
use crate::steps::Phases;

/// A scenario that can run, and what is doubtful about it.
#[derive(Clone, Debug)]
pub struct Loaded {
    pub scenario: Scenario,
    pub warnings: Vec<String>,
}

/// What to loop, what to observe and how to respond.
#[derive(Clone, Debug)]
pub struct Scenario {
    pub name: String,
    /// Where commands run and relative paths start.
    pub folder: PathBuf,
    /// The TOML that this was read from.
    pub text: String,
    pub iterations: Option<u64>,
    pub duration: Option<Duration>,
    /// Whether root's processes are signalled through `sudo -n`.
    pub sudo: bool,
    pub env: BTreeMap<String, String>,
    pub clusters: Vec<Cluster>,
    pub phases: Arc<Phases>,
    pub settle: Settle,
    pub collect: Vec<Collect>,
    /// Whether pods' logs are kept while they live, for the bundle.
    pub follow_pods: bool,
    /// The disk space for all of a run's bundles.
    pub bundle_budget_mib: u32,
    pub host: Host,
    pub allow: Vec<AllowRule>,
    pub log: Vec<LogRule>,
    pub gauges: Vec<Gauge>,
    pub notify: Option<Notify>,
    pub on_anomaly: OnAnomaly,
    pub provoke: Vec<Provoke>,
    pub redact: Redact,
}

impl Scenario {
    /// Its folder, with its own variables alone.
    pub fn shell(&self) -> Shell {
        let env = self.env.iter().map(|(name, value)| (name.clone(), value.into()));
        Shell { folder: self.folder.clone(), env: env.collect() }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Settle {
    pub timeout: Duration,
    pub quiet: Duration,
    /// What takes the place of `quiet` in a few iterations, if it is longer.
    pub watch: Duration,
}
