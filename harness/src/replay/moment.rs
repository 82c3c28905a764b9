//! Finds the moment that `--at` names, and the state of every recorded object then.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, bail, ensure};
use chrono::{DateTime, NaiveTime, SecondsFormat, SubsecRound, TimeDelta, Utc};
use serde_json::Value;
use soakloop_reports::model::{Id, Record};

use super::Bundle;
use crate::record::playback::{self, States};

/// `history` prints times cut to this many digits of a second.
const DIGITS: u16 = 3;

/// A moment in the recorded iteration.
pub struct PastMoment {
    pub at: DateTime<Utc>,
    /// Every object that the history mentions; `None` if it did not exist then.
    pub states: HashMap<Id, Option<Value>>,
    /// Where the history is incomplete.
    pub gaps: Vec<String>,
}

impl PastMoment {
    pub fn find(bundle: &Bundle, cluster: &str, wanted: &str) -> anyhow::Result<Self> {
        let number = bundle.manifest["iteration"].as_u64();
        let (number, bytes) = number.and_then(|it| bundle.histories().remove_entry(&it)).context(
            "the bundle has no recorded iteration, so it shows one moment; leave out --at",
        )?;
        let records: Vec<Record> = playback::records(bytes)
            .collect::<Result<_, _>>()
            .with_context(|| format!("cannot read history/iteration-{number}.jsonl"))?;
        let at = resolve(wanted, &records, bundle.captured_at)?;
        Ok(Self { at, states: states_at(&records, cluster, at).0, gaps: gaps(&records, cluster) })
    }
}

fn resolve(wanted: &str, records: &[Record], end: DateTime<Utc>) -> anyhow::Result<DateTime<Utc>> {
    let start_of_phase = |record: &Record| {
        let Record::Phase { at, phase } = record else { return None };
        Some((phase.name(), *at))
    };
    let phases: Vec<_> = records.iter().filter_map(start_of_phase).collect();
    if let Some((_, at)) = phases.iter().find(|(name, _)| *name == wanted) {
        return Ok(*at);
    }
    let start = phases.first().context("the history has no phase; leave out --at")?.1;
    let start = start.trunc_subsecs(DIGITS);
    let at = if let Ok(at) = DateTime::parse_from_rfc3339(wanted) {
        at.to_utc()
    } else if let Ok(time) = NaiveTime::parse_from_str(wanted, "%H:%M:%S%.f") {
        // The iteration may have run over midnight.
        let first_day = start.date_naive().and_time(time).and_utc();
        if first_day < start { end.date_naive().and_time(time).and_utc() } else { first_day }
    } else {
        let names: Vec<_> = phases.iter().map(|(name, _)| *name).collect();
        bail!(
            "--at `{wanted}` is neither a recorded phase ({}) nor a time such as {} or {}",
            names.join(", "),
            start.format("%T%.3f"),
            timestamp(start)
        );
    };
    ensure!(
        (start..=end).contains(&at),
        "--at `{wanted}` is outside the recorded iteration, which ran from {} to {}",
        timestamp(start),
        timestamp(end)
    );
    // A time copied from `history` must include the change on that line.
    Ok(at.trunc_subsecs(DIGITS) + TimeDelta::nanoseconds(999_999))
}

pub fn timestamp(at: DateTime<Utc>) -> String {
    at.to_rfc3339_opts(SecondsFormat::Millis, true)
}

fn states_at(records: &[Record], cluster: &str, moment: DateTime<Utc>) -> States {
    let mut states = States::default();
    // Each patch builds on the one before, so an object stops at its first change after `moment`,
    // even if a later record has an earlier time.
    let mut passed = HashSet::new();
    for record in records {
        let (Record::Before { id, .. } | Record::Change { id, .. }) = record else { continue };
        if *id.source != *cluster || passed.contains(id) {
            continue;
        }
        if matches!(record, Record::Change { at, .. } if *at > moment) {
            passed.insert(id);
            states.0.entry(id.clone()).or_default();
        } else {
            states.play(record);
        }
    }
    states
}

fn gaps(records: &[Record], cluster: &str) -> Vec<String> {
    let describe = |record: &Record| {
        let Record::Gap { at, source, kind, reason } = record else { return None };
        let what = kind.as_deref().unwrap_or("every kind");
        let is_ours = source.as_deref().is_none_or(|source| source == cluster);
        is_ours
            .then(|| format!("the history of {what} has a gap before {}: {reason}", timestamp(*at)))
    };
    records.iter().filter_map(describe).collect()
}

#[cfg(test)]
mod tests {
    use soakloop_reports::model::Phase;

    use super::*;

    #[test]
    fn a_time_of_day_is_found_on_either_side_of_midnight() {
        let at = |text: &str| text.parse::<DateTime<Utc>>().unwrap();
        let records = [Record::Phase { at: at("2026-01-05T23:59:00Z"), phase: Phase::Up }];
        let find = |wanted| resolve(wanted, &records, at("2026-01-06T00:01:00Z")).map(timestamp);
        assert_eq!(find("up").unwrap(), "2026-01-05T23:59:00.000Z");
        assert_eq!(find("23:59:30.250").unwrap(), "2026-01-05T23:59:30.250Z");
        assert_eq!(find("00:00:30").unwrap(), "2026-01-06T00:00:30.000Z");
        assert!(find("12:00:00").unwrap_err().to_string().contains("outside"));
        assert!(find("down").unwrap_err().to_string().contains("recorded phase (up)"));
    }
}
