//! Where a failing iteration departs from the passing ones. Only `files` does I/O.

mod alignment;
mod describe;
mod files;
mod order;
mod rank;
mod subjects;
#[cfg(test)]
mod tests;
mod trace;

use std::collections::{BTreeSet, HashSet};

use soakloop_reports::model::Finding;
use soakloop_reports::model::text::{count, one_line};

use self::alignment::{Alignment, Entry};
pub use self::files::{examine, failing_iteration, top_line};
use self::subjects::Subject;
use self::trace::{Fact, Time, Trace};

/// The most lines in each list. What comes later is nearly always a consequence.
const LINES: usize = 5;

#[derive(Clone, Copy)]
enum DifferenceKind<'a> {
    /// Each passing iteration had it `usual` times, and this one once more.
    Extra { usual: usize },
    /// This iteration `had` it so many times, and each passing one more often.
    Missing { had: usize },
    /// It came before `other`, a fact of `subject`. `related` says that one object owns or is the other.
    Early { other: &'a Fact, subject: Subject, related: bool },
}

struct Difference<'a> {
    kind: DifferenceKind<'a>,
    /// For something missing, this is a passing iteration's.
    fact: &'a Fact,
    subject: Subject,
    at: Time,
}

impl<'a> Difference<'a> {
    fn new(kind: DifferenceKind<'a>, entry: &Entry<'a>) -> Self {
        Self { kind, fact: entry.fact, subject: entry.subject, at: entry.fact.change.at }
    }
}

/// The result of a comparison.
#[derive(Debug, Default)]
pub struct Divergence {
    iteration: u64,
    passing: Vec<u64>,
    /// The differences of the best rank that there is, earliest first.
    likely: Vec<String>,
    /// The best of the others, earliest first.
    others: Vec<String>,
    left_out: usize,
    gaps: BTreeSet<String>,
}

fn compare(failing: &Trace, passing: &[Trace], findings: &[&Finding]) -> Divergence {
    let alignment = Alignment::new(failing, passing, findings);
    let all = [alignment.extra(), alignment.missing(), order::reversed(&alignment)];
    let ranked = rank::arrange(&alignment, all.into_iter().flatten().collect());
    let best = ranked.first().map(|(rank, _)| *rank);
    let (mut likely, mut others): (Vec<_>, Vec<_>) =
        ranked.iter().partition(|(rank, _)| Some(*rank) == best);
    let traces = || passing.iter().chain([failing]);
    let sources: HashSet<&str> =
        traces().flat_map(|trace| &trace.facts).map(|fact| &*fact.change.id.source).collect();
    let [likely, others] = [&mut likely, &mut others].map(|list| {
        list.truncate(LINES);
        list.sort_by_key(|(_, one)| one.at);
        list.iter().map(|(_, one)| describe::line(one, sources.len() > 1)).collect::<Vec<_>>()
    });
    Divergence {
        iteration: failing.number,
        passing: passing.iter().map(|trace| trace.number).collect(),
        left_out: ranked.len() - likely.len() - others.len(),
        likely,
        others,
        gaps: traces().filter_map(gap_line).collect(),
    }
}

fn gap_line(trace: &Trace) -> Option<String> {
    let first = trace.gaps.first()?;
    let kind = first.kind.as_deref().unwrap_or("all kinds");
    let gaps = count(trace.gaps.len(), "gap");
    Some(one_line(&format!("iteration {} has {gaps} ({kind}: {})", trace.number, first.reason)))
}

impl Divergence {
    fn compared_with(&self) -> String {
        count(self.passing.len(), "passing iteration")
    }
}

impl std::fmt::Display for Divergence {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let iteration = self.iteration;
        if self.passing.is_empty() {
            let why = "no passing iteration is kept to compare it with; name a run that has one with --against";
            return writeln!(f, "iteration {iteration}: {why}");
        }
        let numbers: Vec<String> = self.passing.iter().map(u64::to_string).collect();
        let (with, numbers) = (self.compared_with(), numbers.join(", "));
        writeln!(f, "iteration {iteration}, compared with {with} ({numbers})\n")?;
        if self.likely.is_empty() {
            writeln!(f, "no difference in the recorded changes, beyond what varies anyway")?;
        }
        self.likely.iter().try_for_each(|line| writeln!(f, "  {line}"))?;
        if !self.others.is_empty() {
            writeln!(f, "\nless likely to be the cause:")?;
        }
        self.others.iter().try_for_each(|line| writeln!(f, "  {line}"))?;
        if self.left_out > 0 {
            writeln!(f, "\n{} not shown", count(self.left_out, "more difference"))?;
        }
        if !self.gaps.is_empty() {
            writeln!(f, "\nchanges may have gone unrecorded:")?;
        }
        self.gaps.iter().try_for_each(|line| writeln!(f, "  {line}"))
    }
}
