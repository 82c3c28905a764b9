//! The words that every part of soakloop shares.

mod event;
mod finding;
mod history;
pub mod json;
mod resource;
pub mod text;

pub use event::{Entry, Event, FORMAT, IterationOutcome, Outcome, Phase, State, Verdict};
pub use finding::{Action, Consequence, Finding, FindingType};
pub use history::{Edit, Evidence, Record, Writer};
pub use resource::{Gap, Id, Owner, Resource, Snapshot};
