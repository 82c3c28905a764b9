//! The system's list of processes.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::sync::LazyLock;

use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

use super::own_trouble;

/// One process. The start time tells it from a later one that reuses the pid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Process {
    pub pid: i32,
    pub started: u64,
}

/// A process as it was when the list was read.
#[derive(Clone, Debug)]
pub struct ProcessInfo {
    pub process: Process,
    pub parent: i32,
    pub name: String,
    pub stopped: bool,
}

impl Process {
    /// The process that has this pid now. A zombie counts as gone.
    pub fn find(pid: i32) -> Option<Self> {
        system::one(pid).map(|seen| seen.process)
    }

    pub fn this() -> Self {
        let pid = rustix::process::getpid().as_raw_nonzero().get();
        Self::find(pid).unwrap_or(Self { pid, started: 0 })
    }

    /// A name for this process that means the same on any machine.
    pub fn own_name() -> String {
        let Self { pid, started } = Self::this();
        format!("{} {pid} {started}", scope())
    }

    /// Whether a name from [`Self::own_name`] is of a process that would be seen from here, and is gone.
    pub fn has_ended(name: &str) -> bool {
        let parse = || {
            let (pid, started) = name.strip_prefix(&scope())?.strip_prefix(' ')?.split_once(' ')?;
            Some(Self { pid: pid.parse().ok()?, started: started.parse().ok()? })
        };
        parse().is_some_and(|process| !process.is_alive())
    }

    /// Sends a signal, unless it has ended.
    pub fn signal(self, signal: Signal) -> std::io::Result<()> {
        match Pid::from_raw(self.pid).filter(|_| self.is_alive()).map(|it| kill_process(it, signal))
        {
            None | Some(Ok(()) | Err(Errno::SRCH)) => Ok(()),
            Some(Err(error)) => Err(error.into()),
        }
    }

    pub fn is_alive(self) -> bool {
        self.info().is_some()
    }

    pub fn info(self) -> Option<ProcessInfo> {
        system::one(self.pid).filter(|seen| seen.process == self)
    }

    /// Every living descendant of `roots`, parents before their children.
    pub fn descendants(roots: &[Self]) -> Vec<ProcessInfo> {
        let mut parents: Vec<i32> =
            roots.iter().filter(|root| root.is_alive()).map(|root| root.pid).collect();
        if parents.is_empty() {
            return Vec::new();
        }
        let mut children: HashMap<i32, Vec<ProcessInfo>> = HashMap::new();
        for seen in super::blocking(system::all) {
            children.entry(seen.parent).or_default().push(seen);
        }
        let mut found = Vec::new();
        while let Some(parent) = parents.pop() {
            for child in children.remove(&parent).unwrap_or_default() {
                parents.push(child.process.pid);
                found.push(child);
            }
        }
        found
    }
}

/// Linux counts start times from the boot, so after a reboot another process could match a saved one.
pub fn boot_id() -> String {
    static ID: LazyLock<String> = LazyLock::new(|| {
        let id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id");
        let id = id.inspect_err(|error| {
            // Other systems have no such file, and some sandboxes hide it.
            if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) {
                own_trouble::report(format!("cannot read the id of this boot: {error}"));
            }
        });
        id.unwrap_or_default().trim().to_owned()
    });
    ID.clone()
}

/// Equal for processes that can see each other: the machine, its boot, the pid namespace and the user.
fn scope() -> String {
    let namespace = std::fs::read_link("/proc/self/ns/pid").unwrap_or_default();
    let (machine, user) = (rustix::system::uname(), rustix::process::getuid().as_raw());
    format!("{}/{}/{}/{user}", machine.nodename().to_string_lossy(), boot_id(), namespace.display())
}

#[cfg(target_os = "linux")]
mod system {
    use procfs::{ProcError, ProcResult};
    use rustix::io::Errno;

    use super::{Process, ProcessInfo, own_trouble};

    pub fn one(pid: i32) -> Option<ProcessInfo> {
        read(procfs::process::Process::new(pid))
    }

    pub fn all() -> Vec<ProcessInfo> {
        visible(procfs::process::all_processes()).into_iter().flatten().filter_map(read).collect()
    }

    /// Nothing for a process that has ended or is hidden from this user. Any other error proves no absence.
    fn visible<T>(result: ProcResult<T>) -> Option<T> {
        if let Err(ProcError::Io(error, _)) = &result
            && Errno::from_io_error(error) != Some(Errno::SRCH)
        {
            own_trouble::report(format!("cannot read the list of processes: {error}"));
        }
        result.ok()
    }

    fn read(process: ProcResult<procfs::process::Process>) -> Option<ProcessInfo> {
        let stat = visible(process.and_then(|process| process.stat()))?;
        // A process whose first thread has exited reads as a zombie while its other threads run.
        let dead = matches!(stat.state, 'Z' | 'X') && stat.num_threads <= 1;
        (!dead).then_some(ProcessInfo {
            process: Process { pid: stat.pid, started: stat.starttime },
            parent: stat.ppid,
            stopped: matches!(stat.state, 'T' | 't'),
            name: stat.comm,
        })
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use super::{Process, ProcessInfo};

    pub fn one(pid: i32) -> Option<ProcessInfo> {
        ps(&["-p", &pid.to_string()]).pop()
    }

    pub fn all() -> Vec<ProcessInfo> {
        ps(&["-A"])
    }

    fn ps(selection: &[&str]) -> Vec<ProcessInfo> {
        let mut ps = std::process::Command::new("ps");
        ps.env("LC_ALL", "C").env("TZ", "UTC").args(selection);
        let output = ps.args(["-o", "pid=,ppid=,stat=,lstart=,comm="]).output();
        let text = output.map(|output| output.stdout).unwrap_or_default();
        String::from_utf8_lossy(&text).lines().filter_map(read).collect()
    }

    fn read(line: &str) -> Option<ProcessInfo> {
        let words: Vec<&str> = line.split_whitespace().collect();
        let started =
            chrono::NaiveDateTime::parse_from_str(&words.get(3..8)?.join(" "), "%c").ok()?;
        (!words[2].starts_with('Z')).then_some(ProcessInfo {
            process: Process {
                pid: words[0].parse().ok()?,
                started: started.and_utc().timestamp().unsigned_abs(),
            },
            parent: words[1].parse().ok()?,
            stopped: words[2].starts_with('T'),
            name: words[8..].join(" "),
        })
    }
}
