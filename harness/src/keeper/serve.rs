//! The keeper's own side: start one command, relay its output, reap its tree.

use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::process::{WaitOptions, wait};

use super::protocol::{Frame, Order, Role};
use super::state::StateDir;
use crate::process::{GRACE, Process, Signaller, limits, own_trouble};

/// The default capacity of a pipe on Linux.
const CHUNK: usize = 64 * 1024;

/// The body of a keeper process. Its standard input is the socket to the run.
pub fn serve() -> io::Result<()> {
    rustix::process::setsid()?;
    #[cfg(target_os = "linux")]
    {
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        rustix::thread::set_name(c"soakloop-keeper")?;
    }
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut line = String::new();
    BufReader::new(&socket).read_line(&mut line)?;
    let order: Order = serde_json::from_str(&line)?;
    let state = StateDir(order.state.clone());

    // The record comes first, so that `stop` can find everything that was ever started.
    let this = Process::this();
    if let Err(error) = state.add_keeper(this, order.role) {
        own_trouble::report(format!("cannot write in {}: {error}", state.path().display()));
    }
    order.open_files.into_iter().for_each(limits::set_open_files);
    let result = match own_trouble::reported().map_or_else(|| Ok(start(&order.argv)), Err) {
        Ok(Ok((pid, output))) => {
            let (run, output) = (Some(socket), Some(output));
            Keeper { order: &order, state: &state, run, output, exited: false }.relay(pid)
        }
        Ok(Err(error)) if !is_shortage(&error) => {
            Frame::Refused(error.to_string()).write(&mut socket)
        }
        Ok(Err(error)) => Frame::Broken(error.to_string()).write(&mut socket),
        Err(why) => Frame::Broken(why).write(&mut socket),
    };
    state.remove_keeper(this, order.role);
    result
}

fn start(argv: &[String]) -> io::Result<(u32, PipeReader)> {
    let (program, arguments) = argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let (output, sink) = io::pipe()?;
    let mut command = Command::new(program);
    // In a group of its own, a script's `kill 0` cannot reach the keeper.
    command.args(arguments).process_group(0);
    let child = command.stdin(Stdio::null()).stdout(sink.try_clone()?).stderr(sink).spawn()?;
    Ok((child.id(), output))
}

/// Whether the machine lacked the means to start any command.
fn is_shortage(error: &io::Error) -> bool {
    matches!(
        Errno::from_io_error(error),
        Some(Errno::AGAIN | Errno::NOMEM | Errno::MFILE | Errno::NFILE)
    )
}

/// Reaps children until none is left. Writes the command's wait status to `report`.
fn reap(command: u32, mut report: PipeWriter) {
    loop {
        match wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid.as_raw_nonzero().get().unsigned_abs() == command => {
                let _ = report.write_all(&status.as_raw().to_le_bytes());
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => return,
        }
    }
}

struct Keeper<'a> {
    order: &'a Order,
    state: &'a StateDir,
    /// Absent once the run has gone.
    run: Option<UnixStream>,
    /// Absent once nothing can write to it any more.
    output: Option<PipeReader>,
    exited: bool,
}

impl Keeper<'_> {
    fn relay(&mut self, command: u32) -> io::Result<()> {
        let started = Instant::now();
        self.send(&Frame::Started(command.cast_signed()));
        let (mut reaper, report) = io::pipe()?;
        std::thread::Builder::new().spawn(move || reap(command, report))?;
        loop {
            let [reaped, written, run_gone] = self.wait(&reaper)?;
            if written {
                self.forward(CHUNK);
            }
            if reaped {
                // Only what is in the pipe now: a daemon may keep it open, and keep writing.
                let waiting = self.output.as_ref().map_or(Ok(0), rustix::io::ioctl_fionread)?;
                if waiting > 0 {
                    self.forward(waiting as usize);
                }
                let mut status = [0; 4];
                if reaper.read_exact(&mut status).is_err() {
                    return Ok(());
                }
                self.exited = true;
                self.send(&Frame::Exited(i32::from_le_bytes(status), started.elapsed()));
            }
            if run_gone {
                self.on_run_gone();
            }
        }
    }

    /// Blocks until the reaper, the output or the run's socket can be read, and says which.
    fn wait(&self, reaper: &PipeReader) -> io::Result<[bool; 3]> {
        let watched = [
            Some(reaper.as_fd()),
            self.output.as_ref().map(AsFd::as_fd),
            self.run.as_ref().map(AsFd::as_fd),
        ];
        let mut polled: Vec<PollFd> =
            watched.iter().flatten().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        rustix::io::retry_on_intr(|| poll(&mut polled, None))?;
        let mut ready = polled.iter().map(|fd| !fd.revents().is_empty());
        Ok(watched.map(|fd| fd.is_some() && ready.next() == Some(true)))
    }

    fn forward(&mut self, at_most: usize) {
        let mut bytes = vec![0; at_most];
        match self.output.as_mut().map(|output| output.read(&mut bytes)) {
            Some(Ok(length)) if length > 0 => {
                bytes.truncate(length);
                self.send(&Frame::Output(bytes));
            }
            _ => self.output = None,
        }
    }

    /// With the run gone nobody can redact output, so it is read and dropped.
    fn send(&mut self, frame: &Frame) {
        if self.run.as_mut().is_some_and(|run| frame.write(run).is_err()) {
            self.on_run_gone();
        }
    }

    fn on_run_gone(&mut self) {
        let ends_with_run = self.order.role != Role::Step || !self.exited;
        let is_held = self.order.role != Role::Load && self.state.is_held();
        if self.run.take().is_some() && ends_with_run && !is_held {
            let signaller = Signaller { sudo: self.order.sudo };
            // On a thread, because the processes may write while they end.
            std::thread::spawn(move || signaller.end(&[Process::this()], GRACE));
        }
    }
}
