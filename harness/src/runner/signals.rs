//! Ctrl-C and SIGTERM: the first ends the loop in good order, the second ends the run now.
//! SIGUSR1 comes from `stop`: the run scrubs its directory and exits, and `stop` does the rest.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::process::{getpid, kill_process};
use soakloop_reports::model::{Event, State};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;

use super::publisher::Publisher;
use crate::freeze;
use crate::keeper::StateDir;
use crate::process::Signaller;

/// `timeout` and `sudo` deliver one signal twice: to the process and to its group.
const REPEATED_WITHIN: Duration = Duration::from_millis(100);

static IS_STOPPED: AtomicBool = AtomicBool::new(false);

/// Tells whether the first signal has come.
#[derive(Clone)]
pub struct Interrupt(watch::Receiver<bool>);

impl Interrupt {
    pub fn has_come(&self) -> bool {
        *self.0.borrow()
    }

    /// Keeps the loop from beginning anything once `stop` has been heard.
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
    pub fn handle(
        mut self,
        publisher: Publisher,
        states: Vec<StateDir>,
        signaller: Signaller,
        exit: fn(&Publisher) -> !,
    ) {
        let journal = publisher.journal.clone();
        // Until here the signal ends the program by itself, and there is nothing to scrub.
        if let Ok(mut stop) = signal(SignalKind::user_defined1()) {
            let journal = journal.clone();
            tokio::spawn(async move {
                stop.recv().await;
                IS_STOPPED.store(true, Ordering::Relaxed);
                journal.scrub_all();
                let _ = kill_process(getpid(), rustix::process::Signal::KILL);
            });
        }
        tokio::spawn(async move {
            self.next().await;
            let first = Instant::now();
            if journal.read(|tally| tally.state()) == State::Running {
                journal.emit(Event::Interrupted);
            }
            self.2.send_replace(true);
            publisher.publish();
            while {
                self.next().await;
                first.elapsed() < REPEATED_WITHIN
            } {}
            for state in states.iter().filter(|state| !state.is_held()) {
                if let Err(unreached) =
                    freeze::end_processes(state, |_| true, signaller, Duration::ZERO)
                {
                    journal.note(unreached.to_string());
                }
                state.remove();
            }
            if !states.iter().any(StateDir::is_held) {
                journal.emit(Event::Finished);
            }
            journal.scrub_all();
            exit(&publisher)
        });
    }
}
