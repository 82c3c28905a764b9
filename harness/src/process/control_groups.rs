//! The control groups of a cluster's real nodes. They would outlast their processes, so they are on record.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::blocking;

/// The file, in a cluster's folder, that lists its groups.
const RECORD: &str = "control-groups.json";
/// A group is busy until the kernel has ended the last of its killed processes.
const EMPTYING: Duration = Duration::from_secs(5);
/// What a kubelet insists on in version 2.
const CONTROLLERS: [&str; 3] = ["cpu", "memory", "pids"];

/// A cluster's group in one hierarchy.
#[derive(Serialize, Deserialize)]
pub struct Group {
    pub folder: PathBuf,
    /// Where the machine mounts the hierarchy.
    pub mount_point: PathBuf,
}

/// Makes a group in each hierarchy, for the cluster in `dir`. It makes none without the right to.
pub fn create(dir: &Path) -> io::Result<Vec<Group>> {
    remove(dir)?;
    let name = format!("soakloop-{:016x}", rand::random::<u64>());
    let parents = if rustix::process::geteuid().is_root() { parents()? } else { Vec::new() };
    let below = |parent: Group| Group { folder: parent.folder.join(&name), ..parent };
    let groups = Vec::from_iter(parents.into_iter().map(below));
    fs::write(dir.join(RECORD), serde_json::to_vec(&groups)?)?;
    match groups.iter().try_for_each(|group| add(&group.folder)) {
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem
            ) =>
        {
            remove(dir).map(|()| Vec::new())
        }
        made => made.map(|()| groups),
    }
}

/// The groups of the cluster in `dir`.
pub fn recorded(dir: &Path) -> io::Result<Vec<Group>> {
    match fs::read(dir.join(RECORD)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        read => Ok(serde_json::from_slice(&read?)?),
    }
}

/// Makes a group with all the resources of its parent.
pub fn add(group: &Path) -> io::Result<()> {
    let parent = group.parent().unwrap_or(group);
    fs::create_dir(group)?;
    if is_version_2(parent) {
        // The machine's own groups are left as they are.
        let is_ours = parent.iter().any(|part| part.as_encoded_bytes().starts_with(b"soakloop-"));
        return if is_ours { share_controllers(parent) } else { Ok(()) };
    }
    for name in ["cpuset.cpus", "cpuset.mems"].into_iter().filter(|it| group.join(it).exists()) {
        fs::write(group.join(name), fs::read(parent.join(name))?)?;
    }
    Ok(())
}

/// Moves this process into a group.
pub fn join(group: &Path) -> io::Result<()> {
    fs::write(group.join("cgroup.procs"), "0")
}

/// Lets a group of version 2, which must hold no process, pass its controllers on.
pub fn share_controllers(group: &Path) -> io::Result<()> {
    let offered = fs::read_to_string(group.join("cgroup.controllers"))?;
    let mut names = offered.split_whitespace();
    names.try_for_each(|name| fs::write(group.join("cgroup.subtree_control"), format!("+{name}")))
}

pub fn is_version_2(group: &Path) -> bool {
    group.join("cgroup.controllers").exists()
}

/// Removes the groups of the cluster in `dir`, whose processes have been killed.
pub fn remove(dir: &Path) -> io::Result<()> {
    let deadline = Instant::now() + EMPTYING;
    for group in recorded(dir)? {
        let entries = WalkDir::new(&group.folder).contents_first(true).into_iter().flatten();
        for entry in entries.filter(|entry| entry.file_type().is_dir()) {
            while let Err(error) = fs::remove_dir(entry.path()) {
                if error.kind() == ErrorKind::NotFound {
                    break;
                } else if Instant::now() > deadline {
                    return Err(error);
                }
                blocking(|| std::thread::sleep(Duration::from_millis(10)));
            }
        }
    }
    super::remove_tree(&dir.join(RECORD))
}

/// In each hierarchy, the group that is nearest to this process and can have children with limits.
#[cfg(target_os = "linux")]
fn parents() -> io::Result<Vec<Group>> {
    let this = procfs::process::Process::myself().map_err(io::Error::other)?;
    let mounts = this.mountinfo().map_err(io::Error::other)?.0;
    let own_groups = this.cgroups().map_err(io::Error::other)?.0;
    let groups = own_groups.iter().filter_map(|own| {
        let is_its = |mount: &&procfs::process::MountInfo| match own.controllers.first() {
            None => mount.fs_type == "cgroup2",
            Some(controller) => {
                let option = controller.split_once('=').map_or(&**controller, |(key, _)| key);
                let value = controller.split_once('=').map(|(_, value)| value.to_owned());
                mount.fs_type == "cgroup" && mount.super_options.get(option) == Some(&value)
            }
        };
        let mut theirs = mounts.iter().rev().filter(is_its);
        let mount = theirs.find(|mount| mount.mount_point.starts_with("/sys/fs/cgroup"))?;
        let below = Path::new(&own.pathname).strip_prefix(&mount.root).ok()?;
        Some(Group {
            folder: mount.mount_point.join(below),
            mount_point: mount.mount_point.clone(),
        })
    });
    let groups = Vec::from_iter(groups);
    let [Group { folder, mount_point }] = &groups[..] else { return Ok(groups) };
    // In version 2, a group with processes of its own has no controllers to pass on.
    let shares = |group: &&Path| {
        let shared = fs::read_to_string(group.join("cgroup.subtree_control")).unwrap_or_default();
        CONTROLLERS.iter().all(|wanted| shared.split_whitespace().any(|it| it == *wanted))
    };
    let group = |folder: &Path| Group { folder: folder.into(), mount_point: mount_point.clone() };
    Ok(Vec::from_iter(folder.ancestors().find(shares).map(group)))
}

#[cfg(not(target_os = "linux"))]
fn parents() -> io::Result<Vec<Group>> {
    Ok(Vec::new())
}
