//! The rows of a trend: one for each run, or for runs that overlap in time, as shards do.

use std::collections::BTreeSet;

use chrono::{DateTime, TimeDelta, Utc};

use crate::model::Phase;
use crate::run::{Part, Run};
use crate::stats::Rate;
use crate::timings::{Percentile, Timings};

/// One row.
pub struct Night<'a>(pub &'a [Part]);

impl Run {
    /// The rows, oldest first. A run that is not merged has none.
    pub fn nights(&self) -> Vec<Night<'_>> {
        let mut rest = if self.parts.len() > 1 { &self.parts[..] } else { &[] };
        let mut nights = Vec::new();
        while let [first, ..] = rest {
            let mut until = end(first);
            let overlaps = |part: &&Part| {
                let overlaps = start(part) <= until;
                until = until.max(end(part));
                overlaps
            };
            let (night, later) = rest.split_at(rest.iter().take_while(overlaps).count().max(1));
            nights.push(Night(night));
            rest = later;
        }
        nights
    }
}

fn start(part: &Part) -> DateTime<Utc> {
    part.tally.started_at.unwrap_or_default()
}

fn end(part: &Part) -> DateTime<Utc> {
    start(part) + TimeDelta::milliseconds((part.tally.seconds() * 1e3) as i64)
}

impl Night<'_> {
    /// When its first run began.
    pub fn started_at(&self) -> DateTime<Utc> {
        self.0.first().map(start).unwrap_or_default()
    }

    /// How many of its iterations failed.
    pub fn failures(&self) -> Rate {
        self.0.iter().map(|part| part.tally.failure_rate()).fold(Rate::default(), |sum, rate| {
            Rate { hits: sum.hits + rate.hits, trials: sum.trials + rate.trials }
        })
    }

    /// The median of a phase.
    pub fn median(&self, phase: Phase) -> Option<f64> {
        let mut all = Timings::default();
        self.0.iter().filter_map(|part| part.tally.timings.get(&phase)).for_each(|t| all.add(t));
        all.percentile(Percentile::P50)
    }

    /// The signatures of its findings.
    pub fn signatures(&self) -> BTreeSet<&str> {
        let findings = self.0.iter().flat_map(|part| part.tally.findings());
        findings.map(|finding| finding.signature.as_str()).collect()
    }
}
