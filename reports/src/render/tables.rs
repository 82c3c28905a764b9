//! The tables that the text, Markdown and HTML reports share.

use std::collections::{BTreeSet, HashMap, HashSet};

use chrono::TimeDelta;

use super::COLUMNS;
use super::table::{Table, time};
use crate::iteration::timestamp;
use crate::model::text::amount;
use crate::model::{Finding, IterationOutcome};
use crate::run::{Part, Run};
use crate::stats::Rate;
use crate::tally::Tally;
use crate::timings::{Percentile, Timings};

const MEDIANS: [&str; 4] = ["up p50", "test p50", "down p50", "settle p50"];

/// Each fault with its rate.
pub fn rates(tally: &Tally) -> Table {
    // An interval takes long to solve, and many signatures have few rates between them.
    let mut said = HashMap::new();
    let rows = tally.groups().into_iter().map(|group| {
        let frequency = match group.rate {
            Some(rate) => said.entry(rate).or_insert_with(|| group.frequency()).clone(),
            None => group.frequency(),
        };
        let first = group.first.iteration.map_or("-".to_owned(), |number| number.to_string());
        vec![group.fault.to_string(), first, frequency]
    });
    Table::new(["signature", "first", "rate (95% interval)"], 3, rows)
}

/// Each variant with its outcomes, the types of its findings and its median times.
pub fn variants(tally: &Tally) -> Table {
    let mut found = HashMap::<_, BTreeSet<_>>::new();
    for finding in &tally.findings {
        found.entry(finding.variant.as_deref()).or_default().insert(finding.type_.name());
    }
    let rows = tally.variants.named().map(|(name, totals)| {
        let types = found.get(&Some(name)).map(|all| Vec::from_iter(all.iter().copied()).join(" "));
        let passed = totals.outcomes.get(&IterationOutcome::Ok).unwrap_or(&0);
        let passed = format!("{passed} of {}", totals.outcomes.values().sum::<u64>());
        let median = |phase| time(totals.timings.get(&(false, phase)).and_then(Timings::median));
        [name.to_owned(), types.unwrap_or("-".into()), passed]
            .into_iter()
            .chain(COLUMNS.map(median))
            .collect()
    });
    Table::new(["variant", "findings", "passed"].into_iter().chain(MEDIANS), 2, rows)
}

/// Each phase and step, with the percentiles that any of them supports.
pub fn percentiles(run: &Run) -> Table {
    let series = run.series();
    let supported = |p: &Percentile| series.iter().any(|s| s.timings.percentile(*p).is_some());
    let shown: Vec<_> = Percentile::ALL.into_iter().filter(supported).collect();
    let rows = series.iter().map(|one| {
        let timings = one.timings;
        let mut row = vec![one.key.to_string(), timings.count().to_string(), time(timings.min())];
        row.extend(shown.iter().map(|&percentile| time(timings.percentile(percentile))));
        row.extend([timings.max(), timings.mean()].map(time));
        row
    });
    let names = shown.iter().map(|percentile| percentile.name);
    Table::new(["phase", "passed", "min"].into_iter().chain(names).chain(["max", "mean"]), 1, rows)
}

pub fn gauges(run: &Run) -> Table {
    let rows = run.gauges.iter().map(|(name, samples)| {
        let values = || samples.iter().map(|(_, value)| *value);
        let extremes = [values().reduce(f64::min), values().reduce(f64::max)];
        let shown = [values().next(), values().next_back()].into_iter().chain(extremes);
        let cells = shown.flatten().map(|value| amount(name, value));
        [name.clone()].into_iter().chain(cells).collect()
    });
    Table::new(["gauge", "first", "last", "min", "max"], 1, rows)
}

/// The runs of a merged run, with the numbers that their iterations have in it.
pub fn parts(run: &Run) -> Table {
    let rows = run.parts.iter().filter(|_| run.parts.len() > 1).map(|part| {
        let numbers = match part.numbers.is_empty() {
            true => "none".to_owned(),
            false => format!("{} to {}", part.numbers.start(), part.numbers.end()),
        };
        let verdict = part.tally.verdict().map_or("no verdict", |verdict| verdict.name());
        vec![part.dir.display().to_string(), verdict.to_owned(), numbers]
    });
    Table::new(["run", "verdict", "iterations here"], 3, rows)
}

/// The trend of a merged run: a row for each run, or for runs that overlap in time, as shards do.
pub fn nights(run: &Run) -> Table {
    let start = |part: &Part| part.tally.started_at.unwrap_or_default();
    let end =
        |part: &Part| start(part) + TimeDelta::milliseconds((part.tally.seconds() * 1e3) as i64);
    let mut nights: Vec<Vec<&Part>> = Vec::new();
    for part in run.parts.iter().filter(|_| run.parts.len() > 1) {
        match nights.last_mut() {
            Some(night) if night.iter().any(|other| start(part) <= end(other)) => night.push(part),
            Some(_) | None => nights.push(vec![part]),
        }
    }
    let mut seen = HashSet::new();
    let rows = nights.iter().map(|night| {
        let tallies = || night.iter().map(|part| &part.tally);
        let (hits, trials) = tallies()
            .map(Tally::failure_rate)
            .fold((0, 0), |sum, rate| (sum.0 + rate.hits, sum.1 + rate.trials));
        let new = tallies()
            .flat_map(|it| &it.findings)
            .flat_map(Finding::faults)
            .filter(|it| seen.insert(*it))
            .count();
        let pooled = Vec::from_iter(tallies().map(|tally| tally.variants.pooled()));
        let median = |phase| {
            let mut all = Timings::default();
            pooled.iter().filter_map(|times| times.get(&phase)).for_each(|one| all.add(one));
            time(all.percentile(Percentile::P50))
        };
        let mut row = vec![timestamp(start(night[0])), Rate { hits, trials }.to_string()];
        row.extend([night.len().to_string(), new.to_string()]);
        row.extend(COLUMNS.map(median));
        row
    });
    Table::new(["night", "failures", "runs", "new signatures"].into_iter().chain(MEDIANS), 2, rows)
}
