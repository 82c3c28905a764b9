//! `report.html`: one file with no script, so it also works under a CI server's content policy.

mod charts;
mod incident;

use std::collections::BTreeMap;

use askama::Template;

use self::charts::{Gauge, Histogram, StackedChart, VariantRow};
use self::incident::Incident;
use super::findings::{block, title};
use super::summary::{by_iteration, extent, failure_bound, first_caveats, headline, hunt, verdict};
use super::table::Table;
use super::text::{iterations, unfinished_note};
use super::{one_line, tables};
use crate::groups::Group;
use crate::iteration::timestamp;
use crate::model::text::{printable, shortened};
use crate::model::{Finding, FindingType, Verdict};
use crate::run::Run;
use crate::timeline::Timeline;

/// These keep the page quick, however long the run. The other formats leave nothing out.
const GROUPS_SHOWN: usize = 100;
const INCIDENTS_SHOWN: usize = 12;
const ROWS_SHOWN: usize = 500;

/// Keeps a finding to a few lines of the first screen.
const MESSAGE_CHARACTERS: usize = 300;

#[derive(Template)]
#[template(path = "report.html", whitespace = "minimize")]
struct Page {
    scenario: String,
    verdict: String,
    /// The class that colours the verdict.
    tone: &'static str,
    facts: String,
    subject: Vec<String>,
    /// The first bad iteration, and what happened in it.
    first_bad: Option<(u64, String)>,
    remarks: Vec<String>,
    cards: Vec<Card>,
    cards_left_out: usize,
    grid: Vec<VariantRow>,
    variants: Table,
    parts: Table,
    nights: Table,
    stack: Option<StackedChart>,
    histograms: Vec<Histogram>,
    percentiles: Table,
    gauges: Vec<Gauge>,
    incidents: Vec<Incident>,
    iterations: Table,
    /// Labels with their texts.
    footnotes: Vec<(&'static str, String)>,
}

/// One signature on the first screen.
struct Card {
    type_: FindingType,
    tone: &'static str,
    title: String,
    message: String,
    writer: String,
    frequency: String,
    /// The iteration, if it has a section.
    link: Option<u64>,
    whole: String,
}

/// The page. `timeline` gives the history of an iteration, given its findings.
pub fn html(run: &Run, timeline: impl Fn(u64, &[&Finding]) -> Timeline) -> String {
    let tally = &run.tally;
    let (groups, found) = (tally.groups(), by_iteration(&tally.findings));
    let first_bad = tally.findings.iter().find(|f| f.is_anomaly()).and_then(|f| f.iteration);
    let shown = chosen(&groups, &found);
    let incident = |&number: &u64| {
        Incident::new(run, number, &found[&Some(number)], timeline(number, &found[&Some(number)]))
    };
    let started = tally.started_at.map(timestamp).unwrap_or_default();
    let remarks = failure_bound(tally).into_iter().chain([unfinished_note(tally), hunt(tally)]);
    let troubles = tally.troubles.iter().map(|trouble| format!("trouble: {}", printable(trouble)));
    let caveats = first_caveats(tally).into_iter().map(|caveat| format!("caveat: {caveat}"));
    let remarks = remarks.chain(caveats).chain(tally.bundles.left_out_line());
    let bundles = tally.bundles.kept();
    let footnotes =
        [("observed", &tally.observes[..]), ("note", &tally.notes), ("bundle", &bundles)];
    let page = Page {
        scenario: one_line(&tally.scenario),
        verdict: verdict(tally),
        tone: match tally.verdict().or(tally.worst) {
            Some(Verdict::Clean) => "good",
            Some(Verdict::Anomaly) => "bad",
            Some(Verdict::Unknown | Verdict::Interrupted) | None => "doubt",
        },
        facts: format!("{}, from {started}", extent(tally)),
        subject: tally.subject.iter().map(|line| one_line(line)).collect(),
        first_bad: first_bad.map(|n| (n, headline(tally, Some(n), &found[&Some(n)]))),
        remarks: remarks.chain(troubles).filter(|remark| !remark.is_empty()).collect(),
        cards: groups.iter().take(GROUPS_SHOWN).map(|group| Card::new(group, &shown)).collect(),
        cards_left_out: groups.len().saturating_sub(GROUPS_SHOWN),
        grid: VariantRow::all(run, &shown),
        variants: tables::variants(tally),
        parts: tables::parts(run),
        nights: tables::nights(run),
        stack: StackedChart::new(run, &shown),
        histograms: run.series().iter().filter_map(|one| Histogram::new(run, one)).collect(),
        percentiles: tables::percentiles(run),
        gauges: run.gauges.iter().filter_map(|(name, samples)| Gauge::new(name, samples)).collect(),
        incidents: shown.iter().map(incident).collect(),
        iterations: iterations(run).first(ROWS_SHOWN),
        footnotes: (footnotes.into_iter())
            .flat_map(|(label, texts)| {
                texts.iter().take(GROUPS_SHOWN).map(move |text| (label, one_line(text)))
            })
            .collect(),
    };
    page.render().expect("writing to memory cannot fail")
}

/// The iterations that get a section: the first of each signature, then the latest.
fn chosen(groups: &[Group], found: &BTreeMap<Option<u64>, Vec<&Finding>>) -> Vec<u64> {
    let firsts = groups.iter().filter_map(|group| group.first.iteration);
    let mut chosen = Vec::new();
    for number in firsts.chain(found.keys().rev().flatten().copied()) {
        if chosen.len() < INCIDENTS_SHOWN && !chosen.contains(&number) {
            chosen.push(number);
        }
    }
    chosen.sort_unstable();
    chosen
}

impl Card {
    fn new(group: &Group, shown: &[u64]) -> Self {
        let finding = group.first;
        let writer = match (&finding.writer, finding.evidence) {
            (Some(name), Some(evidence)) => format!("{} ({evidence})", one_line(name)),
            (Some(name), None) => one_line(name),
            (None, _) if finding.uid.is_some() => "unknown".to_owned(),
            (None, _) => String::new(),
        };
        let apart = [("variant", group.fault.variant), ("cause", group.fault.cause)]
            .map(|(label, text)| text.map(|text| format!(" · {label}: {}", one_line(text))));
        Self {
            type_: finding.type_,
            tone: if finding.is_anomaly() { "bad" } else { "doubt" },
            title: title(finding),
            message: one_line(&shortened(&finding.message, MESSAGE_CHARACTERS)),
            writer,
            frequency: group.frequency() + &String::from_iter(apart.into_iter().flatten()),
            link: finding.iteration.filter(|number| shown.contains(number)),
            whole: format!("{}\n  signature {}", block(finding), one_line(&finding.signature)),
        }
    }
}
