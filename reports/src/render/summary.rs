//! What a run prints at its end, and what heads a bundle.

use std::collections::{BTreeMap, HashMap};

use super::findings::block;
use super::table::{Table, time};
use super::tables;
use super::{labelled, one_line, paragraphs};
use crate::model::text::{count, seconds, variant_mark};
use crate::model::{Action, Finding, FindingType, Reproduction, Verdict};
use crate::tally::Tally;
use crate::timings::Series;

/// The most findings in a summary: a few screens, beyond which nobody reads.
const FINDINGS_SHOWN: usize = 20;

/// The most caveats wherever a report has to be short.
const CAVEATS_SHOWN: usize = 10;

/// The verdict, the caveats, the findings, the troubles and a short table of phase times.
pub fn summary(tally: &Tally) -> String {
    paragraphs([
        verdict_line(tally)
            + &listed("", &tally.subject)
            + &listed("", failure_bound(tally).as_slice())
            + &listed("caveat: ", &first_caveats(tally)),
        grouped_findings(tally, FINDINGS_SHOWN),
        tables::rates(tally).first(FINDINGS_SHOWN).text(),
        tables::variants(tally).text(),
        hunt(tally),
        listed("trouble: ", &tally.troubles),
        listed("", tally.bundles.left_out_line().as_slice()),
        phase_times(tally),
    ])
}

pub(super) fn verdict(tally: &Tally) -> String {
    match (tally.verdict(), tally.worst) {
        (Some(verdict), _) => verdict.to_string(),
        (None, Some(worst)) => format!("{worst} so far"),
        (None, None) => "no verdict".to_owned(),
    }
}

pub(super) fn verdict_line(tally: &Tally) -> String {
    let known = tally.findings.iter().filter(|finding| finding.known).count();
    let warnings = tally.findings.iter().filter(|it| it.is_warning() && !it.known).count();
    let counts = [(known, "known fault"), (warnings, "warning")]
        .into_iter()
        .filter(|(number, _)| *number > 0);
    let warnings: String =
        counts.map(|(number, noun)| format!(", {}", count(number, noun))).collect();
    let scenario = one_line(&tally.scenario);
    let shard = tally
        .shard
        .as_deref()
        .map(|shard| format!(" (only shard {})", one_line(shard)))
        .unwrap_or_default();
    format!("{}: {scenario}{shard}, {}{warnings}\n", verdict(tally), extent(tally))
}

/// `12 iterations in 3m 05s`.
pub(super) fn extent(tally: &Tally) -> String {
    format!(
        "{} in {}",
        count(tally.iterations_done() as usize, "iteration"),
        seconds(tally.seconds())
    )
}

/// The bound on the failure rate that a run with no failure supports.
pub(super) fn failure_bound(tally: &Tally) -> Option<String> {
    let rate = tally.failure_rate();
    let is_clean = matches!(tally.verdict(), Some(Verdict::Clean | Verdict::Interrupted));
    (is_clean && rate.hits == 0 && rate.trials > 0).then(|| {
        format!("failures: {rate} (95%, one-sided), assuming that iterations are independent")
    })
}

/// What a format with no place for them has as comments, each on one line.
pub(super) fn remarks(tally: &Tally) -> impl Iterator<Item = String> {
    let subject = tally.subject.iter().map(|line| one_line(line));
    subject.chain(tally.caveats.sentences()).chain(tally.bundles.left_out_line())
}

/// The caveats, or the first of them and the number of the rest.
pub(super) fn first_caveats(tally: &Tally) -> Vec<String> {
    let mut all = tally.caveats.sentences();
    if all.len() > CAVEATS_SHOWN {
        let more = count(all.drain(CAVEATS_SHOWN - 1..).count(), "more caveat");
        all.push(format!("and {more}; `soakloop report` lists them all"));
    }
    all
}

/// What a hunt has covered, the provocations that it found, and how often they reproduced their failures.
pub(super) fn hunt(tally: &Tally) -> String {
    let reproduction = |it: &Reproduction| {
        let how_often = match it.trials {
            0 => "was not tried again before the hunt ended".to_owned(),
            _ => format!("reproduced it in {}", it.rate()),
        };
        let (file, with) = (one_line(&it.file), count(it.provocations.len(), "provocation"));
        // One file is for the findings above it.
        let faults = if tally.hunt.reproductions.len() > 1 { &it.faults[..] } else { &[] };
        format!(
            "{file}, with {with}, {how_often}\n{}{}",
            listed("  ", &it.provocations),
            listed("  fault: ", faults)
        )
    };
    listed("", tally.hunt.coverage().as_slice())
        + &String::from_iter(tally.hunt.reproductions.iter().map(reproduction))
}

pub(super) fn listed(label: &str, texts: &[String]) -> String {
    texts.iter().map(|text| labelled(label, text)).collect()
}

/// Up to `limit` findings, under a headline for each iteration.
pub(super) fn grouped_findings(tally: &Tally, limit: usize) -> String {
    let all = &tally.findings;
    let mut firsts = HashMap::new();
    let latest = all.last().and_then(|finding| finding.iteration);
    let mut ranked = Vec::new();
    for finding in all {
        let fault = (&finding.signature, &finding.cause);
        let is_repeat = firsts.contains_key(&fault);
        let first = *firsts.entry(fault).or_insert(finding.iteration);
        // A short list leaves the repeats in between to the table of rates.
        if limit == usize::MAX || [first, latest].contains(&finding.iteration) {
            ranked.push((is_repeat, finding));
        }
    }
    // Repeats, warnings and captures must not crowd out a rare finding, or the one that ended the run.
    ranked.sort_by_key(|&(is_repeat, f)| {
        let is_routine = !f.ended_its_phase() && f.held_up.is_none();
        (
            is_repeat,
            !f.is_anomaly(),
            f.type_ != FindingType::Blind,
            f.action < Action::Abort,
            is_routine,
        )
    });
    let chosen: Vec<_> = ranked.into_iter().take(limit).map(|(_, finding)| finding).collect();
    let left_out = all.len() - chosen.len();
    let whole = by_iteration(all);
    let mut parts = Vec::new();
    for (iteration, mut shown) in by_iteration(chosen) {
        shown.sort_by_key(|finding| finding.rank());
        parts.push(headline(tally, iteration, whole.get(&iteration).unwrap_or(&shown)));
        parts.extend(shown.into_iter().map(block));
    }
    if left_out > 0 {
        let more = count(left_out, "more finding");
        parts.push(format!("and {more}; `soakloop report` lists them all\n"));
    }
    paragraphs(parts)
}

pub(super) fn by_iteration<'a>(
    findings: impl IntoIterator<Item = &'a Finding>,
) -> BTreeMap<Option<u64>, Vec<&'a Finding>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for finding in findings {
        groups.entry(finding.iteration).or_default().push(finding);
    }
    groups
}

pub(super) fn headline(tally: &Tally, iteration: Option<u64>, findings: &[&Finding]) -> String {
    let what = what_happened(findings);
    let Some(number) = iteration else {
        return format!("outside the loop: {what}\n");
    };
    let before = match tally.clean_before.get(&number) {
        None | Some(0) => String::new(),
        Some(1) => " (clean in the one before)".to_owned(),
        Some(clean) => format!(" (clean in the {clean} before)"),
    };
    let variant = one_line(&variant_mark(findings.first().and_then(|it| it.variant.as_deref())));
    format!("iteration {number}{variant}: {what}{before}\n")
}

fn what_happened(findings: &[&Finding]) -> String {
    let mut parts = Vec::new();
    let [mut left, mut changed, mut lost, mut differing, mut unread, mut other] = [0; 6];
    for finding in findings {
        let phase = finding.phase;
        match finding.type_ {
            FindingType::Failed if finding.name.is_some() => {
                parts.push(format!("a service died in {phase}"));
            }
            FindingType::Failed => parts.push(format!("{phase} failed")),
            FindingType::Timeout => parts.push(format!("{phase} timed out")),
            FindingType::Slow => parts.push(format!("{phase} was slow")),
            FindingType::Drift => parts.push(format!("{phase} keeps getting slower")),
            FindingType::Growth => parts.push("a gauge keeps growing".to_owned()),
            FindingType::Leftover
            | FindingType::Stuck
            | FindingType::Changed
            | FindingType::Lost
                if finding.by_neighbour =>
            {
                other += 1
            }
            FindingType::Leftover | FindingType::Stuck => left += 1,
            FindingType::Changed => changed += 1,
            FindingType::Lost => lost += 1,
            FindingType::Differs => differing += 1,
            FindingType::Blind => unread += 1,
            FindingType::Log
            | FindingType::Owner
            | FindingType::Race
            | FindingType::Churn
            | FindingType::Harm => other += 1,
        }
    }
    parts.dedup();
    let counted = [
        (left, format!("uninstall left {} behind", count(left, "thing"))),
        (changed, format!("{} stayed changed", count(changed, "field"))),
        (lost, format!("{} went missing", count(lost, "thing"))),
        (differing, format!("{} from the reference iterations", count(differing, "difference"))),
        (unread, format!("{} could not be read", count(unread, "thing"))),
        (other, count(other, if other == findings.len() { "finding" } else { "other finding" })),
    ];
    parts.extend(counted.into_iter().filter(|(number, _)| *number > 0).map(|(_, words)| words));
    parts.join(", ")
}

fn phase_times(tally: &Tally) -> String {
    // Variants have a table of their own.
    let rows = tally.variants.series().filter(|it| it.key.variant.is_none()).map(
        |Series { key, timings }| {
            let times = [timings.min(), timings.median(), timings.max()].map(time);
            [key.to_string(), timings.count().to_string()].into_iter().chain(times).collect()
        },
    );
    Table::new(["phase", "passed", "min", "median", "max"], 1, rows).text()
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

signature     first  rate (95% interval)
changed:old   4      1 in 4: 25% (0.63% to 81%)
leftover:new  4      1 in 4: 25% (0.63% to 81%)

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
    fn only_a_run_that_ended_with_no_failure_says_what_it_rules_out() {
        let said = |script: Script| summary(&script.tally()).contains("0 in 60: below 4.9%");
        assert!(said(Script::new().passing(60).then(Event::Finished)));
        assert!(!said(Script::new().passing(60)));
        let blind = Script::new().passing(60).begin().end(IterationOutcome::Unknown);
        assert!(!said(blind.then(Event::Finished)));
    }

    #[test]
    fn a_long_list_is_capped_and_keeps_the_finding_that_ended_the_run() {
        let warning = Finding { action: Action::Warn, ..finding(FindingType::Race, "brief") };
        let script = (0..30).fold(Script::new(), |script, _| {
            script.begin().found(warning.clone()).end(IterationOutcome::Ok)
        });
        let text = summary(&script.begin().found(finding(FindingType::Lost, "precious")).tally());
        assert!(text.starts_with("anomaly so far: ") && text.contains("30 warnings"), "{text}");
        assert!(text.contains("demo/precious") && text.contains("and 29 more findings"), "{text}");
    }
}
