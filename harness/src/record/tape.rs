//! One iteration's history on disk, and which iterations keep theirs.

use std::collections::{HashSet, VecDeque};
use std::io;
use std::path::{Path, PathBuf};

use chrono::Utc;
use serde::Serialize;
use serde_json::Value;
use soakloop_reports::model::{Edit, Id, Record, Resource};

use crate::cluster::Kind;
use crate::journal::{AUDIT, HISTORY};
use crate::judge::Moment;
use crate::redact::{Document, Redactor};

/// The most that each of an iteration's two files may hold.
const LARGEST: u64 = 256 * 1024 * 1024;

/// How many of the latest passing iterations keep their history.
const PASSING_KEPT: usize = 5;

/// How many of the first iterations with findings keep theirs, and how many of the latest.
const NOTABLE_KEPT: usize = 20;

/// The files of the iteration under way.
pub struct Tape {
    folder: PathBuf,
    history: Reel,
    audit: Reel,
    /// The objects whose state a reader knows by now, and the kinds likewise.
    objects: HashSet<Id>,
    kinds: HashSet<Id>,
}

#[derive(Default)]
struct Reel {
    unwritten: Vec<Value>,
    length: u64,
}

impl Reel {
    fn push(&mut self, line: &impl Serialize) {
        if self.length < LARGEST {
            self.unwritten.extend(serde_json::to_value(line));
        }
    }

    fn write(&mut self, path: &Path, document: Document, redactor: &Redactor) -> io::Result<()> {
        if !self.unwritten.is_empty() {
            self.length +=
                redactor.append_json_lines(path, document, std::mem::take(&mut self.unwritten))?;
        }
        Ok(())
    }
}

impl Tape {
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            history: Reel::default(),
            audit: Reel::default(),
            objects: HashSet::new(),
            kinds: HashSet::new(),
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn push(&mut self, record: &Record) {
        self.history.push(record);
    }

    pub fn push_request(&mut self, request: &impl Serialize) {
        self.audit.push(request);
    }

    pub fn push_change(
        &mut self,
        id: &Id,
        kind: Option<&Kind>,
        Moment { mark, before, after }: &Moment,
    ) {
        if self.kinds.insert(Id { namespace: None, name: "".into(), ..id.clone() }) {
            let names = kind
                .into_iter()
                .flat_map(|kind| {
                    [&kind.plural, &kind.singular].into_iter().chain(&kind.short_names)
                })
                .cloned()
                .collect();
            self.push(&Record::Kind {
                source: id.source.to_string(),
                group: id.group.to_string(),
                kind: id.kind.to_string(),
                names,
            });
        }
        let was = before.as_deref().map(compact);
        if let (true, Some(object)) = (self.objects.insert(id.clone()), &was) {
            self.push(&Record::Before { id: id.clone(), object: object.clone() });
        }
        let edit = match (was, after.as_deref().map(compact)) {
            (Some(was), Some(is)) => {
                Edit::Update(serde_json::to_value(json_patch::diff(&was, &is)).unwrap_or_default())
            }
            (None, Some(is)) => Edit::Create(is),
            (_, None) => Edit::Delete,
        };
        let uid = after.as_ref().or(before.as_ref()).and_then(|object| object.uid.clone());
        self.push(&Record::Change {
            at: mark.at,
            phase: mark.phase,
            id: id.clone(),
            uid,
            writer: mark.writer.clone(),
            edit,
        });
    }

    pub fn write(&mut self, redactor: &Redactor) -> io::Result<()> {
        std::fs::create_dir_all(&self.folder)?;
        let had_room = self.history.length < LARGEST;
        self.history.write(&self.folder.join(HISTORY), Document::HistoryLine, redactor)?;
        if had_room && self.history.length >= LARGEST {
            let reason =
                format!("the history reached its limit of {} MiB, and ends here", LARGEST >> 20);
            self.history.unwritten.extend(serde_json::to_value(Record::Gap {
                at: Utc::now(),
                source: None,
                kind: None,
                reason,
            }));
            self.history.write(&self.folder.join(HISTORY), Document::HistoryLine, redactor)?;
        }
        self.audit.write(&self.folder.join(AUDIT), Document::AuditLine, redactor)
    }
}

/// Managed fields are often most of an object, and each change names its writer anyway.
fn compact(object: &Resource) -> Value {
    let mut value = object.value();
    value
        .get_mut("metadata")
        .and_then(Value::as_object_mut)
        .map(|metadata| metadata.remove("managedFields"));
    value
}

/// The folders of the finished iterations that still have their history.
#[derive(Default)]
pub struct Shelf {
    passing: VecDeque<PathBuf>,
    notable: VecDeque<PathBuf>,
}

impl Shelf {
    /// Adds an iteration, and deletes the history that it displaces.
    pub fn add(&mut self, folder: PathBuf, has_findings: bool) {
        let displaced = if has_findings {
            self.notable.push_back(folder);
            (self.notable.len() > 2 * NOTABLE_KEPT)
                .then(|| self.notable.remove(NOTABLE_KEPT))
                .flatten()
        } else {
            self.passing.push_back(folder);
            (self.passing.len() > PASSING_KEPT).then(|| self.passing.pop_front()).flatten()
        };
        for path in displaced.iter().flat_map(|folder| [folder.join(HISTORY), folder.join(AUDIT)]) {
            let _ = std::fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_keeps_a_bounded_set_of_histories() {
        let run = tempfile::tempdir().unwrap();
        let folder = |number: usize| run.path().join(number.to_string());
        let mut shelf = Shelf::default();
        for number in 1..=200 {
            std::fs::create_dir(folder(number)).unwrap();
            std::fs::write(folder(number).join(HISTORY), "").unwrap();
            shelf.add(folder(number), number <= 100);
        }
        let kept: Vec<usize> =
            (1..=200).filter(|number| folder(*number).join(HISTORY).exists()).collect();
        assert_eq!(kept, Vec::from_iter((1..=20).chain(81..=100).chain(196..=200)));
    }
}
