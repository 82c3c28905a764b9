//! Writes the archive. Nothing gets in but through the redactor.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use chrono::Utc;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use soakloop_reports::model::{FORMAT, Resource};
use tempfile::SpooledTempFile;

use crate::cluster::Kind;
use crate::process::blocking;
use crate::redact::{Document, Redactor};

/// How much of the end of a file is kept. It bounds the time and memory of a capture.
pub const FILE_LIMIT: u64 = 16 * 1024 * 1024;

/// How much of one entry is held in memory while it is made.
const SPOOLED: usize = 1024 * 1024;

pub struct Archive<'a> {
    tar: tar::Builder<GzEncoder<BufWriter<File>>>,
    /// Gets its final name only when it is whole.
    draft: tempfile::TempPath,
    folder: PathBuf,
    name: String,
    pub redactor: &'a Redactor,
    /// What is missing or incomplete, and why.
    pub problems: Vec<Value>,
}

impl<'a> Archive<'a> {
    pub fn create(folder: &Path, name: &str, redactor: &'a Redactor) -> io::Result<Self> {
        std::fs::create_dir_all(folder)?;
        let is_free = |name: &String| !folder.join(format!("{name}.tar.gz")).exists();
        let numbered = (2..).map(|number: u64| format!("{name}-{number}"));
        let name = [name.to_owned()].into_iter().chain(numbered).find(is_free).unwrap_or_default();
        let draft = folder.join(format!("{name}.partial"));
        let file = BufWriter::new(File::create(&draft)?);
        Ok(Self {
            tar: tar::Builder::new(GzEncoder::new(file, Compression::fast())),
            draft: tempfile::TempPath::try_from_path(draft)?,
            folder: folder.to_owned(),
            name,
            redactor,
            problems: Vec::new(),
        })
    }

    pub fn text(&mut self, path: &str, text: impl AsRef<[u8]>) -> io::Result<()> {
        let redacted = blocking(|| self.redactor.bundle_text(path, text.as_ref()));
        self.append(path, redacted.len() as u64, &*redacted)
    }

    pub fn json(&mut self, path: &str, document: Document, mut value: Value) -> io::Result<()> {
        self.redactor.json(document, &mut value);
        let text = serde_json::to_vec_pretty(&value)?;
        self.append(path, text.len() as u64, &*text)
    }

    /// Adds a Kubernetes list, with one object in memory at a time.
    pub fn list(&mut self, path: &str, kind: &Kind, objects: &[&Resource]) -> io::Result<()> {
        let redactor = self.redactor;
        self.spooled(path, |spool| {
            let (kind, api_version) = (json!(format!("{}List", kind.kind)), json!(kind.api_version()));
            write!(spool, "{{\n\"kind\": {kind},\n\"apiVersion\": {api_version},\n\"metadata\": {{}},\n\"items\": [")?;
            for (position, mut item) in objects.iter().map(|object| object.value()).enumerate() {
                redactor.json(Document::Object, &mut item);
                spool.write_all(if position == 0 { b"\n" } else { b",\n" })?;
                serde_json::to_writer_pretty(&mut *spool, &item)?;
            }
            spool.write_all(b"\n]\n}\n")
        })
    }

    /// An entry's length comes before its content, so a large one goes through a file that has no name.
    fn spooled(
        &mut self,
        path: &str,
        fill: impl FnOnce(&mut BufWriter<SpooledTempFile>) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut spool = BufWriter::new(tempfile::spooled_tempfile_in(SPOOLED, &self.folder));
        blocking(|| fill(&mut spool))?;
        let mut spool = spool.into_inner().map_err(io::IntoInnerError::into_error)?;
        let length = spool.stream_position()?;
        spool.rewind()?;
        self.append(path, length, spool)
    }

    /// Adds the end of a text, of which the first `skipped` bytes were left out.
    pub fn add_tail(&mut self, path: &str, (end, skipped): (Vec<u8>, u64)) -> io::Result<()> {
        if skipped > 0 {
            self.problem(path, format!("its first {skipped} bytes are over the limit"));
        }
        self.text(path, end)
    }

    /// Adds a file of JSON lines, if there is one, with one line in memory at a time.
    pub fn json_lines(&mut self, path: &str, document: Document, from: &Path) -> io::Result<()> {
        let Ok(file) = File::open(from) else { return Ok(()) };
        let redactor = self.redactor;
        self.spooled(path, |spool| {
            // The recorder may be in the middle of the last line.
            let lines = BufReader::new(file).lines();
            for mut value in lines.map_while(|line| line.ok()?.parse::<Value>().ok()) {
                redactor.json(document, &mut value);
                writeln!(spool, "{value}")?;
            }
            Ok(())
        })
    }

    /// Lists something in the manifest as missing or incomplete.
    pub fn problem(&mut self, what: &str, why: impl Display) {
        self.problems.push(json!({"what": what, "why": why.to_string()}));
    }

    /// Completes the archive, and returns its file name.
    pub fn finish(mut self, mut manifest: Value) -> io::Result<String> {
        manifest["format"] = FORMAT.into();
        manifest["soakloop"] = env!("CARGO_PKG_VERSION").into();
        manifest["captured_at"] = json!(Utc::now());
        manifest["problems"] = std::mem::take(&mut self.problems).into();
        self.json("manifest.json", Document::Manifest, manifest)?;
        blocking(|| self.tar.into_inner()?.finish()?.into_inner()?.sync_all())?;
        let name = format!("{}.tar.gz", self.name);
        self.draft.persist(self.folder.join(&name))?;
        Ok(name)
    }

    fn append(&mut self, path: &str, length: u64, content: impl Read) -> io::Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_size(length);
        header.set_mode(0o644);
        header.set_mtime(Utc::now().timestamp().unsigned_abs());
        // Names come from clusters, and must not lead out of the folder when the archive is unpacked.
        let safe = |part| if matches!(part, "" | "." | "..") { "_" } else { part };
        let path = format!("{}/{}", self.name, Vec::from_iter(path.split('/').map(safe)).join("/"));
        blocking(|| self.tar.append_data(&mut header, path, content))
    }
}
