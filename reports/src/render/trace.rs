//! A trace in Chrome's JSON format, which Perfetto opens.

use std::collections::{BTreeSet, HashMap};

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use super::findings::finding_line;
use super::one_line;
use super::summary::remarks;
use crate::iteration::seconds_between;
use crate::model::text::variant_mark;
use crate::run::Run;

/// Slices on one track must nest exactly, which times from two clocks do not. So each level has its own.
const TRACKS: [&str; 4] = ["iterations", "phases", "steps", "findings"];

/// Each loop as a process, with a track for each level and a counter for each gauge.
pub fn trace(run: &Run) -> String {
    let start = run.tally.started_at.unwrap_or_default();
    let micros = |at: DateTime<Utc>| (seconds_between(start, at) * 1e6) as u64;
    let mut trace = Trace::default();
    let part = |number: u64| run.parts.partition_point(|part| *part.numbers.end() < number);
    let loops: HashMap<u64, _> =
        run.iterations.iter().map(|one| (one.number, (part(one.number), one.worker))).collect();
    let all = Vec::from_iter(BTreeSet::from_iter(loops.values()));
    let process = |number: u64| {
        1 + loops.get(&number).and_then(|own| all.binary_search(&own).ok()).unwrap_or(0)
    };
    for (pid, (part, worker)) in (1..).zip(&all) {
        let id = run.parts.get(*part).map_or(&run.tally.run_id, |part| &part.tally.run_id);
        let worker = worker.map(|worker| format!(" worker {worker}")).unwrap_or_default();
        let name = one_line(&format!("{} {id}{worker}", run.tally.scenario));
        trace.name("process_name", pid, 0, &name);
        (0..).zip(TRACKS).for_each(|(track, name)| trace.name("thread_name", pid, track, name));
    }
    let mut ends = HashMap::new();
    for iteration in &run.iterations {
        let (number, variant) = (iteration.number, variant_mark(iteration.variant.as_deref()));
        let (pid, name) = (process(number), one_line(&format!("iteration {number}{variant}")));
        let from = micros(iteration.started_at);
        let end = trace.slice((pid, 0), &name, from, iteration.seconds, iteration.outcome.name());
        ends.insert(iteration.number, end);
        for phase in &iteration.phases {
            let mut from = micros(phase.started_at);
            trace.slice((pid, 1), phase.name.name(), from, phase.seconds, phase.outcome.name());
            for step in &phase.steps {
                let name = one_line(&step.name);
                from = trace.slice((pid, 2), &name, from, step.seconds, step.outcome.name());
            }
        }
    }
    for (finding, at) in run.tally.findings.iter().zip(&run.found_at) {
        let pid = process(finding.iteration.unwrap_or(0));
        trace.events.push(json!({
            "ph": "i", "s": "t", "pid": pid, "tid": thread(pid, 3), "ts": micros(*at),
            "name": finding_line(finding), "args": {"signature": finding.signature},
        }));
    }
    for (name, samples) in &run.gauges {
        trace.events.extend(samples.iter().filter_map(|(number, value)| {
            let (pid, at, name) = (process(*number), ends.get(number)?, one_line(name));
            Some(json!({"ph": "C", "pid": pid, "ts": at, "name": name, "args": {"value": value}}))
        }));
    }
    trace.events.extend(remarks(&run.tally).map(|line| {
        let (tid, at) = (thread(1, 3), micros(run.tally.latest));
        json!({"ph": "i", "s": "g", "pid": 1, "tid": tid, "ts": at, "name": line})
    }));
    let lines: Vec<String> = trace.events.iter().map(Value::to_string).collect();
    format!("{{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n{}\n]}}\n", lines.join(",\n"))
}

#[derive(Default)]
struct Trace {
    events: Vec<Value>,
    /// Where the latest slice of each thread ends.
    ends: HashMap<usize, u64>,
}

impl Trace {
    fn name(&mut self, what: &str, pid: usize, track: usize, name: &str) {
        let tid = thread(pid, track);
        let args = json!({"name": name});
        self.events.push(json!({"ph": "M", "name": what, "pid": pid, "tid": tid, "args": args}));
    }

    /// Returns the slice's end.
    fn slice(
        &mut self,
        (pid, track): (usize, usize),
        name: &str,
        from: u64,
        seconds: f64,
        outcome: &str,
    ) -> u64 {
        let (tid, length) = (thread(pid, track), (seconds * 1e6) as u64);
        let end = self.ends.entry(tid).or_default();
        let from = from.max(*end);
        *end = from.saturating_add(length);
        self.events.push(json!({
            "ph": "X", "pid": pid, "tid": tid, "ts": from, "dur": length, "name": name,
            "args": {"outcome": outcome},
        }));
        *end
    }
}

/// Perfetto wants a thread's id to be unique in the whole trace.
fn thread(pid: usize, track: usize) -> usize {
    1_000_000 + pid * TRACKS.len() + track
}
