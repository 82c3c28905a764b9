//! A log that redacts what is appended to it.
//!
//! A flush shows what the filter holds back, such as a prompt. That text is redacted again with
//! what follows it, and corrected in the file if it was the start of a secret.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::stream::Filter;
use super::{Redactor, line_start, shared_start};

/// Text that is held back is shown after this long, even if the output never pauses.
const SHOW_AFTER: Duration = Duration::from_secs(1);

pub struct LogFile {
    redactor: Redactor,
    filter: Filter,
    path: PathBuf,
    file: File,
    /// How many logs a scrub had replaced when `file` was opened.
    replaced: u64,
    /// What the file shows of the text that the filter holds back.
    shown: Vec<u8>,
    /// When the file last had all that was written.
    current_at: Instant,
}

impl LogFile {
    pub fn open(path: &Path, redactor: &Redactor) -> io::Result<Self> {
        let replaced = *redactor.0.files.read();
        Ok(Self {
            redactor: redactor.clone(),
            filter: Filter::new(redactor),
            path: path.to_owned(),
            file: appending().create(true).open(path)?,
            replaced,
            shown: Vec::new(),
            current_at: Instant::now(),
        })
    }

    /// Goes on in another file. A secret that is under way is still found.
    pub fn move_to(&mut self, path: &Path) -> io::Result<()> {
        self.file = appending().create(true).open(path)?;
        path.clone_into(&mut self.path);
        Ok(())
    }

    /// No scrub comes between redacting and writing, and no other writer into a correction.
    fn undisturbed(&mut self, work: impl FnOnce(&mut Self) -> io::Result<()>) -> io::Result<()> {
        let shared = self.redactor.clone().0;
        let (appending_only, correcting);
        let replaced = if self.shown.is_empty() {
            appending_only = shared.files.read();
            *appending_only
        } else {
            correcting = shared.files.write();
            *correcting
        };
        if std::mem::replace(&mut self.replaced, replaced) != replaced {
            match appending().open(&self.path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                opened => self.file = opened?,
            }
        }
        work(self)
    }

    /// Writes `text` in the place of what is shown.
    fn put(&mut self, text: &[u8]) -> io::Result<()> {
        let mut kept = shared_start(&self.shown, text);
        if !self.shown.is_empty() && self.shown != text {
            match self.start_of_shown()? {
                Some(_) if kept == self.shown.len() => {}
                Some(start) => self.file.set_len(start + kept as u64)?,
                // Another command has written since. Half a line could not be scrubbed later.
                None => kept = line_start(text, kept),
            }
        }
        self.file.write_all(&text[kept..])
    }

    /// Absent if the file does not end with what is shown.
    fn start_of_shown(&self) -> io::Result<Option<u64>> {
        let length = self.file.metadata()?.len();
        let Some(start) = length.checked_sub(self.shown.len() as u64) else { return Ok(None) };
        let mut end = vec![0; self.shown.len()];
        self.file.read_exact_at(&mut end, start)?;
        Ok((end == self.shown).then_some(start))
    }
}

fn appending() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).append(true);
    options
}

impl Write for LogFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.filter.is_holding() {
            self.current_at = Instant::now();
        }
        self.undisturbed(|log| {
            let passed = log.filter.push(bytes);
            if log.shown.starts_with(&passed) {
                log.shown.drain(..passed.len());
            } else {
                log.put(&passed)?;
                (log.shown, log.current_at) = (Vec::new(), Instant::now());
            }
            Ok(())
        })?;
        if self.current_at.elapsed() >= SHOW_AFTER {
            self.flush()?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        if !self.filter.is_holding() {
            return Ok(());
        }
        self.undisturbed(|log| {
            let rest = log.filter.rest();
            log.put(&rest)?;
            (log.shown, log.current_at) = (rest, Instant::now());
            Ok(())
        })
    }
}

impl Drop for LogFile {
    fn drop(&mut self) {
        let _ = self.flush();
    }
}
