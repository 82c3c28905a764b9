//! One process of an embedded cluster, with its log and its pid file.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use soakloop_reports::model::text::{printable, shortened};

use super::folder;
use crate::private_file::write_private;
use crate::process::blocking;

/// A log is this long at most, and so is the one before it. That is days of a quiet component.
const LOG_BYTES: u64 = 8 << 20;
/// Enough for a Go program's last error and what led to it.
const TAIL_LINES: usize = 12;
const ENDED: &str = "ended";
const POLL: Duration = Duration::from_millis(10);

/// A component ended before the cluster was ready.
#[derive(Debug, thiserror::Error)]
#[error("{name} ended while starting ({status}); its log ends:{tail}")]
pub struct EarlyExit {
    name: String,
    status: ExitStatus,
    tail: String,
    pub is_port_taken: bool,
}

/// A child process. Dropping it kills it.
pub struct Component {
    pub name: String,
    child: Child,
    copier: JoinHandle<()>,
    log: PathBuf,
    pid_file: Option<PathBuf>,
}

impl Component {
    /// Like [`Self::spawn`], and writes its pid file.
    pub fn start(dir: &Path, name: &str, command: Command) -> Result<Self> {
        let mut component = Self::spawn(dir, name, command)?;
        let pid = format!("{}\n", component.child.id());
        write_private(component.pid_file.insert(pid_file(dir, name)), &pid)?;
        Ok(component)
    }

    /// Starts `command` in the cluster's folder `dir`, with no variable but its `PATH`.
    pub fn spawn(dir: &Path, name: &str, mut command: Command) -> Result<Self> {
        let log = folder::logs(dir).join(format!("{name}.log"));
        let writer = Log::open(log.clone(), LOG_BYTES)
            .with_context(|| format!("cannot write {}", log.display()))?;
        let (output, input) = io::pipe()?;
        let own_path = command.get_envs().find(|(name, _)| *name == "PATH").and_then(|it| it.1);
        let path = own_path.map(ToOwned::to_owned).or_else(|| std::env::var_os("PATH"));
        let child = command
            .current_dir(dir)
            // ETCD_*, KUBERNETES_* and proxy variables would point it at other servers.
            .env_clear()
            .envs(path.map(|path| ("PATH", path)))
            .stdin(Stdio::null())
            .stdout(input.try_clone()?)
            .stderr(input)
            .spawn();
        let child =
            child.with_context(|| format!("cannot start {}", command.get_program().display()))?;
        let copier = thread::spawn(move || writer.copy(output));
        Ok(Self { name: name.into(), child, copier, log, pid_file: None })
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    /// How it ended, if it has.
    pub fn ended(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// Fails, with the end of its log, if it has ended.
    pub fn check_running(&mut self) -> Result<(), EarlyExit> {
        let Some(status) = self.ended() else { return Ok(()) };
        // Its last lines may still be in the pipe.
        blocking(|| wait_until(Duration::from_secs(1), || self.copier.is_finished()));
        let tail = tail(&self.log);
        // The exit code is 1 for every failure, so only Go's text for EADDRINUSE tells.
        let is_port_taken = tail.contains("address already in use");
        Err(EarlyExit { name: self.name.clone(), status, tail, is_port_taken })
    }

    /// Gives it `grace` to end by itself.
    pub fn terminate(mut self, grace: Duration) {
        if self.ended().is_none() && kill_process(self.pid(), Signal::TERM).is_ok() {
            wait_until(grace, || self.ended().is_some());
        }
    }
}

impl Drop for Component {
    fn drop(&mut self) {
        // Each of these fails only if there is nothing left to do.
        let _ = self.pid_file.as_ref().map(fs::remove_file);
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The last lines of a log, indented.
pub fn tail(log: &Path) -> String {
    let bytes = fs::read(log).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let lines = text.lines().skip(text.lines().count().saturating_sub(TAIL_LINES));
    lines.map(|line| format!("\n    {}", printable(&shortened(line, 400)))).collect()
}

fn pid_file(dir: &Path, name: &str) -> PathBuf {
    dir.join(format!("{name}.pid"))
}

/// The pid of a component of the cluster in `dir`, while it is meant to run.
pub fn recorded_pid(dir: &Path, name: &str) -> Option<i32> {
    fs::read_to_string(pid_file(dir, name)).ok()?.trim().parse().ok()
}

/// The file which says that a component has ended by itself.
pub fn death_mark(dir: &Path, name: &str) -> PathBuf {
    dir.join(format!("{name}.{ENDED}"))
}

/// The names of the components that have a [`death_mark`].
pub fn marked_dead(dir: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(dir)? {
        let file = PathBuf::from(entry?.file_name());
        let name = file.file_stem().filter(|_| file.extension().is_some_and(|it| it == ENDED));
        names.extend(name.map(|name| name.to_string_lossy().into_owned()));
    }
    Ok(names)
}

fn wait_until(limit: Duration, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() && start.elapsed() < limit {
        thread::sleep(POLL);
    }
}

/// A file that moves to `<name>.1` when it is full.
struct Log {
    path: PathBuf,
    file: File,
    length: u64,
    limit: u64,
}

impl Log {
    fn open(path: PathBuf, limit: u64) -> io::Result<Self> {
        let file = OpenOptions::new().create(true).append(true).open(&path)?;
        Ok(Self { length: file.metadata()?.len(), path, file, limit })
    }

    fn copy(mut self, output: impl Read) {
        let mut output = BufReader::new(output);
        let mut line = Vec::new();
        while let Ok(1..) = output.by_ref().take(self.limit).read_until(b'\n', &mut line) {
            // A full disk loses lines, but must not block the component.
            let _ = self.append(&line);
            line.clear();
        }
    }

    fn append(&mut self, line: &[u8]) -> io::Result<()> {
        if self.length + line.len() as u64 > self.limit {
            fs::rename(&self.path, self.path.with_added_extension("1"))?;
            *self = Self::open(self.path.clone(), self.limit)?;
        }
        self.length += line.len() as u64;
        self.file.write_all(line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_log_keeps_its_newest_lines_in_two_files() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("etcd.log");
        Log::open(path.clone(), 4).unwrap().copy(&b"1\n2\n3\n4\n5\n6\n7\n"[..]);
        assert_eq!(fs::read_to_string(path).unwrap(), "7\n");
        assert_eq!(fs::read_to_string(dir.path().join("etcd.log.1")).unwrap(), "5\n6\n");
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 2);
    }
}
