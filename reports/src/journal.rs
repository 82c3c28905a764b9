//! Reads `journal.jsonl`, one entry at a time.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::model::text::{printable, shortened};
use crate::model::{Entry, Event, FORMAT};

/// The journal's name in a run directory.
pub const FILE: &str = "journal.jsonl";

/// A finding that folds a million objects takes about half of this.
const LONGEST_LINE: u64 = 256 << 20;

/// Why a journal cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The path is not a run directory, for this reason.
    #[error(
        "{0} is not a run directory: {1}. Name a folder that `soakloop run` wrote, such as \
         one under soakloop-runs/"
    )]
    NoRun(PathBuf, &'static str),
    /// A later release wrote the run, in this format.
    #[error("{0} has format {1}, and this soakloop reads up to {FORMAT}. Upgrade soakloop")]
    Newer(PathBuf, u64),
    /// A complete line, counted from 1, is not an entry.
    #[error("{0}: line {1} is damaged ({2}). Repair or remove that line")]
    Damaged(PathBuf, u64, String),
    /// The system refused.
    #[error("cannot read {0}: {1}")]
    Io(PathBuf, io::Error),
}

/// The entries of the run in `dir`. They end after the first error.
///
/// A last line that a crash cut short, or that is being written, is left out.
pub fn read(dir: &Path) -> Result<impl Iterator<Item = Result<Entry, Error>> + use<>, Error> {
    let mut reader = Reader::open(dir)?;
    let empty = || Error::NoRun(dir.to_owned(), "its journal.jsonl is empty");
    let first = reader.next().ok_or_else(empty)??;
    Ok(std::iter::once(Ok(first)).chain(reader))
}

/// The format alone, because the rest of a newer first line may not parse.
#[derive(Deserialize)]
struct Header {
    format: u64,
}

/// Walks a journal and knows how much of it is valid.
pub(crate) struct Reader {
    path: PathBuf,
    input: BufReader<File>,
    buffer: Vec<u8>,
    line: u64,
    done: bool,
    /// The number of bytes up to the end of the last entry.
    pub valid_length: u64,
    /// Whether the last entry is whole but for its line feed.
    pub unterminated: bool,
}

impl Reader {
    pub fn open(dir: &Path) -> Result<Self, Error> {
        let path = dir.join(FILE);
        let missing = match path.metadata().map(|about| about.is_file()).map_err(|it| it.kind()) {
            Ok(false) => Some("its journal.jsonl is not a file"),
            Err(io::ErrorKind::NotADirectory) => Some("it is a file"),
            Err(io::ErrorKind::NotFound) if dir.is_dir() => Some("it has no journal.jsonl"),
            Err(io::ErrorKind::NotFound) => Some("it does not exist"),
            Ok(true) | Err(_) => None,
        };
        if let Some(why) = missing {
            return Err(Error::NoRun(dir.to_owned(), why));
        }
        let file = File::open(&path).map_err(|cause| Error::Io(path.clone(), cause))?;
        Ok(Self {
            path,
            input: BufReader::new(file),
            buffer: Vec::new(),
            line: 0,
            done: false,
            valid_length: 0,
            unterminated: false,
        })
    }

    fn entry(&mut self) -> Result<Option<Entry>, Error> {
        self.buffer.clear();
        (self.input.by_ref().take(LONGEST_LINE))
            .read_until(b'\n', &mut self.buffer)
            .map_err(|cause| Error::Io(self.path.clone(), cause))?;
        self.line += 1;
        if self.buffer.len() as u64 == LONGEST_LINE {
            return Err(self.damaged("it is 256 MiB long"));
        }
        if self.line == 1
            && let Ok(Header { format }) = serde_json::from_slice(&self.buffer)
            && format > FORMAT.into()
        {
            return Err(Error::Newer(self.path.clone(), format));
        }
        let terminated = self.buffer.ends_with(b"\n");
        let entry: Entry = match serde_json::from_slice(&self.buffer) {
            Ok(entry) => entry,
            Err(_) if !terminated => return Ok(None),
            Err(error) => return Err(self.damaged(&error.to_string())),
        };
        if self.line == 1 && !matches!(entry.event, Event::RunStarted { .. }) {
            return Err(self.damaged("a journal begins with a run_started event"));
        }
        self.valid_length += self.buffer.len() as u64;
        self.unterminated = !terminated;
        Ok(Some(entry))
    }

    fn damaged(&self, why: &str) -> Error {
        // The parser saw only this line, so its own line number would mislead.
        let why = why.rsplit_once(" at line ").map_or(why, |(why, _)| why);
        let why = printable(&shortened(why, 100)).into_owned();
        Error::Damaged(self.path.clone(), self.line, why)
    }
}

impl Iterator for Reader {
    type Item = Result<Entry, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.done {
            return None;
        }
        let item = self.entry().transpose();
        self.done = self.unterminated || !matches!(item, Some(Ok(_)));
        item
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::script::Script;

    fn read_text(text: &[u8]) -> Result<Vec<Entry>, Error> {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join(FILE), text).unwrap();
        read(dir.path())?.collect()
    }

    #[test]
    fn a_journal_cut_at_any_byte_keeps_its_whole_entries() {
        let script = Script::new().note("größer").passing(1);
        let text = script.journal();
        for cut in text.find('\n').unwrap()..=text.len() {
            let whole = text.match_indices('\n').filter(|(end, _)| *end <= cut).count();
            assert_eq!(read_text(&text.as_bytes()[..cut]).unwrap(), script.entries[..whole]);
        }
    }

    #[test]
    fn damage_names_its_line() {
        let text = Script::new().passing(1).journal().replacen("phase_started", "oops", 1);
        let error = read_text(text.as_bytes()).unwrap_err().to_string();
        assert!(error.contains("journal.jsonl: line 3 is damaged"), "{error}");
    }

    #[test]
    fn a_newer_format_is_refused_whatever_its_shape() {
        let error = read_text(b"{\"format\": 2, \"kind\": \"start\"}\n").unwrap_err().to_string();
        assert!(error.contains("format 2") && error.contains("Upgrade"), "{error}");
    }

    #[test]
    fn what_is_no_run_says_why() {
        let dir = tempfile::tempdir().unwrap();
        let why = |path: &Path| read(path).err().unwrap().to_string();
        assert!(why(dir.path()).contains("it has no journal.jsonl"));
        assert!(why(&dir.path().join("absent")).contains("it does not exist"));
        std::fs::write(dir.path().join(FILE), "").unwrap();
        assert!(why(dir.path()).contains("is empty"));
        assert!(why(&dir.path().join(FILE)).contains("it is a file"));
    }
}
