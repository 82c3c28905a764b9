//! The steps of a phase. Each kind is one file that parses, describes and carries it out.

mod apply;
mod charts;
mod delete;
mod dependents;
mod helm;
mod helm_values;
mod job;
mod kind;
mod manifests;
mod phase;
mod prepared;
mod ready;
mod requests;
mod run;
mod service;
mod wait;
mod work;

pub use charts::{describe_charts, early_charts};
pub use helm::{HelmVerb, LONGEST_RELEASE, csv_field};
pub use job::Job;
pub use kind::relative;
pub use phase::{Ended, Fault, PhaseSpec, Phases, Step, services};
pub use prepared::{Charts, Workshop};
pub use service::check_stops;
pub use work::{RawPhase, Work};
