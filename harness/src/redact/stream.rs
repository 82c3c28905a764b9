//! Redaction of text that arrives in pieces.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

use super::known::LONGEST;
use super::{Redactor, names, pem};

/// Redacts a stream in bounded memory. It passes on whole lines and whole private keys, so that no
/// secret is cut in two.
pub(super) struct Filter<W> {
    redactor: Redactor,
    unfinished: Vec<u8>,
    pub to: W,
    pub changed: bool,
}

impl<W: Write> Filter<W> {
    pub fn new(redactor: &Redactor, to: W) -> Self {
        Self { redactor: redactor.clone(), unfinished: Vec::new(), to, changed: false }
    }

    /// Redacts the first `length` bytes and passes on all but the last `keep` of the result.
    fn pass(&mut self, length: usize, keep: usize) -> io::Result<()> {
        let redacted = self.redactor.bytes(&self.unfinished[..length]);
        self.changed |= *redacted != self.unfinished[..length];
        let (passed, kept) = redacted.split_at(redacted.len().saturating_sub(keep));
        let written = self.to.write_all(passed);
        self.unfinished = [kept, &self.unfinished[length..]].concat();
        written
    }
}

impl<W: Write> Write for Filter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.unfinished.extend_from_slice(bytes);
        if let Some(last) = bytes.iter().rposition(|byte| *byte == b'\n') {
            let lines = &self.unfinished[..self.unfinished.len() - bytes.len() + last + 1];
            self.pass(open_key(lines).unwrap_or(lines.len()), 0)?;
        }
        if self.unfinished.len() > 8 * LONGEST {
            self.pass(self.unfinished.len(), LONGEST)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.pass(self.unfinished.len(), 0)?;
        self.to.flush()
    }
}

/// The start of the line on which a private key begins that has not ended yet.
fn open_key(lines: &[u8]) -> Option<usize> {
    let keys = names::may_name_credential(lines).then(|| pem::keys(lines))?;
    let start = keys.last().filter(|key| key.is_open)?.range.start;
    let line_of = |at| lines[..at].iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
    // An earlier key may end on that same line.
    Some(keys.iter().rev().fold(line_of(start), |held, key| {
        if key.range.end > held { line_of(key.range.start) } else { held }
    }))
}

/// A log that redacts what is appended to it.
pub struct LogFile(Filter<File>);

impl LogFile {
    pub fn open(path: &Path, redactor: &Redactor) -> io::Result<Self> {
        Ok(Self(Filter::new(redactor, OpenOptions::new().create(true).append(true).open(path)?)))
    }

    fn between_scrubs<T>(&mut self, work: impl FnOnce(&mut Filter<File>) -> T) -> T {
        let redactor = self.0.redactor.clone();
        let _appending = redactor.0.files.read();
        work(&mut self.0)
    }
}

impl Write for LogFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.between_scrubs(|filter| filter.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.between_scrubs(Filter::flush)
    }
}
