//! Finding, suspending and ending trees of processes.

mod table;
mod tree;

pub use table::{Process, Seen, boot_id};
pub use tree::{GRACE, Signaller, Unreached};
