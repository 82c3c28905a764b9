//! Runs a command for what it prints.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use soakloop_reports::model::text::escaped;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};

use super::awake;

/// How long a built-in source waits for its tool: as long as a probe does by default.
const TOOL_TIMEOUT: Duration = Duration::from_secs(60);

/// The most bytes of each stream. The rules of a node with 10,000 Services take about a third.
const OUTPUT_LIMIT: usize = 32 << 20;

/// How many lines from the end of standard error a reason quotes, if they fit in `QUOTED_BYTES`.
const QUOTED_LINES: usize = 3;
const QUOTED_BYTES: usize = 2000;

/// Where commands run, and what they get beyond soakloop's own environment.
#[derive(Clone)]
pub struct Shell {
    pub folder: PathBuf,
    pub env: BTreeMap<String, OsString>,
}

/// Why a command did not succeed.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// There is no program of this name.
    #[error("`{0}` was not found; install it")]
    Missing(String),
    #[error("{0}")]
    Other(String),
}

impl Shell {
    /// The standard output of a built-in command line, whose words hold no spaces.
    pub async fn tool(&self, line: &str) -> Result<String, Failure> {
        let argv: Vec<String> = line.split(' ').map(str::to_owned).collect();
        let output = self.run(&format!("`{line}`"), &argv, TOOL_TIMEOUT).await?;
        Ok(escaped(&output))
    }

    /// The standard output of a command that succeeds. A failure calls the command `label`.
    pub async fn run(
        &self,
        label: &str,
        argv: &[String],
        limit: Duration,
    ) -> Result<Vec<u8>, Failure> {
        self.run_with_input(label, argv, Stdio::null(), limit).await
    }

    /// Like [`Self::run`], with `input` as its standard input.
    pub async fn run_with_input(
        &self,
        label: &str,
        argv: &[String],
        input: Stdio,
        limit: Duration,
    ) -> Result<Vec<u8>, Failure> {
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        match self.execute(argv, input, limit, &mut stdout, &mut stderr).await {
            Ok(()) => Ok(stdout),
            Err(Failure::Other(what)) => {
                Err(Failure::Other(format!("{label} {what}{}", quote(&stderr))))
            }
            Err(missing @ Failure::Missing(_)) => Err(missing),
        }
    }

    /// All that a command printed, standard output first, whether or not it succeeded.
    pub async fn transcript(&self, argv: &[String], limit: Duration) -> (Vec<u8>, Option<Failure>) {
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let failure =
            self.execute(argv, Stdio::null(), limit, &mut stdout, &mut stderr).await.err();
        stdout.append(&mut stderr);
        (stdout, failure)
    }

    async fn execute(
        &self,
        argv: &[String],
        input: Stdio,
        limit: Duration,
        stdout: &mut Vec<u8>,
        stderr: &mut Vec<u8>,
    ) -> Result<(), Failure> {
        let program = argv.first().map_or("", String::as_str);
        let mut command = Command::new(program);
        command.args(argv.iter().skip(1)).current_dir(&self.folder).envs(&self.env);
        command.stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut group = Group(command.process_group(0).spawn().map_err(|error| {
            if error.kind() == io::ErrorKind::NotFound && self.folder.exists() {
                return Failure::Missing(program.to_owned());
            }
            Failure::Other(format!("cannot start in {}: {error}", self.folder.display()))
        })?);
        Err(Failure::Other(match awake::within(limit, group.follow(stdout, stderr)).await {
            Some(Ok(status)) if status.success() => return Ok(()),
            Some(Ok(status)) => match status.code() {
                Some(code) => format!("exited with status {code}"),
                None => format!("was ended by {status}"),
            },
            Some(Err(error)) => error.to_string(),
            None => format!("did not finish in {}", humantime::format_duration(limit)),
        }))
    }
}

/// A command that leads a process group. Dropping it before it has exited kills the group.
struct Group(Child);

impl Group {
    async fn follow(&mut self, out: &mut Vec<u8>, err: &mut Vec<u8>) -> io::Result<ExitStatus> {
        let pipes = self.0.stdout.take().zip(self.0.stderr.take());
        let (mut stdout, mut stderr) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let status = tokio::select! {
            status = self.0.wait() => status?,
            Err(error) = read_all(&mut stdout, out) => return Err(error),
            Err(error) = read_all(&mut stderr, err) => return Err(error),
        };
        read_waiting(&mut stdout, out).await?;
        read_waiting(&mut stderr, err).await?;
        Ok(status)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

async fn read_all(pipe: &mut (impl AsyncRead + Unpin), bytes: &mut Vec<u8>) -> io::Result<()> {
    while pipe.read_buf(bytes).await? > 0 {
        if bytes.len() > OUTPUT_LIMIT {
            return Err(io::Error::other(format!("printed more than {} MiB", OUTPUT_LIMIT >> 20)));
        }
    }
    Ok(())
}

/// Reads only what is in the pipe now: a daemon, such as ssh's shared connection, may keep it open.
async fn read_waiting(
    pipe: &mut (impl AsyncRead + AsFd + Unpin),
    bytes: &mut Vec<u8>,
) -> io::Result<()> {
    let waiting = rustix::io::ioctl_fionread(&*pipe)?;
    pipe.take(waiting).read_to_end(bytes).await.map(drop)
}

/// Quotes whole lines only, because a secret that was cut in two would not be redacted.
fn quote(stderr: &[u8]) -> String {
    let text = String::from_utf8_lossy(stderr);
    let fits = |line: &&str| (1..=QUOTED_BYTES).contains(&line.len());
    let mut lines: Vec<&str> =
        text.lines().rev().map(str::trim).filter(fits).take(QUOTED_LINES).collect();
    lines.reverse();
    if lines.is_empty() { String::new() } else { format!(": {}", lines.join("; ")) }
}
