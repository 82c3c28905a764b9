//! Findings by signature, cause and variant, so that a frequent fault does not hide a rare one.

use std::collections::{BTreeSet, HashMap, HashSet};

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

    /// The same with one group for each signature and variant, whatever the causes.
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
            group.rate = counts.then(|| self.rate_of(group.fault, &group.iterations));
        }
        groups.sort_by_key(|group| {
            (!group.first.is_anomaly(), group.first.type_ != FindingType::Blind, !group.fails)
        });
        groups
    }

    /// How many iterations failed, or would have but for `--known`. One that began with all the run's
    /// faults already there could not.
    pub fn failure_rate(&self) -> Rate {
        let failures = self.findings.iter().filter(|finding| finding.is_failure());
        let faults: HashSet<_> = failures.clone().flat_map(Finding::faults).collect();
        let began_with = |fault| self.standing.iterations_with(Fault { variant: None, ..fault });
        let judged =
            self.judged().saturating_sub(faults.into_iter().map(began_with).min().unwrap_or(0));
        self.rate_among(judged, &failures.filter_map(|finding| finding.iteration).collect())
    }

    /// The rate of a fault that these iterations had, among those of its variant that began without it.
    pub fn rate_of(&self, fault: Fault<'_>, iterations: &BTreeSet<u64>) -> Rate {
        let is_its = |(name, _): &(Option<&str>, _)| {
            name.is_none() || fault.variant.is_none() || fault.variant == *name
        };
        let judged: u64 = self.variants.all().filter(is_its).map(|(_, it)| it.judged()).sum();
        self.rate_among(judged.saturating_sub(self.standing.iterations_with(fault)), iterations)
    }

    /// An iteration that was blind or cut short counts only for what it did show.
    fn rate_among(&self, judged: u64, iterations: &BTreeSet<u64>) -> Rate {
        let is_unjudged =
            |number: &&u64| self.unjudged.contains(number) || self.open.contains_key(number);
        let hits = iterations.len() as u64;
        let trials = judged + iterations.iter().filter(is_unjudged).count() as u64;
        Rate { hits, trials: trials.max(hits) }
    }
}

#[cfg(test)]
mod tests {
    use crate::model::{Event, FindingType, IterationOutcome};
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

    fn rates(script: &Script) -> Vec<(u64, u64)> {
        let tally = script.tally();
        tally.groups().iter().filter_map(|it| it.rate).map(|it| (it.hits, it.trials)).collect()
    }

    #[test]
    fn an_iteration_that_began_with_a_leak_is_no_trial_for_it() {
        let (leak, lost) = (finding(FindingType::Leftover, "a"), finding(FindingType::Lost, "b"));
        let it = || vec![leak.signature.clone()];
        let script = Script::new().begin().found(leak.clone()).found(lost);
        let script = script.end(IterationOutcome::Anomaly);
        let script = script.then(Event::Standing { worker: None, added: it(), removed: vec![] });
        let script = script.passing(2);
        assert_eq!(rates(&script), [(1, 1), (1, 3)]);
        assert_eq!(script.tally().failure_rate().trials, 3);
        let script = script.then(Event::Standing { worker: None, added: vec![], removed: it() });
        assert_eq!(rates(&script.passing(4)), [(1, 5), (1, 7)]);
    }

    #[test]
    fn each_variant_has_a_rate_of_its_own() {
        let leak = || finding(FindingType::Leftover, "a");
        let script = Script::new().with_variant("ha").passing(1).begin().found(leak());
        let script = script.end(IterationOutcome::Anomaly).with_variant("small").passing(4);
        assert_eq!(
            rates(&script.begin().found(leak()).end(IterationOutcome::Anomaly)),
            [(1, 2), (1, 5)]
        );
    }
}
