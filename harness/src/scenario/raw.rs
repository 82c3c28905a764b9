//! The top of the file, each value with its place in the text. The comments are the schema's
//! descriptions.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::upgrade::RawUpgrade;
use super::variants::RawVariant;
use crate::provoke::RawProvoke;
use crate::settings::allow::RawAllow;
use crate::settings::clusters::RawCluster;
use crate::settings::collect::{RawBundle, RawCollect};
use crate::settings::gauge::RawGauge;
use crate::settings::host::{RawHost, RawProbe};
use crate::settings::log::RawLog;
use crate::settings::notify::RawNotify;
use crate::settings::redact::RawRedact;
use crate::settings::shapes::{Scalar, Tables};
use crate::settings::{Key, Spanned, Table, Time};
use crate::steps::RawPhase;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RawScenario {
    /// Names the run in reports.
    pub name: Key<String>,
    /// How often to loop.
    #[schemars(range(min = 1))]
    pub iterations: Key<i64>,
    /// No iteration starts after this long.
    pub duration: Key<Time>,
    /// Signal root's processes through sudo -n.
    #[serde(default)]
    pub sudo: bool,
    /// Variables for every command.
    #[serde(default)]
    pub env: BTreeMap<Spanned<String>, Scalar>,
    /// The Kubernetes cluster to observe, or several.
    pub cluster: Key<Tables<RawCluster>>,
    /// Runs once, before the baseline.
    pub setup: Key<Table<RawPhase>>,
    /// Installs.
    pub up: Key<Table<RawPhase>>,
    /// Tests.
    pub test: Key<Table<RawPhase>>,
    /// Uninstalls.
    pub down: Key<Table<RawPhase>>,
    /// Cleans up after an anomaly that the loop outlives.
    pub reset: Key<Table<RawPhase>>,
    /// Runs once, at the end.
    pub teardown: Key<Table<RawPhase>>,
    /// Installs an older version and upgrades it, in every other iteration.
    pub upgrade: Option<Table<RawUpgrade>>,
    /// Looped in turn.
    #[serde(default)]
    pub variant: Vec<Table<RawVariant>>,
    /// Waiting for the world to match the baseline.
    pub settle: Key<Table<RawSettle>>,
    /// What a bundle holds.
    pub bundle: Key<Table<RawBundle>>,
    /// More for the bundle.
    #[serde(default)]
    pub collect: Vec<Spanned<Table<RawCollect>>>,
    /// What to observe on this machine.
    pub host: Key<Table<RawHost>>,
    /// Anything else to observe.
    #[serde(default)]
    pub probe: Vec<Table<RawProbe>>,
    /// Findings to accept.
    #[serde(default)]
    pub allow: Vec<Spanned<Table<RawAllow>>>,
    /// Lines that must not be printed.
    #[serde(default)]
    pub log: Vec<Table<RawLog>>,
    /// Numbers to follow over the iterations.
    #[serde(default)]
    pub gauge: Vec<Spanned<Table<RawGauge>>>,
    /// Load and faults that bring rare failures on.
    #[serde(default)]
    pub provoke: Vec<Table<RawProvoke>>,
    /// Runs when the run ends or freezes.
    pub notify: Option<Table<RawNotify>>,
    /// Keeping secrets out of the run directory.
    pub redact: Option<Table<RawRedact>>,
    /// The action for each type of finding.
    #[serde(default)]
    pub on_anomaly: BTreeMap<Spanned<String>, Spanned<String>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RawSettle {
    /// When what still differs becomes a finding.
    pub timeout: Key<Time>,
    /// How long the world must match the baseline without a break.
    pub quiet: Key<Time>,
    /// How long the first, the last and a few other iterations are watched for what comes back.
    pub watch: Key<Time>,
}
