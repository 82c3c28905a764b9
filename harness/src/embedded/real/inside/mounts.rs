//! Makes a node's folder the root of its mount namespace, with nothing of the machine's to write to.

use std::ffi::CString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Context, Result};
use rustix::mount::{self, MountFlags, MountPropagationFlags, UnmountFlags};

use super::kernel_settings::{self, make_read_only};
use crate::embedded::Assets;
use crate::embedded::folder::Spec;
use crate::embedded::real::layout::{
    CLUSTER_ON_NODE, FROM_MACHINE, Node, PROGRAMS_ON_NODE, VOLUMES, VOLUMES_ON_NODE,
};
use crate::embedded::real::system;
use crate::process::control_groups;

const RUNC: &str = "runc";
const CONTROL_GROUPS: &str = "/sys/fs/cgroup";
/// No disk is among them, so a privileged pod finds none.
const DEVICES: [&str; 8] = ["null", "zero", "full", "random", "urandom", "tty", "fuse", "net/tun"];

/// The node's root while it is put together.
struct Root(std::path::PathBuf);

/// Paths are relative to the cluster's folder, since an overlay's options cannot hold every character.
pub fn enter(spec: &Spec, node: Node) -> Result<()> {
    let root = Root(node.folder("").join("mounted"));
    fs::create_dir_all(&root.0)?;
    mount::mount_bind(node.root(""), &root.0)?;
    root.show_machine(node)?;
    root.mount("proc", "/proc", "")?;
    root.mount("sysfs", "/sys", "")?;
    make_read_only(&root.path("/sys"))?;
    root.add_control_groups(node)?;
    root.add_devices()?;
    root.add_soakloop(&spec.assets)?;

    std::env::set_current_dir(&root.0)?;
    rustix::process::pivot_root(".", ".").context("cannot enter the node's root")?;
    mount::unmount(".", UnmountFlags::DETACH)?;
    std::env::set_current_dir("/")?;
    kernel_settings::cover_on_node()?;
    // Pods may ask for mounts that spread to the node.
    Ok(mount::mount_change("/", MountPropagationFlags::SHARED | MountPropagationFlags::REC)?)
}

impl Root {
    fn path(&self, inside: impl AsRef<Path>) -> std::path::PathBuf {
        self.0.join(inside.as_ref().strip_prefix("/").unwrap_or(inside.as_ref()))
    }

    fn mount(&self, type_: &str, at: &str, options: &str) -> Result<()> {
        fs::create_dir_all(self.path(at))?;
        let options = CString::new(options)?;
        mount::mount(type_, self.path(at), type_, MountFlags::NOSUID, options.as_c_str())
            .with_context(|| format!("cannot mount {type_} on the node's {at}"))
    }

    fn bind(&self, from: &Path, at: impl AsRef<Path>) -> Result<()> {
        let target = self.path(&at);
        if from.is_dir() {
            fs::create_dir_all(&target)?;
        } else {
            fs::create_dir_all(target.parent().unwrap_or(&target))?;
            fs::write(&target, "")?;
        }
        mount::mount_bind(from, target)
            .with_context(|| format!("cannot show {} on the node", from.display()))
    }

    fn show_machine(&self, node: Node) -> Result<()> {
        let is_in_user_namespace =
            !fs::read_to_string("/proc/self/uid_map")?.contains("4294967295");
        for folder in FROM_MACHINE {
            let (lower, upper) = (Path::new("/").join(folder), node.root("").join(folder));
            if upper.is_symlink() || !lower.is_dir() {
                continue;
            }
            let work = node.folder("").join("work").join(folder);
            fs::create_dir_all(&work)?;
            let [lower, upper, work] = [&lower, &upper, &work].map(|path| path.display());
            let mut options = format!("lowerdir={lower},upperdir={upper},workdir={work}");
            options += if is_in_user_namespace { ",userxattr" } else { "" };
            self.mount("overlay", &format!("/{folder}"), &options).context(
                "real nodes need Linux 5.11, and SOAKLOOP_STATE_DIR on a local file system that is no overlay",
            )?;
        }
        Ok(())
    }

    fn add_control_groups(&self, node: Node) -> Result<()> {
        let groups = control_groups::recorded(Path::new("."))?;
        if groups.is_empty() {
            // The kubelet needs to see some, though it makes none.
            return Ok(mount::mount_bind_recursive(CONTROL_GROUPS, self.path(CONTROL_GROUPS))?);
        }
        self.mount("tmpfs", CONTROL_GROUPS, "mode=755")?;
        for group in groups {
            let own = group.folder.join(node.name());
            self.bind(&own, &group.mount_point)?;
            if group.mount_point == Path::new(CONTROL_GROUPS) {
                fs::create_dir(own.join("system"))?;
                control_groups::join(&own.join("system"))?;
                control_groups::share_controllers(&own)?;
            }
        }
        // Hierarchies with two controllers have a link for each.
        for entry in fs::read_dir(CONTROL_GROUPS)? {
            let path = entry?.path();
            if let Ok(target) = fs::read_link(&path) {
                symlink(target, self.path(path))?;
            }
        }
        Ok(())
    }

    fn add_devices(&self) -> Result<()> {
        self.mount("tmpfs", "/dev", "mode=755")?;
        for device in DEVICES.map(|name| Path::new("/dev").join(name)) {
            if device.exists() {
                self.bind(&device, &device)?;
            }
        }
        // In the real one, the kubelet would take the machine's troubles for the node's.
        self.bind("/dev/null".as_ref(), "/dev/kmsg")?;
        self.mount("devpts", "/dev/pts", "newinstance,ptmxmode=0666,mode=0620")?;
        self.mount("tmpfs", "/dev/shm", "")?;
        symlink("pts/ptmx", self.path("/dev/ptmx"))?;
        symlink("/proc/self/fd", self.path("/dev/fd"))?;
        for (number, stream) in ["stdin", "stdout", "stderr"].into_iter().enumerate() {
            symlink(format!("fd/{number}"), self.path("/dev").join(stream))?;
        }
        Ok(())
    }

    fn add_soakloop(&self, assets: &Assets) -> Result<()> {
        self.mount("tmpfs", "/run/soakloop", "mode=755")?;
        self.bind(".".as_ref(), CLUSTER_ON_NODE)?;
        self.bind(VOLUMES.as_ref(), VOLUMES_ON_NODE)?;
        let add = |name: &str, file: &Path| {
            let at = Path::new(PROGRAMS_ON_NODE).join(name);
            self.bind(file, &at)?;
            anyhow::Ok(make_read_only(&self.path(at))?)
        };
        for name in Assets::of_real_nodes().filter(|name| *name != RUNC) {
            add(name, assets.path(name)?)?;
        }
        // It starts itself again through an overlay of its folder, which would not show a mounted file.
        let (runc, folder) =
            (fs::canonicalize(assets.path(RUNC)?)?, Path::new("/run/soakloop/runc"));
        self.bind(runc.parent().unwrap_or(&runc), folder)?;
        make_read_only(&self.path(folder))?;
        symlink(
            folder.join(runc.file_name().unwrap_or_default()),
            self.path(PROGRAMS_ON_NODE).join(RUNC),
        )?;
        system::programs().try_for_each(|name| add(name, &system::find(name)?))?;
        add("soakloop", &std::env::current_exe()?)
    }
}
