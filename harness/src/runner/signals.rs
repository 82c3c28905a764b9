//! Ctrl-C and SIGTERM: the first ends the loop in good order, the second ends the run now.
//! SIGHUP counts only as a first, because a closing terminal sends it more than once.
//! SIGUSR1 comes from `stop`: the run scrubs its directory and exits, and `stop` does the rest.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use rustix::process::{getpid, kill_process};
use soakloop_reports::model::Event;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::interrupt::{IS_STOPPED, Interrupt};
use super::session::Session;
use crate::keeper::StateDir;

/// `timeout` and `sudo` deliver one signal twice: to the process and to its group.
const REPEATED_WITHIN: Duration = Duration::from_millis(100);

/// The signals, caught from the moment this exists.
pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    /// Absent if it is ignored, as under `nohup`.
    hangup: Option<Signal>,
    has_come: watch::Sender<bool>,
}

impl Signals {
    pub fn catch() -> std::io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: is_hangup_fatal().then(|| signal(SignalKind::hangup())).transpose()?,
            has_come: watch::Sender::new(false),
        })
    }

    pub fn interrupt(&self) -> Interrupt {
        Interrupt(self.has_come.subscribe())
    }

    async fn next(&mut self) {
        let mut hangup = self.hangup.take();
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
            Some(()) = async { hangup.as_mut()?.recv().await } => {}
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
            let (own, has_come) = (Arc::clone(&session), self.has_come.clone());
            // This may take long, and a repetition has to be told from a second signal meanwhile.
            let recorded = tokio::task::spawn_blocking(move || {
                own.journal
                    .interrupt(|| _ = has_come.send_replace(true), || own.publisher.publish());
                own.publisher.publish();
            });
            let repeated_until = Instant::now() + REPEATED_WITHIN;
            while timeout_at(repeated_until, self.next()).await.is_ok() {}
            let _ = recorded.await;
            self.next().await;
            IS_STOPPED.store(true, Ordering::Relaxed);
            for state in states.iter().filter(|state| !state.is_held()) {
                session.end_processes(state, |_| true, Duration::ZERO);
                journal.scrub_all();
                state.remove();
            }
            let is_held = states.iter().any(StateDir::is_held);
            journal.emit(if is_held {
                Event::Freezing { locking: Vec::new() }
            } else {
                Event::Finished
            });
            journal.scrub_all();
            exit(&session)
        });
    }
}

#[cfg(target_os = "linux")]
fn is_hangup_fatal() -> bool {
    let status = procfs::process::Process::myself().and_then(|this| this.status());
    status.is_ok_and(|status| status.sigign & (1 << (SignalKind::hangup().as_raw_value() - 1)) == 0)
}

/// Elsewhere only unsafe code can tell whether it is ignored, so it is left as it is.
#[cfg(not(target_os = "linux"))]
fn is_hangup_fatal() -> bool {
    false
}
