//! Ctrl-C and SIGTERM: the first ends the loop in good order, the second ends the run now.
//! SIGUSR1 comes from `stop`: the run scrubs its directory and exits, and `stop` does the rest.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rustix::process::{getpid, kill_process};
use soakloop_reports::model::{Event, State};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;

use super::interrupt::{IS_STOPPED, Interrupt};
use super::session::Session;
use crate::keeper::StateDir;

/// `timeout` and `sudo` deliver one signal twice: to the process and to its group.
const REPEATED_WITHIN: Duration = Duration::from_millis(100);

/// The two signals, caught from the moment this exists.
pub struct Signals(Signal, Signal, watch::Sender<bool>);

impl Signals {
    pub fn catch() -> std::io::Result<Self> {
        Ok(Self(
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
            watch::Sender::new(false),
        ))
    }

    pub fn interrupt(&self) -> Interrupt {
        Interrupt(self.2.subscribe())
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
        }
    }

    /// Handles them on a task of its own, so that the reports are written however busy the loop is.
    pub fn handle(mut self, session: Arc<Session>, exit: fn(&Session) -> !) {
        // Until here the signal ends the program by itself, and there is nothing to scrub.
        if let Ok(mut stop) = signal(SignalKind::user_defined1()) {
            let journal = session.journal.clone();
            tokio::spawn(async move {
                stop.recv().await;
                IS_STOPPED.store(true, Ordering::Relaxed);
                journal.scrub_all();
                let _ = kill_process(getpid(), rustix::process::Signal::KILL);
            });
        }
        tokio::spawn(async move {
            let Session { journal, states, .. } = &*session;
            self.next().await;
            let first = Instant::now();
            if journal.read(|tally| tally.state()) == State::Running {
                journal.emit(Event::Interrupted);
            }
            self.2.send_replace(true);
            session.publisher.publish();
            while {
                self.next().await;
                first.elapsed() < REPEATED_WITHIN
            } {}
            for state in states.iter().filter(|state| !state.is_held()) {
                session.end_processes(state, |_| true, Duration::ZERO);
                state.remove();
            }
            if !states.iter().any(StateDir::is_held) {
                journal.emit(Event::Finished);
            }
            journal.scrub_all();
            exit(&session)
        });
    }
}
