//! Signals to everything below a set of processes.

use std::collections::HashSet;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process};

use super::{Process, ProcessInfo, blocking};

/// How long a process has between SIGTERM and SIGKILL. Prow leaves 15 s for all cleaning up.
pub const GRACE: Duration = Duration::from_secs(5);

/// How long a signal that cannot be ignored may take to work. Only I/O in the kernel delays one.
const SIGNAL_DELAY: Duration = Duration::from_secs(3);

/// Waits between two readings of the list of processes.
fn pause() {
    blocking(|| std::thread::sleep(Duration::from_millis(10)));
}

/// Processes on which a signal had no effect.
#[derive(Debug)]
pub struct Unreached {
    verb: &'static str,
    processes: Vec<ProcessInfo>,
    sudo: bool,
}

impl std::fmt::Display for Unreached {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let names = self.processes.iter().map(|p| format!("{} (pid {})", p.name, p.process.pid));
        let fix = match self.sudo {
            true => "check that `sudo -n kill` works without a password",
            false => "if they run as root, set `sudo = true` in the scenario",
        };
        write!(f, "could not {} {}; {fix}", self.verb, names.collect::<Vec<_>>().join(", "))
    }
}

impl std::error::Error for Unreached {}

/// Signals the descendants of given roots. Every call returns in bounded time.
#[derive(Clone, Copy, Debug)]
pub struct Signaller {
    /// Whether to go through `sudo -n` where a signal is not permitted.
    pub sudo: bool,
}

impl Signaller {
    /// Asks the processes to end, and kills those that are still there after `grace`.
    pub fn end(self, roots: &[Process], grace: Duration) -> Result<(), Unreached> {
        let asked = Instant::now();
        let denied = self.ask_to_end(roots);
        while asked.elapsed() < grace
            && Process::descendants(roots).iter().any(|seen| !denied.contains(&seen.process))
        {
            pause();
        }
        self.kill_below(roots)
    }

    /// Kills the processes, with no SIGTERM first.
    pub fn kill_below(self, roots: &[Process]) -> Result<(), Unreached> {
        self.repeat(|| Process::descendants(roots), Signal::KILL, "end", |_| true)
    }

    /// Sends SIGTERM, and returns the processes that may not be signalled.
    pub fn ask_to_end(self, roots: &[Process]) -> HashSet<Process> {
        let first = Process::descendants(roots);
        let denied = self.send(&first, Signal::TERM);
        // A suspended process handles SIGTERM only once it runs again.
        self.send(&first, Signal::CONT);
        denied
    }

    /// Ends one process, and not its descendants: SIGUSR1, and SIGKILL after `grace`.
    pub fn end_one(self, process: Process, grace: Duration) -> Result<(), Unreached> {
        let (asked, seen) = (Instant::now(), Vec::from_iter(process.info()));
        let is_reached = self.send(&seen, Signal::USR1).is_empty();
        self.send(&seen, Signal::CONT);
        while is_reached && asked.elapsed() < grace && process.is_alive() {
            pause();
        }
        self.repeat(|| Vec::from_iter(process.info()), Signal::KILL, "end", |_| true)
    }

    /// Suspends the processes, including any that are forked meanwhile.
    pub fn suspend(self, roots: &[Process]) -> Result<(), Unreached> {
        self.repeat(|| Process::descendants(roots), Signal::STOP, "suspend", |seen| !seen.stopped)
    }

    /// Lets suspended processes go on.
    pub fn resume(self, roots: &[Process]) -> Result<(), Unreached> {
        self.repeat(|| Process::descendants(roots), Signal::CONT, "resume", |seen| seen.stopped)
    }

    /// Repeats a signal until no process is `pending`.
    fn repeat(
        self,
        find: impl Fn() -> Vec<ProcessInfo>,
        signal: Signal,
        verb: &'static str,
        pending: fn(&ProcessInfo) -> bool,
    ) -> Result<(), Unreached> {
        let began = Instant::now();
        loop {
            let mut processes = find();
            processes.retain(pending);
            if processes.is_empty() {
                return Ok(());
            }
            if self.send(&processes, signal).len() == processes.len()
                || began.elapsed() > SIGNAL_DELAY
            {
                return Err(Unreached { verb, processes, sudo: self.sudo });
            }
            pause();
        }
    }

    /// Returns the processes that may not be signalled.
    fn send(self, processes: &[ProcessInfo], signal: Signal) -> HashSet<Process> {
        let is_denied = |process: &Process| {
            Pid::from_raw(process.pid)
                .is_some_and(|pid| kill_process(pid, signal) == Err(Errno::PERM))
        };
        let mut denied: HashSet<Process> =
            processes.iter().map(|seen| seen.process).filter(is_denied).collect();
        if self.sudo && !denied.is_empty() {
            let mut kill = Command::new("sudo");
            kill.args(["-n", "kill", &format!("-{}", signal.as_raw())]);
            kill.args(denied.iter().map(|process| process.pid.to_string()));
            kill.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
            if blocking(|| kill.status()).is_ok_and(|status| status.success()) {
                denied.clear();
            }
            // `kill` also fails when one of its targets has just gone by itself.
            denied.retain(|process| process.is_alive());
        }
        denied
    }
}
