//! The list of the kinds of provocation. Each is one file that parses it and carries it out.

mod break_watch;
mod cpu;
mod delay;
mod delete_pods;
mod fill;
mod hold;
mod interrupt;
mod lag;
mod lose_reply;
mod miss_events;
mod pause;
mod refuse;
mod reinstall;
mod restart;
mod restart_api_server;
mod stale_list;

/// What the kinds' files have in common.
mod prelude {
    pub use std::time::Duration;

    pub use futures::future::BoxFuture;
    pub use serde::{Deserialize, Serialize};
    pub use soakloop_reports::model::Phase;

    pub use crate::provoke::call::{Call, Target};
    pub use crate::provoke::keys::Keys;
    pub use crate::provoke::kind::{Effect, Kind, OnRequests, RESTART, Site};
    pub use crate::settings::{Checked, in_range};
}

use self::prelude::*;
pub use self::{break_watch::BreakWatch, delay::Delay, hold::Hold};
pub use self::{lag::Lag, lose_reply::LoseReply, miss_events::MissEvents, pause::Pause};
pub use self::{refuse::Refuse, restart::Restart, stale_list::StaleList};

/// A value of a table's `type`, with its [`Kind`]'s constants.
pub struct Type {
    pub name: &'static str,
    pub keys: &'static str,
    pub phases: &'static [Phase],
    pub after: Duration,
    pub lasts: bool,
    pub(super) parse: fn(&Keys) -> Checked<Act>,
}

impl Type {
    const fn of<K: Kind>(name: &'static str, parse: fn(&Keys) -> Checked<Act>) -> Self {
        Self { name, keys: K::KEYS, phases: K::PHASES, after: K::AFTER, lasts: K::LASTS, parse }
    }

    pub fn takes(&self, key: &str) -> bool {
        self.keys.split_whitespace().any(|taken| taken == key)
    }
}

macro_rules! kinds {
    ($($name:literal => $variant:ident($kind:ty),)*) => {
        pub const TYPES: &[Type] =
            &[$(Type::of::<$kind>($name, |keys| Kind::parse(keys).map(Act::$variant)),)*];

        /// What a provocation does.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(tag = "type")]
        pub enum Act {
            $(#[serde(rename = $name)] $variant($kind),)*
        }

        impl Act {
            pub fn effect(&self) -> Effect<'_> {
                match self {
                    $(Self::$variant(kind) => kind.effect(),)*
                }
            }

            pub fn lasts(&self) -> bool {
                match self {
                    $(Self::$variant(_) => <$kind>::LASTS,)*
                }
            }

            pub fn allowance(&self, after: Duration, timeout: Duration) -> Duration {
                match self {
                    $(Self::$variant(kind) => kind.allowance(after, timeout),)*
                }
            }

            pub fn times(&mut self) -> Vec<&mut Duration> {
                match self {
                    $(Self::$variant(kind) => kind.times(),)*
                }
            }
        }
    };
}

kinds! {
    "cpu" => Cpu(cpu::Cpu),
    "memory" => Memory(fill::Fill<false>),
    "disk" => Disk(fill::Fill<true>),
    "delay" => Delay(delay::Delay),
    "hold" => Hold(hold::Hold),
    "refuse" => Refuse(refuse::Refuse),
    "lose-reply" => LoseReply(lose_reply::LoseReply),
    "lag" => Lag(lag::Lag),
    "break-watch" => BreakWatch(break_watch::BreakWatch),
    "miss-events" => MissEvents(miss_events::MissEvents),
    "stale-list" => StaleList(stale_list::StaleList),
    "pause" => Pause(pause::Pause),
    "kill" => Kill(restart::Restart<true>),
    "restart" => Restart(restart::Restart<false>),
    "delete-pods" => DeletePods(delete_pods::DeletePods),
    "restart-api-server" => RestartApiServer(restart_api_server::RestartApiServer),
    "interrupt" => Interrupt(interrupt::Interrupt),
    "reinstall" => Reinstall(reinstall::Reinstall),
}
