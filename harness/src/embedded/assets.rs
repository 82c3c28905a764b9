//! Where the control plane's programs and the phases' tools come from.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rustix::fs::{Access, access};
use serde::{Deserialize, Serialize};

use super::download;
use super::packages::Package;
use crate::settings::embedded::Embedded;

const PROGRAMS: [&str; 6] =
    ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl", "helm"];
/// What real nodes need besides. runc was built against a newer libseccomp than systems have.
const FOR_REAL_NODES: [&str; 5] = ["kubelet", "kube-proxy", "coredns", "runc", SECCOMP];
pub const SECCOMP: &str = "libseccomp.so.2.6.0";
pub const CNI_PLUGINS: [&str; 4] = ["ptp", "host-local", "loopback", "portmap"];
const TOOLS: [&str; 2] = ["kubectl", "helm"];

/// The absolute path of each program that an embedded cluster needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assets(BTreeMap<String, PathBuf>);

impl Assets {
    /// The folders to put on `PATH`, in this order, for kubectl and helm.
    pub fn tool_dirs(&self) -> Vec<PathBuf> {
        let parent = |tool: &&str| Some(self.0.get(*tool)?.parent()?.to_owned());
        let mut dirs: Vec<_> = TOOLS.iter().filter_map(parent).collect();
        dirs.dedup();
        dirs
    }

    /// The files that real nodes take from here.
    pub(super) fn of_real_nodes() -> impl Iterator<Item = &'static str> {
        FOR_REAL_NODES.into_iter().chain(CNI_PLUGINS)
    }

    pub(super) fn command(&self, program: &str, args: &[String]) -> Result<Command> {
        let mut command = Command::new(self.path(program)?);
        command.args(args);
        Ok(command)
    }

    pub(super) fn path(&self, program: &str) -> Result<&Path> {
        let path = self.0.get(program).with_context(|| format!("no path is known for {program}"));
        path.map(PathBuf::as_path)
    }
}

/// Takes each program from the cluster's `assets`, else from `KUBEBUILDER_ASSETS`, else from the cache, and
/// downloads what the cache lacks.
pub fn find_or_download(cluster: &Embedded) -> Result<Assets> {
    let setting = cluster.assets.as_deref();
    let own = setting.map(|folder| check_folder(folder, "the cluster's `assets` setting"));
    let shared = variable("KUBEBUILDER_ASSETS").map(|it| check_folder(&it, "KUBEBUILDER_ASSETS"));
    let folders: Vec<_> = own.into_iter().chain(shared).collect::<Result<_>>()?;
    let mut paths = BTreeMap::new();
    let mut wanted = BTreeMap::new();
    let for_nodes = Assets::of_real_nodes().filter(|_| cluster.real.is_some());
    for program in PROGRAMS.into_iter().chain(for_nodes) {
        let path = match folders.iter().map(|it| it.join(program)).find(|it| it.is_file()) {
            Some(path) => path,
            None => {
                let package = Package::with(program, cluster.kubernetes);
                let package = package.with_context(|| cannot_download(program))?;
                let path = cache()?.join(package.folder()).join(program);
                wanted.insert(package.file, package);
                path
            }
        };
        paths.insert(program.to_owned(), path);
    }
    if !wanted.is_empty() {
        download::fill(&cache()?, wanted.into_values().collect())?;
    }
    for path in paths.values() {
        access(path, Access::EXEC_OK).with_context(|| {
            format!("cannot run {}: it needs `chmod +x` and a mount without noexec", path.display())
        })?;
    }
    Ok(Assets(paths))
}

/// A folder with none of the programs is refused, since downloading them would hide the mistake.
fn check_folder(folder: &Path, origin: &str) -> Result<PathBuf> {
    let problem = if folder.is_dir() { "has none of the programs" } else { "is not a folder" };
    ensure!(
        PROGRAMS.iter().any(|program| folder.join(program).is_file()),
        "{origin} names {}, which {problem}; point it at a folder with any of {}, or remove it \
         to have them downloaded",
        folder.display(),
        PROGRAMS.join(", "),
    );
    Ok(std::path::absolute(folder)?)
}

fn cannot_download(program: &str) -> String {
    format!(
        "soakloop cannot download {program} for {} on {}; put {} in a folder and name it in \
         KUBEBUILDER_ASSETS or the cluster's `assets` setting",
        env::consts::OS,
        env::consts::ARCH,
        PROGRAMS.join(", "),
    )
}

pub(super) fn cache() -> Result<PathBuf> {
    let folder = variable("SOAKLOOP_CACHE_DIR")
        .or_else(|| Some(variable("XDG_CACHE_HOME")?.join("soakloop")))
        .or_else(|| Some(env::home_dir()?.join(".cache/soakloop")))
        .context("there is no home folder to keep the control plane in; set SOAKLOOP_CACHE_DIR")?;
    Ok(std::path::absolute(folder)?)
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
