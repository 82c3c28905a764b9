//! Keeps `junit.xml` and `report.html` up with the journal.

use std::path::Path;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::journal::Journal;
use crate::pages;
use crate::process::blocking;

/// The least pause between updates of the pages. It grows so that they take at most 1% of the run's time.
const PAUSE: Duration = Duration::from_secs(10);

pub struct Publisher {
    journal: Journal,
    /// When the pages are next due. Its lock keeps an older version from replacing a newer.
    due: Mutex<Instant>,
}

impl Publisher {
    pub fn new(journal: &Journal) -> Self {
        Self { journal: journal.clone(), due: Mutex::new(Instant::now()) }
    }

    pub fn publish(&self) {
        self.publish_by(pages::publish);
    }

    /// Keeps the pages of a run that may be killed from being far behind.
    pub fn publish_if_due(&self, is_urgent: bool) {
        if is_urgent || *self.due.lock() <= Instant::now() {
            self.publish_by(pages::publish_in_subprocess);
        }
    }

    fn publish_by(&self, publish: fn(&Path) -> std::io::Result<()>) {
        let mut due = self.due.lock();
        let began = Instant::now();
        let published = blocking(|| publish(self.journal.dir()));
        *due = Instant::now() + PAUSE.max(100 * began.elapsed());
        if let Err(error) = published {
            self.journal.cannot_write(&error.to_string());
        }
    }
}
