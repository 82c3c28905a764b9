//! Internal to soakloop: the data model, the journal and the reports made from it.
//!
//! Nothing here is a stable interface. The product is the `soakloop` command and its files.

pub mod bundles;
pub mod caveats;
pub mod compare;
mod distinct;
pub mod groups;
pub mod hunt;
pub mod iteration;
pub mod journal;
pub mod merge;
pub mod model;
pub mod render;
pub mod run;
pub mod slow;
mod standing;
pub mod stats;
pub mod tally;
pub mod timeline;
pub mod timings;
mod variants;
pub mod writer;

#[cfg(test)]
mod properties;
#[cfg(test)]
mod script;
