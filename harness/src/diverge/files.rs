//! Chooses the iterations of a run to compare, and reads their histories.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, bail};
use soakloop_reports::model::Finding;
use soakloop_reports::tally::Tally;

use super::trace::{Trace, TraceBuilder};
use super::{Divergence, compare};
use crate::record::playback;

/// As many as the recorder keeps of iterations without findings.
const MOST_PASSING: usize = 5;

/// The last anomalous iteration whose history is kept, or else the last with findings.
pub fn failing_iteration(run: &Path, tally: &Tally) -> Option<u64> {
    let kept = playback::kept(run);
    let found = tally.findings.iter().filter_map(|one| Some((one.is_anomaly(), one.raised_in()?)));
    found.filter(|(_, number)| kept.contains_key(number)).max().map(|(_, number)| number)
}

/// Compares an iteration, which need not have ended, with the passing ones of its own run or of another.
pub fn examine(
    run: &Path,
    iteration: u64,
    tally: &Tally,
    against: Option<(&Path, &Tally)>,
) -> anyhow::Result<Divergence> {
    let kept = playback::kept(run);
    let Some(path) = kept.get(&iteration) else {
        let numbers: Vec<String> = kept.keys().map(u64::to_string).collect();
        let choice = match numbers.join(", ") {
            none if none.is_empty() => "this run has recorded no cluster".to_owned(),
            numbers => format!("give --iteration one of {numbers}"),
        };
        bail!("no history of iteration {iteration} is kept; {choice}");
    };
    let findings: Vec<&Finding> =
        tally.findings.iter().filter(|one| one.raised_in() == Some(iteration)).collect();
    let (other, tally) = against.unwrap_or((run, tally));
    let kept = playback::kept(other);
    let mut passed: BTreeSet<u64> = kept.keys().copied().filter(|n| tally.has_passed(*n)).collect();
    passed.retain(|number| other != run || *number != iteration);
    if let Some(variant) = findings.first().and_then(|it| it.variant.as_deref()) {
        let alike = tally.latest_passed(Some(variant));
        passed.retain(|number| alike.contains(number));
    }
    let warned: BTreeSet<u64> = tally.findings.iter().filter_map(|one| one.iteration).collect();
    // Iterations with warnings are left out, unless an anomaly has no others to be compared with.
    if !passed.is_subset(&warned) || !findings.iter().any(|one| one.is_anomaly()) {
        passed = &passed - &warned;
    }
    if passed.is_empty() {
        return Ok(Divergence { iteration, ..Divergence::default() });
    }
    let masks = passed.len() == 1;
    let latest = passed.iter().skip(passed.len().saturating_sub(MOST_PASSING));
    let passing: Vec<_> = latest.map(|n| read(*n, &kept[n], masks)).collect::<Result<_, _>>()?;
    Ok(compare(&read(iteration, path, masks)?, &passing, &findings))
}

/// The likeliest cause in one line, if there is anything to compare with and a difference.
pub fn top_line(run: &Path, iteration: u64, tally: &Tally) -> Option<String> {
    let divergence = examine(run, iteration, tally, None).ok()?;
    let line = divergence.likely.first()?;
    Some(format!("first difference from {}: {line}", divergence.compared_with()))
}

fn read(number: u64, path: &Path, masks: bool) -> anyhow::Result<Trace> {
    let mut builder = TraceBuilder::new(number, masks);
    playback::open(path)
        .and_then(|mut records| records.try_for_each(|record| record.map(|one| builder.play(&one))))
        .with_context(|| format!("cannot read {}", path.display()))?;
    Ok(builder.finish())
}
