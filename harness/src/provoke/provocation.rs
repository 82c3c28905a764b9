//! One act in one phase.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use soakloop_reports::model::Phase;
use toml::Value;

use super::call::Target;
use super::kind::Effect;
use super::kinds::{Act, TYPES};
use super::trigger::Trigger;
use crate::settings::Cluster;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Provocation {
    #[serde(flatten)]
    pub act: Act,
    pub phase: Phase,
    /// Absent for the first cluster.
    pub cluster: Option<String>,
    /// With one, it waits for that request until the iteration has settled.
    pub on: Option<Trigger>,
    /// From the start of the phase, or from the request.
    pub after: Duration,
}

impl Provocation {
    /// From the start of the phase, on the first cluster.
    pub fn new(act: Act, phase: Phase) -> Self {
        Self { act, phase, cluster: None, on: None, after: Duration::ZERO }
    }

    pub fn needs_proxy(&self) -> bool {
        self.on.is_some() || self.is_done_by_proxy()
    }

    pub fn is_done_by_proxy(&self) -> bool {
        !matches!(self.act.effect(), Effect::Task(_) | Effect::StartOver | Effect::Reinstall)
    }

    /// The requests that it chooses, or else the one that sets it off.
    pub fn aim(&self) -> Target {
        let own = Target::deserialize(json!(self.act))
            .ok()
            .filter(|it| it.client.is_some() || it.resource.is_some());
        own.or_else(|| Some(self.on.as_ref()?.target.clone())).unwrap_or_default()
    }

    /// Whether it waits for its moment beyond its phase.
    pub fn lasts(&self) -> bool {
        self.act.lasts() || self.on.is_some()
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
        let is_zero_by_default = type_.after.is_zero() || self.on.is_some();
        let value = |key| match Duration::deserialize(&fields[key]) {
            Ok(_) if key == "after" && self.after.is_zero() && is_zero_by_default => None,
            _ if key == "on" => self.on.as_ref().map(Trigger::to_toml),
            _ if key == "skip" && fields[key] == 0 => None,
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
