//! What real nodes need of the machine.

use std::path::PathBuf;
use std::process::Stdio;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

use crate::process::as_namespace_root;

/// The programs that conda-forge lacks, each with its package on Debian and Ubuntu.
const PROGRAMS: [(&str, &str); 8] = [
    ("containerd", "containerd"),
    ("containerd-shim-runc-v2", "containerd"),
    ("ctr", "containerd"),
    ("nft", "nftables"),
    ("ip", "iproute2"),
    ("mount", "mount"),
    ("nsenter", "util-linux"),
    ("unshare", "util-linux"),
];
const WITHOUT_ROOT: [(&str, &str); 2] = [("newuidmap", "uidmap"), ("newgidmap", "uidmap")];

/// Kernel settings, each with the value that blocks an ordinary user and one that does not.
const BLOCKING: [(&str, &str, &str); 3] = [
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("user.max_user_namespaces", "0", "15000"),
];

/// The programs that a node takes from the machine.
pub fn programs() -> impl Iterator<Item = &'static str> {
    PROGRAMS.into_iter().map(|(program, _)| program)
}

/// Looks on `PATH`, and in the folders that Debian keeps off an ordinary user's.
pub fn find(program: &str) -> Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain(["/usr/sbin", "/sbin"].map(PathBuf::from));
    let found = folders.map(|folder| folder.join(program)).find(|file| file.is_file());
    Ok(std::path::absolute(found.with_context(|| format!("{program} is not on PATH"))?)?)
}

/// Fails with the remedy, if this user cannot have real nodes on this machine.
pub fn check() -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "real pods need Linux; use simulated ones, or a cluster");
    let is_root = rustix::process::geteuid().is_root();
    let needed = PROGRAMS.iter().chain(WITHOUT_ROOT.iter().filter(|_| !is_root));
    let (missing, mut packages): (Vec<&str>, Vec<&str>) =
        needed.copied().filter(|(program, _)| find(program).is_err()).unzip();
    packages.dedup();
    ensure!(
        missing.is_empty(),
        "real pods need {}, which PATH lacks; on Debian or Ubuntu, run `sudo apt-get install {}`",
        missing.join(", "),
        packages.join(" ")
    );
    try_namespaces().or_else(|error| {
        let remedy = match is_root {
            true => "in a container, that takes `--privileged`".to_owned(),
            false => remedy_for_user(),
        };
        bail!("real pods need namespaces of their own, which failed ({error:#}); {remedy}")
    })
}

/// The user 65535 is the highest that images commonly run as.
fn try_namespaces() -> Result<()> {
    let mut trial = as_namespace_root("unshare");
    trial.args(["--net", "--pid", "--fork", "--mount-proc", "--setuid=65535", "true"]);
    let output = trial.stdin(Stdio::null()).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}

fn remedy_for_user() -> String {
    for (setting, blocks, allows) in BLOCKING {
        let value = fs::read_to_string(format!("/proc/sys/{}", setting.replace('.', "/")));
        if value.is_ok_and(|value| value.trim() == blocks) {
            return format!("run as root, or allow them with `sudo sysctl {setting}={allows}`");
        }
    }
    "without root they take util-linux 2.38 and 65536 IDs in /etc/subuid and /etc/subgid, as from \
     `sudo usermod --add-subuids 1000000-1065535 --add-subgids 1000000-1065535 $USER`"
        .to_owned()
}
