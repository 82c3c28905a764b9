//! Everything under the watched paths.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::Utc;
use parking_lot::Mutex;
use ring::digest::{Context, SHA256};
use rustix::fs::{Mode, OFlags};
use serde_json::json;
use soakloop_reports::model::{Id, Resource, Snapshot};
use walkdir::WalkDir;

use super::listing::{Listing, owner};
use super::{Polled, RunContext, attributes, escaped, on_thread};
use crate::observe::Source;
use crate::redact::Redactor;
use crate::settings::Host;

const FILE: &str = "File";
const DIRECTORY: &str = "Directory";

/// Text up to this size is kept, for a line diff. Of anything else only a hash is.
const TEXT_LIMIT: u64 = 64 << 10;

/// A file can change twice under one timestamp. FAT's, in steps of 2 s, are the coarsest.
const TIMESTAMP_STEP_S: i64 = 2;

/// The most that a file in /proc or /sys claims to hold. Its timestamps say nothing.
const PSEUDO_SIZE: u64 = 4096;

/// A device and an inode.
type Inode = (u64, u64);

/// What stays the same for as long as nobody touches a file: inode, size and time of change.
type Stamp = (Inode, u64, i64, i64);

/// The files that need not be read again while their stamps stay the same.
type Cache = HashMap<PathBuf, (Stamp, Arc<Resource>)>;

/// Reads the watched paths.
struct Files {
    source: String,
    /// What the names of the files begin after: `/`, or a node's root.
    top: PathBuf,
    /// Says which files to leave out. It gets each one's name.
    sieve: fn(&Path) -> Sieved,
    /// Sorted, so that a folder comes before the watched paths inside it.
    roots: Vec<PathBuf>,
    /// What soakloop writes itself.
    own: Vec<Inode>,
    redactor: Redactor,
    /// From the last reading, and from the one under way.
    cached: Cache,
    next_cache: Cache,
    listing: Listing,
}

/// What becomes of a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sieved {
    Observed,
    /// Left out, with all that is below it.
    Ignored,
    /// Left out for as long as it is the same as the machine's own file of that name.
    UnlessAsOnMachine,
}

pub fn source(roots: &[PathBuf], run: &RunContext) -> impl Source + use<> {
    let mut roots = roots.to_vec();
    roots.sort();
    let names: Vec<String> = roots.iter().map(|root| name(root)).collect();
    let folders = [&run.run_dir, run.state.path()].map(fs::metadata);
    let streams = [io::stdout().as_fd(), io::stderr().as_fd()]
        .map(|stream| File::from(stream.try_clone_to_owned()?).metadata());
    let streams = streams.into_iter().flatten().filter(Metadata::is_file);
    let own = folders.into_iter().flatten().chain(streams).map(|own| inode(&own)).collect();
    let files =
        Files { roots, own, ..Files::new(Host::SOURCE, "/".as_ref(), |_| Sieved::Observed, run) };
    files.polled(&format!("files under {}", names.join(" and ")))
}

/// All of another system, whose root is the folder `top`.
pub fn of_system(
    source: &str,
    top: &Path,
    sieve: fn(&Path) -> Sieved,
    run: &RunContext,
) -> impl Source + use<> {
    Files::new(source, top, sieve, run).polled(&format!("the files of {source}"))
}

impl Files {
    fn new(source: &str, top: &Path, sieve: fn(&Path) -> Sieved, run: &RunContext) -> Self {
        Self {
            source: source.into(),
            top: top.into(),
            sieve,
            roots: vec![top.into()],
            own: Vec::new(),
            redactor: run.redactor.clone(),
            cached: Cache::new(),
            next_cache: Cache::new(),
            listing: Listing::new(source),
        }
    }

    fn polled(self, description: &str) -> impl Source + use<> {
        Polled::new(description, Arc::new(Mutex::new(self)), |files| {
            on_thread(&[FILE, DIRECTORY], move || files.lock().read())
        })
    }

    /// A path as its own system sees it.
    fn inside(&self, path: &Path) -> PathBuf {
        match path.strip_prefix(&self.top) {
            Ok(rest) if self.top.parent().is_some() => Path::new("/").join(rest),
            Ok(_) | Err(_) => path.to_owned(),
        }
    }

    fn read(&mut self) -> Snapshot {
        self.listing = Listing::new(&self.source);
        self.roots.clone().iter().for_each(|root| self.tree(root));
        self.cached = std::mem::take(&mut self.next_cache);
        std::mem::take(&mut self.listing.snapshot)
    }

    fn tree(&mut self, root: &Path) {
        let mut entries = WalkDir::new(root).follow_root_links(false).into_iter();
        while let Some(entry) = entries.next() {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    let path = error.path().unwrap_or(root).to_owned();
                    let cause = error.into_io_error().unwrap_or_else(|| ErrorKind::Other.into());
                    self.fail(&[FILE, DIRECTORY], &path, &cause);
                    continue;
                }
            };
            let path = entry.path();
            let sieved = (self.sieve)(&self.inside(path));
            match fs::symlink_metadata(path) {
                Ok(metadata)
                    if sieved == Sieved::UnlessAsOnMachine
                        && self.is_as_on_machine(path, &metadata) => {}
                Ok(metadata)
                    if sieved == Sieved::Ignored || self.own.contains(&inode(&metadata)) =>
                {
                    if entry.file_type().is_dir() {
                        entries.skip_current_dir();
                    }
                }
                Ok(metadata) => {
                    if let Err(error) = self.visit(path, &metadata, entry.depth() > 0) {
                        self.fail(&[FILE], path, &error);
                    }
                }
                Err(error) => self.fail(&[FILE, DIRECTORY], path, &error),
            }
        }
    }

    /// What is not there, or went during the walk, is simply absent. A driver may also answer
    /// "not found" to a read of something that is there.
    fn fail(&mut self, kinds: &[&str], path: &Path, error: &io::Error) {
        let is_absent = |error: &io::Error| {
            matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
        };
        if !is_absent(error) || !fs::symlink_metadata(path).is_err_and(|again| is_absent(&again)) {
            for kind in kinds {
                self.listing.cannot_read(kind, format!("{}: {error}", name(&self.inside(path))));
            }
        }
    }

    fn visit(&mut self, path: &Path, metadata: &Metadata, is_inside: bool) -> io::Result<()> {
        let kind = if metadata.is_dir() { DIRECTORY } else { FILE };
        let id = Id::new(&self.source, "", kind, None, &name(&self.inside(path)));
        if self.listing.snapshot.resources.contains_key(&id) {
            return Ok(());
        }
        let stamp = (inode(metadata), metadata.len(), metadata.ctime(), metadata.ctime_nsec());
        let is_pseudo = metadata.blocks() == 0 && metadata.len() <= PSEUDO_SIZE;
        let is_reliable = !is_pseudo
            && Utc::now().timestamp().saturating_sub(metadata.ctime()) > TIMESTAMP_STEP_S;
        let resource = match self.cached.remove(path) {
            Some((known, resource)) if known == stamp => resource,
            _ => {
                let mut resource = Resource::plain(id, &self.body(path, metadata)?);
                let parent = path.parent().filter(|_| is_inside);
                resource
                    .owners
                    .extend(parent.map(|parent| owner(DIRECTORY, &name(&self.inside(parent)), "")));
                Arc::new(resource)
            }
        };
        if is_reliable {
            self.next_cache.insert(path.to_owned(), (stamp, Arc::clone(&resource)));
        }
        self.listing.snapshot.insert(resource);
        Ok(())
    }

    /// Owners are not compared, since a node without root has other IDs than the machine.
    fn is_as_on_machine(&self, path: &Path, metadata: &Metadata) -> bool {
        let machines = self.inside(path);
        let Ok(theirs) = fs::symlink_metadata(&machines) else { return false };
        let (Ok(own), Ok(other)) = (self.body(path, metadata), self.body(&machines, &theirs))
        else {
            return false;
        };
        (metadata.is_dir() && theirs.is_dir())
            || ["type", "mode", "target", "content"].iter().all(|key| own[key] == other[key])
    }

    fn body(&self, path: &Path, metadata: &Metadata) -> io::Result<serde_json::Value> {
        let mut body = json!({
            "type": type_of(metadata),
            "mode": format!("{:04o}", metadata.mode() & 0o7777),
            "owner": format!("{}:{}", metadata.uid(), metadata.gid()),
        });
        if metadata.is_symlink() {
            body["target"] = name(&fs::read_link(path)?).into();
        } else if metadata.is_file() {
            body["content"] = content(path, &self.redactor)?.into();
        }
        attributes::add(&mut body, path, &self.redactor)?;
        Ok(body)
    }
}

/// Small text as it is, and a hash of anything else.
fn content(path: &Path, redactor: &Redactor) -> io::Result<String> {
    // The flags keep a link or a FIFO that has just taken the file's place from doing harm.
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    // A file that keeps growing is read only as far as it reached at first.
    let mut file = (&file).take(file.metadata()?.len().max(TEXT_LIMIT + 1));
    let mut next = |chunk: &mut Vec<u8>| (&mut file).take(TEXT_LIMIT + 1).read_to_end(chunk);
    let mut chunk = Vec::new();
    if next(&mut chunk)? as u64 <= TEXT_LIMIT
        && !chunk.contains(&0)
        && str::from_utf8(&chunk).is_ok()
    {
        return Ok(escaped(&redactor.bytes(&chunk)));
    }
    let mut hash = Context::new(&SHA256);
    while !chunk.is_empty() {
        hash.update(&chunk);
        chunk.clear();
        next(&mut chunk)?;
    }
    let digits: String = hash.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    Ok(format!("sha256:{digits}"))
}

fn type_of(metadata: &Metadata) -> &'static str {
    match metadata.file_type() {
        type_ if type_.is_dir() => "directory",
        type_ if type_.is_file() => "file",
        type_ if type_.is_symlink() => "link",
        type_ if type_.is_fifo() => "fifo",
        type_ if type_.is_socket() => "socket",
        _ => "device",
    }
}

fn inode(metadata: &Metadata) -> Inode {
    (metadata.dev(), metadata.ino())
}

fn name(path: &Path) -> String {
    escaped(path.as_os_str().as_bytes())
}
