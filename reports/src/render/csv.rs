//! The per-iteration table as CSV.
//!
//! Cells hold numbers, times, soakloop's own words, and variants' names with only plain characters.
//! So nothing needs quoting, and a spreadsheet finds no formula.

use std::collections::HashMap;

use super::COLUMNS;
use crate::iteration::{Iteration, timestamp};
use crate::model::Phase;
use crate::run::Run;
use crate::timings::Percentile;

const COLUMN_NAMES: &str = "iteration,started_at,outcome,up_s,test_s,down_s,settle_s,total_s,reset_s,findings,provocations";

/// Only a run that begins with a variant has these. Any other keeps the positions that scripts count on.
const VARIANT_COLUMNS: &str = ",variant,rollback_s";

/// The columns of `iterations.csv`, then each phase's percentiles, then the bundles left out.
///
/// The percentiles repeat on every row of a variant, which keeps the output one table that any tool can load.
pub fn csv(run: &Run) -> String {
    let columns = || COLUMNS.into_iter().flat_map(|phase| Percentile::ALL.map(|it| (phase, it)));
    let names = String::from_iter(columns().map(|(phase, it)| format!(",{phase}_{}_s", it.name)));
    let percentiles = |variant| -> String {
        let times = |phase| run.tally.variants.get(variant)?.timings.get(&(false, phase));
        let value = |(phase, it)| cell(times(phase).and_then(|times| times.percentile(it)));
        columns().map(|column| format!(",{}", value(column))).collect()
    };
    let (left_out, mut known) = (run.tally.bundles.left_out_by_iteration(), HashMap::new());
    let has_variants = run.iterations.first().is_some_and(|first| first.variant.is_some());
    let rows = run.iterations.iter().map(|iteration| {
        let variant = iteration.variant.as_deref();
        let values = known.entry(variant).or_insert_with(|| percentiles(variant));
        let left_out = left_out.get(&iteration.number).unwrap_or(&0);
        format!("{}{values},{left_out}\n", row(iteration, has_variants))
    });
    format!("{}{names},bundles_left_out\n", header(has_variants)) + &String::from_iter(rows)
}

/// The first line of `iterations.csv`, without its line feed.
pub(crate) fn header(has_variants: bool) -> String {
    COLUMN_NAMES.to_owned() + if has_variants { VARIANT_COLUMNS } else { "" }
}

/// One more line of it.
pub(crate) fn row(iteration: &Iteration, has_variants: bool) -> String {
    cells(iteration) + &if has_variants { variant_cells(iteration) } else { String::new() }
}

fn variant_cells(iteration: &Iteration) -> String {
    let name = iteration.variant.as_deref().unwrap_or_default().chars().enumerate();
    let is_plain = |at, c: char| c.is_alphanumeric() || (at > 0 && "-_./".contains(c));
    let name = String::from_iter(name.map(|(at, c)| if is_plain(at, c) { c } else { '_' }));
    format!(",{name},{}", cell(iteration.phase(Phase::Rollback).map(|time| time.seconds)))
}

fn cells(iteration: &Iteration) -> String {
    let time = |phase| cell(iteration.phase(phase).map(|time| time.seconds));
    let found: Vec<_> = iteration.found.iter().map(|type_| type_.name()).collect();
    format!(
        "{},{},{},{},{},{},{},{}",
        iteration.number,
        timestamp(iteration.started_at),
        iteration.outcome,
        COLUMNS.map(time).join(","),
        cell(Some(iteration.seconds)),
        time(Phase::Reset),
        found.join(" "),
        iteration.provocations.len(),
    )
}

fn cell(seconds: Option<f64>) -> String {
    seconds.map(|seconds| format!("{:.3}", seconds.max(0.0))).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{FindingType, IterationOutcome};
    use crate::script::{Script, finding};

    #[test]
    fn rows_carry_times_and_percentiles_but_no_outside_text() {
        let leak = finding(FindingType::Leftover, "\",=1+1");
        let run = Script::new()
            .with_variant("=a,b-c")
            .passing(2)
            .begin()
            .found(leak)
            .end(IterationOutcome::Anomaly)
            .run();
        let text = csv(&run);
        let lines: Vec<_> = text.lines().collect();
        let percentiles = "1.000,,,,2.000,,,,3.000,,,,0.500,,,,0";
        assert!(
            lines[0].starts_with(&format!("{COLUMN_NAMES}{VARIANT_COLUMNS},up_p50_s,up_p90_s,"))
        );
        let first = "1,1970-01-01T00:00:01Z,ok,1.000,2.000,3.000,0.500,6.500,,,0,_a_b-c,";
        assert_eq!(lines[1], format!("{first},{percentiles}"));
        let last = "3,1970-01-01T00:00:23Z,anomaly,,,,,6.500,,leftover,0,_a_b-c,";
        assert_eq!(lines[3], format!("{last},{percentiles}"));
        assert_eq!(lines[0].split(',').count(), lines[3].split(',').count());
    }
}
