//! Files that hold credentials.

use std::io::Write;
use std::path::Path;

use anyhow::Context;

/// Replaces a file in one step. The new one has mode 0600 from the start, whatever stood there before.
pub fn write_private(path: &Path, text: &str) -> anyhow::Result<()> {
    let write = || -> std::io::Result<()> {
        let path = std::path::absolute(path)?;
        let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        draft.write_all(text.as_bytes())?;
        draft.persist(&path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
