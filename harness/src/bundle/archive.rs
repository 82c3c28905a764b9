//! Writes the archive. Nothing gets in but through the redactor.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use chrono::Utc;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use soakloop_reports::model::FORMAT;

use crate::redact::Redactor;

/// How much of the end of a file is kept. It bounds the time and memory of a capture.
pub const FILE_LIMIT: u64 = 16 * 1024 * 1024;

pub struct Archive<'a> {
    tar: tar::Builder<GzEncoder<BufWriter<File>>>,
    /// Gets its final name only when it is whole.
    draft: tempfile::TempPath,
    folder: PathBuf,
    name: String,
    redactor: &'a Redactor,
    /// What is missing or incomplete, and why.
    problems: Vec<Value>,
}

impl<'a> Archive<'a> {
    pub fn create(folder: &Path, name: &str, redactor: &'a Redactor) -> io::Result<Self> {
        std::fs::create_dir_all(folder)?;
        let mut name = name.to_owned();
        let stem = name.clone();
        for number in 2.. {
            if !folder.join(format!("{name}.tar.gz")).exists() {
                break;
            }
            name = format!("{stem}-{number}");
        }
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

    pub fn text(&mut self, path: &str, text: &str) -> io::Result<()> {
        self.bytes(path, text.as_bytes())
    }

    pub fn bytes(&mut self, path: &str, bytes: &[u8]) -> io::Result<()> {
        let redacted = self.redactor.bytes(bytes);
        self.append(path, redacted.len() as u64, &*redacted)
    }

    pub fn json(&mut self, path: &str, mut value: Value) -> io::Result<()> {
        self.redactor.json(&mut value);
        let text = serde_json::to_vec_pretty(&value)?;
        self.append(path, text.len() as u64, &*text)
    }

    /// Adds a Kubernetes list, with one object in memory at a time.
    pub fn list(
        &mut self,
        path: &str,
        api_version: &str,
        kind: &str,
        items: impl Iterator<Item = Value>,
    ) -> io::Result<()> {
        let mut spool =
            BufWriter::new(tempfile::spooled_tempfile_in(FILE_LIMIT as usize, &self.folder));
        write!(
            spool,
            "{{\n\"kind\": {},\n\"apiVersion\": {},\n\"metadata\": {{}},\n\"items\": [",
            json!(format!("{kind}List")),
            json!(api_version)
        )?;
        for (position, mut item) in items.enumerate() {
            self.redactor.json(&mut item);
            spool.write_all(if position == 0 { b"\n" } else { b",\n" })?;
            serde_json::to_writer_pretty(&mut spool, &item)?;
        }
        spool.write_all(b"\n]\n}\n")?;
        let mut spool = spool.into_inner().map_err(io::IntoInnerError::into_error)?;
        let length = spool.stream_position()?;
        spool.rewind()?;
        self.append(path, length, spool)
    }

    /// Adds a file, or its end if it is large. One that cannot be read is only a problem.
    pub fn file(&mut self, path: &str, from: &Path) -> io::Result<()> {
        match read_end(from) {
            Ok((bytes, skipped)) => {
                if skipped > 0 {
                    self.problem(path, &format!("its first {skipped} bytes are left out"));
                }
                self.bytes(path, &bytes)
            }
            Err(error) => {
                self.problem(path, &error.to_string());
                Ok(())
            }
        }
    }

    /// Lists something in the manifest as missing or incomplete.
    pub fn problem(&mut self, what: &str, why: &str) {
        self.problems.push(json!({"what": what, "why": why}));
    }

    /// Completes the archive, and returns its file name.
    pub fn finish(mut self) -> io::Result<String> {
        let problems = std::mem::take(&mut self.problems);
        self.json("manifest.json", json!({"format": FORMAT, "soakloop": env!("CARGO_PKG_VERSION"), "captured_at": Utc::now(), "problems": problems}))?;
        self.tar.into_inner()?.finish()?.into_inner()?.sync_all()?;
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
        let safe: Vec<&str> = path
            .split('/')
            .map(|part| if matches!(part, "" | "." | "..") { "_" } else { part })
            .collect();
        self.tar.append_data(&mut header, format!("{}/{}", self.name, safe.join("/")), content)
    }
}

/// The end of a file from the start of a line, and the number of bytes before it.
fn read_end(path: &Path) -> io::Result<(Vec<u8>, u64)> {
    let mut file = BufReader::new(File::open(path)?);
    let mut skipped = file.get_ref().metadata()?.len().saturating_sub(FILE_LIMIT);
    if skipped > 0 {
        file.seek(SeekFrom::Start(skipped))?;
        skipped += file.skip_until(b'\n')? as u64;
    }
    let mut bytes = Vec::new();
    file.take(FILE_LIMIT).read_to_end(&mut bytes)?;
    Ok((bytes, skipped))
}
