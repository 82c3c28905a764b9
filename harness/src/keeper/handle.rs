//! The run's side of a keeper: start one, and receive its output and its exit.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Instant;

use anyhow::{anyhow, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::sync::oneshot;

use super::KILLED;
use super::protocol::{Frame, Order, Role};
use super::state::StateDir;
use crate::process::{Process, blocking, limits, own_trouble};

/// After this long without output, an unfinished line is shown.
const FLUSH_AFTER: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };

/// A command to run under a keeper.
pub struct Launch<'a> {
    pub argv: Vec<String>,
    pub role: Role,
    pub folder: &'a Path,
    /// Added to soakloop's own environment.
    pub env: &'a BTreeMap<String, OsString>,
    pub state: &'a StateDir,
    pub sudo: bool,
}

/// Takes a command's output.
pub trait Output: Send + 'static {
    fn write(&mut self, bytes: &[u8]);
    /// Called when the command falls silent or exits.
    fn flush(&mut self) {}
    /// Called once, after all that the command's own process printed. Its children may print more.
    fn exited(&mut self, _exit: Exit) {}
}

/// Both get the same output.
impl<A: Output, B: Output> Output for (A, B) {
    fn write(&mut self, bytes: &[u8]) {
        self.0.write(bytes);
        self.1.write(bytes);
    }

    fn flush(&mut self) {
        self.0.flush();
        self.1.flush();
    }

    fn exited(&mut self, exit: Exit) {
        self.0.exited(exit);
        self.1.exited(exit);
    }
}

/// How a command's own process ended.
#[derive(Clone, Copy, Debug)]
pub struct Exit {
    /// Absent if the keeper was killed first.
    status: Option<ExitStatus>,
    pub at: Instant,
}

impl Exit {
    pub fn success(&self) -> bool {
        self.status.is_some_and(|status| status.success())
    }

    /// Whether SIGTERM or SIGINT ended it. Shells report that as 128 plus the signal.
    pub fn was_asked_to_end(&self) -> bool {
        let signal =
            self.status.and_then(|status| status.signal().or_else(|| Some(status.code()? - 128)));
        [Signal::TERM, Signal::INT].iter().any(|asking| signal == Some(asking.as_raw()))
    }
}

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.status.map(|status| (status.code(), status.signal())) {
            Some((Some(code), _)) => write!(f, "exited with status {code}"),
            Some((_, Some(signal))) => write!(f, "was killed by signal {signal}"),
            _ => f.write_str("was lost: something killed the soakloop-keeper process above it"),
        }
    }
}

/// A running command. Dropping this leaves it running.
pub struct RunningCommand {
    /// The root of the command's tree of processes. Absent if all of them are gone already.
    pub keeper: Option<Process>,
    /// The command's own process. Absent if it is gone already.
    pub command: Option<Process>,
    exit: oneshot::Receiver<Exit>,
}

impl RunningCommand {
    /// Waits for the command's own process. Its output is complete by then.
    pub async fn exit(self) -> Exit {
        self.exit.await.unwrap_or(Exit { status: None, at: Instant::now() })
    }
}

/// Starts a command, and returns once it runs.
pub fn spawn(launch: Launch<'_>, output: impl Output) -> anyhow::Result<RunningCommand> {
    let program = launch.argv.first().cloned().unwrap_or_default();
    ensure!(launch.folder.is_dir(), "cannot run `{program}`: {} is gone", launch.folder.display());
    let refused = blocking(|| start(launch, output)).inspect_err(|error| {
        own_trouble::report(format!("soakloop could not start `{program}`: {error}"));
    });
    refused?.map_err(|why| anyhow!("cannot run `{program}`: {why}"))
}

/// The outer error is soakloop's own, and the inner one the command's.
fn start(launch: Launch<'_>, output: impl Output) -> io::Result<Result<RunningCommand, String>> {
    let (mut socket, theirs) = UnixStream::pair()?;
    let mut keeper = Command::new(own_binary()?)
        .arg0("soakloop")
        .arg(super::ARGUMENT)
        .current_dir(launch.folder)
        .envs(launch.env)
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    let process = Process::find(keeper.id().cast_signed());
    let (Launch { argv, role, sudo, state, .. }, open_files) =
        (launch, limits::inherited_open_files());
    let order = Order { argv, role, state: state.path().to_owned(), sudo, open_files };
    let answer = socket
        .write_all(format!("{}\n", serde_json::to_string(&order)?).as_bytes())
        .and_then(|()| Frame::read(&mut socket));
    let Ok(Frame::Started(pid)) = answer else {
        drop(socket);
        let _ = keeper.wait();
        return match answer {
            Ok(Frame::Refused(why)) => Ok(Err(why)),
            Ok(Frame::Broken(why)) => Err(io::Error::other(why)),
            _ => Err(io::Error::other("its soakloop-keeper process ended at once")),
        };
    };
    let (started, (exited, exit)) = (Instant::now(), oneshot::channel());
    std::thread::Builder::new().name("output".into()).spawn(move || {
        let mut listener = Listener { output, started, exited: Some(exited) };
        listener.listen(socket);
        let _ = keeper.wait();
        if listener.exited.is_some() {
            own_trouble::report(KILLED.into());
            // Nothing could find these processes later.
            Pid::from_raw(pid).map(|leader| kill_process_group(leader, Signal::KILL));
            listener.announce(Exit { status: None, at: Instant::now() });
        }
    })?;
    Ok(Ok(RunningCommand { keeper: process, command: Process::find(pid), exit }))
}

/// On Linux this stays the running program even if a rebuild replaces its file during the run.
pub fn own_binary() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

/// Takes the frames of a command that has started.
struct Listener<O> {
    output: O,
    started: Instant,
    /// Absent once the exit has been announced.
    exited: Option<oneshot::Sender<Exit>>,
}

impl<O: Output> Listener<O> {
    fn listen(&mut self, mut socket: UnixStream) {
        while let Ok(frame) = Frame::read(&mut socket) {
            match frame {
                Frame::Output(bytes) => {
                    self.output.write(&bytes);
                    if poll(&mut [PollFd::new(&socket, PollFlags::IN)], Some(&FLUSH_AFTER)) == Ok(0)
                    {
                        self.output.flush();
                    }
                }
                // The keeper's clock goes on while this process is suspended or busy.
                Frame::Exited(raw, took) => {
                    let at = Instant::now().min(self.started + took);
                    self.announce(Exit { status: Some(ExitStatus::from_raw(raw)), at });
                }
                Frame::Started(_) | Frame::Refused(_) | Frame::Broken(_) => {}
            }
        }
        self.output.flush();
    }

    fn announce(&mut self, exit: Exit) {
        self.output.flush();
        self.output.exited(exit);
        self.exited.take().map(|exited| exited.send(exit));
    }
}
