//! What a run prints at its end, and what heads a bundle.

use std::collections::BTreeMap;

use super::findings::block;
use super::table::{table, time};
use super::{labelled, one_line, paragraphs};
use crate::model::text::{count, seconds};
use crate::model::{Action, Finding, FindingType};
use crate::tally::Tally;

/// The most findings in a summary: a few screens, beyond which nobody reads.
const FINDINGS_SHOWN: usize = 20;

/// The verdict, the findings, the troubles and a short table of phase times.
pub fn summary(tally: &Tally) -> String {
    paragraphs([
        verdict_line(tally),
        grouped_findings(tally, FINDINGS_SHOWN),
        listed("trouble: ", tally.troubles()),
        phase_times(tally),
    ])
}

pub(super) fn verdict_line(tally: &Tally) -> String {
    let verdict = match (tally.verdict(), tally.worst()) {
        (Some(verdict), _) => verdict.to_string(),
        (None, Some(worst)) => format!("{worst} so far"),
        (None, None) => "no verdict".to_owned(),
    };
    let iterations = count(tally.iterations_done() as usize, "iteration");
    let warns = |f: &&Finding| f.action == Action::Warn && f.type_ != FindingType::Blind;
    let warnings = match tally.findings().iter().filter(warns).count() {
        0 => String::new(),
        warnings => format!(", {}", count(warnings, "warning")),
    };
    let (scenario, took) = (one_line(tally.scenario()), seconds(tally.seconds()));
    format!("{verdict}: {scenario}, {iterations} in {took}{warnings}\n")
}

pub(super) fn listed(label: &str, texts: &[String]) -> String {
    texts.iter().map(|text| labelled(label, text)).collect()
}

/// Up to `limit` findings, under a headline for each iteration.
pub(super) fn grouped_findings(tally: &Tally, limit: usize) -> String {
    let all = tally.findings();
    let mut chosen: Vec<_> = all.iter().collect();
    // A long run's warnings and captures must not crowd out the finding that ended it.
    chosen.sort_by_key(|f| {
        (!f.is_anomaly(), f.type_ != FindingType::Blind, f.action < Action::Abort)
    });
    chosen.truncate(limit);
    let whole = by_iteration(all);
    let mut parts = Vec::new();
    for (iteration, mut shown) in by_iteration(chosen) {
        shown.sort_by_key(|finding| finding.type_);
        parts.push(headline(tally, iteration, whole.get(&iteration).unwrap_or(&shown)));
        parts.extend(shown.into_iter().map(block));
    }
    if all.len() > limit {
        let more = count(all.len() - limit, "more finding");
        parts.push(format!("and {more}; `soakloop report` lists them all\n"));
    }
    paragraphs(parts)
}

fn by_iteration<'a>(
    findings: impl IntoIterator<Item = &'a Finding>,
) -> BTreeMap<Option<u64>, Vec<&'a Finding>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for finding in findings {
        groups.entry(finding.iteration).or_default().push(finding);
    }
    groups
}

fn headline(tally: &Tally, iteration: Option<u64>, findings: &[&Finding]) -> String {
    let what = what_happened(findings);
    let Some(number) = iteration else {
        return format!("outside the loop: {what}\n");
    };
    let before = match tally.clean_before.get(&number) {
        None | Some(0) => String::new(),
        Some(1) => " (clean in the one before)".to_owned(),
        Some(clean) => format!(" (clean in the {clean} before)"),
    };
    format!("iteration {number}: {what}{before}\n")
}

fn what_happened(findings: &[&Finding]) -> String {
    let mut parts = Vec::new();
    let (mut left, mut changed, mut lost, mut unread, mut other) = (0, 0, 0, 0, 0);
    for finding in findings {
        let phase = finding.phase;
        match finding.type_ {
            FindingType::Failed if finding.name.is_some() => {
                parts.push(format!("a service died in {phase}"));
            }
            FindingType::Failed => parts.push(format!("{phase} failed")),
            FindingType::Timeout => parts.push(format!("{phase} timed out")),
            FindingType::Slow => parts.push(format!("{phase} was slow")),
            FindingType::Leftover | FindingType::Stuck => left += 1,
            FindingType::Changed => changed += 1,
            FindingType::Lost => lost += 1,
            FindingType::Blind => unread += 1,
            _ => other += 1,
        }
    }
    parts.dedup();
    let counted = [
        (left, format!("uninstall left {} behind", count(left, "thing"))),
        (changed, format!("{} stayed changed", count(changed, "field"))),
        (lost, format!("{} went missing", count(lost, "thing"))),
        (unread, format!("{} could not be read", count(unread, "thing"))),
        (other, count(other, if other == findings.len() { "finding" } else { "other finding" })),
    ];
    parts.extend(counted.into_iter().filter(|(number, _)| *number > 0).map(|(_, words)| words));
    parts.join(", ")
}

fn phase_times(tally: &Tally) -> String {
    if tally.timings.is_empty() {
        return String::new();
    }
    let mut rows = vec![["phase", "passed", "min", "median", "max"].map(String::from).into()];
    for (phase, timings) in &tally.timings {
        let mut row = vec![phase.to_string(), timings.count().to_string()];
        row.extend([timings.min(), timings.median(), timings.max()].map(time));
        rows.push(row);
    }
    table(&rows, 1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Event, IterationOutcome};
    use crate::script::{Script, finding, frozen};

    #[test]
    fn a_leak_is_told_with_the_clean_iterations_before_it() {
        let script = Script::new()
            .passing(3)
            .begin()
            .found(finding(FindingType::Changed, "old"))
            .found(finding(FindingType::Leftover, "new"))
            .end(IterationOutcome::Anomaly)
            .then(Event::Trouble { text: "the disk is full".into() })
            .then(frozen());
        let expected = "\
anomaly: demo, 4 iterations in 39.0 s

iteration 4: uninstall left 1 thing behind, 1 field stayed changed (clean in the 3 before)

  leftover  ConfigMap demo/new
            is still there

  changed   ConfigMap demo/old
            is still there

trouble: the disk is full

phase   passed     min  median     max
up           3   1.0 s   1.0 s   1.0 s
test         3   2.0 s   2.0 s   2.0 s
down         3   3.0 s   3.0 s   3.0 s
settle       3  500 ms  500 ms  500 ms
";
        assert_eq!(summary(&script.tally()), expected);
    }

    #[test]
    fn a_long_list_is_capped_and_keeps_the_finding_that_ended_the_run() {
        let warning = Finding { action: Action::Warn, ..finding(FindingType::Race, "brief") };
        let script = (0..30).fold(Script::new(), |script, _| {
            script.begin().found(warning.clone()).end(IterationOutcome::Ok)
        });
        let text = summary(&script.begin().found(finding(FindingType::Lost, "precious")).tally());
        assert!(text.starts_with("anomaly so far: ") && text.contains("30 warnings"), "{text}");
        assert!(text.contains("demo/precious") && text.contains("and 11 more findings"), "{text}");
    }
}
