//! Grows `iterations.csv` in place, so that `tail -f` follows it.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::writing;
use crate::iteration::Iteration;
use crate::render::csv;

#[derive(Debug)]
pub struct TableFile {
    path: PathBuf,
    file: Option<File>,
    /// Where the last row that will never change ends.
    settled: u64,
    /// The lines that belong after it.
    pending: String,
    /// Whether the first iteration had a variant, once there has been one.
    has_variants: Option<bool>,
}

impl TableFile {
    pub fn new(dir: &Path) -> Self {
        let pending = csv::header(false) + "\n";
        Self {
            path: dir.join("iterations.csv"),
            file: None,
            settled: 0,
            pending,
            has_variants: None,
        }
    }

    pub fn add(&mut self, iteration: &Iteration) {
        let line = self.line(iteration);
        self.pending += &line;
    }

    /// The first iteration decides the columns, and may have the header written again.
    fn line(&mut self, iteration: &Iteration) -> String {
        if self.has_variants.is_none() && iteration.variant.is_some() {
            (self.settled, self.pending) = (0, csv::header(true) + "\n");
        }
        csv::row(iteration, *self.has_variants.get_or_insert(iteration.variant.is_some())) + "\n"
    }

    /// Writes the new rows. Those of `cut_short` are overwritten the next time.
    pub fn publish(&mut self, cut_short: &[Iteration]) -> io::Result<()> {
        let last = String::from_iter(cut_short.iter().map(|iteration| self.line(iteration)));
        let text = self.pending.clone() + &last;
        self.replace_end(&text).map_err(writing(&self.path))?;
        self.settled += std::mem::take(&mut self.pending).len() as u64;
        Ok(())
    }

    fn replace_end(&mut self, text: &str) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(File::create(&self.path)?),
        };
        if file.seek(SeekFrom::End(0))? > self.settled {
            file.set_len(self.settled)?;
            file.seek(SeekFrom::End(0))?;
        }
        file.write_all(text.as_bytes())
    }
}
