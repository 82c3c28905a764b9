//! The state of the machine: what a flake that is not the cluster's fault usually comes from.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::process::Process;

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

type Collector = Box<dyn FnOnce() -> io::Result<String> + Send>;

/// Each file's path, with its text or the reason why there is none.
pub async fn read(output: &Path) -> Vec<(String, Result<String, String>)> {
    let folders = [
        output.parent().unwrap_or(output).to_owned(),
        std::env::temp_dir(),
        "/".into(),
        "/var/lib".into(),
    ];
    let collectors: [(&str, Collector); 5] = [
        (
            "load",
            Box::new(|| quote(&["loadavg", "pressure/cpu", "pressure/memory", "pressure/io"])),
        ),
        ("memory", Box::new(|| quote(&["meminfo"]))),
        ("limits", Box::new(limits)),
        ("disk", Box::new(move || Ok(disks(&folders)))),
        ("kernel-log", Box::new(kernel_log)),
    ];
    let running = collectors.map(|(name, collector)| {
        (name, tokio::time::timeout(TIME_LIMIT, tokio::task::spawn_blocking(collector)))
    });
    let mut files = Vec::new();
    for (name, collector) in running {
        let text = match collector.await {
            Ok(Ok(read)) => read.map_err(|error| error.to_string()),
            _ => Err(format!("no answer within {} s", TIME_LIMIT.as_secs())),
        };
        files.push((format!("host/{name}.txt"), text));
    }
    files
}

/// The processes below `roots` as a tree, each with what it waits on. Suspending a process hides
/// that, so a freeze asks first.
pub fn process_tree(roots: &[Process]) -> String {
    let all = Process::descendants(roots);
    let mut pending: Vec<_> = all
        .iter()
        .filter(|seen| roots.iter().any(|root| root.pid == seen.parent))
        .map(|seen| (seen, 0))
        .collect();
    let mut text = String::new();
    while let Some((seen, depth)) = pending.pop() {
        let pid = seen.process.pid;
        let read = |file: &str| proc(&format!("{pid}/{file}")).unwrap_or_default();
        let state = read("status")
            .lines()
            .find_map(|line| Some(line.strip_prefix("State:")?.trim().to_owned()))
            .unwrap_or_default();
        let command = Some(read("cmdline").replace(['\0', '\n'], " "))
            .filter(|line| !line.is_empty())
            .unwrap_or_else(|| seen.name.clone());
        let indent = "    ".repeat(depth);
        let _ = writeln!(text, "{indent}{pid} {}", command.trim_end());
        let _ = writeln!(
            text,
            "{indent}  state {state}, waiting in {}",
            Some(read("wchan")).filter(|place| place.len() > 1).unwrap_or("nothing".into())
        );
        let stack: Vec<String> = read("stack")
            .lines()
            .filter_map(|frame| Some(frame.split_once(' ')?.1.split('+').next()?.to_owned()))
            .take(6)
            .collect();
        if !stack.is_empty() {
            let _ = writeln!(text, "{indent}  kernel stack: {}", stack.join(" < "));
        }
        let open: Vec<String> = descriptors(Path::new(&format!("/proc/{pid}")))
            .take(OPEN_FILES)
            .map(|(number, to)| format!("{number}={}", to.display()))
            .collect();
        let _ = writeln!(text, "{indent}  open: {}", open.join(" "));
        pending
            .extend(all.iter().filter(|child| child.parent == pid).map(|child| (child, depth + 1)));
    }
    text
}

fn proc(file: &str) -> io::Result<String> {
    std::fs::read(Path::new("/proc").join(file))
        .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// Files of /proc under their names. Only the first must exist.
fn quote(files: &[&str]) -> io::Result<String> {
    files.first().map(|first| proc(first)).transpose()?;
    Ok(files
        .iter()
        .filter_map(|file| Some(format!("/proc/{file}\n{}\n", proc(file).ok()?)))
        .collect())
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
        let _ = writeln!(
            text,
            "{} = {}",
            limit.replace('/', "."),
            proc(&format!("sys/{limit}")).as_deref().unwrap_or("unreadable").trim()
        );
    }
    let _ = writeln!(
        text,
        "open files in the system: {}",
        proc("sys/fs/file-nr")?.split_whitespace().next().unwrap_or_default()
    );
    let mut used: BTreeMap<(u32, String), (usize, usize)> = BTreeMap::new();
    for process in std::fs::read_dir("/proc")?
        .flatten()
        .filter(|entry| entry.file_name().to_str().is_some_and(|name| name.parse::<u32>().is_ok()))
    {
        let (path, uid) = (process.path(), process.metadata().map_or(0, |metadata| metadata.uid()));
        let read = |file: &str| std::fs::read_to_string(path.join(file)).unwrap_or_default();
        for (number, _) in
            descriptors(&path).filter(|(_, to)| to.as_os_str() == "anon_inode:inotify")
        {
            let watches = read(&format!("fdinfo/{number}")).matches("inotify wd:").count();
            for who in ["(all)".to_owned(), read("comm").trim().to_owned()] {
                let (instances, all_watches) = used.entry((uid, who)).or_default();
                (*instances, *all_watches) = (*instances + 1, *all_watches + watches);
            }
        }
    }
    text += "\ninotify use by the processes that this user can see\n   uid  instances  watches  program\n";
    for ((uid, program), (instances, watches)) in used {
        let _ = writeln!(text, "{uid:>6} {instances:>10} {watches:>8}  {program}");
    }
    let own = descriptors(Path::new("/proc/self")).count();
    Ok(format!(
        "{text}\nsoakloop's own limits, which phases inherit ({own} files open)\n{}",
        proc("self/limits")?
    ))
}

fn disks(folders: &[PathBuf]) -> String {
    let line = |folder: &PathBuf| {
        let disk = rustix::fs::statvfs(folder).ok()?;
        let mebibytes = |blocks: u64| blocks.saturating_mul(disk.f_frsize) >> 20;
        Some(format!(
            "{}: {} of {} MiB free, {} of {} inodes free\n",
            folder.display(),
            mebibytes(disk.f_bavail),
            mebibytes(disk.f_blocks),
            disk.f_favail,
            disk.f_files
        ))
    };
    folders.iter().filter_map(line).collect()
}

/// Each read of /dev/kmsg gives one record, `priority,sequence,microseconds,flags;text`.
fn kernel_log() -> io::Result<String> {
    let mut log = std::fs::File::options()
        .read(true)
        .custom_flags(rustix::fs::OFlags::NONBLOCK.bits().cast_signed())
        .open("/dev/kmsg")?;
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
