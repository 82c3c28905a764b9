//! How a part that works in the background raises a finding.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use soakloop_reports::model::Finding;
use tokio::sync::Notify;

/// Findings on their way to the runner. Clones share them.
#[derive(Clone, Default)]
pub struct Alarms(Arc<(Mutex<VecDeque<Finding>>, Notify)>);

impl Alarms {
    /// Callable from any thread. The runner fills in the action, the iteration, the phase and,
    /// if it is empty, the signature, and responds at once.
    pub fn raise(&self, finding: Finding) {
        self.queue().push_back(finding);
        self.0.1.notify_one();
    }

    /// Resolves when there is something to take.
    pub async fn ring(&self) {
        while self.queue().is_empty() {
            self.0.1.notified().await;
        }
    }

    pub fn take(&self) -> Vec<Finding> {
        self.queue().drain(..).collect()
    }

    fn queue(&self) -> MutexGuard<'_, VecDeque<Finding>> {
        self.0.0.lock()
    }
}
