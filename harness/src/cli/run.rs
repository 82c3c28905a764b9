//! `run` and `hunt`.

use std::fmt::Write;
use std::sync::Arc;

use soakloop_reports::model::{Finding, State};
use soakloop_reports::render::{self, one_line};
use soakloop_reports::tally::Tally;

use super::args::{HuntArgs, LoopArgs, RunArgs};
use super::{Exit, bad_input, github, logging, print, quoted};
use crate::hunt::{Hunt, REPRO};
use crate::keeper::StateDir;
use crate::record::playback;
use crate::runner::{self, KnownFaults, Options, Planner, Proof, Publisher, Session};
use crate::scenario::{self, Loaded};
use crate::settings::{Overrides, ScenarioError};
use crate::soak::Soak;

/// One iteration may have a bundle for `up`, for `down` and for `settle`.
const BUNDLES_SHOWN: usize = 3;

/// Enough to try each idea that a small operator suggests, and then to shrink.
const HUNT_ITERATIONS: u64 = 200;

pub async fn run(args: RunArgs) -> anyhow::Result<Exit> {
    let mut loaded = load(&args)?;
    let proof = args.prove_fixed.as_deref().map(proof).transpose()?;
    if let Some(Proof { needed, .. }) = proof {
        // The proof sets the length in place of the file. The flags can still cut it short.
        loaded.scenario.iterations =
            Some(args.common.iterations.map_or(needed, |most| most.min(needed)));
        loaded.scenario.duration = args.common.duration;
    }
    let fresh_release = args.chart.helm.is_some();
    let options = Options {
        proof,
        jobs: args.jobs.into(),
        is_resumable: true,
        fresh_release,
        ..options(&args.common)?
    };
    let session = Session::prepare(loaded, options).await?;
    Ok(run_to_end(&session, || Soak::new(&session)).await)
}

pub async fn hunt(args: HuntArgs) -> anyhow::Result<Exit> {
    let flags = Overrides { default_iterations: Some(HUNT_ITERATIONS), ..args.common.overrides() };
    if let Some(base) = scenario::base_of(&args.scenario) {
        let base = quoted(&base);
        return Err(bad_input(anyhow::anyhow!(
            "this file only adds provocations to {base}; hunt that, or run this"
        )));
    }
    let session =
        Session::prepare(scenario::load(&args.scenario, &flags)?, options(&args.common)?).await?;
    let hunt = || Hunt::new(&session, (args.scenario.clone(), flags.clone()), args.trials);
    Ok(run_to_end(&session, hunt).await)
}

/// Runs the loops with the log open, and ends the run.
pub async fn run_to_end<P: Planner + 'static>(
    session: &Arc<Session>,
    planner: impl Fn() -> P,
) -> Exit {
    github::begin();
    // A run directory that cannot be written shows in the journal, which ends the run in good order.
    let _log = logging::start(session.journal.dir(), &session.redactor);
    runner::run(session, planner).await;
    session.conclude().await;
    conclude(&session.publisher)
}

fn options(args: &LoopArgs) -> anyhow::Result<Options> {
    let mut known = KnownFaults::default();
    for dir in &args.known {
        known.learn(&Tally::load(dir).map_err(bad_input)?);
    }
    Ok(Options {
        out: args.out.clone(),
        seed: args.seed,
        jobs: 1,
        shard: args.shard,
        known,
        proof: None,
        fresh_release: false,
        is_resumable: false,
        exit: exit_now,
    })
}

fn proof(dir: &std::path::Path) -> anyhow::Result<Proof> {
    Proof::against(&Tally::load(dir).map_err(bad_input)?).ok_or_else(|| {
        bad_input(anyhow::anyhow!(
            "--prove-fixed {}: that run has no failure, so no rate can be lower; name a run that had the fault",
            dir.display()
        ))
    })
}

pub fn load(args: &RunArgs) -> Result<Loaded, ScenarioError> {
    let (overrides, chart) =
        (Overrides { on_anomaly: args.on_anomaly, ..args.common.overrides() }, &args.chart);
    match (&args.scenario, &chart.helm) {
        (Some(path), _) => scenario::load(path, &overrides),
        (_, Some(name)) => scenario::from_chart(
            name,
            chart.release.as_deref(),
            chart.namespace.as_deref(),
            &chart.values,
            &chart.set,
            &overrides,
        ),
        _ => scenario::from_commands(
            args.up.as_deref().unwrap_or_default(),
            args.test.as_deref(),
            args.down.as_deref().unwrap_or_default(),
            &overrides,
        ),
    }
}

pub fn exit_now(publisher: &Publisher) -> ! {
    std::process::exit(conclude(publisher) as i32)
}

/// Prints the result, and returns the exit code.
fn conclude(publisher: &Publisher) -> Exit {
    let journal = &publisher.journal;
    publisher.publish();
    journal.close();
    let verdict = journal.read(|tally| {
        print(&format!("{}\n{}", render::summary(tally), next_steps(tally, journal.dir())));
        tally.verdict()
    });
    github::end(journal.dir());
    verdict.into()
}

/// Where the evidence is, and the commands that the user is likely to want.
fn next_steps(tally: &Tally, dir: &std::path::Path) -> String {
    let run = quoted(dir);
    let records = StateDir::of_run(tally.run_id()).unwrap_or_default();
    let mut rows = Vec::new();
    let mut text = String::new();
    let latest = &tally.bundles()[tally.bundles().len().saturating_sub(BUNDLES_SHOWN)..];
    rows.extend(latest.iter().map(|bundle| ("bundle", quoted(&dir.join(bundle)))));
    rows.push(("report", format!("soakloop report {run}")));
    rows.push(("page", quoted(&dir.join("report.html"))));
    rows.extend(
        tally
            .reproduction()
            .map(|_| ("repeat", format!("soakloop run {}", quoted(&dir.join(REPRO))))),
    );
    let is_recorded = |finding: &&Finding| {
        finding.uid.is_some()
            && finding.iteration.is_some_and(|number| playback::kept(dir).contains_key(&number))
    };
    let last = tally.findings().last().and_then(|finding| finding.iteration);
    let object = tally
        .findings()
        .iter()
        .filter(|finding| finding.iteration == last && finding.writer.is_some())
        .find(is_recorded)
        .and_then(Finding::id);
    rows.extend(object.map(|id| {
        let parts = [
            Some(id.kind.to_lowercase()),
            id.namespace.as_deref().map(str::to_owned),
            Some(id.name.to_string()),
        ];
        let object: std::path::PathBuf = parts.into_iter().flatten().collect();
        ("history", format!("soakloop history {run} {}", quoted(&object)))
    }));
    if tally.state() == State::Frozen {
        let _ = match tally.locked() {
            [] => writeln!(text, "frozen: nothing was uninstalled"),
            locked => {
                writeln!(text, "frozen: writes to {} are blocked", one_line(&locked.join(", ")))
            }
        };
        text.extend(tally.unlocked().iter().map(|why| format!("  {}\n", one_line(why))));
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
