//! What can be done to an iteration to bring a rare fault on.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use soakloop_reports::model::Phase;
use toml::Value;

/// The `type` of a `[[provoke]]` table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Act {
    Cpu,
    Memory,
    Disk,
    Delay,
    Hold,
    Refuse,
    Lag,
    BreakWatch,
    Pause,
    Kill,
    Restart,
    DeletePods,
    RestartApiServer,
    Interrupt,
    Reinstall,
}

impl Act {
    /// Each act with its name, and the keys that it takes beyond `type`, `phase` and `chance`.
    pub const ALL: [(Self, &str, &str); 15] = [
        (Self::Cpu, "cpu", "after count"),
        (Self::Memory, "memory", "after mib"),
        (Self::Disk, "disk", "after mib"),
        (Self::Delay, "delay", "cluster client verb resource namespace name after time count"),
        (
            Self::Hold,
            "hold",
            "cluster client verb resource namespace name after time release count",
        ),
        (Self::Refuse, "refuse", "cluster client verb resource namespace name after status count"),
        (Self::Lag, "lag", "cluster client resource namespace after time"),
        (Self::BreakWatch, "break-watch", "cluster client resource namespace after"),
        (Self::Pause, "pause", "service after time"),
        (Self::Kill, "kill", "service after"),
        (Self::Restart, "restart", "service after"),
        (Self::DeletePods, "delete-pods", "cluster namespace name selector after count"),
        (Self::RestartApiServer, "restart-api-server", "cluster after"),
        (Self::Interrupt, "interrupt", "after"),
        (Self::Reinstall, "reinstall", ""),
    ];

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    pub fn keys(self) -> impl Iterator<Item = &'static str> {
        Self::ALL[self as usize].2.split_whitespace()
    }

    /// Whether the API proxy carries it out.
    pub fn is_by_proxy(self) -> bool {
        matches!(self, Self::Delay | Self::Hold | Self::Refuse | Self::Lag | Self::BreakWatch)
    }
}

/// Patterns that choose requests or pods. An absent one matches anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Target {
    /// The start of the User-Agent, up to a slash or a space.
    pub client: Option<String>,
    pub verb: Option<String>,
    /// A plural, with its subresource after a slash.
    pub resource: Option<String>,
    pub namespace: Option<String>,
    pub name: Option<String>,
}

/// One act in one phase. Only the fields among the act's keys mean anything.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Provocation {
    pub act: Act,
    pub phase: Phase,
    /// Absent for the first cluster.
    pub cluster: Option<String>,
    pub target: Target,
    pub selector: Option<String>,
    pub service: Option<String>,
    /// From the start of the phase.
    pub after: Duration,
    pub time: Duration,
    /// From the start of `down`.
    pub release: Duration,
    pub count: u32,
    pub mib: u32,
    pub status: u16,
}

impl Provocation {
    /// With the defaults of its act.
    pub fn new(act: Act, phase: Phase) -> Self {
        Self {
            act,
            phase,
            cluster: None,
            target: Target::default(),
            selector: None,
            service: None,
            after: Duration::from_millis(if act == Act::Interrupt { 500 } else { 0 }),
            time: Duration::from_secs(if act == Act::Hold { 10 } else { 1 }),
            release: Duration::from_millis(500),
            count: match act {
                Act::Cpu => 2 * cores(),
                Act::Delay => 10,
                Act::Refuse => 3,
                _ => 1,
            },
            mib: 256,
            status: 429,
        }
    }

    /// Its keys and values, as a `[[provoke]]` table has them.
    pub fn entries(&self) -> Vec<(&'static str, Value)> {
        let text = |value: &Option<String>| value.as_deref().map(Value::from);
        let time = |value| Some(humantime::format_duration(value).to_string().into());
        let value = |key| match key {
            "type" => Some(self.act.name().into()),
            "phase" => Some(self.phase.name().into()),
            "cluster" => text(&self.cluster),
            "client" => text(&self.target.client),
            "verb" => text(&self.target.verb),
            "resource" => text(&self.target.resource),
            "namespace" => text(&self.target.namespace),
            "name" => text(&self.target.name),
            "selector" => text(&self.selector),
            "service" => text(&self.service),
            "after" => {
                time(self.after).filter(|_| !self.after.is_zero() || self.act == Act::Interrupt)
            }
            "time" => time(self.time),
            "release" => time(self.release),
            "count" => Some(self.count.into()),
            "mib" => Some(self.mib.into()),
            _ => Some(u32::from(self.status).into()),
        };
        let keys = ["type", "phase"].into_iter().chain(self.act.keys());
        keys.filter_map(|key| Some((key, value(key)?))).collect()
    }
}

impl fmt::Display for Provocation {
    /// `pause in down: service="agent" time="1s"`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", self.act.name(), self.phase)?;
        for (at, (key, value)) in self.entries().into_iter().skip(2).enumerate() {
            write!(f, "{} {key}={value}", if at == 0 { ":" } else { "" })?;
        }
        Ok(())
    }
}

/// A `[[provoke]]` table for one of its phases. What it leaves open, the seed decides.
#[derive(Clone, Debug)]
pub struct Provoke {
    pub chance: f64,
    /// With the lower end of each range of times.
    pub least: Provocation,
    /// The upper ends of `after` and `time`.
    pub most: (Duration, Duration),
}

pub fn cores() -> u32 {
    std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32)
}
