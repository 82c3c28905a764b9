//! Files and folders that join a bundle as they are, within limits.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use humantime::format_duration;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};
use walkdir::WalkDir;

use super::archive::{Archive, FILE_LIMIT};
use crate::logs::read_end;

/// The most files of one collector.
const MOST_FILES: usize = 2000;

/// Archives cannot be searched for secrets. These are the first bytes of gzip, zip, zstd, xz and bzip2.
const PACKED: [&[u8]; 5] =
    [b"\x1f\x8b", b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh91AY"];

/// A file's name in the bundle, and its end with the number of bytes before that.
type Read = (String, io::Result<(Vec<u8>, u64)>);

/// Like [`collect`], with the limits for the run's own logs and artifacts.
pub async fn collect_own(archive: &mut Archive<'_>, to: &str, paths: &[PathBuf]) -> io::Result<()> {
    collect(archive, to, paths, 128 << 20, Duration::from_secs(60)).await
}

/// Adds `paths` below `to`: a folder's contents under the folder's name, or at the top if it is the only path.
pub async fn collect(
    archive: &mut Archive<'_>,
    to: &str,
    paths: &[PathBuf],
    limit: u64,
    time: Duration,
) -> io::Result<()> {
    let (sender, mut read) = mpsc::channel(1);
    let paths = paths.to_owned();
    // A file on a dead network mount blocks its reader for ever, so that is a thread which can be left behind.
    std::thread::Builder::new()
        .spawn(move || read_all(&paths, limit, |file| sender.blocking_send(file).is_ok()))?;
    let deadline = Instant::now() + time;
    let is_packed = |bytes: &[u8]| PACKED.iter().any(|magic| bytes.starts_with(magic));
    while let Ok(next) = timeout_at(deadline, read.recv()).await {
        let Some((name, content)) = next else { return Ok(()) };
        let path = format!("{to}/{name}");
        match content {
            Ok((bytes, _)) if archive.redactor.is_enabled() && is_packed(&bytes) => {
                archive.problem(&path, "it is compressed, so it cannot be redacted");
            }
            Ok(end) => archive.add_tail(&path, end)?,
            Err(error) => archive.problem(&path, error),
        }
    }
    archive.problem(to, format!("the rest did not come within {}", format_duration(time)));
    Ok(())
}

fn read_all(paths: &[PathBuf], mut room: u64, deliver: impl Fn(Read) -> bool) {
    let name = |root: &Path, path: &Path| {
        let base = root.parent().filter(|_| paths.len() > 1 || root == path).unwrap_or(root);
        path.strip_prefix(base).unwrap_or(path).to_string_lossy().into_owned()
    };
    let entries = paths.iter().flat_map(|root| {
        WalkDir::new(root).sort_by_file_name().into_iter().map(move |entry| (root, entry))
    });
    // A link is followed only where the scenario names it.
    let files = entries.filter(|(_, entry)| {
        entry.as_ref().map_or(true, |entry| {
            entry.file_type().is_file() || (entry.depth() == 0 && entry.path().is_file())
        })
    });
    for (number, (root, entry)) in files.enumerate() {
        let file = match entry {
            Ok(entry) if number >= MOST_FILES || room == 0 => {
                let error = io::Error::other("this and later files are over the limit");
                deliver((name(root, entry.path()), Err(error)));
                return;
            }
            Ok(entry) => (name(root, entry.path()), read_end(entry.path(), room.min(FILE_LIMIT))),
            Err(error) => (name(root, error.path().unwrap_or(root)), Err(error.into())),
        };
        if let (_, Ok((bytes, skipped))) = &file {
            room = room.saturating_sub(bytes.len() as u64 + skipped.min(&FILE_LIMIT));
        }
        if !deliver(file) {
            return;
        }
    }
}
