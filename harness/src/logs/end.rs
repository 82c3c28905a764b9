//! The end of a long text, in whole lines.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

/// The end of a file from the start of a line, and the number of bytes before it.
pub fn read_end(path: &Path, limit: u64) -> io::Result<(Vec<u8>, u64)> {
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    end_of(BufReader::new(file), length, limit)
}

/// Like [`read_end`]. It starts at a line because half a line could hold half a secret,
/// which no redaction would find.
pub fn end_of(
    mut from: impl BufRead + Seek,
    length: u64,
    limit: u64,
) -> io::Result<(Vec<u8>, u64)> {
    let mut skipped = length.saturating_sub(limit);
    if skipped > 0 {
        from.seek(SeekFrom::Start(skipped))?;
        skipped += from.skip_until(b'\n')? as u64;
    }
    let mut bytes = Vec::new();
    from.take(limit).read_to_end(&mut bytes)?;
    Ok((bytes, skipped))
}
