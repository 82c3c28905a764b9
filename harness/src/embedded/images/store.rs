//! Blobs by their digests, in a folder that several runs share. A file appears only when it is whole.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use oci_spec::image::Digest;
use ring::digest::{self, SHA256};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::{NamedTempFile, TempDir, TempPath};

use crate::embedded::assets;

const BLOBS: &str = "blobs";
const RECORDS: &str = "records";
const PARTIAL: &str = "partial";
const DAY: Duration = Duration::from_secs(24 * 3600);
/// For how many days each folder keeps a file that nobody uses.
const KEPT: [(&str, u32); 3] = [(BLOBS, 30), (RECORDS, 30), (PARTIAL, 1)];

#[derive(Clone)]
pub struct Store {
    root: PathBuf,
    /// The cache, if it cannot be written.
    read_only: Option<PathBuf>,
}

impl Store {
    /// The one in the cache. If that is read-only, what is new goes to the cluster's folder.
    pub fn open(dir: &Path) -> Result<Self> {
        let shared = assets::cache()?.join("images");
        Self::at(&shared).or_else(|_| {
            Ok(Self { read_only: Some(shared), ..Self::at(&dir.join("image-cache"))? })
        })
    }

    pub fn at(root: &Path) -> Result<Self> {
        let create = || {
            root.parent().map(fs::create_dir_all).transpose()?;
            // Images may be private.
            let mut private = DirBuilder::new();
            private.recursive(true).mode(0o700);
            KEPT.iter().try_for_each(|(folder, _)| private.create(root.join(folder)))?;
            tempfile::tempfile_in(root.join(PARTIAL))
        };
        create().with_context(|| format!("cannot write to {}", root.display()))?;
        Ok(Self { root: root.to_owned(), read_only: None })
    }

    /// Where a blob is, if it is here.
    pub fn find(&self, digest: &Digest) -> Option<PathBuf> {
        self.used(BLOBS, digest.digest())
    }

    /// What [`Self::remember`] was last told about `key`.
    pub fn recall<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        let path = self.used(RECORDS, digest_of(key.as_bytes()).digest())?;
        serde_json::from_slice(&fs::read(path).ok()?).ok()
    }

    pub fn remember(&self, key: &str, value: &impl Serialize) -> Result<()> {
        let mut draft = NamedTempFile::new_in(self.root.join(PARTIAL))?;
        draft.write_all(&serde_json::to_vec(value)?)?;
        draft.persist(self.root.join(RECORDS).join(digest_of(key.as_bytes()).digest()))?;
        Ok(())
    }

    /// A folder on the store's file system, which goes when it is dropped.
    pub fn scratch(&self) -> io::Result<TempDir> {
        tempfile::tempdir_in(self.root.join(PARTIAL))
    }

    /// Moves a file in.
    pub fn keep(&self, blob: &Written) -> Result<()> {
        let move_in = || {
            File::open(&blob.path)?.sync_all()?;
            fs::rename(&blob.path, self.root.join(BLOBS).join(blob.digest.digest()))
        };
        move_in().with_context(|| format!("cannot write to {}", self.root.display()))
    }

    pub fn add(&self, bytes: &[u8]) -> Result<Digest> {
        let mut draft = Draft::new_in(&self.root.join(PARTIAL))?;
        draft.write_all(bytes)?;
        let blob = draft.finish();
        self.keep(&blob).map(|()| blob.digest)
    }

    /// The sole right to download a blob, among all runs. Nothing while another has it.
    pub fn try_download(&self, digest: &Digest) -> io::Result<Option<Download>> {
        let path = self.root.join(PARTIAL).join(digest.digest());
        let lock = File::create(path.with_extension("lock"))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error),
        }
        let draft = Draft::of(File::create(&path)?, TempPath::try_from_path(path)?);
        Ok(Some(Download { draft, expected: digest.clone(), _lock: lock }))
    }

    /// How many bytes of a blob have come, whichever run downloads it.
    pub fn received(&self, digest: &Digest) -> u64 {
        let size = |folder| fs::metadata(self.root.join(folder).join(digest.digest())).ok();
        size(PARTIAL).filter(|it| it.len() > 0).or_else(|| size(BLOBS)).map_or(0, |it| it.len())
    }

    /// Removes what no run has used for long, and what killed runs left.
    pub fn prune(&self) {
        for (folder, days) in KEPT {
            for entry in fs::read_dir(self.root.join(folder)).into_iter().flatten().flatten() {
                let age = entry.metadata().ok().and_then(|it| it.modified().ok()?.elapsed().ok());
                if age.is_some_and(|age| age > DAY * days) {
                    let path = entry.path();
                    let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
                }
            }
        }
    }

    /// Finds a file, and marks it as used.
    fn used(&self, folder: &str, name: &str) -> Option<PathBuf> {
        [&self.root].into_iter().chain(&self.read_only).find_map(|root| {
            let path = root.join(folder).join(name);
            let _ = File::open(&path).ok()?.set_modified(SystemTime::now());
            Some(path)
        })
    }
}

pub fn digest_of(bytes: &[u8]) -> Digest {
    named(digest::digest(&SHA256, bytes))
}

fn named(hash: digest::Digest) -> Digest {
    let hex: String = hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    Digest::try_from(format!("sha256:{hex}")).expect("a SHA-256 has 64 hexadecimal digits")
}

/// A file that is hashed as it is written, and removed if it is dropped.
pub struct Draft {
    file: File,
    path: TempPath,
    hash: digest::Context,
    size: u64,
}

/// A finished [`Draft`].
pub struct Written {
    pub path: TempPath,
    pub digest: Digest,
    pub size: u64,
}

impl Draft {
    pub fn new_in(folder: &Path) -> io::Result<Self> {
        let (file, path) = NamedTempFile::new_in(folder)?.into_parts();
        Ok(Self::of(file, path))
    }

    fn of(file: File, path: TempPath) -> Self {
        Self { file, path, hash: digest::Context::new(&SHA256), size: 0 }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn finish(self) -> Written {
        Written { path: self.path, digest: named(self.hash.finish()), size: self.size }
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = self.file.write(bytes)?;
        self.hash.update(&bytes[..taken]);
        self.size += taken as u64;
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A blob on its way in. The draft comes first, so that it is removed under the lock.
pub struct Download {
    pub draft: Draft,
    expected: Digest,
    _lock: File,
}

impl Download {
    pub fn finish(self, store: &Store) -> Result<()> {
        let (blob, expected) = (self.draft.finish(), self.expected);
        ensure!(blob.digest == expected, "what came for {expected} has the digest {}", blob.digest);
        store.keep(&blob)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_download_has_one_writer_and_shows_only_when_its_digest_is_right() {
        let dir = tempfile::tempdir().unwrap();
        let (store, digest) = (Store::at(dir.path()).unwrap(), digest_of(b"layer"));
        for (content, is_kept) in [("lay", false), ("layer", true)] {
            let mut download = store.try_download(&digest).unwrap().unwrap();
            download.draft.write_all(content.as_bytes()).unwrap();
            assert!(store.try_download(&digest).unwrap().is_none());
            assert_eq!(
                (store.find(&digest), store.received(&digest)),
                (None, content.len() as u64)
            );
            assert_eq!(download.finish(&store).is_ok(), is_kept);
            assert_eq!(store.find(&digest).is_some(), is_kept);
            assert_eq!(store.received(&digest), if is_kept { 5 } else { 0 });
        }
    }

    #[test]
    fn only_what_was_not_used_for_a_month_is_pruned() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::at(dir.path()).unwrap();
        let [used, unused] = [&b"used"[..], b"unused"].map(|bytes| {
            let digest = store.add(bytes).unwrap();
            let file = File::open(store.find(&digest).unwrap()).unwrap();
            file.set_modified(SystemTime::now() - DAY * 31).unwrap();
            digest
        });
        store.find(&used);
        store.prune();
        assert!(store.find(&used).is_some() && store.find(&unused).is_none());
    }
}
