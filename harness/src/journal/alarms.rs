//! How a part that works in the background raises a finding.

use std::sync::Arc;

use parking_lot::Mutex;
use soakloop_reports::model::Finding;
use tokio::sync::Notify;

/// Findings on their way to the runner. Clones share them.
#[derive(Clone, Default)]
pub struct Alarms {
    queue: Arc<Mutex<Vec<Finding>>>,
    raised: Arc<Notify>,
}

impl Alarms {
    /// Callable from any thread. The runner fills in the action, the iteration, the phase and,
    /// if it is empty, the signature, and responds at once.
    pub fn raise(&self, finding: Finding) {
        self.queue.lock().push(finding);
        self.raised.notify_one();
    }

    /// Resolves when there is something to take.
    pub async fn raised(&self) {
        while self.queue.lock().is_empty() {
            self.raised.notified().await;
        }
    }

    pub fn take(&self) -> Vec<Finding> {
        std::mem::take(&mut self.queue.lock())
    }
}
