//! What is known of one start of a service, and whether its end is a finding.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use soakloop_reports::model::{Finding, FindingType, Phase};
use tokio::sync::watch::Sender;

use super::Run;
use crate::keeper::Exit;
use crate::logs::{service_id, tail};

/// A keeper reports an exit at once. This only keeps one that was suspended from hanging the run.
const REPORT_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Watch {
    pub name: String,
    pub run: Arc<Run>,
    pub state: Sender<State>,
}

#[derive(Default)]
pub struct State {
    /// Before it is ready, its end is the failure of the `start` step instead.
    must_live: bool,
    pub exit: Option<Exit>,
    pub printed_ready: bool,
    /// The file that holds its latest output.
    pub log: Option<PathBuf>,
}

impl State {
    /// The end of its log.
    pub fn last_lines(&self) -> Vec<String> {
        self.log.as_deref().and_then(|log| tail(log).ok()).unwrap_or_default()
    }
}

impl Watch {
    pub fn new(name: &str, run: &Arc<Run>) -> Self {
        Self { name: name.to_owned(), run: Arc::clone(run), state: Sender::default() }
    }

    pub fn exit(&self) -> Option<Exit> {
        self.state.borrow().exit
    }

    pub fn expect_to_live(&self) {
        self.update(|state| state.must_live = true);
    }

    pub fn is_expected_to_live(&self) -> bool {
        self.state.borrow().must_live
    }

    pub fn expect_to_end(&self) {
        self.update(|state| state.must_live = false);
    }

    pub fn exited(&self, exit: Exit) {
        self.update(|state| state.exit = Some(exit));
    }

    /// Waits until `condition` holds.
    pub async fn until(&self, condition: impl FnMut(&State) -> bool) {
        let _ = self.state.subscribe().wait_for(condition).await;
    }

    /// Waits for the keeper to report a process that is gone. Its output is complete by then.
    pub async fn await_exit(&self) {
        let _ =
            tokio::time::timeout(REPORT_TIMEOUT, self.until(|state| state.exit.is_some())).await;
    }

    /// The finding is raised before any waiter hears of the change.
    fn update(&self, change: impl FnOnce(&mut State)) {
        self.state.send_modify(|state| {
            change(state);
            if let Some(exit) = state.exit
                && std::mem::take(&mut state.must_live)
            {
                self.report_death(exit, state);
            }
        });
    }

    fn report_death(&self, exit: Exit, state: &State) {
        // `settle` counts as the `down` before it: `kill` returns before its target has ended.
        let phase = self.run.phase.lock().0;
        let is_cleaning_up = matches!(phase, Phase::Down | Phase::Reset | Phase::Teardown);
        if is_cleaning_up && (exit.success() || exit.was_asked_to_end()) {
            return;
        }
        let message = format!("{exit}, and no step had stopped it");
        let finding =
            Finding::new(FindingType::Failed, phase, message).about(&service_id(&self.name));
        self.run.alarms.raise(Finding { details: state.last_lines(), ..finding });
    }
}
