//! `run`, and what `hunt` and `resume` share with it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::bail;
use soakloop_reports::model::{Finding, State};
use soakloop_reports::render::{self, one_line};
use soakloop_reports::tally::Tally;

use super::loop_args::{LoopArgs, RunArgs};
use super::{Exit, bad_input, github, logging, print, quoted, tell};
use crate::keeper::StateDir;
use crate::record::playback;
use crate::runner::{self, KnownFaults, Options, Planner, Proof, Refusal, Session};
use crate::scenario::{self, Loaded};
use crate::settings::ScenarioError;
use crate::soak::Soak;

/// One iteration may have a bundle for `up`, for `down` and for `settle`.
const BUNDLES_SHOWN: usize = 3;

pub async fn run(args: RunArgs) -> anyhow::Result<Exit> {
    let (mut loaded, args) = (load(&args)?, args.flags);
    let proof = args.prove_fixed.as_deref().map(proof).transpose()?;
    if let Some(Proof { needed, .. }) = proof {
        // The proof sets the length in place of the file. The flags can still cut it short.
        loaded.scenario.iterations =
            Some(args.common.iterations.map_or(needed, |most| most.min(needed)));
        loaded.scenario.duration = args.common.duration;
    }
    let fresh_release = args.subject.subject().is_some_and(|it| it.chart.is_some());
    let options = Options { proof, fresh_release, ..options(&args.common)? };
    let session = Session::prepare(loaded, options).await?;
    Ok(run_to_end(&session, || Soak::new(&session)).await)
}

/// Runs the loops with the log open, and ends the run.
pub async fn run_to_end<P: Planner + 'static>(
    session: &Arc<Session>,
    planner: impl Fn() -> P,
) -> Exit {
    github::begin();
    // If the run directory cannot be written, the journal reports that and ends the run.
    let _log = logging::start(session.journal.dir(), &session.redactor);
    runner::run(session, planner).await;
    session.conclude().await;
    conclude(session)
}

pub fn options(args: &LoopArgs) -> anyhow::Result<Options> {
    let mut known = KnownFaults::default();
    for path in &args.known {
        if path.is_file() {
            known.read(path).map_err(bad_input)?;
        } else {
            known.learn(&Tally::load(path).map_err(bad_input)?);
        }
    }
    Ok(Options {
        out: args.out.clone(),
        seed: args.seed,
        jobs: args.jobs.into(),
        shard: args.shard,
        known,
        proof: None,
        fresh_release: false,
        exit: exit_now,
    })
}

fn proof(dir: &Path) -> anyhow::Result<Proof> {
    let Some(proof) = Proof::against(&Tally::load(dir).map_err(bad_input)?) else {
        bail!(Refusal(format!(
            "--prove-fixed {}: that run has no failure, so no rate can be lower; name a run that had the fault",
            dir.display()
        )));
    };
    Ok(proof)
}

pub fn load(args: &RunArgs) -> Result<Loaded, ScenarioError> {
    let overrides = args.flags.overrides();
    match &args.scenario {
        Some(path) => scenario::load(path, &overrides),
        None => scenario::from_flags(&args.flags.subject.subject().unwrap_or_default(), &overrides),
    }
}

pub fn exit_now(session: &Session) -> ! {
    std::process::exit(conclude(session) as i32)
}

/// Prints the result, and returns the exit code.
fn conclude(session: &Session) -> Exit {
    let journal = &session.journal;
    session.publisher.publish();
    journal.close();
    let verdict = journal.read(|tally| {
        print(&format!("{}\n{}", render::summary(tally), next_steps(tally, journal.dir())));
        tally.verdict()
    });
    github::end(journal.dir());
    verdict.into()
}

/// Where the evidence is, and the commands that the user is likely to want.
fn next_steps(tally: &Tally, dir: &Path) -> String {
    let run = quoted(dir);
    let records = StateDir::of_run(&tally.run_id).unwrap_or_else(|error| {
        tell(&format!("warning: {error:#}\n"));
        Vec::new()
    });
    let bundles = tally.bundles.kept();
    let latest = &bundles[bundles.len().saturating_sub(BUNDLES_SHOWN)..];
    let mut rows: Vec<_> = latest.iter().map(|path| ("bundle", quoted(&dir.join(path)))).collect();
    rows.push(("report", format!("soakloop report {run}")));
    rows.push(("page", quoted(&dir.join("report.html"))));
    for reproduction in &tally.hunt.reproductions {
        rows.push(("repeat", format!("soakloop run {}", quoted(&dir.join(&reproduction.file)))));
    }
    let last = tally.findings.last().and_then(Finding::raised_in);
    let recorded = last.filter(|number| playback::kept(dir).contains_key(number));
    let has_history = |finding: &&Finding| {
        finding.raised_in() == recorded && finding.writer.is_some() && finding.uid.is_some()
    };
    if let Some(id) = recorded.and_then(|_| tally.findings.iter().find(has_history)?.id()) {
        let mut object = PathBuf::from(id.kind.to_lowercase());
        object.extend(id.namespace.as_deref().into_iter().chain([&*id.name]));
        rows.push(("history", format!("soakloop history {run} {}", quoted(&object))));
    }
    let mut text = String::new();
    if tally.state() == State::Frozen {
        text = match &tally.locked[..] {
            [] => "frozen: nothing was uninstalled\n".to_owned(),
            locked => format!("frozen: writes to {} are blocked\n", one_line(&locked.join(", "))),
        };
        text.extend(tally.unlocked.iter().map(|why| format!("  {}\n", one_line(why))));
        let clusters = records.iter().flat_map(|(_, record)| &record.clusters);
        rows.extend(clusters.map(|cluster| {
            ("look", format!("kubectl --kubeconfig {} get all -A", quoted(&cluster.kubeconfig)))
        }));
        rows.push(("go on", format!("soakloop resume {run}")));
        rows.push(("release", format!("soakloop thaw {run}")));
    }
    if !records.is_empty() {
        rows.push(("end", format!("soakloop stop {run}")));
    }
    text.extend(rows.iter().map(|(label, value)| format!("  {label:<8} {value}\n")));
    text
}
