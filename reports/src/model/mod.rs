//! The types that every part of soakloop shares.

mod event;
mod finding;
mod history;
mod hunt;
pub mod json;
mod keywords;
mod lines;
mod resource;
pub mod text;
mod workload;

pub use event::{Entry, Event, FORMAT};
pub use finding::{ALLOW_KEPT, Action, BETWEEN_CAUSES, Consequence, Fault, Finding, FindingType};
pub use history::{Edit, Evidence, Record, Writer};
pub use hunt::{Coverage, Moment, Reproduction};
pub use keywords::{IterationOutcome, Outcome, Phase, State, Verdict};
pub use lines::Lines;
pub use resource::{Gap, Id, NAMESPACES, Owner, Resource, Snapshot};
pub use workload::Workload;
