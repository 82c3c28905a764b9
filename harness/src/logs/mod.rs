//! Reads what phases, services and pods print, and raises `log` where a rule matches.

mod container;
mod file;
mod lines;
mod pods;
mod rules;
mod stamps;

pub use file::{RunLog, tail};
pub use lines::Lines;
pub use pods::PodLogs;
pub use rules::{Origin, Rules};
