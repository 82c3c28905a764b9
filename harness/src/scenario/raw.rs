//! The file's tables and keys, each value with its place in the text.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

use super::Slow;
use super::shapes::{Command, Scalar, Setting, Strings, Table, Tables, Time};

/// A key that may be absent.
pub type Key<T> = Option<Spanned<T>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    pub name: Key<String>,
    pub iterations: Key<i64>,
    pub duration: Key<Time>,
    #[serde(default)]
    pub sudo: bool,
    #[serde(default)]
    pub env: BTreeMap<Spanned<String>, Scalar>,
    pub cluster: Key<Tables<Cluster>>,
    pub setup: Key<Table<Phase>>,
    pub up: Key<Table<Phase>>,
    pub test: Key<Table<Phase>>,
    pub down: Key<Table<Phase>>,
    pub reset: Key<Table<Phase>>,
    pub teardown: Key<Table<Phase>>,
    pub settle: Key<Table<Settle>>,
    pub bundle: Key<Table<super::collect::RawBundle>>,
    #[serde(default)]
    pub collect: Vec<Spanned<Table<super::collect::RawCollect>>>,
    pub host: Key<Table<super::host::RawHost>>,
    #[serde(default)]
    pub probe: Vec<Table<super::host::RawProbe>>,
    #[serde(default)]
    pub allow: Vec<Spanned<Table<Allow>>>,
    #[serde(default)]
    pub log: Vec<Table<super::log::RawLog>>,
    #[serde(default)]
    pub gauge: Vec<Spanned<Table<super::gauge::RawGauge>>>,
    #[serde(default)]
    pub provoke: Vec<Table<super::provoke::RawProvoke>>,
    pub notify: Option<Table<super::notify::RawNotify>>,
    pub redact: Option<Table<super::redact::RawRedact>>,
    #[serde(default)]
    pub on_anomaly: BTreeMap<Spanned<String>, Spanned<String>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct Cluster {
    pub name: Key<String>,
    pub context: Key<String>,
    pub kubeconfig: Key<String>,
    #[serde(default)]
    pub embedded: bool,
    pub nodes: Key<i64>,
    pub assets: Key<String>,
    pub lock: Option<bool>,
    pub namespaces: Key<Strings>,
    pub audit_log: Key<String>,
    pub transient: Key<bool>,
    pub proxy_controllers: Key<bool>,
}

/// Declares a step's keys once, for a step and for a phase that is its own only step. serde's
/// `flatten` would do so too, but cannot refuse unknown keys or keep places.
macro_rules! step_keys {
    ($($key:ident: $type:ty,)*) => {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct Step {
            pub name: Key<String>,
            $(pub $key: Key<$type>,)*
        }

        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct Phase {
            $(pub $key: Key<$type>,)*
            pub steps: Key<Vec<Spanned<Table<Step>>>>,
            pub timeout: Key<Time>,
            pub slow: Key<Slow>,
        }

        impl Phase {
            /// The step's keys that stand directly in the phase.
            pub fn own_step(&self) -> Step {
                Step { name: None, $($key: self.$key.clone(),)* }
            }
        }

        impl Step {
            /// The keys that are present, but for `name`, with their places.
            pub fn keys(&self) -> Vec<(&'static str, super::error::Span)> {
                let keys = [$(self.$key.as_ref().map(|value| (stringify!($key), value.span())),)*];
                keys.into_iter().flatten().collect()
            }
        }
    };
}

step_keys! {
    run: Command,
    apply: Strings,
    delete: Strings,
    helm: Table<Helm>,
    wait: Table<Wait>,
    start: Table<super::service::RawStart>,
    stop: String,
    cluster: String,
    namespace: String,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Helm {
    pub install: Key<String>,
    pub upgrade: Key<String>,
    pub test: Key<String>,
    pub uninstall: Key<String>,
    pub chart: Key<String>,
    pub namespace: Key<String>,
    pub values: Key<Strings>,
    pub set: Key<BTreeMap<String, Setting>>,
    pub wait: Option<bool>,
    #[serde(default)]
    pub args: Vec<String>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    pub resource: Spanned<String>,
    #[serde(rename = "for")]
    pub until: Key<String>,
    pub timeout: Key<Time>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settle {
    pub timeout: Key<Time>,
    pub quiet: Key<Time>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Allow {
    #[serde(rename = "type")]
    pub types: Key<Strings>,
    pub source: Key<Strings>,
    pub group: Key<Strings>,
    pub kind: Key<Strings>,
    pub namespace: Key<Strings>,
    pub name: Key<Strings>,
    pub field: Key<Strings>,
    /// Only for the people who read the scenario.
    #[serde(rename = "reason")]
    pub _reason: Option<String>,
}
