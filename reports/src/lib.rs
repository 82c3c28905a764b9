//! Internal to soakloop: the data model, the journal and the reports made from it.
//!
//! Nothing here is a stable interface. The product is the `soakloop` command and its files.

pub mod model;
