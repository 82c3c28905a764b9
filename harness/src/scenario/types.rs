//! A scenario after validation. Every path in it is absolute.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use soakloop_reports::model::{Action, FindingType, Phase};

pub use crate::judge::{AllowRule, Patterns};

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
    /// Always has `up` and `down`, and never `settle`.
    pub phases: BTreeMap<Phase, PhaseSpec>,
    pub settle: Settle,
    pub collect: Vec<super::Collect>,
    /// Whether pods' logs are kept while they live, for the bundle.
    pub follow_pods: bool,
    pub host: super::Host,
    pub allow: Vec<AllowRule>,
    pub log: Vec<super::LogRule>,
    pub gauges: Vec<super::Gauge>,
    pub notify: Option<super::Notify>,
    pub on_anomaly: OnAnomaly,
    pub provoke: Vec<super::Provoke>,
    pub redact: super::Redact,
}

impl Scenario {
    /// Each `start` step with its service.
    pub fn services(&self) -> impl Iterator<Item = (&Step, &super::Service)> {
        self.phases.values().flat_map(PhaseSpec::services)
    }

    /// The position of the cluster of this name, or with no name, of the first.
    pub fn cluster_position(&self, name: Option<&str>) -> Option<usize> {
        self.clusters.iter().position(|cluster| name.is_none_or(|name| name == cluster.name))
    }
}

/// A cluster to observe.
#[derive(Clone, Debug)]
pub struct Cluster {
    pub name: String,
    pub access: Access,
    /// Whether a freeze may block writes. If absent, only a disposable cluster is locked.
    pub lock: Option<bool>,
    /// If not empty, only these namespaces and cluster-scoped objects are judged.
    pub namespaces: Patterns,
    /// The API server's audit log, for a cluster that is not embedded.
    pub audit_log: Option<PathBuf>,
    /// Whether it comes and goes within an iteration. Such a cluster has a kubeconfig file.
    pub transient: bool,
    /// Whether an embedded cluster's own controllers go through the API proxy too.
    pub proxy_controllers: bool,
}

/// How a cluster is reached.
#[derive(Clone, Debug)]
pub enum Access {
    /// soakloop starts it.
    Embedded {
        nodes: u32,
        /// A folder that holds the control plane's binaries.
        assets: Option<PathBuf>,
    },
    /// Through a kubeconfig. With neither field it is whatever context is current.
    Kubeconfig { file: Option<PathBuf>, context: Option<String> },
}

/// One of the scenario's phases.
#[derive(Clone, Debug)]
pub struct PhaseSpec {
    /// Never empty.
    pub steps: Vec<Step>,
    pub timeout: Duration,
    pub slow: Slow,
}

impl PhaseSpec {
    /// Each `start` step with its service.
    pub fn services(&self) -> impl Iterator<Item = (&Step, &super::Service)> {
        self.steps.iter().filter_map(|step| match &step.work {
            Work::Start(service) => Some((step, service)),
            _ => None,
        })
    }
}

/// When a phase counts as slow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slow {
    Learned,
    After(Duration),
    Off,
}

/// One timed part of a phase.
#[derive(Clone, Debug)]
pub struct Step {
    /// Unique in its phase. Absent when the phase has no list of steps.
    pub name: Option<String>,
    /// The position in [`Scenario::clusters`] of the cluster that it acts on.
    pub cluster: usize,
    pub work: Work,
}

/// What a step does.
#[derive(Clone, Debug)]
pub enum Work {
    /// A program and its arguments. A command written as a string arrives wrapped in a shell.
    Run(Vec<String>),
    Apply(Manifests),
    Delete(Manifests),
    Helm(Helm),
    Wait(Wait),
    Start(super::Service),
    /// The name of a service.
    Stop(String),
}

/// Files and folders of manifests.
#[derive(Clone, Debug)]
pub struct Manifests {
    pub paths: Vec<PathBuf>,
    /// For objects that name no namespace; by default the context's.
    pub namespace: Option<String>,
}

/// One call of helm.
#[derive(Clone, Debug)]
pub struct Helm {
    pub verb: HelmVerb,
    pub release: String,
    pub namespace: Option<String>,
    /// A local path, or a reference that helm resolves. Present for `install` and `upgrade`.
    pub chart: Option<String>,
    pub values: Vec<PathBuf>,
    pub set: BTreeMap<String, String>,
    /// Whether helm waits for the release's objects.
    pub wait: bool,
    /// Passed on to helm as they are.
    pub args: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HelmVerb {
    Install,
    Upgrade,
    Test,
    Uninstall,
}

/// Waiting for an object to reach a state.
#[derive(Clone, Debug)]
pub struct Wait {
    /// As kubectl takes it: a kind, plural or short name, with or without its group.
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    pub until: Until,
    /// If absent, only the phase's timeout applies.
    pub timeout: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Until {
    Ready,
    Gone,
    Condition { type_: String, status: String },
}

#[derive(Clone, Copy, Debug)]
pub struct Settle {
    pub timeout: Duration,
    pub quiet: Duration,
}

/// The actions that the scenario and the flags name.
#[derive(Clone, Debug, Default)]
pub struct OnAnomaly {
    pub default: Option<Action>,
    pub by_type: BTreeMap<FindingType, Action>,
}

impl OnAnomaly {
    /// The action for a type of finding. `learned` marks a `slow` whose limit nobody wrote down.
    pub fn action(&self, type_: FindingType, learned: bool) -> Action {
        use FindingType::*;
        let named = self.by_type.get(&type_).copied();
        match type_ {
            Owner | Race | Churn | Growth | Drift => named.unwrap_or(Action::Warn),
            Blind => named.unwrap_or(Action::Capture),
            Slow if learned => named.or(self.default).unwrap_or(Action::Capture),
            _ => named.or(self.default).unwrap_or(Action::Freeze),
        }
    }
}
