//! Findings by signature and cause, so that a frequent fault does not hide a rare one.

use std::collections::{BTreeSet, HashMap};

use crate::model::{Fault, Finding, FindingType};
use crate::stats::Rate;
use crate::tally::Tally;

/// Every finding of one fault.
#[derive(Clone, Debug)]
pub struct Group<'a> {
    /// What they share.
    pub fault: Fault<'a>,
    /// The first of them.
    pub first: &'a Finding,
    /// The iterations that had it.
    pub iterations: BTreeSet<u64>,
    /// Whether any of them failed its iteration, or would have but for `--known`.
    pub fails: bool,
    /// Absent for what is raised once in a run, or outside its iterations.
    pub rate: Option<Rate>,
}

impl Group<'_> {
    /// The rate in words.
    pub fn frequency(&self) -> String {
        match (self.rate, self.first.iteration) {
            (Some(rate), _) => rate.to_string(),
            (None, Some(number)) => format!("from iteration {number}"),
            (None, None) => "outside the loop".to_owned(),
        }
    }
}

impl Tally {
    /// The groups: failures before gaps before warnings, and then in the order of their first findings.
    pub fn groups(&self) -> Vec<Group<'_>> {
        self.grouped(|fault| fault)
    }

    /// The same with one group for each signature, whatever the causes.
    pub(crate) fn groups_by_signature(&self) -> Vec<Group<'_>> {
        self.grouped(|fault| Fault { cause: None, ..fault })
    }

    fn grouped(&self, key: fn(Fault<'_>) -> Fault<'_>) -> Vec<Group<'_>> {
        let (mut groups, mut positions) = (Vec::new(), HashMap::new());
        for finding in &self.findings {
            for fault in finding.faults().map(key) {
                let position = *positions.entry(fault).or_insert_with(|| {
                    let iterations = BTreeSet::new();
                    groups.push(Group {
                        fault,
                        first: finding,
                        iterations,
                        fails: false,
                        rate: None,
                    });
                    groups.len() - 1
                });
                groups[position].iterations.extend(finding.iteration);
                groups[position].fails |= finding.is_failure();
            }
        }
        for group in &mut groups {
            let counts = !group.first.type_.is_raised_once() && !group.iterations.is_empty();
            group.rate = counts.then(|| self.rate_of(&group.iterations));
        }
        groups.sort_by_key(|group| {
            (!group.first.is_anomaly(), group.first.type_ != FindingType::Blind, !group.fails)
        });
        groups
    }

    /// How many iterations failed, or would have but for `--known`.
    pub fn failure_rate(&self) -> Rate {
        let failures = self.findings.iter().filter(|finding| finding.is_failure());
        self.rate_of(&failures.filter_map(|finding| finding.iteration).collect())
    }

    /// An iteration that was blind or cut short counts only for what it did show.
    pub fn rate_of(&self, iterations: &BTreeSet<u64>) -> Rate {
        let is_unjudged =
            |number: &&u64| self.unjudged.contains(number) || self.open.contains_key(number);
        let hits = iterations.len() as u64;
        let trials = self.judged() + iterations.iter().filter(is_unjudged).count() as u64;
        Rate { hits, trials: trials.max(hits) }
    }
}

#[cfg(test)]
mod tests {
    use crate::model::{FindingType, IterationOutcome};
    use crate::script::{Script, finding};

    #[test]
    fn a_rate_counts_iterations_that_could_show_the_fault() {
        let (leak, lost) = (finding(FindingType::Leftover, "a"), finding(FindingType::Lost, "b"));
        let script = Script::new().passing(7);
        let script = script.begin().found(leak.clone()).found(leak.clone());
        let script = script.end(IterationOutcome::Anomaly).begin().end(IterationOutcome::Unknown);
        let tally = script.begin().found(leak).found(lost).tally();
        let rates: Vec<_> = tally.groups().iter().filter_map(|group| group.rate).collect();
        assert_eq!(Vec::from_iter(rates.iter().map(|r| (r.hits, r.trials))), [(2, 9), (1, 9)]);
        assert_eq!(tally.failure_rate(), rates[0]);
    }
}
