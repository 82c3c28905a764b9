//! Running commands, and finding, suspending and ending trees of processes.

pub mod awake;
mod blocking;
pub mod control_groups;
pub mod limits;
mod namespace_root;
pub mod own_trouble;
mod shell;
mod table;
mod tree;

pub use blocking::blocking;
pub use namespace_root::{as_namespace_root, remove_tree};
pub use shell::{Failure, Shell};
pub use table::{Process, ProcessInfo, boot_id};
pub use tree::{GRACE, Signaller, Unreached};
