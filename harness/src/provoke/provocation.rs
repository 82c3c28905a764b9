//! One act in one phase.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use soakloop_reports::model::Phase;
use toml::Value;

use super::kind::Effect;
use super::kinds::{Act, TYPES};
use crate::settings::Cluster;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Provocation {
    #[serde(flatten)]
    pub act: Act,
    pub phase: Phase,
    /// Absent for the first cluster.
    pub cluster: Option<String>,
    /// From the start of the phase.
    pub after: Duration,
}

impl Provocation {
    /// From the start of the phase, on the first cluster.
    pub fn new(act: Act, phase: Phase) -> Self {
        Self { act, phase, cluster: None, after: Duration::ZERO }
    }

    pub fn needs_proxy(&self) -> bool {
        match self.act.effect() {
            Effect::OnRequests(_) | Effect::LagWatches(..) | Effect::BreakWatches(_) => true,
            Effect::Task(_) | Effect::StartOver | Effect::Reinstall => false,
        }
    }

    pub fn lasts_until_down(&self) -> bool {
        matches!(self.act.effect(), Effect::OnRequests(kind) if kind.lasts_until_down())
    }

    /// The position of its cluster among the scenario's.
    pub fn cluster_in(&self, clusters: &[Cluster]) -> usize {
        clusters.iter().position(|it| Some(&it.name) == self.cluster.as_ref()).unwrap_or(0)
    }

    /// Its keys and values, as a `[[provoke]]` table has them.
    pub fn entries(&self) -> Vec<(&'static str, Value)> {
        let fields = json!(self);
        let Some(type_) = TYPES.iter().find(|type_| fields["type"] == type_.name) else {
            return Vec::new();
        };
        let value = |key| match Duration::deserialize(&fields[key]) {
            Ok(_) if key == "after" && self.after.is_zero() && type_.after.is_zero() => None,
            Ok(time) => Some(humantime::format_duration(time).to_string().into()),
            Err(_) => Value::deserialize(&fields[key]).ok(),
        };
        let keys = ["type", "phase"].into_iter().chain(type_.keys.split_whitespace());
        keys.filter_map(|key| Some((key, value(key)?))).collect()
    }
}

impl fmt::Display for Provocation {
    /// `pause in down: service="agent" time="1s"`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.entries().into_iter().enumerate().try_for_each(|(at, (key, value))| match at {
            0 => f.write_str(value.as_str().unwrap_or_default()),
            1 => write!(f, " in {}", self.phase),
            2 => write!(f, ": {key}={value}"),
            _ => write!(f, " {key}={value}"),
        })
    }
}
