//! `run`.

use std::fmt::Write;

use soakloop_reports::model::{Finding, State};
use soakloop_reports::render::{self, one_line};
use soakloop_reports::tally::Tally;

use super::args::RunArgs;
use super::{Exit, logging, print, quoted};
use crate::keeper::StateDir;
use crate::record::playback;
use crate::runner::{Journal, Options, Runner};
use crate::scenario::{self, Loaded, ScenarioError};

/// One iteration may have a bundle for `up`, for `down` and for `settle`.
const BUNDLES_SHOWN: usize = 3;

pub async fn run(args: RunArgs) -> anyhow::Result<Exit> {
    let loaded = load(&args)?;
    let options = Options {
        out: args.out,
        seed: args.seed,
        fresh_release: args.chart.helm.is_some(),
        exit: |journal| std::process::exit(conclude(journal) as i32),
    };
    let runner = Runner::prepare(loaded, options).await?;
    // A run directory that cannot be written shows in the journal, which ends the run in good order.
    let _log = logging::start(runner.run_dir(), runner.redactor());
    Ok(conclude(&runner.run().await))
}

fn load(args: &RunArgs) -> Result<Loaded, ScenarioError> {
    let (overrides, chart) = (args.overrides(), &args.chart);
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

/// Prints the result, and returns the exit code.
fn conclude(journal: &Journal) -> Exit {
    journal.close();
    journal.read(|tally| {
        print(&format!("{}\n{}", render::summary(tally), next_steps(tally, journal.dir())));
        tally.verdict().into()
    })
}

/// Where the evidence is, and the commands that the user is likely to want.
fn next_steps(tally: &Tally, dir: &std::path::Path) -> String {
    let run = quoted(dir);
    let record = StateDir::all()
        .unwrap_or_default()
        .into_iter()
        .map(|(_, record)| record)
        .find(|record| record.id == tally.run_id());
    let mut rows = Vec::new();
    let mut text = String::new();
    let latest = &tally.bundles()[tally.bundles().len().saturating_sub(BUNDLES_SHOWN)..];
    rows.extend(latest.iter().map(|bundle| ("bundle", quoted(&dir.join(bundle)))));
    rows.push(("report", format!("soakloop report {run}")));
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
        let clusters = record.iter().flat_map(|record| &record.clusters);
        rows.extend(clusters.map(|cluster| {
            ("look", format!("kubectl --kubeconfig {} get all -A", quoted(&cluster.kubeconfig)))
        }));
        rows.push(("release", format!("soakloop thaw {run}")));
    }
    if record.is_some() {
        rows.push(("end", format!("soakloop stop {run}")));
    }
    text.extend(rows.iter().map(|(label, value)| format!("  {label:<8} {value}\n")));
    text
}
