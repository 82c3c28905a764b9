//! The state of the machine: what a flake that is not the cluster's fault usually comes from.

use std::collections::BTreeMap;
use std::fs::{DirEntry, File};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout_at};

use crate::process::{Process, ProcessInfo, blocking};

/// Reading a file of /proc, or asking a dead network mount for its size, can block for ever.
const TIME_LIMIT: Duration = Duration::from_secs(5);

const KERNEL_LINES: usize = 500;

/// The most open files that are listed for one process.
const OPEN_FILES: usize = 40;

const LIMITS: [&str; 7] = [
    "fs/inotify/max_user_instances",
    "fs/inotify/max_user_watches",
    "fs/inotify/max_queued_events",
    "fs/file-max",
    "fs/nr_open",
    "kernel/pid_max",
    "kernel/threads-max",
];

/// Each file's path, with its text or the reason why there is none.
pub async fn read(output: &Path) -> Vec<(String, Result<String, String>)> {
    let output = output.parent().unwrap_or(output).to_owned();
    let folders = [output, std::env::temp_dir(), "/".into(), "/var/lib".into()];
    let load = ["loadavg", "pressure/cpu", "pressure/memory", "pressure/io"];
    let running = [
        ("load", spawn_blocking(move || quote(&load))),
        ("memory", spawn_blocking(|| quote(&["meminfo"]))),
        ("limits", spawn_blocking(limits)),
        ("disk", spawn_blocking(move || Ok(folders.iter().filter_map(|it| disk(it)).collect()))),
        ("kernel-log", spawn_blocking(kernel_log)),
    ];
    let deadline = Instant::now() + TIME_LIMIT;
    let mut files = Vec::new();
    for (name, collector) in running {
        let text = match timeout_at(deadline, collector).await {
            Ok(Ok(read)) => read.map_err(|error| error.to_string()),
            _ => Err(format!("no answer within {} s", TIME_LIMIT.as_secs())),
        };
        files.push((format!("host/{name}.txt"), text));
    }
    files
}

/// The processes below `roots` as a tree, each with what it waits on. Suspending a process hides
/// that, so a freeze calls this first.
pub fn process_tree(roots: &[Process]) -> String {
    let all = Process::descendants(roots);
    let is_top = |seen: &&ProcessInfo| roots.iter().any(|root| root.pid == seen.parent);
    let mut pending: Vec<_> = all.iter().filter(is_top).map(|seen| (seen, 0)).collect();
    let mut text = String::new();
    while let Some((seen, depth)) = pending.pop() {
        text += &blocking(|| describe(seen, &"    ".repeat(depth)));
        let children = all.iter().filter(|child| child.parent == seen.process.pid);
        pending.extend(children.map(|child| (child, depth + 1)));
    }
    text
}

fn describe(seen: &ProcessInfo, indent: &str) -> String {
    let pid = seen.process.pid;
    let read = |file: &str| proc(&format!("{pid}/{file}")).unwrap_or_default();
    let [status, command, place, stack] = ["status", "cmdline", "wchan", "stack"].map(read);
    let command =
        if command.is_empty() { seen.name.clone() } else { command.replace(['\0', '\n'], " ") };
    let state = status.lines().find_map(|line| line.strip_prefix("State:")).unwrap_or_default();
    let place = if place.len() > 1 { &place } else { "nothing" };
    let mut text = format!("{indent}{pid} {}\n", command.trim_end());
    text += &format!("{indent}  state {}, waiting in {place}\n", state.trim());
    let frames = stack.lines().filter_map(|frame| frame.split_once(' ')?.1.split('+').next());
    let frames: Vec<&str> = frames.take(6).collect();
    if !frames.is_empty() {
        text += &format!("{indent}  kernel stack: {}\n", frames.join(" < "));
    }
    let open = descriptors(Path::new(&format!("/proc/{pid}"))).take(OPEN_FILES);
    let open: Vec<String> = open.map(|(number, to)| format!("{number}={}", to.display())).collect();
    text + &format!("{indent}  open: {}\n", open.join(" "))
}

/// Read by hand: these files are quoted as they are, even if they are not UTF-8.
fn proc(file: &str) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&std::fs::read(Path::new("/proc").join(file))?).into_owned())
}

/// Files of /proc under their names. Only the first must exist.
fn quote(files: &[&str]) -> io::Result<String> {
    files.first().map(|first| proc(first)).transpose()?;
    let quoted = |file: &&str| Some(format!("/proc/{file}\n{}\n", proc(file).ok()?));
    Ok(files.iter().filter_map(quoted).collect())
}

fn descriptors(process: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let entries = std::fs::read_dir(process.join("fd")).into_iter().flatten().flatten();
    entries.filter_map(|entry| {
        Some((entry.file_name().into_string().ok()?, entry.path().read_link().ok()?))
    })
}

fn limits() -> io::Result<String> {
    let mut text = String::new();
    for limit in LIMITS {
        let value = proc(&format!("sys/{limit}")).unwrap_or_else(|_| "unreadable".into());
        text += &format!("{} = {}\n", limit.replace('/', "."), value.trim());
    }
    let open = proc("sys/fs/file-nr")?;
    let open = open.split_whitespace().next().unwrap_or_default();
    text += &format!("open files in the system: {open}\n");
    let mut used: BTreeMap<(u32, String), (usize, usize)> = BTreeMap::new();
    let is_pid = |entry: &DirEntry| entry.file_name().to_string_lossy().parse::<u32>().is_ok();
    for process in std::fs::read_dir("/proc")?.flatten().filter(is_pid) {
        let (path, uid) = (process.path(), process.metadata().map_or(0, |metadata| metadata.uid()));
        let read = |file: &str| std::fs::read_to_string(path.join(file)).unwrap_or_default();
        for (number, _) in descriptors(&path).filter(|(_, to)| to == "anon_inode:inotify") {
            let watches = read(&format!("fdinfo/{number}")).matches("inotify wd:").count();
            for who in ["(all)".to_owned(), read("comm").trim().to_owned()] {
                let (instances, all_watches) = used.entry((uid, who)).or_default();
                (*instances, *all_watches) = (*instances + 1, *all_watches + watches);
            }
        }
    }
    text += "\ninotify use by the processes that this user can see\n   uid  instances  watches  program\n";
    for ((uid, program), (instances, watches)) in used {
        text += &format!("{uid:>6} {instances:>10} {watches:>8}  {program}\n");
    }
    let own = descriptors(Path::new("/proc/self")).count();
    text += &format!("\nsoakloop's own limits, which phases inherit ({own} files open)\n");
    Ok(text + &proc("self/limits")?)
}

fn disk(folder: &Path) -> Option<String> {
    let disk = rustix::fs::statvfs(folder).ok()?;
    let [free, size] =
        [disk.f_bavail, disk.f_blocks].map(|blocks| blocks.saturating_mul(disk.f_frsize) >> 20);
    let inodes = format!("{} of {} inodes free", disk.f_favail, disk.f_files);
    Some(format!("{}: {free} of {size} MiB free, {inodes}\n", folder.display()))
}

/// Each read of /dev/kmsg gives one record, `priority,sequence,microseconds,flags;text`.
fn kernel_log() -> io::Result<String> {
    let no_wait = rustix::fs::OFlags::NONBLOCK.bits().cast_signed();
    let mut log = File::options().read(true).custom_flags(no_wait).open("/dev/kmsg")?;
    let (mut lines, mut record) = (Vec::new(), [0; 8192]);
    while let Ok(length @ 1..) = log.read(&mut record) {
        let record = String::from_utf8_lossy(&record[..length]);
        if let Some((head, text)) = record.lines().next().and_then(|line| line.split_once(';')) {
            let microseconds: f64 =
                head.split(',').nth(2).and_then(|time| time.parse().ok()).unwrap_or_default();
            lines.push(format!("[{:12.6}] {text}\n", microseconds / 1e6));
        }
    }
    Ok(lines[lines.len().saturating_sub(KERNEL_LINES)..].concat())
}
