//! The section of an iteration with findings: phases, findings and objects on one time axis.

use chrono::{DateTime, Utc};

use crate::iteration::{Iteration, PhaseTime, seconds_between};
use crate::model::text::one_line;
use crate::model::text::{printable, seconds};
use crate::model::{Finding, Moment, Phase};
use crate::render::findings::{block, title};
use crate::render::summary::headline;
use crate::run::Run;
use crate::timeline::{Lifetime, Timeline};

const FINDINGS_SHOWN: usize = 30;

/// The most of the axis that `settle` gets. It may wait for minutes in which nothing happens.
const SETTLE_SHARE: f64 = 0.3;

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
    /// The seconds at which `settle` begins and ends.
    settle: (f64, f64),
}

impl Axis {
    fn of(iteration: &Iteration) -> Self {
        let (start, length) = (iteration.started_at, iteration.seconds.max(1e-6));
        let settle = iteration.phase(Phase::Settle);
        let began = settle.map_or(length, |it| seconds_between(start, it.started_at).min(length));
        let reset = iteration.phase(Phase::Reset).map(|it| seconds_between(start, it.started_at));
        Self { start, length, settle: (began, reset.unwrap_or(length).clamp(began, length)) }
    }

    /// By how much `settle` is shrunk: 1 if it is to scale.
    fn settle_scale(&self) -> f64 {
        let settle = self.settle.1 - self.settle.0;
        let room = (self.length - settle) * SETTLE_SHARE / (1.0 - SETTLE_SHARE);
        if settle > room && room > 0.0 { room / settle } else { 1.0 }
    }

    fn place(&self, at: DateTime<Utc>) -> f64 {
        self.place_second(seconds_between(self.start, at))
    }

    fn place_second(&self, second: f64) -> f64 {
        let (began, ended) = self.settle;
        let drawn = |at: f64| at - (at.clamp(began, ended) - began) * (1.0 - self.settle_scale());
        (100.0 * drawn(second) / drawn(self.length)).min(100.0)
    }

    fn span(&self, time: &PhaseTime) -> Span {
        let began = seconds_between(self.start, time.started_at);
        let left = self.place_second(began);
        Span {
            phase: time.name,
            label: format!("{} {} ({})", time.name, seconds(time.seconds), time.outcome),
            left,
            width: self.place_second(began + time.seconds) - left,
        }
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

    /// The provocations among the requests around them.
    fn story(&self, moments: &[Moment]) -> Option<Row> {
        let entry = |it: &Moment| Some(self.entry(it.at?, &it.text, Vec::new()));
        let mut entries = Vec::from_iter(moments.iter().filter_map(entry));
        let ending = moments.iter().filter(|it| it.at.is_none());
        entries.last_mut()?.lines.extend(ending.map(|it| ("minus", one_line(&it.text))));
        Some(Row { name: "provocation and requests".into(), tone: "doubt", bar: None, entries })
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
        let mut raised: Vec<_> =
            raised.filter(|(finding, _)| finding.iteration == Some(number)).collect();
        let first_raised = raised.first().map(|(_, at)| **at).unwrap_or_default();
        raised.sort_by_key(|(finding, _)| finding.rank());
        let axis = match &iteration {
            Some(one) => Axis::of(one),
            None => Axis { start: first_raised, length: 1.0, settle: (1.0, 1.0) },
        };
        let phases = iteration.iter().flat_map(|one| &one.phases).map(|time| axis.span(time));
        let mut gaps: Vec<String> = timeline.gaps.iter().map(|gap| one_line(gap)).collect();
        gaps.extend(
            (axis.settle_scale() < 1.0).then(|| "settle is drawn shorter than it was".into()),
        );
        let provocations = iteration.iter().flat_map(|one| &one.provocations);
        gaps.extend(provocations.map(|one| format!("provoked by {}", one_line(one))));
        let more = raised.len().saturating_sub(FINDINGS_SHOWN);
        gaps.extend((more > 0).then(|| format!("{more} more findings are in result.json")));
        let rows =
            raised.iter().take(FINDINGS_SHOWN).map(|(finding, at)| axis.finding(finding, **at));
        let story = findings.iter().find_map(|finding| axis.story(&finding.story));
        Self {
            number,
            headline: headline(tally, Some(number), findings),
            length: seconds(axis.length),
            phases: phases.collect(),
            rows: rows
                .chain(story)
                .chain(timeline.lives.iter().map(|life| axis.life(life)))
                .collect(),
            gaps,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_settle_is_drawn_shorter() {
        let end_of_down = |length| {
            Axis { start: DateTime::UNIX_EPOCH, length, settle: (7.0, length) }
                .place_second(7.0)
                .round()
        };
        assert_eq!([127.0, 8.0, 7.0].map(end_of_down), [70.0, 88.0, 100.0]);
    }
}
