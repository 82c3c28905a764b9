//! Replaces `result.json` whole, without holding or rendering again what it already lists.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::writing;
use crate::iteration::Iteration;
use crate::render::json;
use crate::tally::Tally;

#[derive(Debug)]
pub struct ResultFile {
    path: PathBuf,
    published: Option<Published>,
    /// The iterations that have ended since the last version that was written whole.
    pending: Vec<Iteration>,
}

/// The latest version. It stays open, so it can be copied from even if someone moves it away.
#[derive(Debug)]
struct Published {
    file: File,
    iterations: WrittenItems,
    findings: WrittenItems,
}

/// The elements of an array that will never change.
#[derive(Debug)]
struct WrittenItems {
    bytes: Range<u64>,
    count: usize,
}

impl ResultFile {
    pub fn new(dir: &Path) -> Self {
        Self { path: dir.join("result.json"), published: None, pending: Vec::new() }
    }

    pub fn add(&mut self, iteration: Iteration) {
        self.pending.push(iteration);
    }

    /// Returns the new version's length.
    pub fn publish(&mut self, tally: &Tally, cut_short: &[Iteration]) -> io::Result<u64> {
        let draft = self.path.with_file_name(".result.json.new");
        let written = self.write(&draft, tally, cut_short).and_then(|published| {
            std::fs::rename(&draft, &self.path)?;
            Ok(published)
        });
        if written.is_err() {
            // On a full disk the journal needs the room more.
            let _ = std::fs::remove_file(&draft);
        }
        let published = self.published.insert(written.map_err(writing(&self.path))?);
        self.pending = Vec::new();
        published.file.stream_position()
    }

    fn write(&self, draft: &Path, tally: &Tally, cut_short: &[Iteration]) -> io::Result<Published> {
        let mut file =
            File::options().read(true).write(true).create(true).truncate(true).open(draft)?;
        let old = self.published.as_ref();

        file.write_all(json::head(tally).as_bytes())?;
        let kept = old.map(|old| (&old.file, &old.iterations));
        let iterations = extend(&mut file, kept, &self.pending)?;
        file.write_all((json::items(cut_short, iterations.count) + json::MIDDLE).as_bytes())?;

        let (closed, open) = tally.final_findings();
        let new = closed.get(old.map_or(0, |old| old.findings.count)..);
        let kept = old.map(|old| (&old.file, &old.findings));
        let findings = extend(&mut file, kept, new.unwrap_or_default())?;
        file.write_all((json::items(open, findings.count) + &json::tail(tally, "")).as_bytes())?;
        Ok(Published { file, iterations, findings })
    }
}

/// Writes an array's elements: the old ones copied within the kernel, then the new ones.
fn extend<T: serde::Serialize>(
    file: &mut File,
    kept: Option<(&File, &WrittenItems)>,
    new: &[T],
) -> io::Result<WrittenItems> {
    let start = file.stream_position()?;
    let mut count = 0;
    if let Some((mut old, items)) = kept {
        let length = items.bytes.end - items.bytes.start;
        old.seek(SeekFrom::Start(items.bytes.start))?;
        if io::copy(&mut old.take(length), file)? != length {
            return Err(io::Error::other("another program has shortened it"));
        }
        count = items.count;
    }
    file.write_all(json::items(new, count).as_bytes())?;
    Ok(WrittenItems { bytes: start..file.stream_position()?, count: count + new.len() })
}
