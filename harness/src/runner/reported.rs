//! The file in a loop's private folder that holds what has been reported since the baseline.
//!
//! It holds every leftover whole. So after its first JSON document come only the changes, and an
//! iteration does not pay for the leaks of all those before it.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Write};

use anyhow::Context;

use crate::judge::SavedReports;
use crate::keeper::StateDir;

pub const FILE: &str = "reported.json";

#[derive(Default)]
pub struct ReportedFile {
    /// What the file amounts to, and how many entries it has. Absent until it has been written whole.
    saved: Option<(SavedReports, usize)>,
}

impl ReportedFile {
    pub fn save(&mut self, state: &StateDir, now: SavedReports) -> io::Result<()> {
        if now.is_empty() && !state.has(FILE) {
            return Ok(());
        }
        // After an error the file may end in half a document, and has to be written whole again.
        let entries = match self.saved.take() {
            Some((saved, entries)) if entries <= 2 * now.len() => {
                let changes = now.since(&saved);
                if !changes.is_empty() {
                    let mut file = File::options().append(true).open(state.path().join(FILE))?;
                    file.write_all(&serde_json::to_vec(&changes)?)?;
                    file.sync_data()?;
                }
                entries + changes.len()
            }
            Some(_) | None => state.replace(FILE, &now).map(|()| now.len())?,
        };
        self.saved = Some((now, entries));
        Ok(())
    }
}

pub fn load(state: &StateDir) -> anyhow::Result<SavedReports> {
    let (path, mut all) = (state.path().join(FILE), SavedReports::default());
    let file = match File::open(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(all),
        opened => opened.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let documents = serde_json::Deserializer::from_reader(BufReader::new(file)).into_iter();
    for (position, document) in documents.enumerate() {
        match document {
            // A kill can cut the last change short.
            Err(error) if error.is_eof() && position > 0 => break,
            read => all.extend(read.with_context(|| format!("{} is damaged", path.display()))?),
        }
    }
    Ok(all)
}
