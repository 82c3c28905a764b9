//! The tables of a scenario that hold no step or provocation, and what every table is checked with.
//!
//! A `Raw` struct mirrors a table, and its comments are the schema's descriptions. The function
//! beside it checks what the values mean.

pub mod allow;
pub mod clusters;
pub mod collect;
pub mod commands;
mod context;
pub mod embedded;
mod error;
pub mod gauge;
pub mod host;
mod key;
pub mod log;
pub mod notify;
mod overrides;
mod pods;
pub mod redact;
mod service;
pub mod shapes;
mod source;
pub mod values;

pub use allow::OnAnomaly;
pub use clusters::{Access, Cluster};
pub use collect::{Collect, What};
pub use context::{Context, limit, plain_name, variables, zero_limit};
pub use error::{Checked, Problem, ScenarioError};
pub use gauge::{Gauge, Reading, Series};
pub use host::{Engine, Host, Probe};
pub use key::{Key, Spanned, in_range, place};
pub use log::LogRule;
pub use notify::Notify;
pub use overrides::{Overrides, Selection};
pub use pods::Pods;
pub use redact::Redact;
pub use service::{Ready, Service};
pub use shapes::{Command, Slow, Strings, Table, Time};
pub use source::{Source, Span};
