//! The files of a tar archive, each hashed in one pass. Nothing goes to a path from the archive.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use oci_spec::image::Digest;
use tar::EntryType;
use tempfile::TempDir;

use crate::embedded::images::store::{Draft, Store, Written};

/// An image has at most 127 layers. This stops early in an archive of a whole file system.
const MOST_ENTRIES: usize = 10_000;
const BUFFER: usize = 256 << 10;

pub const NO_IMAGE: &str = "it is neither a Docker nor an OCI archive; make one with `docker save` \
                            or `podman save` (`export` gives only a container's files)";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    None,
    Gzip,
    Zstd,
    Other,
}

impl Compression {
    pub fn of(file: &mut impl BufRead) -> io::Result<Self> {
        Ok(match file.fill_buf()? {
            [0x1f, 0x8b, ..] => Self::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Self::Zstd,
            [0xfd, b'7', b'z', b'X', b'Z', ..] | [b'B', b'Z', b'h', _, b'1', b'A', ..] => {
                Self::Other
            }
            _ => Self::None,
        })
    }
}

pub struct Archive {
    names: HashMap<PathBuf, Digest>,
    /// Docker writes a layer that two images share once, and links to it.
    links: HashMap<PathBuf, PathBuf>,
    blobs: HashMap<Digest, Written>,
    scratch: TempDir,
}

impl Archive {
    pub fn unpack(path: &Path, store: &Store) -> Result<Self> {
        let mut file = BufReader::with_capacity(BUFFER, File::open(path)?);
        let plain: Box<dyn Read> = match Compression::of(&mut file)? {
            Compression::None => Box::new(file),
            Compression::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
            Compression::Zstd => Box::new(zstd::Decoder::with_buffer(file)?),
            Compression::Other => {
                bail!("it is compressed with xz or bzip2; unpack it, or use gzip")
            }
        };
        let (names, links, blobs) = Default::default();
        let mut archive = Self { names, links, blobs, scratch: store.scratch()? };
        for (count, entry) in tar::Archive::new(plain).entries()?.enumerate() {
            ensure!(count < MOST_ENTRIES, "it has over {MOST_ENTRIES} files, so {NO_IMAGE}");
            // The reader's own error would quote the bytes that it took for a header.
            let problem =
                if count == 0 { NO_IMAGE } else { "it is cut short or damaged; save it again" };
            archive.take(entry.ok().context(problem)?)?;
        }
        Ok(archive)
    }

    fn take(&mut self, mut entry: tar::Entry<impl Read>) -> Result<()> {
        let (name, kind) = (clean(&entry.path()?), entry.header().entry_type());
        if let Some(target) = entry.link_name()? {
            let from = name.parent().filter(|_| kind == EntryType::Symlink);
            let target = clean(&from.unwrap_or(Path::new("")).join(target));
            self.links.insert(name, target);
        } else if kind.is_file() || kind.is_gnu_sparse() {
            let mut draft = BufWriter::with_capacity(BUFFER, Draft::new_in(self.scratch.path())?);
            let copied = io::copy(&mut entry, &mut draft).and_then(|_| Ok(draft.into_inner()?));
            let blob =
                copied.with_context(|| format!("cannot unpack {}", name.display()))?.finish();
            ensure!(blob.size == entry.size(), "it is cut short; save it again");
            self.names.insert(name, blob.digest.clone());
            self.blobs.insert(blob.digest.clone(), blob);
        }
        Ok(())
    }

    pub fn file(&self, name: &str) -> Option<&Written> {
        let name = clean(Path::new(name));
        let chain = std::iter::successors(Some(&name), |name| self.links.get(*name));
        self.blobs.get(chain.take(8).find_map(|name| self.names.get(name))?)
    }

    pub fn blob(&self, digest: &Digest) -> Result<&Written> {
        let lost = || format!("its part {digest} is missing or damaged; save the image again");
        self.blobs.get(digest).with_context(lost)
    }
}

fn clean(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => clean.push(name),
            Component::ParentDir => drop(clean.pop()),
            Component::Prefix(_) | Component::RootDir | Component::CurDir => {}
        }
    }
    clean
}
