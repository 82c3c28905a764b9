//! Writes a file anew while commands go on appending to it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use super::Redactor;

/// How the name of a file that is being written anew begins.
pub const DRAFT: &str = ".tmp";

const BUFFER: usize = 256 << 10;

/// A log that has corrected its end differs within this many bytes of where it ended.
const COMPARED_END: u64 = 4096;

impl Redactor {
    /// Gives `pass` what the file holds now, and then, as the last part, what was appended meanwhile.
    /// Writers wait only for that part: a command whose output is held up may miss its time limit.
    ///
    /// `pass` says whether it has changed anything. Nothing is returned, and nothing is changed, if
    /// the file was corrected or replaced meanwhile.
    pub(super) fn rewrite(
        &self,
        path: &Path,
        mut pass: impl FnMut(&mut dyn BufRead, &mut dyn Write, bool) -> io::Result<bool>,
    ) -> io::Result<Option<bool>> {
        let between_writes = self.0.files.write();
        let file = File::open(path)?;
        let length = file.metadata()?.len();
        let end = || {
            let mut end = vec![0; length.min(COMPARED_END) as usize];
            file.read_exact_at(&mut end, length.saturating_sub(COMPARED_END)).ok().map(|()| end)
        };
        let earlier_end = end();
        drop(between_writes);
        let (mut writers_wait, mut is_same) = (None, false);
        let changed = replace_if_changed(path, |clean| {
            pass(&mut BufReader::with_capacity(BUFFER, (&file).take(length)), clean, false)?;
            clean.flush()?;
            clean.get_ref().sync_data()?;
            **writers_wait.insert(self.0.files.write()) += 1;
            is_same = path.metadata()?.ino() == file.metadata()?.ino() && end() == earlier_end;
            Ok(is_same && pass(&mut BufReader::with_capacity(BUFFER, &file), clean, true)?)
        })?;
        Ok(is_same.then_some(changed))
    }
}

/// Renames what `write` makes into the place of `path`, if `write` says that it differs.
pub(super) fn replace_if_changed(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<bool>,
) -> io::Result<bool> {
    let draft = tempfile::NamedTempFile::with_prefix_in(DRAFT, path.parent().unwrap_or(path))?;
    let mut clean = BufWriter::new(draft.as_file());
    let changed = write(&mut clean)?;
    clean.into_inner()?;
    if changed {
        draft.as_file().sync_all()?;
        // This fails for a file that was deleted meanwhile, which must not come back.
        draft.as_file().set_permissions(path.metadata()?.permissions())?;
        draft.persist(path)?;
    }
    Ok(changed)
}
