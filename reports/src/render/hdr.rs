//! An HdrHistogram interval log, with a tag for each phase and step. Values are microseconds.

use std::time::SystemTime;

use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};

use super::duration;
use super::summary::remarks;
use crate::iteration::seconds_between;
use crate::run::Run;
use crate::timings::{Key, Timings};

/// A longer run has several iterations in each interval.
const INTERVALS: usize = 200;

/// The log.
pub fn hdr(run: &Run) -> String {
    let start = run.tally.started_at.unwrap_or_default().max(chrono::DateTime::UNIX_EPOCH);
    let (mut bytes, mut serializer) = (Vec::new(), V2DeflateSerializer::new());
    let mut log = IntervalLogWriterBuilder::new()
        .add_comment("Durations in microseconds; the Interval_Max column is in seconds")
        .with_start_time(SystemTime::from(start))
        .with_base_time(SystemTime::from(start))
        .with_max_value_divisor(1e6)
        .begin_log_with(&mut bytes, &mut serializer)
        .expect("writing to memory cannot fail");
    for line in remarks(&run.tally) {
        log.write_comment(&line).expect("writing to memory cannot fail");
    }
    let series: Vec<_> = run.series().into_iter().map(|one| (tag(one.key), one)).collect();
    let mut iterations: Vec<_> = run.iterations.iter().collect();
    iterations.sort_by_key(|iteration| iteration.started_at);
    for interval in iterations.chunks(iterations.len().div_ceil(INTERVALS).max(1)) {
        let (first, last) = (interval[0], interval[interval.len() - 1]);
        let from = duration(seconds_between(start, first.started_at));
        let length = duration(seconds_between(first.started_at, last.started_at) + last.seconds);
        for (tag, one) in &series {
            let mut timings = Timings::default();
            let samples = interval.iter().flat_map(|it| it.samples(one.key));
            samples.for_each(|seconds| timings.record(seconds));
            if timings.count() > 0 {
                log.write_histogram(&timings.micros, from, length, Tag::new(tag))
                    .expect("writing to memory cannot fail");
            }
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// `up`, `up/helm`, `provoked/up` or `up@ha`. A tag may hold no comma and no space, so other bytes are written as in a URL.
fn tag(key: Key) -> String {
    let escaped = |byte: u8| match byte.is_ascii_alphanumeric() || b"-_.".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    let step = key.step.map(|step| format!("/{}", String::from_iter(step.bytes().map(escaped))));
    let prefix = if key.provoked { "provoked/" } else { "" };
    let variant = key.variant.map(|it| format!("@{}", String::from_iter(it.bytes().map(escaped))));
    format!("{prefix}{}{}{}", key.phase, step.unwrap_or_default(), variant.unwrap_or_default())
}
