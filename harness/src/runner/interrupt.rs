//! How a loop hears of signals.

use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::watch;

/// Set when `stop` or a second signal has been heard. Its handler ends the run from there.
pub static IS_STOPPED: AtomicBool = AtomicBool::new(false);

/// Tells whether the first signal has come.
#[derive(Clone)]
pub struct Interrupt(pub watch::Receiver<bool>);

impl Interrupt {
    pub fn has_come(&self) -> bool {
        *self.0.borrow()
    }

    /// Keeps the loop from beginning or judging anything once it is stopped.
    pub async fn stay_if_stopped(&self) {
        if IS_STOPPED.load(Ordering::Relaxed) {
            std::future::pending().await
        }
    }

    /// The result of `work`, unless the signal comes first.
    pub async fn unless<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            value = work => Some(value),
            () = self.comes() => None,
        }
    }

    pub async fn comes(&self) {
        if self.0.clone().wait_for(|come| *come).await.is_err() {
            std::future::pending().await
        }
    }
}
