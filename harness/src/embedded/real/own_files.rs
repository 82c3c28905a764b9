//! The files of a node that are not its runtime's: telling them apart, saving them and putting them back.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use super::layout::Node;
use crate::process::{as_namespace_root, remove_tree};

/// The folders of containerd, the kubelet and the network plugins, separated by spaces.
const OF_THE_RUNTIME: &str = "/run/containerd /run/netns /run/cni /run/mount /run/soakloop /run/xtables.lock \
    /var/lib/containerd /var/lib/cni /var/lib/soakloop /var/log/pods /var/log/containers";
/// Those parts of the kubelet's folder that installers write to. The rest is its own.
const GIVEN_TO_KUBELET: [&str; 5] =
    ["config.yaml", "plugins", "plugins_registry", "seccomp", "volume-plugins"];

const KUBELET: &str = "/var/lib/kubelet";

/// The copy of the files, in the node's folder.
const SAVED: &str = "saved";

/// `path` is as the node sees it.
pub fn is_of_the_runtime(path: &Path) -> bool {
    let in_kubelet = path.strip_prefix(KUBELET).ok().and_then(|rest| rest.iter().next());
    OF_THE_RUNTIME.split_whitespace().any(|own| path.starts_with(own))
        || in_kubelet.is_some_and(|name| GIVEN_TO_KUBELET.iter().all(|given| name != *given))
}

/// Copies those of the first `count` nodes of the cluster in `dir`.
pub fn save(dir: &Path, count: u32) -> Result<()> {
    for node in Node::all(count) {
        let (root, saved) = (node.root(dir), node.folder(dir).join(SAVED));
        remove_tree(&saved)?;
        fs::create_dir(&saved)?;
        copy(&root, &trees(&root, "".as_ref())?, &saved)?;
    }
    Ok(())
}

/// The nodes must not be running: some of these folders are the upper layers of overlays.
pub fn put_back(dir: &Path, count: u32) -> Result<()> {
    for node in Node::all(count) {
        let (root, saved) = (node.root(dir), node.folder(dir).join(SAVED));
        trees(&root, "".as_ref())?.iter().try_for_each(|tree| remove_tree(&root.join(tree)))?;
        copy(&saved, &trees(&saved, "".as_ref())?, &root)?;
    }
    Ok(())
}

/// The largest trees in `folder` that hold nothing of the runtime's, as paths from `root`.
fn trees(root: &Path, folder: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(root.join(folder))
        .with_context(|| format!("cannot list the node's /{}", folder.display()))?
    {
        let entry = entry?;
        let path = folder.join(entry.file_name());
        let on_node = Path::new("/").join(&path);
        let mut runtime = OF_THE_RUNTIME.split_whitespace().chain([KUBELET]);
        if is_of_the_runtime(&on_node) {
            continue;
        } else if entry.file_type()?.is_dir()
            && runtime.any(|own| Path::new(own).starts_with(&on_node))
        {
            found.extend(trees(root, &path)?);
        } else {
            found.push(path);
        }
    }
    Ok(found)
}

/// Keeps owners, and the marks that an overlay has for what was deleted.
fn copy(from: &Path, trees: &[PathBuf], to: &Path) -> Result<()> {
    let mut command = as_namespace_root("cp");
    command.args(["--archive", "--parents", "--"]).args(trees).arg(to);
    let output =
        command.current_dir(from).stdin(Stdio::null()).output().context("cannot start cp")?;
    ensure!(
        output.status.success(),
        "cannot copy a node's files: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(())
}
