//! Files of text that people write.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Bytes that are no text, from this line on.
#[derive(Debug, thiserror::Error)]
#[error("is not UTF-8 text at line {0}")]
pub struct NotText(usize);

/// At most `limit` bytes of a file, so that an endless one does no harm.
pub fn read_start(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Reads UTF-8, or the encoding that a byte order mark names: PowerShell writes UTF-16.
pub fn decode(bytes: &[u8]) -> Result<String, NotText> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    match text.find(|c| c == '\0' || (is_malformed && c == char::REPLACEMENT_CHARACTER)) {
        Some(at) => Err(NotText(1 + text[..at].matches('\n').count())),
        None => Ok(text.into_owned()),
    }
}
