//! The file in a loop's private folder that holds what has been reported since the baseline.
//!
//! Each verdict adds a JSON document with its changes, so that an iteration does not pay for the
//! leaks of all those before it.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Write};

use anyhow::Context;

use crate::judge::SavedReport;
use crate::keeper::StateDir;

pub const FILE: &str = "reported.json";

pub fn append(state: &StateDir, changes: &[SavedReport]) -> io::Result<()> {
    if changes.is_empty() {
        return Ok(());
    }
    if !state.has(FILE) {
        return state.replace(FILE, &changes);
    }
    let mut file = File::options().append(true).open(state.path().join(FILE))?;
    file.write_all(&serde_json::to_vec(changes)?)?;
    file.sync_data()
}

pub fn load(state: &StateDir) -> anyhow::Result<Vec<SavedReport>> {
    let (path, mut all) = (state.path().join(FILE), Vec::new());
    let file = match File::options().read(true).write(true).open(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(all),
        opened => opened.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let mut documents =
        serde_json::Deserializer::from_reader(BufReader::new(&file)).into_iter::<Vec<_>>();
    while let Some(document) = documents.next() {
        match document {
            // A kill can cut the last change short, and the next must not be joined to it.
            Err(error) if error.is_eof() && documents.byte_offset() > 0 => {
                let cut = file.set_len(documents.byte_offset() as u64);
                cut.with_context(|| format!("cannot write {}", path.display()))?;
                break;
            }
            read => all.extend(read.with_context(|| format!("{} is damaged", path.display()))?),
        }
    }
    Ok(all)
}
