//! The full report for a terminal.

use super::summary::{failure_bound, grouped_findings, hunt, listed, verdict_line};
use super::table::{Table, time};
use super::{COLUMNS, paragraphs, tables};
use crate::iteration::{Iteration, PhaseTime, timestamp};
use crate::model::text::{seconds, variant_mark};
use crate::model::{Outcome, Phase, State};
use crate::run::Run;
use crate::tally::Tally;

/// The verdict, the per-iteration table, the percentiles, every finding and the notes.
pub fn text(run: &Run) -> String {
    let tally = &run.tally;
    paragraphs([
        verdict_line(tally)
            + &listed("", &tally.subject)
            + &listed("", failure_bound(tally).as_slice())
            + &unfinished_note(tally)
            + &listed("caveat: ", &tally.caveats.sentences())
            + &listed("observed: ", &tally.observes),
        tables::parts(run).text(),
        tables::nights(run).text(),
        tables::variants(tally).text(),
        iterations(run).text(),
        tables::percentiles(run).text(),
        tables::gauges(run).text(),
        tables::rates(tally).text(),
        grouped_findings(tally, usize::MAX),
        hunt(tally),
        listed("trouble: ", &tally.troubles)
            + &listed("note: ", &tally.notes)
            + &listed("bundle: ", &tally.bundles.kept())
            + &listed("", tally.bundles.left_out_line().as_slice()),
    ])
}

/// Says so if the run is not over.
pub(super) fn unfinished_note(tally: &Tally) -> String {
    match tally.state() {
        State::Finished => String::new(),
        State::Frozen => "the run is frozen\n".to_owned(),
        State::Running => {
            let place = tally.open.values().next_back().map(|open| match open.phases.running {
                Some((phase, _)) => format!(", in {phase} of iteration {}", open.number),
                None => format!(", in iteration {}", open.number),
            });
            format!("the run is still going or was killed{}\n", place.unwrap_or_default())
        }
    }
}

pub(super) fn iterations(run: &Run) -> Table {
    let mut phases = COLUMNS.to_vec();
    let has_run = |phase: &Phase| run.iterations.iter().any(|it| it.phase(*phase).is_some());
    phases.extend([Phase::Rollback, Phase::Reset].into_iter().filter(has_run));
    phases.sort();
    let names = phases.iter().map(|phase| phase.name());
    let header = ["iteration", "started", "outcome"].into_iter().chain(names).chain(["total"]);
    Table::new(header, 3, run.iterations.iter().map(|iteration| iteration_row(iteration, &phases)))
}

fn iteration_row(iteration: &Iteration, phases: &[Phase]) -> Vec<String> {
    let mut row = vec![
        iteration.number.to_string() + &variant_mark(iteration.variant.as_deref()),
        timestamp(iteration.started_at),
        iteration.outcome.to_string()
            + if iteration.provocations.is_empty() { "" } else { ", provoked" },
    ];
    row.extend(phases.iter().map(|&phase| match iteration.phase(phase) {
        Some(PhaseTime { outcome, seconds: took, .. }) if *outcome != Outcome::Ok => {
            format!("({outcome}) {}", seconds(*took))
        }
        ran => time(ran.map(|ran| ran.seconds)),
    }));
    row.push(seconds(iteration.seconds));
    row
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::IterationOutcome;
    use crate::script::Script;

    #[test]
    fn a_killed_run_reports_what_it_finished() {
        let script = Script::new()
            .passing(2)
            .begin()
            .phase(Phase::Up, 9.0, Outcome::Failed)
            .end(IterationOutcome::Anomaly)
            .note("a rule matched nothing")
            .begin()
            .start(Phase::Up);
        let expected = "\
anomaly so far: demo, 3 iterations in 29.0 s
the run is still going or was killed, in up of iteration 4

iteration  started               outcome              up   test   down  settle  total
1          1970-01-01T00:00:01Z  ok                1.0 s  2.0 s  3.0 s  500 ms  6.5 s
2          1970-01-01T00:00:12Z  ok                1.0 s  2.0 s  3.0 s  500 ms  6.5 s
3          1970-01-01T00:00:23Z  anomaly  (failed) 9.0 s      -      -       -  6.5 s

phase         passed     min     p50     max    mean
up                 2   1.0 s   1.0 s   1.0 s   1.0 s
test               2   2.0 s   2.0 s   2.0 s   2.0 s
test / ready       2   2.0 s   2.0 s   2.0 s   2.0 s
down               2   3.0 s   3.0 s   3.0 s   3.0 s
settle             2  500 ms  500 ms  500 ms  500 ms

note: a rule matched nothing
";
        assert_eq!(text(&script.run()), expected);
    }
}
