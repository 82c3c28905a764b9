//! Redaction of whole files, also of those that were written before a secret was known.

use std::borrow::Cow;
use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::Value;

use super::known::LONGEST;
use super::stream::Filter;
use super::{Document, Redactor};

impl Redactor {
    /// Copies a stream, redacted, and says whether anything was replaced.
    fn copy(&self, from: impl Read, to: impl Write) -> io::Result<bool> {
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

    /// Whether a file of JSON lines holds a secret after its first `offset` bytes.
    pub fn finds_in_json_lines(
        &self,
        path: &Path,
        document: Document,
        offset: u64,
    ) -> io::Result<bool> {
        let mut file = File::open(path)?;
        file.seek(io::SeekFrom::Start(offset))?;
        for line in BufReader::new(file).split(b'\n') {
            if let Cow::Owned(_) = self.json_text(document, &line?, Value::to_string) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Redacts a file of JSON lines anew, by replacing it, and says whether that was needed.
    pub fn scrub_json_lines(&self, path: &Path, document: Document) -> io::Result<bool> {
        let _rewriting = self.0.files.write();
        replace_if_changed(path, |clean| {
            let mut changed = false;
            for line in BufReader::new(File::open(path)?).split(b'\n') {
                let line = line?;
                let redacted = self.json_text(document, &line, Value::to_string);
                changed |= *redacted != *line;
                clean.write_all(&redacted)?;
                clean.write_all(b"\n")?;
            }
            Ok(changed)
        })
    }

    /// Redacts a finished bundle anew. `document_at` says what the JSON under each name is.
    pub fn scrub_bundle(
        &self,
        path: &Path,
        document_at: fn(&Path) -> Document,
    ) -> io::Result<bool> {
        replace_if_changed(path, |file| {
            let mut clean = tar::Builder::new(GzEncoder::new(file, Compression::fast()));
            let mut changed = false;
            for entry in tar::Archive::new(GzDecoder::new(File::open(path)?)).entries()? {
                let mut entry = entry?;
                let (name, mut header) = (entry.path()?.into_owned(), entry.header().clone());
                let mut content = Vec::new();
                entry.read_to_end(&mut content)?;
                let redacted = self.bundle_entry(&name, document_at(&name), &content);
                changed |= *redacted != *content;
                header.set_size(redacted.len() as u64);
                clean.append_data(&mut header, name, &*redacted)?;
            }
            clean.into_inner()?.finish()?;
            Ok(changed)
        })
    }

    fn bundle_entry<'a>(&self, name: &Path, document: Document, text: &'a [u8]) -> Cow<'a, [u8]> {
        match name.extension().and_then(|ending| ending.to_str()) {
            Some("json") => self.json_text(document, text, |value| format!("{value:#}\n")),
            Some("jsonl") => {
                let lines = text.split_inclusive(|byte| *byte == b'\n');
                let line = |line| self.json_text(document, line, |value| format!("{value}\n"));
                lines.map(line).collect::<Vec<_>>().concat().into()
            }
            _ => self.bytes(text),
        }
    }
}

/// Renames what `write` makes into the place of `path`, if `write` says that it differs.
fn replace_if_changed(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<bool>,
) -> io::Result<bool> {
    let draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    let mut clean = BufWriter::new(draft.as_file());
    let changed = write(&mut clean)?;
    clean.into_inner()?;
    if changed {
        draft.as_file().set_permissions(path.metadata()?.permissions())?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
    }
    Ok(changed)
}
