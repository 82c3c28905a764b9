//! The one way into the run directory's journal: events are redacted, written and shown.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use chrono::Utc;
use soakloop_reports::journal::FILE;
use soakloop_reports::model::{Entry, Event};
use soakloop_reports::tally::Tally;
use soakloop_reports::writer::RunWriter;
use walkdir::WalkDir;

use crate::console::Console;
use crate::redact::Redactor;

/// A run's journal. Clones share it.
#[derive(Clone)]
pub struct Journal {
    dir: PathBuf,
    redactor: Redactor,
    inner: Arc<Mutex<Inner>>,
}

struct Inner {
    writer: RunWriter,
    console: Console,
    broken: bool,
    /// The redactor's generation at the last scrub of one iteration, and at the last of everything.
    scrubbed: (usize, usize),
}

impl Journal {
    pub fn open(dir: &Path, redactor: &Redactor) -> std::io::Result<Self> {
        let generation = redactor.generation();
        let inner = Inner {
            writer: RunWriter::open(dir)?,
            console: Console::new(),
            broken: false,
            scrubbed: (generation, generation),
        };
        Ok(Self {
            dir: dir.to_owned(),
            redactor: redactor.clone(),
            inner: Arc::new(Mutex::new(inner)),
        })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn emit(&self, event: Event) {
        let entry = Entry { at: Utc::now(), event: self.redacted(event) };
        let mut inner = self.lock();
        let written = inner.writer.append(&entry);
        inner.console.show(&entry);
        drop(inner);
        if let Err(error) = written {
            self.cannot_write(&error.to_string());
        }
    }

    pub fn note(&self, text: impl Into<String>) {
        self.emit(Event::Note { text: text.into() });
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

    /// Puts the journal on disk and takes the live line off the terminal.
    pub fn close(&self) {
        let mut inner = self.lock();
        inner.console.clear();
        let synced = inner.writer.sync();
        drop(inner);
        if let Err(error) = synced {
            self.cannot_write(&error.to_string());
        }
    }

    /// Scrubs one folder's logs of the secrets learned since the last time.
    pub fn scrub_recent(&self, folder: &Path) {
        let generation = self.redactor.generation();
        if std::mem::replace(&mut self.lock().scrubbed.0, generation) != generation {
            self.scrub_logs(&self.dir.join(folder));
        }
    }

    /// Scrubs the whole run directory of the secrets learned since the last time.
    pub fn scrub_all(&self) {
        let generation = self.redactor.generation();
        if std::mem::replace(&mut self.lock().scrubbed.1, generation) == generation {
            return;
        }
        self.scrub_logs(&self.dir);
        let mut inner = self.lock();
        let scrubbed = self.redactor.scrub_json_lines(&self.dir.join(FILE)).and_then(|replaced| {
            if replaced {
                inner.writer = RunWriter::open(&self.dir)?;
            }
            Ok(())
        });
        drop(inner);
        if let Err(error) = scrubbed {
            self.cannot_write(&format!("cannot remove secrets from the journal: {error}"));
        }
    }

    fn scrub_logs(&self, folder: &Path) {
        let files =
            WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
        for log in files.filter(|entry| entry.file_name() != FILE) {
            let scrubbed = match log.path().extension().and_then(|ending| ending.to_str()) {
                Some("log") => self.redactor.scrub_log(log.path()),
                Some("jsonl") => self.redactor.scrub_json_lines(log.path()).map(drop),
                _ => Ok(()),
            };
            if let Err(error) = scrubbed {
                self.cannot_write(&format!(
                    "cannot remove secrets from {}: {error}",
                    log.path().display()
                ));
            }
        }
    }

    fn redacted(&self, event: Event) -> Event {
        if !matches!(
            event,
            Event::Found { .. } | Event::Note { .. } | Event::Trouble { .. } | Event::Frozen { .. }
        ) {
            return event;
        }
        let mut value = serde_json::to_value(&event).unwrap_or_default();
        if !self.redactor.json(&mut value) {
            return event;
        }
        serde_json::from_value(value).unwrap_or(Event::Trouble {
            text: "an event could not be redacted and was left out".into(),
        })
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
