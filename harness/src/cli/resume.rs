//! `resume`.

use anyhow::Context;
use clap::Parser;

use super::args::{Cli, Command, ResumeArgs};
use super::release::{find, run_dir};
use super::{Exit, bad_input, hunt, quoted, run};
use crate::freeze;
use crate::runner::{Changes, Origin, Refusal, Session};
use crate::soak::Soak;

pub async fn resume(args: ResumeArgs) -> anyhow::Result<Exit> {
    let refuse = |why: &str| Refusal(format!("cannot resume {}: {why}", quoted(&args.run)));
    let mut loops = find(&args.run)?;
    // A loop that has ended keeps only the record of its processes, so one with an origin goes first.
    loops.sort_by_key(|(state, _)| !state.has(Origin::FILE));
    let Some((state, record)) = loops.first() else {
        return Err(refuse("it has ended, was stopped, or ran as another user or on another machine; start a new run").into());
    };
    // A file lock, held until this command ends, keeps a second `resume` from taking the same run.
    let guard = std::fs::File::open(state.path())?;
    if record.is_running() || guard.try_lock().is_err() {
        let why = format!("run {} is still running (pid {})", record.id, record.runner.pid);
        return Err(refuse(&why).into());
    }
    let origin: Origin = (state.load(Origin::FILE).context("cannot resume")?)
        .ok_or_else(|| refuse("it has ended; start a new run"))?;
    let dir = run_dir(&args.run, record)
        .ok_or_else(|| refuse("its journal is gone or empty; end it with `soakloop stop`"))?;
    let dir = std::path::absolute(dir)?;
    freeze::scrub(&dir, &loops)?;

    let first = Cli::try_parse_from(&origin.arguments).map_err(bad_input)?.command;
    std::env::set_current_dir(&origin.folder)
        .with_context(|| {
            format!("cannot enter {}, where the run was started", origin.folder.display())
        })
        .map_err(bad_input)?;
    let (scenario, brief) = if let Command::Run(first) = &first {
        (run::load(first)?.scenario, None)
    } else if let Command::Hunt(first) = &first {
        hunt::load(first).map(|(loaded, brief)| (loaded.scenario, Some(brief)))?
    } else {
        return Err(refuse("it was started by neither `run` nor `hunt`").into());
    };
    let changes = Changes { iterations: args.iterations, duration: args.duration, wait: args.wait };
    let session = Session::resume(&dir, loops, (origin, scenario), changes, run::exit_now).await?;
    Ok(match brief {
        Some(brief) => hunt::run_to_end(&session, brief).await,
        None => run::run_to_end(&session, || Soak::new(&session)).await,
    })
}
