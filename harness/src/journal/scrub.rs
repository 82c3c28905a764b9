//! Takes secrets that were learned late out of what the run directory holds already.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use soakloop_reports::journal::FILE;
use soakloop_reports::model::{Event, State};
use soakloop_reports::writer::RunWriter;
use walkdir::WalkDir;

use super::{AUDIT, HISTORY, Journal};
use crate::process::blocking;
use crate::redact::{Document, Redactor, Scrub};

/// How far scrubbing has come. Each generation is one up to which something holds no known value.
#[derive(Default)]
pub struct Scrubbed {
    /// Of all but the bundles.
    files: usize,
    /// Of each bundle that this command has written or scrubbed.
    bundles: BTreeMap<PathBuf, usize>,
    /// Of any other.
    other_bundles: usize,
    /// Of the bundle that may be under way.
    next_bundle: usize,
    has_several_loops: bool,
    /// Whether a scrub has ever changed what the pages are made from.
    has_outdated_pages: bool,
    /// By the iteration's folder.
    under_way: BTreeMap<PathBuf, Iteration>,
}

#[derive(Clone, Copy)]
struct Iteration {
    generation: usize,
    /// Where its lines in the journal begin, at the earliest.
    offset: u64,
}

impl Scrubbed {
    pub fn up_to(generation: usize) -> Self {
        Self { files: generation, other_bundles: generation, ..Self::default() }
    }

    pub fn record_event(&mut self, event: &Event, run_dir: &Path, redactor: &Redactor) {
        if let Event::IterationStarted { number, worker, .. } = event {
            self.has_several_loops = worker.is_some();
            let offset = run_dir.join(FILE).metadata().map_or(0, |about| about.len());
            let iteration = Iteration { generation: redactor.generation(), offset };
            self.under_way.insert(format!("iterations/{number}").into(), iteration);
        } else if let Event::BundleWritten { path, .. } = event {
            // One loop's finding says nothing of when another began its bundle.
            let generation = if self.has_several_loops { 0 } else { self.next_bundle };
            self.bundles.insert(run_dir.join(path), generation);
            redactor.set_scrubbed(generation.min(redactor.scrubbed()));
        } else if matches!(event, Event::Found { .. } | Event::Frozen { .. }) {
            self.next_bundle = redactor.generation();
        }
    }

    fn all(&self) -> usize {
        self.bundles.values().copied().fold(self.files, usize::min)
    }
}

impl Journal {
    /// Scrubs the folder and the journal's lines of an iteration that has ended. Returns whether the
    /// journal had to be scrubbed, which outdates the pages.
    pub fn scrub_recent(&self, folder: &Path) -> bool {
        let changed = self.scrub_iteration(folder);
        self.lock().scrubbed.under_way.remove(folder);
        changed
    }

    /// The same for the iterations that are under way.
    pub(super) fn scrub_under_way(&self) -> bool {
        let folders = Vec::from_iter(self.lock().scrubbed.under_way.keys().cloned());
        folders.iter().filter(|folder| self.scrub_iteration(folder)).count() > 0
    }

    /// Scrubs the whole run directory of the secrets learned since the last time.
    pub fn scrub_all(&self) {
        blocking(|| {
            let _waiting = self.scrubbing.waiting.read();
            // A second signal must not end the program while the first caller is still at work.
            let _alone = self.scrubbing.alone.lock();
            self.scrub_everything(|| true);
        });
    }

    /// Records the first signal, and calls `end_loops`. From that event on the run reads as
    /// finished, so it waits for the scrub. The loops do not.
    pub fn interrupt(&self, end_loops: impl Fn(), publish: impl FnOnce()) {
        let _before_finished = blocking(|| self.scrubbing.ending.lock());
        if !self.is_scrubbed() || self.lock().scrubbed.has_outdated_pages {
            end_loops();
            self.scrub_with_pages(publish);
        }
        if self.read(|tally| tally.state()) == State::Running {
            self.emit(Event::Interrupted);
        }
        end_loops();
    }

    /// A run that reads as finished may be uploaded, and must not lack the record of a signal.
    pub fn prepare_to_finish(&self, publish: impl FnOnce()) {
        drop(blocking(|| self.scrubbing.ending.lock()));
        self.scrub_with_pages(publish);
    }

    fn scrub_with_pages(&self, publish: impl FnOnce()) {
        self.scrub_all();
        let are_outdated = self.lock().scrubbed.has_outdated_pages;
        if are_outdated {
            publish();
        }
    }

    pub fn is_scrubbed(&self) -> bool {
        self.redactor.scrubbed() >= self.redactor.generation()
    }

    /// Asks `goes_on` before each file. Returns whether what the pages are made from has changed.
    pub(super) fn scrub_everything(&self, mut goes_on: impl FnMut() -> bool) -> bool {
        if self.is_scrubbed() {
            return false;
        }
        let (generation, since) = (self.redactor.generation(), self.lock().scrubbed.files);
        let mut scrub = self.redactor.scrub();
        // The journal goes first, because a finding can teach what to take out of a summary.
        let mut changed = since < generation && self.scrub_journal(&mut scrub, since, 0);
        let (mut bundles, files): (Vec<_>, Vec<_>) =
            files_in(&self.dir).partition(|path| path.extension().is_some_and(|it| it == "gz"));
        for path in files.iter().filter(|_| since < generation) {
            if !goes_on() {
                return changed;
            }
            changed |= self.scrub_file(&mut scrub, path, since);
        }
        self.lock().scrubbed.files = generation;
        // What is clean in an older bundle need not be searched in a newer.
        bundles.sort_by_cached_key(|path| self.generation_of(path));
        for path in bundles {
            if !goes_on() {
                return changed;
            }
            let since = self.generation_of(&path);
            if since < generation {
                self.check_scrubbed(&path, scrub.bundle(&path, since));
                self.lock().scrubbed.bundles.insert(path, generation);
            }
        }
        let mut inner = self.lock();
        inner.scrubbed.bundles.retain(|path, _| path.exists());
        // What has failed is left for `stop` to try again.
        if !inner.broken {
            self.redactor.set_scrubbed(inner.scrubbed.all());
        }
        changed
    }

    fn generation_of(&self, bundle: &Path) -> usize {
        let scrubbed = &self.lock().scrubbed;
        scrubbed.bundles.get(bundle).copied().unwrap_or(scrubbed.other_bundles)
    }

    fn scrub_iteration(&self, folder: &Path) -> bool {
        let generation = self.redactor.generation();
        let iteration = self.lock().scrubbed.under_way.get(folder).copied();
        let Some(Iteration { generation: since, offset }) =
            iteration.filter(|it| it.generation < generation)
        else {
            return false;
        };
        let changed = blocking(|| {
            let mut scrub = self.redactor.scrub();
            let changed = self.scrub_journal(&mut scrub, since, offset);
            for path in files_in(&self.dir.join(folder)) {
                self.scrub_file(&mut scrub, &path, since);
            }
            changed
        });
        if let Some(iteration) = self.lock().scrubbed.under_way.get_mut(folder) {
            iteration.generation = generation;
        }
        changed
    }

    /// The journal is held and written anew only in the rare case that it has a secret after `offset`.
    fn scrub_journal(&self, scrub: &mut Scrub, since: usize, offset: u64) -> bool {
        let (path, document) = (self.dir.join(FILE), Document::JournalEvent);
        let mut work = || {
            if !scrub.finds_in_json_lines(&path, document, since, offset)? {
                return Ok(false);
            }
            let mut inner = self.lock();
            if scrub.json_lines(&path, document, since)? {
                inner.scrubbed.under_way.values_mut().for_each(|it| it.offset = 0);
                inner.scrubbed.has_outdated_pages = true;
                inner.writer = RunWriter::open(&self.dir)?;
            }
            Ok(true)
        };
        self.check_scrubbed(&path, work())
    }

    /// Returns whether a history has changed. The reports need no scrub: they are made anew.
    fn scrub_file(&self, scrub: &mut Scrub, path: &Path, since: usize) -> bool {
        let changed = match path.extension().and_then(|ending| ending.to_str()) {
            Some("log") => scrub.log(path, since),
            Some("toml") => scrub.prose(path),
            Some("jsonl") if path.ends_with(HISTORY) => {
                scrub.json_lines(path, Document::HistoryLine, since)
            }
            Some("jsonl") if path.ends_with(AUDIT) => {
                scrub.json_lines(path, Document::AuditLine, since)
            }
            Some("jsonl") => scrub.json_lines(path, Document::Other, since),
            _ => Ok(false),
        };
        let is_in_pages = self.check_scrubbed(path, changed) && path.ends_with(HISTORY);
        self.lock().scrubbed.has_outdated_pages |= is_in_pages;
        is_in_pages
    }

    /// Old histories and bundles are deleted meanwhile, which is no trouble.
    fn check_scrubbed(&self, path: &Path, changed: io::Result<bool>) -> bool {
        changed.unwrap_or_else(|error| {
            if path.try_exists().unwrap_or(true) {
                let path = path.display();
                self.cannot_write(&format!("cannot remove secrets from {path}: {error}"));
            }
            false
        })
    }
}

/// All but the journal.
fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = WalkDir::new(folder).into_iter().flatten();
    let files = entries.filter(|entry| entry.file_type().is_file() && entry.file_name() != FILE);
    files.map(walkdir::DirEntry::into_path)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// A journal whose directory holds a value that has been learned since.
    fn with_late_value(dir: &Path) -> Journal {
        let redactor = Redactor::new(b"key", &Default::default());
        let journal = Journal::open(dir, &redactor).unwrap();
        let first = serde_json::json!({"event": "run_started", "format": 1, "run": "a",
            "scenario": "a", "version": "1", "seed": 1});
        journal.emit(serde_json::from_value(first).unwrap());
        journal.note("saw canary-value");
        fs::write(dir.join("setup.log"), "canary-value\n").unwrap();
        redactor.learn(b"canary-value");
        journal
    }

    fn is_clean(dir: &Path) -> bool {
        let read = |path| fs::read_to_string(path).unwrap();
        files_in(dir).chain([dir.join(FILE)]).all(|path| !read(path).contains("canary"))
    }

    #[test]
    fn a_run_reads_as_finished_only_after_the_scrub_and_the_pages() {
        let [first, second] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        with_late_value(first.path()).emit(Event::Finished);
        assert!(is_clean(first.path()));

        let (journal, mut when_published) = (with_late_value(second.path()), None);
        let state = || journal.read(|tally| tally.state());
        journal.interrupt(|| (), || when_published = Some((state(), is_clean(second.path()))));
        assert_eq!((when_published, state()), (Some((State::Running, true)), State::Finished));
    }

    #[test]
    fn a_bundle_that_goes_during_a_scrub_is_no_trouble_and_a_damaged_one_is() {
        for is_deleted in [true, false] {
            let dir = tempfile::tempdir().unwrap();
            let (journal, bundle) = (with_late_value(dir.path()), dir.path().join("a.tar.gz"));
            fs::write(&bundle, "damaged").unwrap();
            journal.scrub_everything(|| {
                let _ = is_deleted.then(|| fs::remove_file(&bundle));
                true
            });
            assert_eq!((journal.is_broken(), journal.is_scrubbed()), (!is_deleted, is_deleted));
            assert!(is_clean(dir.path()));
        }
    }
}
