//! `status`, `thaw` and `stop`.

use std::path::Path;
use std::time::Duration;

use anyhow::bail;
use chrono::Utc;
use soakloop_reports::model::text::count;
use soakloop_reports::model::text::one_line;
use soakloop_reports::model::{Entry, Event, State};
use soakloop_reports::tally::Tally;
use soakloop_reports::writer::RunWriter;

use super::{bad_input, print, quoted, tell};
use crate::cluster::{kubeconfig, lock};
use crate::keeper::{Role, RunRecord, StateDir};
use crate::process::{Process, Signaller};
use crate::redact::Redactor;
use crate::runner::{Origin, Refusal};
use crate::{freeze, pages};

/// How long a run may take to scrub its directory before `stop` kills it.
const SCRUB_LIMIT: Duration = Duration::from_secs(60);

pub fn status() -> anyhow::Result<()> {
    let (mut text, mut readable) = (String::new(), Ok(()));
    for state in StateDir::all()? {
        let Ok(Some(record)) = state.record().map_err(|error| readable = Err(error)) else {
            continue;
        };
        let processes = Process::descendants(&state.keepers(|_| true));
        let locked = record.clusters.iter().any(|cluster| cluster.locked);
        let status = match tally_in(&record.run_dir, &record).map(|tally| tally.state()) {
            _ if record.is_running() => "running",
            Some(State::Frozen) => "frozen",
            _ if locked => "frozen",
            Some(State::Running) => "killed",
            Some(State::Finished) if state.is_held() => "thawed",
            None if state.is_held() => "frozen",
            // After a signal the journal reads as finished while the run still cleans up. A run
            // directory that cannot be read may only have been moved.
            _ if state.has(Origin::FILE) => "killed",
            _ if Redactor::is_saved_in(state.path()) => "unscrubbed",
            _ if processes.is_empty() => {
                state.remove();
                continue;
            }
            _ => "finished",
        };
        let held = processes.iter().filter(|process| process.stopped).count();
        text += &format!("{}  {status}  {}\n", record.id, one_line(&record.scenario));
        text += &format!("  run        {}\n", quoted(&record.run_dir));
        text += &format!("  owns       {}, {held} held\n", count(processes.len(), "process"));
        for cluster in record.clusters.iter().filter(|cluster| cluster.kubeconfig.exists()) {
            let lock = if cluster.locked { "locked" } else { "not locked" };
            let (name, file) = (&cluster.name, quoted(&cluster.kubeconfig));
            text += &format!("  cluster    {name}, {lock}: KUBECONFIG={file}\n");
        }
    }
    let is_empty = text.is_empty() && readable.is_ok();
    print(if is_empty { "no run is running, frozen or holding anything\n" } else { &text });
    readable
}

pub async fn thaw(run: &Path) -> anyhow::Result<()> {
    let mut loops = find(run)?;
    let Some((_, first)) = loops.first().cloned() else { return nothing_held(run) };
    if first.is_running() {
        let running = format!("run {} is still running (pid {})", first.id, first.runner.pid);
        bail!(Refusal(running + "; only a frozen run can be thawed"));
    }
    for (state, record) in &mut loops {
        freeze::thaw(state, record).await?;
    }
    scrub(run, &first)?;
    close(run, &first)?;
    print(&format!("thawed {}\n", first.id));
    if loops.iter().any(|(state, _)| !state.keepers(|role| role != Role::Step).is_empty()) {
        let run = quoted(run);
        print(&format!("what it started is still running; end that with: soakloop stop {run}\n"));
    }
    Ok(())
}

pub async fn thaw_context(file: Option<&Path>, context: Option<&str>) -> anyhow::Result<()> {
    let private = tempfile::tempdir()?;
    let pinned = private.path().join("kubeconfig");
    kubeconfig::pin(file, context, &pinned).map_err(bad_input)?;
    let connection = kubeconfig::connect(&pinned).await?;
    let was_locked = lock::unlock(&connection.api, None).await?;
    let said = if was_locked { "takes writes again" } else { "was not locked" };
    print(&format!("{} {said}\n", one_line(&connection.context)));
    Ok(())
}

pub async fn stop(run: &Path) -> anyhow::Result<()> {
    let Some((_, first)) = find(run)?.pop() else { return nothing_held(run) };
    // SIGTERM would make it uninstall, and `stop` runs no phase.
    if first.is_running() {
        Signaller { sudo: first.sudo }.end_one(first.runner, SCRUB_LIMIT)?;
    }
    let scrubbed = scrub(run, &first);
    let mut stopped = Ok(());
    for (state, mut record) in StateDir::of_run(&first.id)? {
        stopped = stopped.and(freeze::stop(&state, &mut record, scrubbed.is_ok()).await);
    }
    stopped.and(scrubbed)?;
    close(run, &first)?;
    print(&format!("stopped {}\n", first.id));
    Ok(())
}

/// A run that was killed may have learned secrets that are still in its directory.
fn scrub(given: &Path, record: &RunRecord) -> anyhow::Result<()> {
    let why = match run_dir(given, record) {
        Some(dir) => {
            let is_scrubbed = freeze::scrub(dir, &StateDir::of_run(&record.id)?)?;
            let was_killed = || Tally::load(dir).is_ok_and(|tally| tally.state() == State::Running);
            (!is_scrubbed && was_killed()).then_some("the run was killed")
        }
        None => record.run_dir.exists().then_some("the run's journal cannot be read"),
    };
    if let Some(why) = why {
        tell(&format!(
            "warning: {why}, so secrets that it learned late may still be in its logs\n"
        ));
    }
    Ok(())
}

/// Finds what each of a run's loops owns, by the run's directory or its id.
pub fn find(run: &Path) -> anyhow::Result<Vec<(StateDir, RunRecord)>> {
    let logged = Tally::load(run);
    if let Some(tally) = logged.as_ref().ok().filter(|tally| !tally.run_id.is_empty()) {
        return StateDir::of_run(&tally.run_id);
    }
    let place = std::path::absolute(run).ok();
    let mut records = StateDir::all()?.into_iter().filter_map(|state| state.record().ok()?);
    let there = records.rfind(|record| place.as_ref() == Some(&record.run_dir));
    let loops = StateDir::of_run(&there.map_or(run.to_string_lossy().into(), |record| record.id))?;
    if loops.is_empty() { logged.map(|_| loops).map_err(bad_input) } else { Ok(loops) }
}

/// Where a run's journal is: in the directory that the user gave, or else in the recorded one.
pub fn run_dir<'a>(given: &'a Path, record: &'a RunRecord) -> Option<&'a Path> {
    [given, &record.run_dir].into_iter().find(|dir| tally_in(dir, record).is_some())
}

fn tally_in(dir: &Path, record: &RunRecord) -> Option<Tally> {
    Tally::load(dir).ok().filter(|tally| tally.run_id == record.id)
}

fn nothing_held(run: &Path) -> anyhow::Result<()> {
    let tally = Tally::load(run)?;
    if let Some(context) = tally.locked.first() {
        bail!(
            "run {} was frozen by another user or on another machine; lift its lock with `soakloop thaw --context {context}`",
            tally.run_id
        );
    }
    print(&format!("run {} holds nothing\n", one_line(&tally.run_id)));
    Ok(())
}

/// Records in the journal, if it is still there, that the run is over.
fn close(given: &Path, record: &RunRecord) -> anyhow::Result<()> {
    let Some(dir) = run_dir(given, record) else { return Ok(()) };
    let mut writer = RunWriter::open(dir)?;
    let events = match writer.tally().state() {
        State::Running => vec![Event::Interrupted, Event::Finished],
        State::Frozen => vec![Event::Finished],
        State::Finished => Vec::new(),
    };
    events.into_iter().try_for_each(|event| writer.append(&Entry { at: Utc::now(), event }))?;
    writer.sync()?;
    Ok(pages::publish(dir)?)
}
