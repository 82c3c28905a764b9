//! Keeps a node and its privileged containers from the settings that the whole machine shares.
//!
//! The kubelet insists on writing some, and so do many init containers. They get copies to write to.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{Mode, OFlags, StatVfsMountFlags};
use rustix::mount::{MountFlags, mount_bind, mount_remount};
use serde_json::Value;
use walkdir::WalkDir;

const COPIES: &str = "/run/soakloop/sys";
/// The folders of /proc/sys that belong to a namespace.
const PRIVATE_FOLDERS: [&str; 2] = ["net", "user"];
/// What belongs to a namespace in the others, or changes with every read. Separated by spaces.
const KEPT: &str = "fs/mqueue kernel/domainname kernel/hostname kernel/msgmax kernel/msgmnb kernel/msgmni \
    kernel/ns_last_pid kernel/random/uuid kernel/sem kernel/shm_rmid_forced kernel/shmall kernel/shmmax kernel/shmmni";

pub fn cover_on_node() -> Result<()> {
    let is_shared = |entry: &walkdir::DirEntry| {
        let name = entry.file_name();
        // Looking into binfmt_misc can mount it.
        name != "binfmt_misc" && (entry.depth() > 1 || PRIVATE_FOLDERS.iter().all(|it| name != *it))
    };
    for entry in WalkDir::new("/proc/sys").into_iter().filter_entry(is_shared) {
        let entry = entry?;
        let copy = Path::new(COPIES).join(entry.path().strip_prefix("/proc/sys")?);
        if entry.file_type().is_dir() {
            fs::create_dir(copy)?;
        } else {
            // Some can only be written, and reading `stat_refresh` sets the kernel to work.
            let is_plain = entry.file_name() != "stat_refresh";
            let value = is_plain.then(|| fs::read(entry.path()).ok()).flatten();
            fs::write(&copy, value.unwrap_or_default())?;
            fs::set_permissions(copy, Permissions::from_mode(0o644))?;
        }
    }
    cover(Path::new("/proc")).context("cannot cover the node's /proc/sys")
}

/// runc's hook. It runs in a container's root folder and mount namespace, with its state as input.
pub fn cover_in_container() -> Result<()> {
    let state: Value = serde_json::from_reader(io::stdin())?;
    let bundle = Path::new(state["bundle"].as_str().context("the state names no bundle")?);
    let spec: Value =
        serde_json::from_reader(io::BufReader::new(File::open(bundle.join("config.json"))?))?;
    let guarded = spec["linux"]["readonlyPaths"].as_array();
    if guarded.is_some_and(|paths| paths.iter().any(|path| path == "/proc/sys")) {
        return Ok(());
    }
    cover(Path::new("proc")).context("cannot cover the container's /proc/sys")?;
    make_read_only(Path::new("sys")).context("cannot make the container's /sys read-only")
}

fn cover(proc: &Path) -> Result<()> {
    let (settings, trigger) = (proc.join("sys"), proc.join("sysrq-trigger"));
    let open = |name: &str| {
        let path = settings.join(name);
        rustix::fs::open(&path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
            .ok()
            .map(|it| (path, it))
    };
    let kept: Vec<(PathBuf, _)> = KEPT.split_whitespace().filter_map(open).collect();
    for copy in fs::read_dir(COPIES)? {
        let copy = copy?;
        mount_bind(copy.path(), settings.join(copy.file_name()))?;
    }
    for (path, real) in kept {
        mount_bind(proc.join(format!("self/fd/{}", real.as_raw_fd())), path)?;
    }
    if trigger.exists() {
        mount_bind("/dev/null", trigger)?;
    }
    Ok(())
}

/// A user namespace may not drop the flags that a mount came with, so they are named again.
pub fn make_read_only(mount: &Path) -> io::Result<()> {
    let kept = StatVfsMountFlags::NOSUID | StatVfsMountFlags::NODEV | StatVfsMountFlags::NOEXEC;
    let kept = rustix::fs::statvfs(mount)?.f_flag & kept;
    let flags = MountFlags::from_bits_truncate(kept.bits() as u32);
    Ok(mount_remount(mount, flags | MountFlags::BIND | MountFlags::RDONLY, "")?)
}
