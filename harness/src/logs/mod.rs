//! Reads what phases, services and pods print, raises `log` where a rule matches, and keeps
//! pods' logs for the bundle.

mod container;
mod end;
mod file;
mod lines;
mod pods;
mod rules;
mod saved;
mod stamps;
mod streams;

pub use container::{container_statuses, log_url};
pub use end::{end_of, read_end};
pub use file::{RunLog, tail, tail_from, text_from};
pub use lines::Lines;
pub use pods::PodLogs;
pub use rules::{Origin, Rules, service_id};
pub use saved::{SavedLog, SavedLogs};
