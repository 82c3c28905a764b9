//! Reads recorded histories, and replays their patches.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use serde_json::Value;
use soakloop_reports::model::{Edit, Id, Record};

use crate::journal::HISTORY;

/// The history files that a run has kept, by iteration.
pub fn kept(run: &Path) -> BTreeMap<u64, PathBuf> {
    let folders = std::fs::read_dir(run.join("iterations")).into_iter().flatten().flatten();
    let numbered = folders.filter_map(|folder| {
        Some((folder.file_name().to_str()?.parse().ok()?, folder.path().join(HISTORY)))
    });
    numbered.filter(|(_, path)| may_exist(path)).collect()
}

/// The history file of one iteration, if the run has kept it.
pub fn of_iteration(run: &Path, number: u64) -> Option<PathBuf> {
    Some(run.join(format!("iterations/{number}")).join(HISTORY)).filter(|path| may_exist(path))
}

/// A file that cannot be examined counts, so that opening it says why.
fn may_exist(path: &Path) -> bool {
    !path.metadata().is_err_and(|error| matches!(error.kind(), NotFound | NotADirectory))
}

/// Opens a history file.
pub fn open(path: &Path) -> io::Result<impl Iterator<Item = io::Result<Record>> + use<>> {
    Ok(records(BufReader::new(File::open(path)?)))
}

/// The records in a history. A last line that a crash has cut short is left out.
pub fn records(mut from: impl BufRead) -> impl Iterator<Item = io::Result<Record>> {
    let mut number = 0;
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        number += 1;
        let damaged = |error| io::Error::other(format!("line {number} is damaged: {error}"));
        match from.read_until(b'\n', &mut line) {
            Ok(_) => line.ends_with(b"\n").then(|| serde_json::from_slice(&line).map_err(damaged)),
            Err(error) => Some(Err(error)),
        }
    })
}

/// The state of each object that the records so far have mentioned; `None` once it is gone.
#[derive(Default)]
pub struct States(pub HashMap<Id, Option<Value>>);

impl States {
    /// Plays one record. For a change, returns the object's state before it.
    pub fn play(&mut self, record: &Record) -> Option<Value> {
        let (id, after) = match record {
            Record::Before { id, object }
            | Record::Change { id, edit: Edit::Create(object), .. } => (id, Some(object.clone())),
            Record::Change { id, edit: Edit::Delete, .. } => (id, None),
            Record::Change { id, edit: Edit::Update(patch), .. } => {
                let mut object = self.get(id)?.clone();
                // Redaction can replace a whole value that a later operation reaches into. The others still apply.
                for operation in serde_json::from_value::<json_patch::Patch>(patch.clone()).ok()?.0
                {
                    let _ = json_patch::patch(&mut object, &[operation]);
                }
                (id, Some(object))
            }
            Record::Phase { .. } | Record::Kind { .. } | Record::Gap { .. } => return None,
        };
        self.0.insert(id.clone(), after).flatten()
    }

    pub fn get(&self, id: &Id) -> Option<&Value> {
        self.0.get(id)?.as_ref()
    }
}
