//! Acting as the root of a real node. For an ordinary user, that is the root of a user namespace.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::{Command, Stdio};

use super::blocking;

/// `program` with the rights of a node's root. Every such namespace of one user has the same IDs.
pub fn as_namespace_root(program: impl AsRef<OsStr>) -> Command {
    if rustix::process::geteuid().is_root() {
        return Command::new(program);
    }
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--map-auto", "--"]).arg(program);
    command
}

/// Removes a file or a folder, with whatever containers have written there under other IDs.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    let removed = blocking(|| match fs::symlink_metadata(path)?.is_dir() {
        true => fs::remove_dir_all(path),
        false => fs::remove_file(path),
    });
    match removed {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            let mut remove = as_namespace_root("rm");
            remove.args(["-rf", "--"]).arg(path).stdin(Stdio::null());
            let output = blocking(|| remove.output());
            output.is_ok_and(|output| output.status.success()).then_some(()).ok_or(error)
        }
        other => other,
    }
}
