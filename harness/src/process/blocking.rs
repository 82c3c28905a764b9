//! The one way to wait for something that has no asynchronous form.

use tokio::runtime::{Handle, RuntimeFlavor};

/// Runs `work` here and now, while the runtime's other tasks move to another thread.
///
/// Unlike `spawn_blocking` it can borrow, and a task that is aborted never leaves it half done.
pub fn blocking<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}
