//! The steps of a phase. Each kind is one file that parses, describes and carries it out.

mod apply;
mod delete;
mod dependents;
mod helm;
mod helm_values;
mod job;
mod kind;
mod manifests;
mod phase;
mod requests;
mod run;
mod service;
mod wait;
mod work;

pub use helm::LONGEST_RELEASE;
pub use job::Job;
pub use phase::{Ended, Fault, PhaseSpec, Phases, Step, services};
pub use service::check_stops;
pub use work::{RawPhase, Work};
