//! The flags that change a scenario.

use std::path::PathBuf;
use std::time::Duration;

use soakloop_reports::model::Action;

use super::Pods;

/// What the command line says. It takes precedence over the file.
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
    pub pods: Option<Pods>,
    /// Archives are relative to the current directory.
    pub images: Vec<String>,
    pub kubernetes: Option<&'static str>,
    pub no_cluster: bool,
    pub no_redact: bool,
    pub bundle_budget_mib: Option<u32>,
    /// The count of a scenario that has neither a count nor a duration, if not the usual one.
    pub default_iterations: Option<u64>,
    /// For every phase.
    pub timeout: Option<Duration>,
    /// The timeout of `settle`.
    pub settle: Option<Duration>,
    /// The keys of one `[[allow]]` rule each, with commas between them.
    pub allow: Vec<String>,
    pub fresh: bool,
    /// Values files that make a variant each. They are relative to the current directory.
    pub each_values: Vec<PathBuf>,
    pub selection: Selection,
}

/// Which of a scenario's variants a run takes.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// None at all selects every one.
    pub names: Vec<String>,
    /// Which of how many.
    pub shard: Option<(u32, u32)>,
    /// Whether only the first of those is taken.
    pub only_first: bool,
}

impl Overrides {
    /// Whether they say which cluster to use.
    pub fn redirects(&self) -> bool {
        self.embedded || self.no_cluster || self.names_external()
    }

    /// Whether they say something of embedded clusters. If the scenario has none, they imply one.
    pub fn shapes_embedded(&self) -> bool {
        self.fresh || self.pods.is_some() || !self.images.is_empty() || self.kubernetes.is_some()
    }

    /// Whether they name a cluster of a kubeconfig.
    pub fn names_external(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some()
    }
}
