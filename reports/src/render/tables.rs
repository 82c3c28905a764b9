//! The tables that the text, Markdown and HTML reports share.

use std::collections::HashSet;

use super::COLUMNS;
use super::table::{Table, time};
use crate::iteration::timestamp;
use crate::model::text::amount;
use crate::run::Run;
use crate::tally::Tally;
use crate::timings::Percentile;

/// Each signature with its rate.
pub fn rates(tally: &Tally) -> Table {
    let rows = tally.groups().into_iter().map(|group| {
        let first = group.first.iteration.map_or("-".to_owned(), |number| number.to_string());
        vec![group.first.signature.clone(), first, group.frequency()]
    });
    Table::new(["signature", "first", "rate (95% interval)"], 3, rows)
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

/// The trend of a merged run.
pub fn nights(run: &Run) -> Table {
    let nights = run.nights();
    let mut seen = HashSet::new();
    let rows = nights.iter().map(|night| {
        let mut row = vec![timestamp(night.started_at()), night.failures().to_string()];
        row.push(night.0.len().to_string());
        row.push(night.signatures().into_iter().filter(|s| seen.insert(*s)).count().to_string());
        row.extend(COLUMNS.map(|phase| time(night.median(phase))));
        row
    });
    let medians = ["up p50", "test p50", "down p50", "settle p50"];
    Table::new(["night", "failures", "runs", "new signatures"].into_iter().chain(medians), 2, rows)
}
