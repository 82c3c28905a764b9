//! Running commands, and finding, suspending and ending trees of processes.

mod blocking;
mod shell;
mod table;
mod tree;

pub use blocking::blocking;
pub use shell::{Failure, Shell};
pub use table::{Process, ProcessInfo, boot_id};
pub use tree::{GRACE, Signaller, Unreached};
