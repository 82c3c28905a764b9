//! Takes secrets that were learned late out of what the run directory holds already.

use std::collections::HashMap;
use std::mem::replace;
use std::path::{Path, PathBuf};

use soakloop_reports::journal::FILE;
use soakloop_reports::model::Event;
use soakloop_reports::writer::RunWriter;
use walkdir::WalkDir;

use super::{AUDIT, HISTORY, Journal};
use crate::process::blocking;
use crate::redact::Document;

/// How far scrubbing has come. A generation is a value of the redactor's count of secrets.
#[derive(Default)]
pub struct Scrubbed {
    /// The generation at the last scrub of one iteration, and at the last of everything.
    recent: usize,
    all: usize,
    /// The journal's length at the last scrub of one iteration.
    journal_length: u64,
    /// The generation at the latest event that can lead to a bundle.
    before_capture: usize,
    /// For each bundle, a generation whose secrets it is known not to hold.
    bundles: HashMap<PathBuf, usize>,
}

impl Scrubbed {
    pub fn up_to(generation: usize) -> Self {
        Self { recent: generation, all: generation, before_capture: generation, ..Self::default() }
    }

    pub fn record_event(&mut self, event: &Event, run_dir: &Path, generation: usize) {
        if matches!(event, Event::Found { .. } | Event::Frozen { .. }) {
            self.before_capture = generation;
        } else if let Event::BundleWritten { path, .. } = event {
            self.bundles.insert(run_dir.join(path), self.before_capture);
        }
    }
}

impl Journal {
    /// Scrubs one folder, and the journal's lines since the last call, of the secrets learned since.
    /// Returns whether the journal had to be scrubbed, which outdates the pages.
    pub fn scrub_recent(&self, folder: &Path) -> bool {
        let (generation, path) = (self.redactor.generation(), self.dir.join(FILE));
        let mut inner = self.lock();
        let length = path.metadata().map_or(0, |about| about.len());
        let offset = replace(&mut inner.scrubbed.journal_length, length);
        if replace(&mut inner.scrubbed.recent, generation) == generation {
            return false;
        }
        drop(inner);
        blocking(|| {
            // The whole journal is read only in the rare case that its new lines hold a secret.
            let found = self.redactor.finds_in_json_lines(&path, Document::JournalEvent, offset);
            let has_secret = found.unwrap_or(true);
            if has_secret {
                self.scrub_journal();
            }
            self.scrub_files(&self.dir.join(folder));
            has_secret
        })
    }

    /// Scrubs the whole run directory of the secrets learned since the last time.
    pub fn scrub_all(&self) {
        blocking(|| {
            // A second signal must not end the program while the first caller is still at work.
            let _alone = self.scrubbing.lock();
            let generation = self.redactor.generation();
            if replace(&mut self.lock().scrubbed.all, generation) != generation {
                self.scrub_journal();
                self.scrub_files(&self.dir);
            }
        });
    }

    fn scrub_journal(&self) {
        let scrub = || {
            let mut inner = self.lock();
            if self.redactor.scrub_json_lines(&self.dir.join(FILE), Document::JournalEvent)? {
                inner.scrubbed.journal_length = 0;
                inner.writer = RunWriter::open(&self.dir)?;
            }
            std::io::Result::Ok(())
        };
        if let Err(error) = scrub() {
            self.cannot_write(&format!("cannot remove secrets from the journal: {error}"));
        }
    }

    fn scrub_files(&self, folder: &Path) {
        let entries = WalkDir::new(folder).into_iter().flatten();
        let files =
            entries.filter(|entry| entry.file_type().is_file() && entry.file_name() != FILE);
        for path in files.map(walkdir::DirEntry::into_path).collect::<Vec<_>>() {
            let lines = |document| self.redactor.scrub_json_lines(&path, document).err();
            let error = match path.extension().and_then(|ending| ending.to_str()) {
                Some("log") => self.redactor.scrub_log(&path).err(),
                Some("jsonl") if path.ends_with(HISTORY) => lines(Document::HistoryLine),
                Some("jsonl") if path.ends_with(AUDIT) => lines(Document::AuditLine),
                Some("jsonl") => lines(Document::Other),
                Some("gz") if self.is_outdated(&path) => {
                    self.redactor.scrub_bundle(&path, document_in_bundle).err()
                }
                _ => None,
            };
            // The recorder deletes old histories meanwhile.
            if let Some(error) = error.filter(|_| path.exists()) {
                let path = path.display();
                self.cannot_write(&format!("cannot remove secrets from {path}: {error}"));
            }
        }
    }

    fn is_outdated(&self, bundle: &Path) -> bool {
        self.lock().scrubbed.bundles.get(bundle) != Some(&self.redactor.generation())
    }
}

/// What the JSON under a name in a bundle is. The name starts with the bundle's own folder.
fn document_in_bundle(name: &Path) -> Document {
    let parts: Vec<_> = name.iter().skip(1).map(|part| part.to_str().unwrap_or_default()).collect();
    match parts[..] {
        ["findings.json"] => Document::Finding,
        ["history", file] if file.starts_with("audit-") => Document::AuditLine,
        ["history", _] => Document::HistoryLine,
        ["cluster-resources", ..] | ["clusters", _, "cluster-resources", ..] => Document::Object,
        _ => Document::Other,
    }
}
