//! Reads the files of an archive or a folder into memory, within limits.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Component, Path};

use anyhow::{Context, bail, ensure};
use flate2::bufread::MultiGzDecoder;
use tar::EntryType;
use walkdir::WalkDir;
use walkdir::os::unix::MetadataExt;

const MIB: u64 = 1024 * 1024;

/// These limits bound the memory and time that opening takes. docs/serve.md states them.
const TOTAL_LIMIT: u64 = 2048 * MIB;
const ENTRY_LIMIT: u64 = 512 * MIB;
const COUNT_LIMIT: u64 = 200_000;

/// What may lie between two files' contents. The tar crate holds a long name in memory whole.
const HEADER_LIMIT: u64 = 64 * 1024;

/// What may follow the last entry. tar pads an archive to whole records, of 10 KiB by default.
const PADDING_LIMIT: u64 = 16 * MIB;

/// RFC 1952, section 2.3.1.
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// The names at the top of a bundle under which there is something to serve.
const SERVED: [&str; 7] = [
    "cluster-resources",
    "cluster-info",
    "tables",
    "clusters",
    "history",
    "manifest.json",
    "findings.json",
];

/// The file that shows that a folder holds a cluster.
pub const RESOURCES: &str = "cluster-resources/resources.json";

const DAMAGED: &str = "the archive is truncated or damaged; fetch it again";

#[derive(Default)]
pub struct Files {
    /// By their paths below the bundle's top folder.
    pub contents: BTreeMap<String, Vec<u8>>,
    /// When the newest was written, in seconds since 1970.
    pub newest: i64,
    count: u64,
    bytes: u64,
}

impl Files {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let mut files = Self::default();
        let metadata = std::fs::metadata(path)?;
        if metadata.is_dir() {
            files.read_folder(path)?;
        } else {
            ensure!(metadata.is_file(), "it is neither a file nor a folder");
            files.read_archive(path)?;
        }
        files.strip_top_folder();
        Ok(files)
    }

    fn read_archive(&mut self, path: &Path) -> anyhow::Result<()> {
        let mut file = BufReader::new(File::open(path)?);
        ensure!(file.fill_buf()?.starts_with(&GZIP_MAGIC), "it is not a .tar.gz archive");
        let allowance = std::cell::Cell::new(HEADER_LIMIT);
        let unpacked = LimitedReader { from: MultiGzDecoder::new(file), allowance: &allowance };
        let mut archive = tar::Archive::new(unpacked);
        for entry in archive.entries().context(DAMAGED)? {
            let mut entry = entry.context(DAMAGED)?;
            let name = inner_path(&entry.path().context(DAMAGED)?)?;
            let size = entry.size();
            self.admit(&name, size)?;
            allowance.set(size);
            #[expect(clippy::wildcard_enum_match_arm, reason = "every other type is refused")]
            match entry.header().entry_type() {
                EntryType::Regular if is_served(&name) => {
                    let modified = entry.header().mtime().unwrap_or_default().cast_signed();
                    self.keep(name, &mut entry, size, modified).context(DAMAGED)?;
                }
                EntryType::Regular | EntryType::Directory | EntryType::XGlobalHeader => {}
                EntryType::Symlink => {
                    check_link(&name, &entry.link_name().context(DAMAGED)?.unwrap_or_default())?
                }
                _ => bail!("`{name}` is a link or a special file, which a bundle may not hold"),
            }
            io::copy(&mut entry, &mut io::sink()).context(DAMAGED)?;
            allowance.set(HEADER_LIMIT);
        }
        // Only the checksum at the very end proves that the archive is whole.
        allowance.set(PADDING_LIMIT);
        io::copy(&mut archive.into_inner(), &mut io::sink()).context(DAMAGED)?;
        Ok(())
    }

    fn read_folder(&mut self, folder: &Path) -> anyhow::Result<()> {
        for entry in WalkDir::new(folder).min_depth(1) {
            let entry = entry?;
            let name = inner_path(entry.path().strip_prefix(folder)?)?;
            let metadata = entry.metadata()?;
            let wanted = metadata.is_file() && is_served(&name);
            self.admit(&name, if wanted { metadata.len() } else { 0 })?;
            if metadata.is_symlink() {
                check_link(&name, &std::fs::read_link(entry.path())?)?;
            } else if wanted {
                File::open(entry.path())
                    .and_then(|file| self.keep(name, file, metadata.len(), metadata.mtime()))
                    .with_context(|| format!("cannot read {}", entry.path().display()))?;
            }
        }
        Ok(())
    }

    /// Counts an entry by its declared size, before any of it is read.
    fn admit(&mut self, name: &str, size: u64) -> anyhow::Result<()> {
        const FIX: &str = "unpack it, remove what you do not need, and give the folder";
        let (one, all) = (ENTRY_LIMIT / MIB, TOTAL_LIMIT / MIB);
        ensure!(size <= ENTRY_LIMIT, "`{name}` is over the limit of {one} MiB for one file; {FIX}");
        self.count += 1;
        self.bytes += size + name.len() as u64;
        ensure!(self.count <= COUNT_LIMIT, "it is over the limit of {COUNT_LIMIT} entries; {FIX}");
        ensure!(self.bytes <= TOTAL_LIMIT, "it is over the limit of {all} MiB unpacked; {FIX}");
        Ok(())
    }

    fn keep(&mut self, name: String, from: impl Read, size: u64, modified: i64) -> io::Result<()> {
        let mut bytes = Vec::new();
        if (from.take(size).read_to_end(&mut bytes)? as u64) < size {
            return Err(io::Error::other(format!("`{name}` ends early")));
        }
        self.newest = self.newest.max(modified);
        self.contents.insert(name, bytes);
        Ok(())
    }

    fn strip_top_folder(&mut self) {
        let first = self.contents.keys().next().and_then(|name| name.split_once('/'));
        let Some(top) = first.map(|(top, _)| format!("{top}/")) else { return };
        let has = |file| self.contents.contains_key(&format!("{top}{file}"));
        let is_bundle = has("manifest.json") || has(RESOURCES);
        if is_bundle && self.contents.keys().all(|name| name.starts_with(&top)) {
            let files = std::mem::take(&mut self.contents).into_iter();
            self.contents = files.map(|(name, bytes)| (name[top.len()..].into(), bytes)).collect();
        }
    }
}

/// A reader that fails when more bytes are read than `allowance` has left.
struct LimitedReader<'a, R> {
    from: R,
    allowance: &'a std::cell::Cell<u64>,
}

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.from.read(buffer)?;
        let left = self.allowance.get().checked_sub(read as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("a header is oversized"))?);
        Ok(read)
    }
}

/// Whether a file is needed. It is not yet known whether the bundle has a top folder.
fn is_served(name: &str) -> bool {
    name.split('/').take(2).any(|part| SERVED.contains(&part))
}

fn inner_path(path: &Path) -> anyhow::Result<String> {
    let mut parts = Vec::new();
    for component in path.components() {
        match component {
            Component::Normal(part) => parts.push(part.to_string_lossy()),
            Component::CurDir => {}
            Component::ParentDir | Component::RootDir | Component::Prefix(_) => {
                bail!("the path `{}` leads out of the bundle; do not unpack it", path.display())
            }
        }
    }
    Ok(parts.join("/"))
}

/// No link is ever followed. One that gives another name to something under `cluster-resources`
/// passes, since that is read anyway. troubleshoot makes such links to pod logs, and from `x.yaml`
/// to a custom resource's `x.json`.
fn check_link(name: &str, target: &Path) -> anyhow::Result<()> {
    let mut place: Vec<_> = Path::new(name).iter().collect();
    place.pop();
    let is_inside = target.components().all(|part| match part {
        Component::Normal(part) => {
            place.push(part);
            true
        }
        Component::CurDir => true,
        Component::ParentDir => place.pop().is_some(),
        Component::RootDir | Component::Prefix(_) => false,
    });
    ensure!(
        is_inside && place.iter().take(2).any(|part| *part == "cluster-resources"),
        "`{name}` is a link to `{}`, which a bundle may not hold",
        target.display()
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_and_counts_add_up_to_their_limits() {
        let mut files = Files::default();
        (0..4).for_each(|_| files.admit("", ENTRY_LIMIT).unwrap());
        assert!(files.admit("", 1).unwrap_err().to_string().contains("2048 MiB unpacked"));
        let mut files = Files::default();
        (0..COUNT_LIMIT).for_each(|_| files.admit("", 0).unwrap());
        assert!(files.admit("", 0).unwrap_err().to_string().contains("200000 entries"));
    }
}
