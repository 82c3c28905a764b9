//! One process of the control plane, with its log and its pid file.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use soakloop_reports::model::text::{printable, shortened};

use super::{Assets, folder};
use crate::private_file::write_private;
use crate::process::blocking;

/// A log is this long at most, and so is the one before it. That is days of a quiet component.
const LOG_BYTES: u64 = 8 << 20;
/// Enough for a Go program's last error and what led to it.
const TAIL_LINES: usize = 12;
const POLL: Duration = Duration::from_millis(10);

/// A component ended before the cluster was ready.
#[derive(Debug, thiserror::Error)]
#[error("{name} ended while starting ({status}); its log ends:{tail}")]
pub struct EarlyExit {
    name: &'static str,
    status: ExitStatus,
    tail: String,
    pub is_port_taken: bool,
}

/// A child process. Dropping it kills it.
pub struct Component {
    pub name: &'static str,
    child: Child,
    copier: JoinHandle<()>,
    log: PathBuf,
    pid_file: PathBuf,
}

impl Component {
    /// Starts the program `name` in `dir`, which the paths in `args` are relative to.
    pub fn start(dir: &Path, assets: &Assets, name: &'static str, args: &[String]) -> Result<Self> {
        let program = assets.path(name)?;
        let log = folder::logs(dir).join(format!("{name}.log"));
        let writer = Log::open(log.clone(), LOG_BYTES)
            .with_context(|| format!("cannot write {}", log.display()))?;
        let (output, input) = io::pipe()?;
        let child = Command::new(program)
            .args(args)
            .current_dir(dir)
            // ETCD_*, KUBERNETES_* and proxy variables would point it at other servers.
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .stdin(Stdio::null())
            .stdout(input.try_clone()?)
            .stderr(input)
            .spawn()
            .with_context(|| format!("cannot start {}", program.display()))?;
        let copier = thread::spawn(move || writer.copy(output));
        let component =
            Self { name, child, copier, log, pid_file: dir.join(format!("{name}.pid")) };
        write_private(&component.pid_file, &format!("{}\n", component.child.id()))?;
        Ok(component)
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
        let tail = self.tail();
        // The exit code is 1 for every failure, so only Go's text for EADDRINUSE tells.
        let is_port_taken = tail.contains("address already in use");
        Err(EarlyExit { name: self.name, status, tail, is_port_taken })
    }

    /// The end of its log, indented.
    pub fn tail(&self) -> String {
        let bytes = fs::read(&self.log).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let lines = text.lines().skip(text.lines().count().saturating_sub(TAIL_LINES));
        lines.map(|line| format!("\n    {}", printable(&shortened(line, 400)))).collect()
    }

    /// Gives it `grace` to end by itself.
    pub fn terminate(mut self, grace: Duration) {
        if self.ended().is_none()
            && kill_process(Pid::from_child(&self.child), Signal::TERM).is_ok()
        {
            wait_until(grace, || self.ended().is_some());
        }
    }
}

impl Drop for Component {
    fn drop(&mut self) {
        // Each of these fails only if there is nothing left to do.
        let _ = fs::remove_file(&self.pid_file);
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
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
