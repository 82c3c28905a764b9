//! A real node as the machine sees it: its files, and the processes of its containers.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::layout::{Node, TASKS};
use super::{ARGUMENT, NETWORK};
use crate::embedded::component::recorded_pid;
use crate::process::Process;

#[derive(Clone)]
pub struct RealNode {
    pub name: String,
    /// The folder with its own files.
    pub root: PathBuf,
    node: Node,
    cluster: PathBuf,
}

/// The first `count` nodes of the cluster in `dir`.
pub fn nodes(dir: &Path, count: u32) -> Vec<RealNode> {
    let seen = |node: Node| RealNode {
        name: node.name(),
        root: node.root(dir),
        node,
        cluster: dir.into(),
    };
    Node::all(count).map(seen).collect()
}

impl RealNode {
    /// The first process of each running container, by the ID that a pod's status gives it.
    pub fn containers(&self) -> HashMap<String, Process> {
        let Some(first) = self.first_process() else { return HashMap::new() };
        let depth = pids(first).len().saturating_sub(1);
        let below = Process::descendants(&[first]).into_iter().map(|seen| seen.process);
        let by_own_pid: HashMap<i32, Process> =
            below.filter_map(|process| Some((*pids(process).get(depth)?, process))).collect();
        let container = |task: fs::DirEntry| {
            let pid = fs::read_to_string(task.path().join("init.pid")).ok()?.trim().parse().ok()?;
            Some((format!("containerd://{}", task.file_name().display()), *by_own_pid.get(&pid)?))
        };
        fs::read_dir(self.root.join(TASKS))
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(container)
            .collect()
    }

    pub fn kubelet(&self) -> Option<Process> {
        let first = self.first_process()?;
        let mut below = Process::descendants(&[first]).into_iter();
        Some(below.find(|it| it.parent == first.pid && it.name == "kubelet")?.process)
    }

    fn first_process(&self) -> Option<Process> {
        let network = Process::find(recorded_pid(&self.cluster, NETWORK)?)?;
        let ending = format!("\0{ARGUMENT}\0node\0{}\0", self.node.0);
        let mut below = Process::descendants(&[network]).into_iter().map(|seen| seen.process);
        below.find(|process| {
            let words = fs::read(format!("/proc/{}/cmdline", process.pid));
            words.is_ok_and(|words| words.ends_with(ending.as_bytes()))
        })
    }
}

/// Its pid in each namespace, from this one inwards.
#[cfg(target_os = "linux")]
fn pids(process: Process) -> Vec<i32> {
    let status = procfs::process::Process::new(process.pid).and_then(|it| it.status());
    status.ok().and_then(|status| status.nspid).unwrap_or_default()
}

#[cfg(not(target_os = "linux"))]
fn pids(_: Process) -> Vec<i32> {
    Vec::new()
}
