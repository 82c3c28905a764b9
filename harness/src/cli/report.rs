//! `report`, `compare`, `known` and `diverge`.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use soakloop_reports::compare::Comparison;
use soakloop_reports::model::text::count;
use soakloop_reports::run::Run;
use soakloop_reports::tally::Tally;
use soakloop_reports::{merge, render};

use super::{Exit, bad_input, print, tell};
use crate::diverge::{examine, failing_iteration};
use crate::pages;
use crate::runner::KnownFaults;

#[derive(Args)]
pub struct ReportArgs {
    /// The run directory. Several runs or shards of one scenario are merged
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// The form of the report
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Write it to this file, in one rename, and not to stdout
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Csv,
    Junit,
    Markdown,
    Html,
    Hdr,
    Prometheus,
    Trace,
}

#[derive(Args)]
pub struct CompareArgs {
    /// The earlier run's directory
    before: PathBuf,
    /// The later run's directory
    after: PathBuf,
    /// A phase is a regression once it is surely slower by more than this
    #[arg(long, value_name = "PERCENT", default_value_t = 10)]
    tolerance: u32,
    /// The form of the result
    #[arg(long, default_value = "text", value_parser = ["text", "json"])]
    format: String,
}

pub fn report(args: &ReportArgs) -> anyhow::Result<()> {
    let runs = args.runs.iter().map(|dir| Run::load(dir).map(|run| (dir.clone(), run)));
    let run =
        merge::merge(runs.collect::<Result<_, _>>().map_err(bad_input)?).map_err(bad_input)?;
    let text = match args.format {
        Format::Text => render::text(&run),
        Format::Json => render::json(&run),
        Format::Csv => render::csv(&run),
        Format::Junit => render::junit(&run),
        Format::Markdown => render::markdown(&run),
        Format::Html => pages::html(&run),
        Format::Hdr => render::hdr(&run),
        Format::Prometheus => render::prometheus(&run),
        Format::Trace => render::trace(&run),
    };
    match &args.output {
        Some(file) => Ok(pages::replace(file, &text)?),
        None => super::print_whole(&text),
    }
}

pub fn compare(args: &CompareArgs) -> anyhow::Result<Exit> {
    let before = Run::load(&args.before).map_err(bad_input)?;
    let after = Run::load(&args.after).map_err(bad_input)?;
    let (was, is) = (&before.tally.scenario, &after.tally.scenario);
    if was != is {
        tell(&format!("warning: these are runs of different scenarios, `{was}` and `{is}`\n"));
    }
    let comparison = Comparison::new(&before, &after, f64::from(args.tolerance) / 100.0);
    for (dir, run) in [(&args.before, &before), (&args.after, &after)] {
        if run.tally.judged() == 0 && comparison.regressions() == 0 {
            anyhow::bail!(
                "{} has no iteration that passed or failed, so nothing can be compared",
                dir.display()
            );
        }
    }
    print(&match args.format.as_str() {
        "json" => render::comparison_json(&comparison),
        _ => render::comparison_text(&comparison),
    });
    Ok(if comparison.regressions() > 0 { Exit::Anomaly } else { Exit::Done })
}

pub fn known(run: &Path, output: Option<&Path>) -> anyhow::Result<()> {
    let (tally, mut known) = (Tally::load(run).map_err(bad_input)?, KnownFaults::default());
    let Some(file) = output else { return super::print_whole(&known.missing_from(&tally)?) };
    let old = if file.exists() { known.read(file).map_err(bad_input)? } else { String::new() };
    let new = known.missing_from(&tally)?;
    if !new.is_empty() || old.is_empty() {
        let gap = if old.is_empty() { "" } else { "\n\n" };
        pages::replace(file, &[old.trim_end(), gap, &new].concat())?;
    }
    let added = new.lines().filter(|line| *line == "[[known]]").count();
    tell(&format!("added {} to {}\n", count(added, "fault"), file.display()));
    Ok(())
}

pub fn diverge(run: &Path, iteration: Option<u64>, against: Option<&Path>) -> anyhow::Result<()> {
    let tally = Tally::load(run).map_err(bad_input)?;
    let other = against.map(Tally::load).transpose().map_err(bad_input)?;
    match iteration.or_else(|| failing_iteration(run, &tally)) {
        Some(number) => {
            let divergence = examine(run, number, &tally, against.zip(other.as_ref()));
            print(&divergence.map_err(bad_input)?.to_string());
            let own = tally.findings.iter().filter(|it| it.iteration == Some(number));
            if let Some(told) = own.rev().find(|it| !it.story.is_empty()) {
                print(&format!("\n{}", render::story(&told.story, "")));
            }
        }
        None => print("nothing to compare: no iteration has both findings and a kept history\n"),
    }
    Ok(())
}
