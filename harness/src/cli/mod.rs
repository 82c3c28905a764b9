//! Parses arguments, wires the parts together and maps outcomes to exit codes.

mod args;
mod capture;
mod exit;
mod github;
mod history;
mod hunt;
mod init;
mod logging;
mod loop_args;
mod manuals;
mod release;
mod report;
mod resume;
mod run;
mod serve;
mod subject_args;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;
use soakloop_reports::model::text::printable;
use tokio::runtime;

use self::args::{Cli, Command};
use self::exit::{Exit, bad_input};
use crate::process::{awake, limits, own_trouble};
use crate::settings::Overrides;
use crate::{embedded, keeper, pages, provoke, scenario};

/// As for a main thread. The deepest manifest that is taken nearly fills the usual quarter of this.
const STACK_BYTES: usize = 8 << 20;

pub fn main() -> ExitCode {
    own_trouble::report_panics();
    let result = std::panic::catch_unwind(execute).unwrap_or(Ok(Exit::Unknown));
    ExitCode::from(result.unwrap_or_else(|error| exit::report(&error)) as u8)
}

fn execute() -> anyhow::Result<Exit> {
    // A keeper starts for every command of a run, so it skips the parser and the runtime.
    if std::env::args_os().nth(1).is_some_and(|first| first == keeper::ARGUMENT) {
        return Ok(keeper::serve().map_or(Exit::Unknown, |()| Exit::Done));
    }
    let command = Cli::parse().command;
    limits::raise_open_files();
    let runtime = runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()?;
    let result = runtime.block_on(dispatch(command));
    // Dropping the tasks ends a credential plugin, which takes a while on a busy machine. Only a
    // download that is still blocking a thread uses all of this time.
    runtime.shutdown_timeout(std::time::Duration::from_secs(3));
    result
}

async fn dispatch(command: Command) -> anyhow::Result<Exit> {
    limits::survive_large_files()?;
    awake::start()?;
    match command {
        Command::Run(args) => return run::run(*args).await,
        Command::Hunt(args) => return hunt::hunt(*args).await,
        Command::Resume(args) => return resume::resume(args).await,
        Command::Completions { shell } => manuals::completions(shell)?,
        Command::Man => manuals::man()?,
        Command::Schema => print_whole(&scenario::schema())?,
        Command::Pages { dir } => pages::publish(&dir)?,
        Command::Init(args) => init::init(&args)?,
        Command::Check { scenario: path } => {
            let loaded = scenario::load(&path, &Overrides::default())?;
            loaded.warnings.iter().for_each(|warning| tell(&format!("warning: {warning}\n")));
            print(&scenario::describe(&loaded.scenario));
        }
        Command::Report(args) => report::report(&args)?,
        Command::Compare(args) => return report::compare(&args),
        Command::History { run, object } => history::history(&run, &object)?,
        Command::Capture(args) => capture::capture(args).await?,
        Command::Serve(args) => serve::serve(&args).await?,
        Command::Diverge { run, iteration, against } => {
            report::diverge(&run, iteration, against.as_deref())?
        }
        Command::Known { run, output } => report::known(&run, output.as_deref())?,
        Command::Status => release::status()?,
        Command::Thaw { run: Some(run), .. } => release::thaw(&run).await?,
        Command::Thaw { context, kubeconfig, .. } => {
            release::thaw_context(kubeconfig.as_deref(), context.as_deref()).await?
        }
        Command::Stop { run } => release::stop(&run).await?,
        Command::Cluster { dir } => embedded::serve(&dir).await?,
        Command::Node { part, number } => embedded::real::serve(part, number).await?,
        Command::Proxy { dir } => provoke::proxy::serve(&dir).await?,
        Command::Load { of, mib, seconds } => provoke::load::serve(of, mib, seconds)?,
    }
    own_trouble::reported().map_or(Ok(Exit::Done), |text| anyhow::bail!(text))
}

/// Writes a result. A reader that has gone away, as `head` does, is no error.
fn print(text: &str) {
    let _ = std::io::stdout().write_all(text.as_bytes());
}

/// Writes a result that is often redirected to a file, so an error such as a full disk is reported.
fn print_whole(text: &str) -> anyhow::Result<()> {
    let mut stdout = std::io::stdout();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            anyhow::bail!("cannot write to stdout: {error}")
        }
        _ => Ok(()),
    }
}

/// Writes a message for a person.
fn tell(text: &str) {
    let _ = std::io::stderr().write_all(printable(text).as_bytes());
}

/// A path as it must be typed in a shell.
fn quoted(path: &std::path::Path) -> String {
    let text = path.to_string_lossy();
    printable(&shlex::try_quote(&text).unwrap_or(text.clone())).into_owned()
}
