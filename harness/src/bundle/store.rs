//! A run's folder of bundles: it names them, tells the journal, and keeps them within the budget.

use std::collections::HashMap;
use std::io::ErrorKind;

use parking_lot::Mutex;
use soakloop_reports::model::{Event, Finding};

use super::Written;
use super::abridge::earlier_leftovers;
use super::retention::{Retention, Sightings};
use super::run::Repeat;
use crate::journal::Journal;
use crate::process::blocking;

pub const FOLDER: &str = "bundles";

/// All the loops of a run share one.
pub struct Store {
    journal: Journal,
    budget_mib: u32,
    retention: Mutex<Retention>,
    /// Those in the latest bundle.
    versions: Mutex<Option<String>>,
}

impl Store {
    /// Takes over the bundles that the journal lists.
    pub fn new(journal: &Journal, budget_mib: u32) -> Self {
        let (retention, versions) = Default::default();
        let store = Self { journal: journal.clone(), budget_mib, retention, versions };
        *store.retention.lock() = store.take_stock();
        store
    }

    /// A name that no bundle of the run has had, so that the journal's lines mean one file each.
    pub fn name(&self, iteration: Option<u64>) -> String {
        let stem = iteration.map_or("setup".to_owned(), |number| format!("iteration-{number}"));
        let numbered = (2..).map(|number: u64| format!("{stem}-{number}"));
        let is_new = |name: &String| {
            !self.journal.read(|tally| tally.bundles.has_had(&format!("{FOLDER}/{name}.tar.gz")))
        };
        [stem.clone()].into_iter().chain(numbered).find(is_new).unwrap_or_default()
    }

    /// Says how new the findings are that a bundle is about to show.
    pub fn see(&self, findings: &[Finding]) -> Sightings {
        blocking(|| self.retention.lock().see(findings))
    }

    /// For a bundle of this iteration that only repeats a fault.
    pub fn repeat(&self, iteration: Option<u64>) -> Repeat {
        let earlier_leftovers = self.journal.read(|it| earlier_leftovers(&it.findings, iteration));
        Repeat { earlier_leftovers, versions: self.versions.lock().clone() }
    }

    /// Records a bundle that has been written, and deletes those that it displaces.
    pub fn add(
        &self,
        written: &Written,
        iteration: Option<u64>,
        sightings: Sightings,
        pinned: bool,
    ) {
        *self.versions.lock() = Some(written.versions.clone());
        blocking(|| {
            let (mut retention, path) =
                (self.retention.lock(), format!("{FOLDER}/{}", written.file));
            retention.add(path.clone(), self.size(&path), sightings, pinned);
            self.journal.emit(Event::BundleWritten { path, iteration, pinned });
            self.trim(&mut retention);
        });
    }

    /// Applies the budget to the files as they are now. A scrub changes their sizes.
    pub fn review(&self) {
        blocking(|| {
            let mut retention = self.retention.lock();
            *retention = self.take_stock();
            self.trim(&mut retention);
        });
    }

    fn take_stock(&self) -> Retention {
        let mut retention = Retention::default();
        let bundles: Vec<_> = self.journal.read(|tally| {
            let mut findings = HashMap::<_, Vec<_>>::new();
            tally.findings.iter().for_each(|it| findings.entry(it.iteration).or_default().push(it));
            let of = |iteration| findings.get(&iteration).into_iter().flatten().copied();
            let all = tally.bundles.all().iter();
            all.map(|bundle| (retention.see(of(bundle.iteration)), bundle.clone())).collect()
        });
        for (sightings, bundle) in bundles {
            if bundle.is_left_out {
                // The run may have been killed between saying so and doing it.
                self.delete(&bundle.path);
            } else {
                let bytes = self.size(&bundle.path);
                retention.add(bundle.path, bytes, sightings, bundle.pinned);
            }
        }
        retention
    }

    /// The journal comes first, so that it never lists a file that is gone.
    fn trim(&self, retention: &mut Retention) {
        for path in retention.trim(u64::from(self.budget_mib) << 20) {
            self.journal
                .emit(Event::BundleLeftOut { path: path.clone(), budget_mib: self.budget_mib });
            self.delete(&path);
        }
    }

    fn size(&self, path: &str) -> u64 {
        self.journal.dir().join(path).metadata().map_or(0, |file| file.len())
    }

    fn delete(&self, path: &str) {
        // Only the file's name is taken from the journal, which anyone may have edited.
        let Some(file) = std::path::Path::new(path).file_name() else { return };
        if let Err(error) = std::fs::remove_file(self.journal.dir().join(FOLDER).join(file))
            && error.kind() != ErrorKind::NotFound
        {
            self.journal.cannot_write(&format!("cannot delete {path}: {error}"));
        }
    }
}
