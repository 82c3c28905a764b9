//! Finding, suspending and ending trees of processes.

mod table;
mod tree;

pub use table::{Process, Seen};
pub use tree::{GRACE, Signaller, Unreached};
