//! The first tier of end-to-end tests: the binary, on real components.

mod actions;
mod clusters;
mod embedded;
mod leftovers;
mod reports;
mod scenario;
mod site;
mod steps;
