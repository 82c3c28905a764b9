//! Writes one iteration's history to disk.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use chrono::Utc;
use serde::Serialize;
use serde_json::Value;
use soakloop_reports::model::{Edit, Id, Record, Resource};

use crate::cluster::Kind;
use crate::journal::{AUDIT, HISTORY};
use crate::judge::{AttributedChange, Attribution};
use crate::redact::{Document, Redactor};

/// The most that each of an iteration's two files may hold.
const LARGEST: u64 = 256 * 1024 * 1024;

/// The files of the iteration under way.
#[derive(Default)]
pub struct HistoryWriter {
    pub folder: PathBuf,
    history: PendingLines,
    audit: PendingLines,
    /// The objects and the kinds that the history has mentioned so far.
    objects: HashSet<Id>,
    kinds: HashSet<Id>,
}

/// The lines that wait to be appended to a file, which takes no more once it is full.
#[derive(Default)]
struct PendingLines {
    unwritten: Vec<Value>,
    length: u64,
}

impl PendingLines {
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

impl HistoryWriter {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, ..Self::default() }
    }

    pub fn push(&mut self, record: &Record) {
        self.history.push(record);
    }

    pub fn push_request(&mut self, request: &impl Serialize) {
        self.audit.push(request);
    }

    pub fn push_change(&mut self, id: &Id, kind: Option<&Kind>, change: &AttributedChange) {
        let AttributedChange { made, before, after } = change;
        if self.kinds.insert(Id { namespace: None, name: "".into(), ..id.clone() }) {
            let names = kind
                .iter()
                .flat_map(|it| [&it.plural, &it.singular].into_iter().chain(&it.short_names));
            let names = names.cloned().collect();
            let [source, group, kind] = [&id.source, &id.group, &id.kind].map(|it| it.to_string());
            self.push(&Record::Kind { source, group, kind, names });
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
        let Attribution { at, phase, writer, .. } = made.clone();
        self.push(&Record::Change { at, phase, id: id.clone(), uid, writer, edit });
    }

    pub fn write(&mut self, redactor: &Redactor) -> io::Result<()> {
        std::fs::create_dir_all(&self.folder)?;
        let had_room = self.history.length < LARGEST;
        self.history.write(&self.folder.join(HISTORY), Document::HistoryLine, redactor)?;
        if had_room && self.history.length >= LARGEST {
            let reason =
                format!("the history reached its limit of {} MiB, and ends here", LARGEST >> 20);
            let gap = Record::Gap { at: Utc::now(), source: None, kind: None, reason };
            self.history.unwritten.extend(serde_json::to_value(gap));
            self.history.write(&self.folder.join(HISTORY), Document::HistoryLine, redactor)?;
        }
        self.audit.write(&self.folder.join(AUDIT), Document::AuditLine, redactor)
    }
}

/// Managed fields are often most of an object, and each change names its writer anyway.
fn compact(object: &Resource) -> Value {
    let mut value = object.value();
    if let Some(Value::Object(metadata)) = value.get_mut("metadata") {
        metadata.remove("managedFields");
    }
    value
}
