//! Which of a run's bundles stay within its disk budget. It decides, and does no I/O.

use std::collections::{BTreeMap, HashMap};

use soakloop_reports::model::Finding;

/// In so many iterations a signature counts as new.
const FIRST_FEW: usize = 3;

/// What a bundle is worth, from the least. The least goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Worth {
    /// It shows nothing new. Of these the oldest goes first.
    Repeat { position: usize },
    /// A third sight of a signature goes before a second, and a late one before an early one.
    Early(std::cmp::Reverse<(usize, usize)>),
}

/// In how many earlier iterations the rarest of a bundle's signatures was seen, up to [`FIRST_FEW`].
#[derive(Clone, Copy, Debug)]
pub struct Sightings(usize);

impl Sightings {
    pub fn is_repeat(self) -> bool {
        self.0 >= FIRST_FEW
    }
}

#[derive(Default)]
pub struct Retention {
    /// The first iterations of each signature and cause.
    seen: HashMap<(String, Option<String>), Vec<Option<u64>>>,
    /// The path and size of each bundle that may go.
    removable: BTreeMap<Worth, (String, u64)>,
    /// It may go once another has come.
    latest: Option<(Worth, (String, u64))>,
    count: usize,
    bytes: u64,
}

impl Retention {
    /// Takes note of an iteration's findings, for a bundle of it.
    pub fn see<'a>(&mut self, findings: impl IntoIterator<Item = &'a Finding>) -> Sightings {
        let earlier = |finding: &Finding| {
            let first =
                self.seen.entry((finding.signature.clone(), finding.cause.clone())).or_default();
            if first.len() < FIRST_FEW && !first.contains(&finding.iteration) {
                first.push(finding.iteration);
            }
            first.iter().position(|it| *it == finding.iteration).unwrap_or(FIRST_FEW)
        };
        let faults = findings.into_iter().filter(|finding| !finding.is_warning());
        Sightings(faults.map(earlier).min().unwrap_or(0))
    }

    /// Adds the latest bundle. One that is pinned never goes, and neither does the run's first.
    pub fn add(&mut self, path: String, bytes: u64, sightings: Sightings, is_pinned: bool) {
        let position = self.count;
        let worth = match sightings.is_repeat() {
            true => Worth::Repeat { position },
            false => Worth::Early(std::cmp::Reverse((sightings.0, position))),
        };
        let latest = (!is_pinned && position > 0).then_some((worth, (path, bytes)));
        self.removable.extend(std::mem::replace(&mut self.latest, latest));
        self.count += 1;
        self.bytes += bytes;
    }

    /// Gives up the bundles that have to go for the rest to fit, and returns their paths.
    pub fn trim(&mut self, budget: u64) -> Vec<String> {
        let mut paths = Vec::new();
        while self.bytes > budget
            && let Some((_, (path, bytes))) = self.removable.pop_first()
        {
            self.bytes -= bytes;
            paths.push(path);
        }
        paths
    }
}

#[cfg(test)]
mod tests {
    use soakloop_reports::model::{Action, FindingType, Phase};

    use super::*;

    /// The iterations whose bundles stay. Each has one letter as its signature and takes one byte.
    /// A capital letter is a freeze.
    fn kept(signatures: &str, budget: u64) -> Vec<u64> {
        let (mut retention, mut kept) = (Retention::default(), Vec::new());
        for (number, letter) in (1..).zip(signatures.chars()) {
            let finding = Finding {
                action: Action::Capture,
                iteration: Some(number),
                signature: letter.to_lowercase().to_string(),
                ..Finding::new(FindingType::Failed, Phase::Up, String::new())
            };
            let noise =
                Finding { action: Action::Warn, signature: number.to_string(), ..finding.clone() };
            let sightings = retention.see([&finding, &noise]);
            retention.add(number.to_string(), 1, sightings, letter.is_uppercase());
            kept.push(number);
            let gone = retention.trim(budget);
            kept.retain(|number| !gone.contains(&number.to_string()));
        }
        kept
    }

    #[test]
    fn all_stay_up_to_the_budget() {
        assert_eq!(kept("aaaaaa", 6), [1, 2, 3, 4, 5, 6]);
    }

    #[test]
    fn past_it_the_first_few_of_each_signature_stay_and_the_latest() {
        assert_eq!(kept("aaaaabaaaaaa", 6), [1, 2, 3, 6, 11, 12]);
    }

    #[test]
    fn a_new_signature_is_worth_more_than_another_sight_of_an_old_one() {
        assert_eq!(kept("aaabcaa", 5), [1, 2, 4, 5, 7]);
    }

    #[test]
    fn the_budget_holds_when_every_signature_is_new() {
        assert_eq!(kept("abcdefghij", 4), [1, 2, 3, 10]);
    }

    #[test]
    fn the_first_the_latest_and_those_of_freezes_stay_whatever_the_budget() {
        assert_eq!(kept("aaaaAaaAaa", 0), [1, 5, 8, 10]);
    }
}
