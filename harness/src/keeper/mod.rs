//! The detached processes that own whatever can outlive a run.
//!
//! Every command runs under a keeper of its own. The keeper is in its own session and adopts the
//! command's orphans, so the command's whole tree stays below it however the processes detach, and
//! a suspended tree is not woken by the kernel when the run exits. It relays output to the run, and
//! exits when the last of its processes has.

mod handle;
mod helper;
mod protocol;
mod serve;
mod state;

pub use handle::{Exit, Launch, Output, own_binary, spawn};
pub use helper::start_helper;
pub use protocol::Role;
pub use serve::serve;
pub use state::{ClusterRecord, RunRecord, StateDir, load};

/// The hidden first argument that makes the binary a keeper.
pub const ARGUMENT: &str = "__keeper";

/// What the run says when a keeper has been killed.
pub const KILLED: &str =
    "something killed a soakloop-keeper process, so soakloop lost sight of the command below it";
