//! The one way into the run directory's journal: events are redacted, written and shown.

mod alarms;
mod progress;
mod scrub;
mod scrubber;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::Utc;
use parking_lot::{Mutex, MutexGuard};
use soakloop_reports::model::text::one_line;
use soakloop_reports::model::{Entry, Event};
use soakloop_reports::tally::Tally;
use soakloop_reports::writer::RunWriter;

pub use self::alarms::Alarms;
pub use self::progress::{Progress, TimedOut};
use self::scrub::Scrubbed;
use self::scrubber::Turns;
use crate::console::Console;
use crate::process::blocking;
use crate::redact::{Document, Redactor};

/// The files in an iteration's folder that hold its changes and its write requests.
pub const HISTORY: &str = "history.jsonl";
pub const AUDIT: &str = "audit.jsonl";

/// A run's journal. Clones share it.
#[derive(Clone)]
pub struct Journal {
    dir: PathBuf,
    redactor: Redactor,
    inner: Arc<Mutex<Inner>>,
    scrubbing: Arc<Turns>,
}

struct Inner {
    writer: RunWriter,
    console: Console,
    broken: bool,
    /// Whether a thread waits to bring `result.json` up to date.
    has_timer: bool,
    scrubbed: Scrubbed,
}

impl Journal {
    pub fn open(dir: &Path, redactor: &Redactor) -> std::io::Result<Self> {
        let writer = RunWriter::open(dir)?;
        if writer.tally().run_id.is_empty() {
            redactor.set_scrubbed(redactor.generation());
        }
        let inner = Inner {
            writer,
            console: Console::new(),
            broken: false,
            has_timer: false,
            scrubbed: Scrubbed::up_to(redactor.scrubbed()),
        };
        Ok(Self {
            dir: dir.to_owned(),
            redactor: redactor.clone(),
            inner: Arc::new(Mutex::new(inner)),
            scrubbing: Arc::default(),
        })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn emit(&self, event: Event) {
        if matches!(event, Event::Finished) {
            self.prepare_to_finish(|| ());
        }
        // Redacting under the lock keeps a scrub from passing between it and the write.
        let mut inner = self.lock();
        let entry = Entry { at: Utc::now(), event: self.redacted(event) };
        inner.scrubbed.record_event(&entry.event, &self.dir, &self.redactor);
        let written = inner.writer.append(&entry);
        inner.console.show(&entry);
        if inner.writer.due_in().is_some() && !inner.has_timer {
            let journal = self.clone();
            inner.has_timer = std::thread::Builder::new().spawn(move || journal.catch_up()).is_ok();
        }
        drop(inner);
        if let Err(error) = written {
            self.cannot_write(&error.to_string());
        }
    }

    /// Writes the `result.json` that had to wait, in case no further event comes.
    fn catch_up(&self) {
        let (mut inner, mut written) = (self.inner.lock(), Ok(()));
        while let Some(wait) = inner.writer.due_in() {
            MutexGuard::unlocked(&mut inner, || std::thread::sleep(wait));
            written = inner.writer.catch_up();
        }
        inner.has_timer = false;
        drop(inner);
        if let Err(error) = written {
            self.cannot_write(&error.to_string());
        }
    }

    pub fn note(&self, text: impl Into<String>) {
        self.emit(Event::Note { text: text.into() });
    }

    /// Prints a line that is of no interest later, and so is not recorded.
    pub fn show_progress(&self, line: &str) {
        let line = one_line(&self.redactor.text(line)) + "\n";
        self.lock().console.print(&line);
    }

    /// Says what the running phase is waiting for. That is not recorded either.
    pub fn show_waiting(&self, what: Option<String>) {
        let what = what.map(|it| self.line_of_prose(&it));
        self.lock().console.show_waiting(what);
    }

    /// The same for `settle`.
    pub fn show_settling(&self, what: Option<String>) {
        let what = what.map(|it| self.line_of_prose(&it));
        self.lock().console.show_settling(what);
    }

    fn line_of_prose(&self, text: &str) -> String {
        one_line(&String::from_utf8_lossy(&self.redactor.prose(text.as_bytes())))
    }

    /// Records, once, that the run directory is incomplete. That ends the loop.
    pub fn cannot_write(&self, what: &str) {
        if !std::mem::replace(&mut self.lock().broken, true) {
            self.emit(Event::Trouble { text: what.to_owned() });
        }
    }

    pub fn is_broken(&self) -> bool {
        self.lock().broken
    }

    pub fn read<T>(&self, reader: impl FnOnce(&Tally) -> T) -> T {
        reader(self.lock().writer.tally())
    }

    /// Puts the journal on disk, and takes the live line off the terminal.
    pub fn close(&self) {
        let mut inner = self.lock();
        inner.console.clear();
        let synced = blocking(|| inner.writer.sync());
        drop(inner);
        if let Err(error) = synced {
            self.cannot_write(&error.to_string());
        }
    }

    /// A scrub of the whole journal may hold the lock for long.
    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.try_lock().unwrap_or_else(|| blocking(|| self.inner.lock()))
    }

    fn redacted(&self, event: Event) -> Event {
        let mut value = serde_json::to_value(&event).unwrap_or_default();
        if !self.redactor.json(Document::JournalEvent, &mut value) {
            return event;
        }
        serde_json::from_value(value).unwrap_or(Event::Trouble {
            text: "an event could not be redacted and was left out".into(),
        })
    }
}
