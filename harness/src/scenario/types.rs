//! A scenario after validation. Every path in it is absolute.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::upgrade::Upgrade;
use super::variants::Variant;
use crate::drivers;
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
    /// False if flags alone made it.
    pub has_file: bool,
    pub iterations: Option<u64>,
    pub duration: Option<Duration>,
    /// Whether root's processes are signalled through `sudo -n`.
    pub sudo: bool,
    pub env: BTreeMap<String, String>,
    pub clusters: Vec<Cluster>,
    /// As they are written. A variant has its own.
    pub phases: Arc<Phases>,
    pub upgrade: Option<Upgrade>,
    /// Those that this run takes, in their order.
    pub variants: Vec<Arc<Variant>>,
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
    /// Whether provoked iterations are compared with calm ones, which come first.
    pub compares_provoked: bool,
    pub redact: Redact,
}

impl Scenario {
    pub fn variant_of(&self, iteration: u64) -> Option<&Arc<Variant>> {
        self.variants
            .get(iteration.saturating_sub(1).checked_rem(self.variants.len() as u64)? as usize)
    }

    /// The phases of each variant, or else its own.
    pub fn all_phases(&self) -> impl Iterator<Item = &Arc<Phases>> {
        let own = self.variants.is_empty().then_some(&self.phases);
        self.variants.iter().map(|variant| &variant.phases).chain(own)
    }

    /// Its own, and those of each variant.
    pub fn all_variables(&self) -> impl Iterator<Item = &BTreeMap<String, String>> {
        [&self.env].into_iter().chain(self.variants.iter().map(|variant| &variant.variables))
    }

    /// Whether a cluster is put back after an iteration that left anything in it.
    pub fn starts_fresh(&self, cluster: &Cluster) -> bool {
        drivers::of(cluster).capabilities().can_be_put_back
            && cluster.fresh.unwrap_or(!self.variants.is_empty())
    }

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
