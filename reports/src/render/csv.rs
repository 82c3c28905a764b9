//! The per-iteration table as CSV.
//!
//! Cells hold numbers, times and soakloop's own words. No text from a scenario or a cluster gets
//! in, so nothing needs quoting and a spreadsheet finds no formula.

use super::COLUMNS;
use crate::iteration::{Iteration, timestamp};
use crate::model::Phase;
use crate::run::Run;
use crate::timings::Percentile;

/// The first line of `iterations.csv`.
pub(crate) const HEADER: &str = "iteration,started_at,outcome,up_s,test_s,down_s,settle_s,total_s,reset_s,findings,provocations";

/// The columns of `iterations.csv`, then each phase's percentiles, then the bundles left out.
///
/// The percentiles repeat on every row, which keeps the output one table that any tool can load.
pub fn csv(run: &Run) -> String {
    let (mut names, mut values) = (String::new(), String::new());
    for phase in COLUMNS {
        let timings = run.tally.timings.get(&phase);
        for percentile in Percentile::ALL {
            names += &format!(",{phase}_{}_s", percentile.name);
            values += &format!(",{}", cell(timings.and_then(|t| t.percentile(percentile))));
        }
    }
    let left_out = run.tally.bundles.left_out_by_iteration();
    let rows = run.iterations.iter().map(|iteration| {
        format!("{}{values},{}\n", row(iteration), left_out.get(&iteration.number).unwrap_or(&0))
    });
    std::iter::once(format!("{HEADER}{names},bundles_left_out\n")).chain(rows).collect()
}

/// One line of `iterations.csv`, without its line feed.
pub(crate) fn row(iteration: &Iteration) -> String {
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
        let run = Script::new().passing(2).begin().found(leak).end(IterationOutcome::Anomaly).run();
        let text = csv(&run);
        let lines: Vec<_> = text.lines().collect();
        let percentiles = "1.000,,,,2.000,,,,3.000,,,,0.500,,,,0";
        assert!(lines[0].starts_with(&format!("{HEADER},up_p50_s,up_p90_s,")));
        let first = "1,1970-01-01T00:00:01Z,ok,1.000,2.000,3.000,0.500,6.500,,,0";
        assert_eq!(lines[1], format!("{first},{percentiles}"));
        let last = "3,1970-01-01T00:00:23Z,anomaly,,,,,6.500,,leftover,0";
        assert_eq!(lines[3], format!("{last},{percentiles}"));
        assert_eq!(lines[0].split(',').count(), lines[3].split(',').count());
    }
}
