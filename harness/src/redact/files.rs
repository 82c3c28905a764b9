//! Redaction of streams, and of files that were written before a secret was known.

use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use super::known::LONGEST;
use super::{Redactor, patterns, pem};

/// Redacts a stream in bounded memory. It passes on whole lines and whole private keys, so that no
/// secret is cut in two.
pub(super) struct Filter<W> {
    redactor: Redactor,
    unfinished: Vec<u8>,
    pub to: W,
    changed: bool,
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
    let keys = patterns::may_name_credential(lines).then(|| pem::keys(lines))?;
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

impl Redactor {
    /// Copies a stream, redacted, and says whether anything was replaced.
    pub fn copy(&self, from: impl Read, to: impl Write) -> io::Result<bool> {
        let mut filter = Filter::new(self, to);
        io::copy(&mut BufReader::with_capacity(8 * LONGEST, from), &mut filter)?;
        filter.flush()?;
        Ok(filter.changed)
    }

    /// Redacts a log anew. It stays the same file, because a daemon may still append to it.
    pub fn scrub_log(&self, path: &Path) -> io::Result<()> {
        if !self.copy(File::open(path)?, io::sink())? {
            return Ok(());
        }
        let _rewriting = self.0.files.write();
        let mut clean = tempfile::tempfile_in(path.parent().unwrap_or(path))?;
        self.copy(File::open(path)?, &mut clean)?;
        clean.rewind()?;
        io::copy(&mut clean, &mut File::create(path)?).map(drop)
    }

    /// Appends values to a file of JSON lines, and returns how many bytes that added.
    pub fn append_json_lines(
        &self,
        path: &Path,
        values: Vec<serde_json::Value>,
    ) -> io::Result<u64> {
        let _appending = self.0.files.read();
        let mut text = Vec::new();
        for mut value in values {
            self.json(&mut value);
            serde_json::to_writer(&mut text, &value)?;
            text.push(b'\n');
        }
        OpenOptions::new().create(true).append(true).open(path)?.write_all(&text)?;
        Ok(text.len() as u64)
    }

    /// Whether a file of JSON lines holds a secret after its first `offset` bytes.
    pub fn finds_in_json_lines(&self, path: &Path, offset: u64) -> io::Result<bool> {
        let mut file = File::open(path)?;
        file.seek(io::SeekFrom::Start(offset))?;
        for line in BufReader::new(file).split(b'\n') {
            if self.json(&mut serde_json::from_slice(&line?).unwrap_or_default()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Redacts a file of JSON lines anew, by replacing it, and says whether that was needed.
    pub fn scrub_json_lines(&self, path: &Path) -> io::Result<bool> {
        let _rewriting = self.0.files.write();
        let draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        let mut clean = BufWriter::new(draft.as_file());
        let mut changed = false;
        for line in BufReader::new(File::open(path)?).lines() {
            let line = line?;
            let mut value = serde_json::from_str(&line).unwrap_or_default();
            if self.json(&mut value) {
                changed = true;
                writeln!(clean, "{value}")?;
            } else {
                writeln!(clean, "{line}")?;
            }
        }
        clean.into_inner()?;
        if changed {
            draft.as_file().set_permissions(path.metadata()?.permissions())?;
            draft.persist(path)?.sync_all()?;
        }
        Ok(changed)
    }
}
