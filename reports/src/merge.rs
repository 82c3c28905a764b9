//! Several runs of one scenario as one.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::iteration::Iteration;
use crate::model::text::printable;
use crate::model::{Entry, Event};
use crate::run::{Part, Run};
use crate::tally::Tally;

/// Why runs do not belong together.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Their scenarios have different names.
    #[error(
        "{0} and {1} are runs of different scenarios, `{2}` and `{3}`. Report them one at a time"
    )]
    Scenarios(PathBuf, PathBuf, String, String),
    /// One is a copy of another.
    #[error("{0} and {1} are the same run, which would count twice. Name it once")]
    Twice(PathBuf, PathBuf),
}

/// Joins runs in the order of their starts, and renumbers their iterations in one sequence.
pub fn merge(mut runs: Vec<(PathBuf, Run)>) -> Result<Run, Error> {
    runs.sort_by_key(|(_, run)| run.tally.started_at);
    let is_alone = runs.len() == 1;
    let mut merged = Run::default();
    for (dir, run) in runs {
        check(&merged.parts, &dir, &run.tally)?;
        let offset = merged.parts.last().map_or(0, |part| *part.numbers.end());
        let numbers = offset.saturating_add(1)..=offset.saturating_add(run.highest_number());
        let part = Part { dir, tally: run.tally.clone(), offset, numbers };
        if is_alone {
            return Ok(Run { parts: vec![part], ..run });
        }
        let shift = |number: u64| number.saturating_add(offset);
        merged.tally.absorb(&part.tally, &part.dir, shift);
        let shifted = |one: Iteration| Iteration { number: shift(one.number), ..one };
        merged.iterations.extend(run.iterations.into_iter().map(shifted));
        merged.found_at.extend(run.found_at);
        for (name, samples) in run.gauges {
            let shifted = samples.into_iter().map(|(number, value)| (shift(number), value));
            merged.gauges.entry(name).or_default().extend(shifted);
        }
        merged.parts.push(part);
    }
    for text in missing_shards(&merged.parts) {
        merged.tally.advance(&Entry { at: merged.tally.latest, event: Event::Trouble { text } });
    }
    Ok(merged.with_steps())
}

/// Shards that do not make up a whole leave its verdict in doubt.
fn missing_shards(parts: &[Part]) -> Vec<String> {
    let numbers = |part: &Part| {
        let (index, count) = part.tally.shard.as_deref()?.split_once('/')?;
        Some((count.parse::<u32>().ok()?, index.parse::<u32>().ok()?))
    };
    let mut present = BTreeMap::<u32, BTreeMap<u32, usize>>::new();
    for (count, index) in parts.iter().filter_map(numbers) {
        *present.entry(count).or_default().entry(index).or_default() += 1;
    }
    // Over several nights each shard has to be there equally often.
    let first_gap = |(count, runs): (u32, BTreeMap<u32, usize>)| {
        let index = (1..=count).find(|index| runs.get(index) < runs.values().max())?;
        Some(format!("a run of shard {index}/{count} is missing"))
    };
    present.into_iter().filter_map(first_gap).collect()
}

fn check(parts: &[Part], dir: &std::path::Path, tally: &Tally) -> Result<(), Error> {
    for Part { dir: earlier, tally: other, .. } in parts {
        if other.scenario != tally.scenario {
            let [a, b] = [other, tally].map(|tally| printable(&tally.scenario).into_owned());
            return Err(Error::Scenarios(earlier.clone(), dir.to_owned(), a, b));
        }
        if other.run_id == tally.run_id {
            return Err(Error::Twice(earlier.clone(), dir.to_owned()));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{FindingType, IterationOutcome, Phase, Verdict};
    use crate::script::{Script, finding};

    fn merged(scripts: [Script; 2]) -> Result<Run, Error> {
        merge(scripts.iter().map(|script| ("dir".into(), script.run())).collect())
    }

    #[test]
    fn iterations_are_numbered_through_and_the_worst_verdict_stands() {
        let leaky = Script::named("r2", "demo").begin().found(finding(FindingType::Lost, "a"));
        let leaky = leaky.end(IterationOutcome::Anomaly).passing(1).then(Event::Finished);
        let run = merged([Script::new().passing(2).then(Event::Finished), leaky]).unwrap();
        assert_eq!(Vec::from_iter(run.iterations.iter().map(|one| one.number)), [1, 2, 3, 4]);
        assert_eq!(run.tally.findings[0].iteration, Some(3));
        assert_eq!(run.tally.verdict(), Some(Verdict::Anomaly));
        assert_eq!(run.tally.variants.pooled()[&Phase::Up].count(), 3);
        assert_eq!(run.tally.failure_rate().trials, 4);
    }

    #[test]
    fn a_killed_shard_keeps_the_whole_from_being_clean() {
        let finished = || Script::new().passing(1).then(Event::Finished);
        let killed = || Script::named("r2", "demo").passing(1);
        assert_eq!(merged([finished(), killed()]).unwrap().tally.verdict(), None);
        assert_eq!(merged([killed(), finished()]).unwrap().tally.verdict(), None);
    }

    #[test]
    fn strangers_and_copies_are_refused() {
        let other = merged([Script::new(), Script::named("r2", "other")]);
        assert!(matches!(other, Err(Error::Scenarios(..))));
        assert!(matches!(merged([Script::new(), Script::new()]), Err(Error::Twice(..))));
    }
}
