//! Scrubs soon after a value is learned, because a run may be killed at any moment.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};

use super::Journal;
use crate::process::blocking;

/// How often it looks for new values.
const TICK: Duration = Duration::from_millis(100);

/// After a scrub it rests this many times as long as that took. A small run is thus scrubbed at
/// once, and a large one is not read again for each new key.
const REST: u32 = 20;

/// Keeps scrubs out of each other's way.
#[derive(Default)]
pub struct Turns {
    /// Held for a scrub of everything.
    pub alone: Mutex<()>,
    /// Read by those who wait for `alone`, to whom the background gives way.
    pub waiting: RwLock<()>,
    /// Held from a signal until the journal has it.
    pub ending: Mutex<()>,
}

/// The scrubbing ends when this is dropped.
pub struct Scrubber {
    turns: Arc<Turns>,
    end: mpsc::Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for Scrubber {
    fn drop(&mut self) {
        let _waiting = self.turns.waiting.read();
        let _ = self.end.send(());
        let _ = blocking(|| self.thread.take().map(JoinHandle::join));
    }
}

/// When a kind of scrub may run again.
struct Due(Instant);

impl Due {
    fn run(&mut self, work: impl FnOnce()) {
        let began = Instant::now();
        if began >= self.0 {
            work();
            self.0 = Instant::now() + REST * began.elapsed();
        }
    }
}

impl Journal {
    /// Scrubs on a thread of its own, and calls `publish` when that outdates the pages.
    pub fn keep_scrubbed(&self, publish: impl Fn() + Send + 'static) -> Scrubber {
        let ((end, ended), journal) = (mpsc::channel(), self.clone());
        let work = move || {
            let (mut recent, mut all) = (Due(Instant::now()), Due(Instant::now()));
            let publish_if = |is_outdated| {
                if is_outdated {
                    publish();
                }
            };
            while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                let mut scrub_recent = || recent.run(|| publish_if(journal.scrub_under_way()));
                scrub_recent();
                all.run(|| {
                    let Turns { alone, waiting, .. } = &*journal.scrubbing;
                    let Some(turn) = alone.try_lock() else { return };
                    let is_outdated = journal.scrub_everything(|| {
                        scrub_recent();
                        !waiting.is_locked()
                    });
                    drop(turn);
                    publish_if(is_outdated);
                });
            }
        };
        let thread =
            std::thread::Builder::new().name("scrub".into()).spawn(work).map_err(|error| {
                self.cannot_write(&format!("cannot start a thread to remove secrets: {error}"));
            });
        Scrubber { turns: Arc::clone(&self.scrubbing), end, thread: thread.ok() }
    }
}
