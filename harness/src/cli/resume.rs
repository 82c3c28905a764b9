//! `resume`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow};
use clap::{Args, Parser};
use soakloop_reports::tally::Tally;

use super::args::{Cli, Command};
use super::release::find;
use super::{Exit, bad_input, quoted, run};
use crate::runner::{Changes, Origin, Session};
use crate::settings::values::parse_duration;
use crate::soak::Soak;

#[derive(Args)]
pub struct ResumeArgs {
    /// The run directory, or the id that `status` shows
    run: PathBuf,
    /// A new count for the whole run
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    iterations: Option<u64>,
    /// A new duration for the whole run
    #[arg(long, value_parser = parse_duration)]
    duration: Option<Duration>,
    /// Wait this long for controllers that a lock made back off [default: as long as it lasted, up to 1000s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    wait: Option<Duration>,
}

pub async fn resume(args: ResumeArgs) -> anyhow::Result<Exit> {
    let refuse = |why: String| bad_input(anyhow!("cannot resume {}: {why}", quoted(&args.run)));
    let mut loops = find(&args.run)?;
    // A loop that has ended may still own processes, and has nothing else left.
    loops.sort_by_key(|(state, _)| !state.has(Origin::FILE));
    let Some((state, record)) = loops.first() else {
        return Err(refuse("it has ended, was stopped, or ran as another user or on another machine; start a new run".into()));
    };
    // The lock decides between two of these commands, and lasts as long as this one.
    let guard = std::fs::File::open(state.path())?;
    if record.is_running() || guard.try_lock().is_err() {
        return Err(refuse(format!(
            "run {} is still running (pid {})",
            record.id, record.runner.pid
        )));
    }
    let origin: Origin = (state.load(Origin::FILE).context("cannot resume")?)
        .ok_or_else(|| refuse("it has ended, or is a hunt; start a new run".into()))?;
    let is_its = |dir: &&PathBuf| Tally::load(dir).is_ok_and(|tally| tally.run_id() == record.id);
    let dir = [&args.run, &record.run_dir].into_iter().find(is_its);
    let dir = dir.ok_or_else(|| {
        refuse("its journal is gone or empty; end it with `soakloop stop`".into())
    })?;
    let dir = std::path::absolute(dir)?;

    let Command::Run(first) = Cli::try_parse_from(&origin.arguments).map_err(bad_input)?.command
    else {
        return Err(refuse("it was not started by `run`".into()));
    };
    std::env::set_current_dir(&origin.folder)
        .with_context(|| {
            format!("cannot enter {}, where the run was started", origin.folder.display())
        })
        .map_err(bad_input)?;
    let scenario = run::load(&first)?.scenario;
    let changes = Changes { iterations: args.iterations, duration: args.duration, wait: args.wait };
    let session = Session::resume(&dir, loops, (origin, scenario), changes, run::exit_now).await?;
    Ok(run::run_to_end(&session, || Soak::new(&session)).await)
}
