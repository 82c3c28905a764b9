//! Which pod logs are read, how many at once, and where their text goes.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use soakloop_reports::model::{Id, Resource};
use tokio::sync::Semaphore;

use super::{Origin, Rules, SavedLogs};
use crate::journal::Journal;
use crate::keeper::Output;

/// Each stream takes a connection, and a process may usually have 1024 files open.
pub const MOST_STREAMS: usize = 100;

/// A week of unreadable pods must not fill the journal.
const MOST_NOTES: usize = 20;

/// What the log streams of a run's pods share.
pub struct Streams {
    pub rules: Rules,
    journal: Journal,
    pub saved: Option<SavedLogs>,
    pub permits: Semaphore,
    noted: Mutex<BTreeSet<String>>,
}

impl Streams {
    pub fn new(rules: &Rules, journal: &Journal, saved: Option<SavedLogs>) -> Self {
        let (rules, journal) = (rules.clone(), journal.clone());
        Self {
            rules,
            journal,
            saved,
            permits: Semaphore::new(MOST_STREAMS),
            noted: Mutex::default(),
        }
    }

    /// Whether a log rule reads this pod.
    pub fn has_rule(&self, pod: &Id) -> bool {
        !self.rules.scanner(Origin::Pod(pod.clone())).is_idle()
    }

    /// Where the text of a container's log goes. With no such place, it is not followed.
    pub fn output(
        &self,
        pod: &Resource,
        container: &str,
        may_vanish: bool,
    ) -> Option<Box<dyn Output>> {
        let scanner = self.rules.scanner(Origin::Pod(pod.id.clone()));
        let has_rule = !scanner.is_idle();
        // Streams that rules need must not wait for those that are only kept.
        let has_room =
            has_rule || (may_vanish && self.permits.available_permits() > MOST_STREAMS / 4);
        match self.saved.as_ref().filter(|_| has_room).and_then(|saved| saved.open(pod, container))
        {
            Some(file) => Some(Box::new((file, scanner))),
            None => has_rule.then(|| Box::new(scanner) as _),
        }
    }

    /// Notes `text`, unless there has been a note on `topic`.
    pub fn note(&self, topic: String, text: String) {
        let mut noted = self.noted.lock();
        if noted.len() < MOST_NOTES && noted.insert(topic) {
            let last = if noted.len() == MOST_NOTES { "; no more of these are noted" } else { "" };
            self.journal.note(text + last);
        }
    }
}
