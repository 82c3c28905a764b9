//! The logs in a run directory.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::read_end;
use crate::journal::Journal;
use crate::keeper::Output;
use crate::redact::{LogFile, Redactor};

/// How much of the end of its log a finding quotes.
const TAIL_LINES: usize = 8;
const TAIL_BYTES: u64 = 4096;

/// A log whose failure to write is soakloop's trouble, not the command's.
pub struct RunLog {
    file: std::io::Result<LogFile>,
    path: PathBuf,
    journal: Journal,
}

impl RunLog {
    pub fn open(path: &Path, redactor: &Redactor, journal: &Journal) -> Self {
        let file = LogFile::open(path, redactor);
        let mut log = Self { file, path: path.to_owned(), journal: journal.clone() };
        log.attempt(|_| Ok(()));
        log
    }

    /// Goes on in another file.
    pub fn move_to(&mut self, path: &Path) {
        path.clone_into(&mut self.path);
        self.attempt(|file| file.move_to(path));
    }

    fn attempt(&mut self, work: impl FnOnce(&mut LogFile) -> std::io::Result<()>) {
        if let Ok(Err(error)) = self.file.as_mut().map(work) {
            self.file = Err(error);
        }
        if let Err(error) = &self.file {
            self.journal.cannot_write(&format!("cannot write {}: {error}", self.path.display()));
        }
    }
}

impl Output for RunLog {
    fn write(&mut self, bytes: &[u8]) {
        self.attempt(|file| file.write_all(bytes));
    }

    fn flush(&mut self) {
        self.attempt(Write::flush);
    }
}

/// The last whole lines of a log.
pub fn tail(log: &Path) -> std::io::Result<Vec<String>> {
    tail_from(log, 0)
}

/// At most `limit` bytes from the end of a log, and none of its first `from`.
pub fn text_from(log: &Path, from: u64, limit: u64) -> std::io::Result<String> {
    let (bytes, skipped) = read_end(log, limit)?;
    let own = bytes.get(from.saturating_sub(skipped) as usize..).unwrap_or_default();
    Ok(String::from_utf8_lossy(own).into_owned())
}

/// Like [`tail`], with none of the log's first `from` bytes.
pub fn tail_from(log: &Path, from: u64) -> std::io::Result<Vec<String>> {
    let text = text_from(log, from, TAIL_BYTES)?;
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    let last = &lines[lines.len().saturating_sub(TAIL_LINES)..];
    Ok(last.iter().map(|line| format!("| {line}")).collect())
}
