//! Shows how the image pulls of a cluster with real nodes are going.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::embedded::images;
use crate::journal::Journal;

const POLL: Duration = Duration::from_millis(500);

/// Follows the cluster's log of pulls until it is dropped.
pub struct Pulls(Arc<Mutex<Reader>>);

struct Reader {
    path: PathBuf,
    /// How many bytes have been shown.
    position: u64,
    journal: Journal,
}

impl Pulls {
    pub fn follow(dir: &Path, journal: &Journal) -> Self {
        let path = images::log(dir);
        let position = fs::metadata(&path).map_or(0, |earlier| earlier.len());
        let reader = Arc::new(Mutex::new(Reader { path, position, journal: journal.clone() }));
        let weak = Arc::downgrade(&reader);
        std::thread::spawn(move || {
            while weak.upgrade().map(|reader| reader.lock().show_new()).is_some() {
                std::thread::sleep(POLL);
            }
        });
        Self(reader)
    }
}

impl Drop for Pulls {
    fn drop(&mut self) {
        self.0.lock().show_new();
    }
}

impl Reader {
    /// There is no log before the first pull.
    fn show_new(&mut self) -> Option<()> {
        let mut file = BufReader::new(File::open(&self.path).ok()?);
        file.seek(SeekFrom::Start(self.position)).ok()?;
        loop {
            let mut line = String::new();
            let length = file.read_line(&mut line).ok()?;
            let line = line.strip_suffix('\n')?;
            self.position += length as u64;
            match line.starts_with(images::PROGRESS) {
                true => self.journal.show_progress(line),
                false => self.journal.note(line),
            }
        }
    }
}
