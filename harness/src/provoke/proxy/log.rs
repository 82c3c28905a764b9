//! What has passed a proxy since the run last asked.

use chrono::Utc;
use parking_lot::Mutex;
use soakloop_reports::model::Phase;

use crate::provoke::Call;
use crate::provoke::traffic::{MESSAGES_KEPT, Message, What};

/// With the phase under way, which is absent outside iterations.
#[derive(Default)]
pub struct Log(Mutex<(Option<Phase>, Vec<Message>)>);

impl Log {
    pub fn enter(&self, phase: Option<Phase>) {
        self.0.lock().0 = phase;
    }

    pub fn add(&self, call: &Call, what: What) {
        let (phase, messages) = &mut *self.0.lock();
        // Of what comes between iterations, only who lists and watches is of interest.
        let is_wanted = phase.is_some()
            || matches!(what, What::Answer { .. }) && ["list", "watch"].contains(&&*call.verb);
        let has_room = messages.len() < MESSAGES_KEPT || matches!(what, What::Provoked { .. });
        if is_wanted && has_room {
            let phase = phase.unwrap_or(Phase::Setup);
            messages.push(Message { at: Utc::now(), phase, cluster: 0, call: call.clone(), what });
        }
    }

    pub fn take(&self) -> Vec<Message> {
        std::mem::take(&mut self.0.lock().1)
    }
}
