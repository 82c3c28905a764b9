//! The built-in gauges: what the processes of a service or a container hold.

use crate::process::ProcessInfo;

const MEMORY: &str = "memory_bytes";

/// The least rise of a built-in gauge that counts. Allocators and thread pools move by this much.
pub fn floor(gauge: &str) -> f64 {
    if gauge.ends_with(MEMORY) { 8_388_608.0 } else { 4.0 }
}

/// Each gauge's sum over `processes`. What this user may not read is left out.
#[cfg(target_os = "linux")]
pub fn usage(processes: &[ProcessInfo]) -> Vec<(&'static str, f64)> {
    use procfs::process::FDTarget;

    let pids = processes.iter().map(|seen| seen.process.pid);
    let processes: Vec<_> = pids.flat_map(procfs::process::Process::new).collect();
    let stats: Vec<_> = processes.iter().flat_map(|process| process.stat()).collect();
    let tables: Vec<_> = processes.iter().flat_map(|process| process.fd()).collect();
    let mut gauges = Vec::new();
    if !stats.is_empty() {
        let pages: u64 = stats.iter().map(|stat| stat.rss).sum();
        gauges.push((MEMORY, (pages * procfs::page_size()) as f64));
        gauges.push(("threads", stats.iter().map(|stat| stat.num_threads as f64).sum()));
    }
    if !tables.is_empty() {
        let open: Vec<FDTarget> =
            tables.into_iter().flatten().flatten().map(|fd| fd.target).collect();
        let is_inotify = |target: &&FDTarget| matches!(target, FDTarget::AnonInode(of) if of.contains("inotify"));
        // inotify instances are not counted as descriptors too, so that one leak is one finding.
        let instances = open.iter().filter(is_inotify).count();
        gauges.push(("descriptors", (open.len() - instances) as f64));
        gauges.push(("inotify_instances", instances as f64));
    }
    gauges
}

/// Only Linux tells these.
#[cfg(not(target_os = "linux"))]
pub fn usage(_: &[ProcessInfo]) -> Vec<(&'static str, f64)> {
    Vec::new()
}
