//! The faults that pass as warnings: those of earlier runs, and those in a file that a team reviews.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use soakloop_reports::groups::Group;
use soakloop_reports::model::text::shortened;
use soakloop_reports::model::{Action, Fault, Finding, FindingType};
use soakloop_reports::stats::Rate;
use soakloop_reports::tally::Tally;

use crate::text_file;

/// The test is made again after each failure, so it has to be much stricter than 5%.
const CHANCE_OF_FALSE_RISE: f64 = 0.005;

const LARGEST_FILE: u64 = 16 << 20;

/// A percentage in a file counts as if it had been seen in this many iterations.
const TRIALS_OF_PERCENTAGE: u64 = 10_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Saved")]
pub struct KnownFaults {
    by_signature: BTreeMap<String, Vec<Entry>>,
    #[serde(skip)]
    seen: Arc<Mutex<Seen>>,
}

/// A run that an earlier release froze has only signatures.
#[derive(Deserialize)]
#[serde(untagged)]
enum Saved {
    Entries { by_signature: BTreeMap<String, Vec<Entry>> },
    Signatures(Vec<String>),
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    known: Vec<Entry>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    signature: String,
    /// Without one, any cause passes.
    cause: Option<String>,
    /// Without one, it passes in any variant.
    variant: Option<String>,
    /// Without one, any rate does.
    rate: Option<WrittenRate>,
    reason: Option<String>,
}

/// `3 in 60`, or `5%`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
struct WrittenRate(Rate);

/// The iterations of this run that had each entry's fault, in the first `counted` findings.
#[derive(Debug, Default)]
struct Seen {
    counted: usize,
    iterations: HashMap<String, BTreeSet<u64>>,
}

impl KnownFaults {
    /// Adds a run's faults. A gap is never known: only an allow rule accepts one.
    pub fn learn(&mut self, tally: &Tally) {
        entries(tally, |type_| type_ != FindingType::Blind)
            .into_iter()
            .for_each(|it| self.add(Entry { reason: None, ..it }));
    }

    /// Adds the faults in a file, and returns its text.
    pub fn read(&mut self, path: &Path) -> anyhow::Result<String> {
        let shown = path.display();
        let bytes = text_file::read_start(path, LARGEST_FILE + 1)
            .with_context(|| format!("cannot read {shown}"))?;
        ensure!(
            bytes.len() as u64 <= LARGEST_FILE,
            "{shown} is larger than {} MiB, so it is no list of known faults",
            LARGEST_FILE >> 20
        );
        let text = text_file::decode(&bytes).map_err(|error| anyhow::anyhow!("{shown} {error}"))?;
        let file: File = toml::from_str(&text).with_context(|| {
            format!("{shown} is no list of known faults, as `soakloop known RUN` writes one")
        })?;
        file.known.into_iter().for_each(|entry| self.add(entry));
        Ok(text)
    }

    /// The tables for a file of those of a run's faults that are not known yet.
    pub fn missing_from(&self, tally: &Tally) -> anyhow::Result<String> {
        let mut known =
            entries(tally, |type_| type_ != FindingType::Blind && !type_.warns_by_default());
        known.retain(|entry| self.entry_for(entry.fault()).is_none());
        Ok(if known.is_empty() { String::new() } else { toml::to_string(&File { known })? })
    }

    /// Makes a warning of an anomaly whose every cause is known, and no more frequent than it was.
    pub fn excuse(&self, finding: &mut Finding, tally: &Tally) {
        let entries: Option<Vec<&Entry>> =
            finding.faults().map(|fault| self.entry_for(fault)).collect();
        let Some(entries) = entries.filter(|_| finding.is_anomaly()) else { return };
        let variant = finding.variant.as_deref();
        let is_new = |signature: &&String| {
            self.entry_for(Fault { signature, cause: None, variant }).is_none()
        };
        if let Some(new) = finding.also.iter().find(is_new) {
            return finding.details.insert(0, format!("this is known, but {new} is not"));
        }
        let mut risen = entries.iter().filter_map(|entry| {
            let (was, is) = (entry.rate?.0, self.rate_now(entry, finding.iteration?, tally));
            (was.chance_of_being_below(is) <= CHANCE_OF_FALSE_RISE).then(|| {
                format!(
                    "it is known at {} in {}, and has risen to {} in {}",
                    was.hits, was.trials, is.hits, is.trials
                )
            })
        });
        if let Some(line) = risen.next() {
            return finding.details.insert(0, line);
        }
        let reasons = entries.iter().filter_map(|entry| entry.reason.as_ref());
        finding.details.splice(..0, reasons.map(|reason| format!("known: {reason}")));
        (finding.action, finding.known) = (Action::Warn, true);
    }

    /// The same fault from two runs has the rate of both together.
    fn add(&mut self, new: Entry) {
        let alike = self.by_signature.entry(new.signature.clone()).or_default();
        let Some(old) = alike.iter_mut().find(|old| old.fault() == new.fault()) else {
            return alike.push(new);
        };
        let sum = |(WrittenRate(a), WrittenRate(b))| {
            WrittenRate(Rate { hits: a.hits + b.hits, trials: a.trials + b.trials })
        };
        (old.rate, old.reason) =
            (old.rate.zip(new.rate).map(sum), old.reason.take().or(new.reason));
    }

    fn entry_for(&self, fault: Fault<'_>) -> Option<&Entry> {
        let alike =
            self.by_signature.get(fault.signature)?.iter().filter(|it| it.fault().is_like(fault));
        alike.max_by_key(|it| (it.cause.is_some(), it.variant.is_some()))
    }

    /// With one more failure in `iteration`.
    fn rate_now(&self, entry: &Entry, iteration: u64, tally: &Tally) -> Rate {
        let seen = &mut *self.seen.lock();
        for finding in tally.findings.iter().skip(seen.counted) {
            for known in finding.faults().filter_map(|fault| self.entry_for(fault)) {
                seen.iterations
                    .entry(known.fault().to_string())
                    .or_default()
                    .extend(finding.iteration);
            }
        }
        seen.counted = tally.findings.len();
        let iterations = seen.iterations.entry(entry.fault().to_string()).or_default();
        iterations.insert(iteration);
        tally.rate_of(entry.fault(), iterations)
    }
}

fn entries(tally: &Tally, is_wanted: fn(FindingType) -> bool) -> Vec<Entry> {
    let groups = tally
        .groups()
        .into_iter()
        .filter(|it| it.fails || (is_wanted(it.first.type_) && !it.first.by_neighbour));
    let entry = |group: &Group<'_>| Entry {
        signature: group.fault.signature.into(),
        cause: group.fault.cause.map(str::to_owned),
        variant: group.fault.variant.map(str::to_owned),
        rate: group.rate.map(WrittenRate),
        reason: Some(format!(
            "seen in run {}: {}",
            tally.run_id,
            shortened(&group.first.message, 120)
        )),
    };
    let with_those_beside = |group: Group<'_>| {
        let own = entry(&group);
        let beside =
            |signature: &String| Entry { signature: signature.clone(), rate: None, ..own.clone() };
        Vec::from_iter([own.clone()].into_iter().chain(group.first.also.iter().map(beside)))
    };
    groups.flat_map(with_those_beside).collect()
}

impl Entry {
    fn fault(&self) -> Fault<'_> {
        Fault {
            signature: &self.signature,
            cause: self.cause.as_deref(),
            variant: self.variant.as_deref(),
        }
    }
}

impl From<Saved> for KnownFaults {
    fn from(saved: Saved) -> Self {
        let entry =
            |signature: String| (signature.clone(), vec![Entry { signature, ..Entry::default() }]);
        let by_signature = match saved {
            Saved::Entries { by_signature } => by_signature,
            Saved::Signatures(all) => all.into_iter().map(entry).collect(),
        };
        Self { by_signature, ..Self::default() }
    }
}

impl TryFrom<String> for WrittenRate {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let whole = |word: &str| word.trim().parse::<u32>().ok().map(u64::from);
        let counted =
            || text.split_once(" in ").and_then(|(hits, trials)| whole(hits).zip(whole(trials)));
        let percentage = || {
            let share =
                text.strip_suffix('%')?.trim().parse::<f64>().ok().filter(|it| *it >= 0.0)? / 100.0;
            Some(((share * TRIALS_OF_PERCENTAGE as f64).ceil() as u64, TRIALS_OF_PERCENTAGE))
        };
        let rate = counted()
            .or_else(percentage)
            .filter(|(hits, trials)| hits <= trials && (1..=1_000_000).contains(trials));
        rate.map(|(hits, trials)| Self(Rate { hits, trials }))
            .ok_or("write a rate as \"3 in 60\", of at most a million, or as \"5%\"")
    }
}

impl From<WrittenRate> for String {
    fn from(WrittenRate(rate): WrittenRate) -> Self {
        format!("{} in {}", rate.hits, rate.trials)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_is_a_count_or_a_percentage() {
        let read = |text: &str| WrittenRate::try_from(text.to_owned()).ok().map(String::from);
        assert_eq!(["3 in 60", "2.5 %"].map(|it| read(it).unwrap()), ["3 in 60", "250 in 10000"]);
        assert!(["4 in 3", "0 in 0", "101%", "NaN%", "0.05"].iter().all(|it| read(it).is_none()));
    }

    #[test]
    fn the_signatures_that_an_earlier_release_saved_stand_for_any_cause() {
        let old: KnownFaults = serde_json::from_str(r#"["failed:test"]"#).unwrap();
        let saved_again: KnownFaults =
            serde_json::from_value(serde_json::to_value(old).unwrap()).unwrap();
        assert!(
            saved_again
                .entry_for(Fault { signature: "failed:test", cause: Some("x"), variant: None })
                .is_some()
        );
    }
}
