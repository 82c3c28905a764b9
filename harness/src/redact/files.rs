//! Redaction of whole files, which were written before a secret was known.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::Path;

use ring::digest::{SHA256, digest};
use serde_json::Value;

use super::rewrite::replace_if_changed;
use super::stream::{Filter, OVERLAP};
use super::{Document, Redactor};

/// How much of a file is searched at a time.
const BLOCK: u64 = 256 << 10;

/// The most blocks that one scrub remembers as clean.
const MOST_REMEMBERED: usize = 20_000;

/// One scrub of some files. It searches each for the values that are newer than it, which is quick,
/// and parses and rewrites only those that hold one.
pub struct Scrub<'a> {
    pub(super) redactor: &'a Redactor,
    /// Bundles mostly repeat each other. These blocks hold nothing newer than their generation.
    clean: HashMap<Vec<u8>, usize>,
}

impl Redactor {
    /// Waits for the writes under way, so that the files hold all that was redacted with fewer values.
    pub fn scrub(&self) -> Scrub<'_> {
        drop(self.0.files.write());
        Scrub { redactor: self, clean: HashMap::new() }
    }

    /// Appends values to a file of JSON lines, and returns how many bytes that added.
    pub fn append_json_lines(
        &self,
        path: &Path,
        document: Document,
        values: Vec<Value>,
    ) -> io::Result<u64> {
        let _appending = self.0.files.read();
        let mut text = Vec::new();
        for mut value in values {
            self.json(document, &mut value);
            writeln!(text, "{value}")?;
        }
        OpenOptions::new().create(true).append(true).open(path)?.write_all(&text)?;
        Ok(text.len() as u64)
    }

    /// Whether `text` holds a value that was learned after generation `since`.
    pub(super) fn holds_newer(&self, text: &[u8], since: usize) -> bool {
        self.known_spans(text).iter().any(|span| span.generation > since)
    }

    /// A line of JSON without the values that are newer than `since`, if it had any.
    pub(super) fn json_line(
        &self,
        line: &[u8],
        document: Document,
        since: usize,
    ) -> Option<Vec<u8>> {
        match self
            .holds_newer(line, since)
            .then(|| self.json_text(document, line, Value::to_string))?
        {
            Cow::Owned(redacted) => Some(redacted),
            Cow::Borrowed(_) => None,
        }
    }
}

/// Each method takes the generation up to which the file is clean, and says whether it changed.
impl Scrub<'_> {
    pub fn log(&mut self, path: &Path, since: usize) -> io::Result<bool> {
        while self.finds_newer(File::open(path)?, since)? {
            let mut filter = Filter::new(self.redactor);
            let changed = self.redactor.rewrite(path, |part, clean, is_last| {
                while let block @ [_, ..] = part.fill_buf()? {
                    let length = block.len();
                    clean.write_all(&filter.push(block))?;
                    part.consume(length);
                }
                if is_last {
                    clean.write_all(&filter.rest())?;
                }
                Ok(filter.changed)
            })?;
            if let Some(changed) = changed {
                return Ok(changed);
            }
        }
        Ok(false)
    }

    /// For a small file that soakloop wrote in its own words.
    pub fn prose(&mut self, path: &Path) -> io::Result<bool> {
        let text = std::fs::read(path)?;
        let Cow::Owned(redacted) = self.redactor.prose(&text) else { return Ok(false) };
        replace_if_changed(path, |clean| clean.write_all(&redacted).map(|()| true))
    }

    /// Whether [`Self::json_lines`] would change anything after the first `offset` bytes.
    pub fn finds_in_json_lines(
        &mut self,
        path: &Path,
        document: Document,
        since: usize,
        offset: u64,
    ) -> io::Result<bool> {
        let mut file = File::open(path)?;
        file.seek(io::SeekFrom::Start(offset))?;
        for line in BufReader::new(file).split(b'\n') {
            if self.redactor.json_line(&line?, document, since).is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn json_lines(
        &mut self,
        path: &Path,
        document: Document,
        since: usize,
    ) -> io::Result<bool> {
        while self.finds_in_json_lines(path, document, since, 0)? {
            let changed = self.redactor.rewrite(path, |part, clean, _| {
                for line in part.split(b'\n') {
                    let line = line?;
                    clean.write_all(
                        &self.redactor.json_line(&line, document, since).unwrap_or(line),
                    )?;
                    clean.write_all(b"\n")?;
                }
                Ok(true)
            })?;
            if let Some(changed) = changed {
                return Ok(changed);
            }
        }
        Ok(false)
    }

    /// Whether a stream holds a value that was learned after generation `since`.
    pub(super) fn finds_newer(&mut self, mut from: impl Read, since: usize) -> io::Result<bool> {
        let mut block = Vec::new();
        while from.by_ref().take(BLOCK).read_to_end(&mut block)? > 0 {
            let id = digest(&SHA256, &block).as_ref().to_vec();
            if self.clean.get(&id).is_none_or(|clean_since| *clean_since > since) {
                if self.redactor.holds_newer(&block, since) {
                    return Ok(true);
                }
                if self.clean.len() >= MOST_REMEMBERED {
                    self.clean.clear();
                }
                self.clean.insert(id, since);
            }
            block.drain(..block.len().saturating_sub(OVERLAP));
        }
        Ok(false)
    }
}
