//! The section of an iteration with findings: phases, findings and objects on one time axis.

use chrono::{DateTime, Utc};

use crate::iteration::seconds_between;
use crate::model::text::one_line;
use crate::model::text::{printable, seconds};
use crate::model::{Finding, Phase};
use crate::render::findings::{block, title};
use crate::render::summary::headline;
use crate::run::Run;
use crate::timeline::{Lifetime, Timeline};

const FINDINGS_SHOWN: usize = 30;

pub struct Incident {
    pub number: u64,
    pub headline: String,
    pub length: String,
    pub phases: Vec<Span>,
    pub rows: Vec<Row>,
    pub gaps: Vec<String>,
}

/// A phase on the axis, in percent.
pub struct Span {
    pub phase: Phase,
    pub label: String,
    pub left: f64,
    pub width: f64,
}

/// A finding or an object. A click opens its entries.
pub struct Row {
    pub name: String,
    pub tone: &'static str,
    /// An object's life: its left edge and its width.
    pub bar: Option<(f64, f64)>,
    pub entries: Vec<Entry>,
}

pub struct Entry {
    pub left: f64,
    pub words: String,
    /// Each line with its class.
    pub lines: Vec<(&'static str, String)>,
}

struct Axis {
    start: DateTime<Utc>,
    length: f64,
}

impl Axis {
    fn place(&self, at: DateTime<Utc>) -> f64 {
        (100.0 * seconds_between(self.start, at) / self.length).min(100.0)
    }

    fn entry(&self, at: DateTime<Utc>, words: &str, lines: Vec<(&'static str, String)>) -> Entry {
        let words = format!("+{:.3} s  {}", seconds_between(self.start, at), one_line(words));
        Entry { left: self.place(at), words, lines }
    }

    fn finding(&self, finding: &Finding, at: DateTime<Utc>) -> Row {
        let lines =
            block(finding).lines().skip(1).map(|line| ("", line.trim_start().into())).collect();
        Row {
            name: format!("{} {}", finding.type_, title(finding)),
            tone: if finding.is_anomaly() { "bad" } else { "doubt" },
            bar: None,
            entries: vec![self.entry(at, &format!("raised in {}", finding.phase), lines)],
        }
    }

    fn life(&self, life: &Lifetime) -> Row {
        let line = |line: &String| {
            let class = match line.chars().next() {
                Some('+') => "plus",
                Some('-') => "minus",
                _ => "",
            };
            (class, printable(line).into_owned())
        };
        let entries = (life.changes.iter()).map(|change| {
            self.entry(change.at, &change.words, change.diff.iter().map(line).collect())
        });
        let left = life.created.map_or(0.0, |at| self.place(at));
        let right = life.gone.map_or(100.0, |at| self.place(at));
        Row {
            name: one_line(&life.name),
            tone: if life.has_finding { "bad" } else { "" },
            bar: Some((left, (right - left).max(0.0))),
            entries: entries.collect(),
        }
    }
}

impl Incident {
    pub fn new(run: &Run, number: u64, findings: &[&Finding], timeline: Timeline) -> Self {
        let tally = &run.tally;
        let open = || Some(tally.open.get(&number)?.interrupted(tally.latest));
        let iteration =
            run.iterations.iter().find(|one| one.number == number).cloned().or_else(open);
        let raised = tally.findings.iter().zip(&run.found_at);
        let raised: Vec<_> =
            raised.filter(|(finding, _)| finding.iteration == Some(number)).collect();
        let first_raised = raised.first().map(|(_, at)| **at).unwrap_or_default();
        let axis = match &iteration {
            Some(one) => Axis { start: one.started_at, length: one.seconds.max(1e-6) },
            None => Axis { start: first_raised, length: 1.0 },
        };
        let phases = iteration.iter().flat_map(|one| &one.phases).map(|time| Span {
            phase: time.name,
            label: format!("{} {} ({})", time.name, seconds(time.seconds), time.outcome),
            left: axis.place(time.started_at),
            width: (100.0 * time.seconds / axis.length).min(100.0),
        });
        let mut gaps: Vec<String> = timeline.gaps.iter().map(|gap| one_line(gap)).collect();
        let provocations = iteration.iter().flat_map(|one| &one.provocations);
        gaps.extend(provocations.map(|one| format!("provoked by {}", one_line(one))));
        let more = raised.len().saturating_sub(FINDINGS_SHOWN);
        gaps.extend((more > 0).then(|| format!("{more} more findings are in result.json")));
        let rows =
            raised.iter().take(FINDINGS_SHOWN).map(|(finding, at)| axis.finding(finding, **at));
        Self {
            number,
            headline: headline(tally, Some(number), findings),
            length: seconds(axis.length),
            phases: phases.collect(),
            rows: rows.chain(timeline.lives.iter().map(|life| axis.life(life))).collect(),
            gaps,
        }
    }
}
