//! The one way into the run directory's journal: events are redacted, written and shown.

mod alarms;
mod progress;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::Utc;
use parking_lot::Mutex;
use soakloop_reports::journal::FILE;
use soakloop_reports::model::{Entry, Event};
use soakloop_reports::tally::Tally;
use soakloop_reports::writer::RunWriter;
use walkdir::WalkDir;

pub use self::alarms::Alarms;
pub use self::progress::{Progress, TimedOut};
use crate::console::Console;
use crate::redact::Redactor;

/// A run's journal. Clones share it.
#[derive(Clone)]
pub struct Journal {
    dir: PathBuf,
    redactor: Redactor,
    inner: Arc<Mutex<Inner>>,
    scrubbing: Arc<Mutex<()>>,
}

struct Inner {
    writer: RunWriter,
    console: Console,
    broken: bool,
    /// The redactor's generation at the last scrub of one iteration, and at the last of everything.
    scrubbed: (usize, usize),
    /// The journal's length at the last scrub of one iteration.
    checked: u64,
    /// The generation at the latest event that can lead to a bundle.
    before_capture: usize,
    /// For each bundle, a generation whose secrets it is known not to hold.
    bundles: HashMap<PathBuf, usize>,
}

impl Journal {
    pub fn open(dir: &Path, redactor: &Redactor) -> std::io::Result<Self> {
        let generation = redactor.generation();
        let inner = Inner {
            writer: RunWriter::open(dir)?,
            console: Console::new(),
            broken: false,
            scrubbed: (generation, generation),
            checked: 0,
            before_capture: generation,
            bundles: HashMap::new(),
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
        // Redacting under the lock keeps a scrub from passing between it and the write.
        let mut inner = self.inner.lock();
        let entry = Entry { at: Utc::now(), event: self.redacted(event) };
        match &entry.event {
            Event::Found { .. } | Event::Frozen { .. } => {
                inner.before_capture = self.redactor.generation();
            }
            Event::BundleWritten { path } => {
                let generation = inner.before_capture;
                inner.bundles.insert(self.dir.join(path), generation);
            }
            _ => {}
        }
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
        if !std::mem::replace(&mut self.inner.lock().broken, true) {
            self.emit(Event::Trouble { text: what.to_owned() });
        }
    }

    pub fn is_broken(&self) -> bool {
        self.inner.lock().broken
    }

    pub fn read<T>(&self, reader: impl FnOnce(&Tally) -> T) -> T {
        reader(self.inner.lock().writer.tally())
    }

    /// Puts the journal on disk, and takes the live line off the terminal.
    pub fn close(&self) {
        let mut inner = self.inner.lock();
        inner.console.clear();
        let synced = inner.writer.sync();
        drop(inner);
        if let Err(error) = synced {
            self.cannot_write(&error.to_string());
        }
    }

    /// Scrubs one folder, and the journal's lines since the last call, of the secrets learned since.
    /// Returns whether the journal had to be scrubbed, which outdates the pages.
    pub fn scrub_recent(&self, folder: &Path) -> bool {
        let (generation, path) = (self.redactor.generation(), self.dir.join(FILE));
        let mut inner = self.inner.lock();
        let length = path.metadata().map_or(0, |about| about.len());
        let offset = std::mem::replace(&mut inner.checked, length);
        if std::mem::replace(&mut inner.scrubbed.0, generation) == generation {
            return false;
        }
        drop(inner);
        // The whole journal is read only in the rare case that its new lines hold a secret.
        let has_secret = self.redactor.finds_in_json_lines(&path, offset).unwrap_or(true);
        if has_secret {
            self.scrub_journal();
        }
        self.scrub_files(&self.dir.join(folder));
        has_secret
    }

    /// Scrubs the whole run directory of the secrets learned since the last time.
    pub fn scrub_all(&self) {
        // A second signal must not end the program while the first caller is still at work.
        let _alone = self.scrubbing.lock();
        let generation = self.redactor.generation();
        if std::mem::replace(&mut self.inner.lock().scrubbed.1, generation) != generation {
            self.scrub_journal();
            self.scrub_files(&self.dir);
        }
    }

    fn scrub_journal(&self) {
        let mut inner = self.inner.lock();
        let scrubbed = self.redactor.scrub_json_lines(&self.dir.join(FILE)).and_then(|replaced| {
            if replaced {
                inner.checked = 0;
                inner.writer = RunWriter::open(&self.dir)?;
            }
            Ok(())
        });
        drop(inner);
        if let Err(error) = scrubbed {
            self.cannot_write(&format!("cannot remove secrets from the journal: {error}"));
        }
    }

    fn scrub_files(&self, folder: &Path) {
        let entries = WalkDir::new(folder).into_iter().flatten();
        let files =
            entries.filter(|entry| entry.file_type().is_file() && entry.file_name() != FILE);
        for path in files.map(walkdir::DirEntry::into_path).collect::<Vec<_>>() {
            let scrubbed = match path.extension().and_then(|ending| ending.to_str()) {
                Some("log") => self.redactor.scrub_log(&path),
                Some("jsonl") => self.redactor.scrub_json_lines(&path).map(drop),
                Some("gz") if self.is_outdated(&path) => self.redactor.scrub_bundle(&path),
                _ => Ok(()),
            };
            // The recorder deletes old histories meanwhile.
            if let Some(error) = scrubbed.err().filter(|_| path.exists()) {
                let path = path.display();
                self.cannot_write(&format!("cannot remove secrets from {path}: {error}"));
            }
        }
    }

    fn is_outdated(&self, bundle: &Path) -> bool {
        self.inner.lock().bundles.get(bundle) != Some(&self.redactor.generation())
    }

    fn redacted(&self, event: Event) -> Event {
        let mut value = serde_json::to_value(&event).unwrap_or_default();
        if !self.redactor.json(&mut value) {
            return event;
        }
        serde_json::from_value(value).unwrap_or(Event::Trouble {
            text: "an event could not be redacted and was left out".into(),
        })
    }
}
