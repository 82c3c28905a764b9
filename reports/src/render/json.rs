//! `result.json`, and the JSON report that adds statistics to it.
//!
//! The document is laid out in pieces, an iteration or a finding to a line, so that the writer can
//! reuse the pieces that have not changed.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::{Value, json};

use crate::groups::Group;
use crate::iteration::{rounded, timestamp};
use crate::model::{FORMAT, Phase};
use crate::run::{Part, Run};
use crate::stats::Rate;
use crate::tally::Tally;
use crate::timings::{Percentile, Series, Timings};

/// What stands between the last iteration and the first finding.
pub(crate) const MIDDLE: &str = "\n  ],\n  \"findings\": [";

/// The content of `result.json`, plus `percentiles`, `failures`, `signatures`, `gauges` and `runs`.
pub fn json(run: &Run) -> String {
    let list =
        |key: &str, values: Vec<Value>| format!(",\n  \"{key}\": [{}\n  ]", items(&values, 0));
    let gauge = |(name, samples)| json!({"name": name, "samples": samples});
    let extra = [
        list("percentiles", run.series().into_iter().map(percentiles).collect()),
        field("failures", rate(run.tally.failure_rate())),
        list("signatures", signatures(&run.tally)),
        list("gauges", run.gauges.iter().map(gauge).collect()),
        list("runs", run.parts.iter().map(part).collect()),
    ];
    document(run, &extra.concat())
}

pub(super) fn rate(rate: Rate) -> Value {
    let (low, high) = rate.interval();
    json!({"hits": rate.hits, "trials": rate.trials, "low": low, "high": high, "below": rate.at_most()})
}

fn signatures(tally: &Tally) -> Vec<Value> {
    // An interval takes long to solve, and many signatures have few rates between them.
    let mut rates = HashMap::new();
    let mut rate_of =
        |group: &Group| rates.entry(group.rate).or_insert_with(|| group.rate.map(rate)).clone();
    let mut causes = HashMap::<_, Vec<_>>::new();
    for group in tally.groups().iter().filter(|group| group.fault.cause.is_some()) {
        let cause = json!({"cause": group.fault.cause, "iterations": group.iterations, "rate": rate_of(group)});
        causes.entry((group.fault.signature, group.fault.variant)).or_default().push(cause);
    }
    let signature = |group: &Group| {
        json!({
            "signature": group.fault.signature,
            "variant": group.fault.variant,
            "type": group.first.type_,
            "iterations": group.iterations,
            "rate": rate_of(group),
            "causes": causes.get(&(group.fault.signature, group.fault.variant)).map_or(&[][..], Vec::as_slice),
        })
    };
    tally.groups_by_signature().iter().map(signature).collect()
}

fn part(Part { dir, tally, offset, .. }: &Part) -> Value {
    let median = |(phase, timings): (&Phase, &Timings)| {
        (phase.to_string(), json!(timings.percentile(Percentile::P50).map(rounded)))
    };
    json!({
        "run": &tally.run_id,
        "dir": dir.to_string_lossy(),
        "started_at": tally.started_at.map(timestamp),
        "verdict": tally.verdict(),
        "shard": tally.shard.as_deref(),
        "offset": offset,
        "failures": rate(tally.failure_rate()),
        "p50": Value::from_iter(tally.variants.pooled().iter().map(median)),
    })
}

/// The content of `result.json`, with `extra` after its last key.
pub(crate) fn document(run: &Run, extra: &str) -> String {
    let (iterations, findings) = (items(&run.iterations, 0), items(&run.tally.findings, 0));
    [&head(&run.tally), &iterations, MIDDLE, &findings, &tail(&run.tally, extra)].concat()
}

/// Everything before the first iteration.
pub(crate) fn head(tally: &Tally) -> String {
    let fields = [
        field("run", &tally.run_id),
        field("version", &tally.version),
        field("scenario", &tally.scenario),
        field("subject", &tally.subject),
        field("seed", tally.seed),
        field("shard", tally.shard.as_deref()),
        field("state", tally.state()),
        field("verdict", tally.verdict()),
        field("started_at", tally.started_at.map(timestamp)),
        field("seconds", rounded(tally.seconds())),
        field("observes", &tally.observes),
        field("locked", &tally.locked),
        field("setup", tally.once(Phase::Setup)),
        field("teardown", tally.once(Phase::Teardown)),
    ];
    format!("{{\n  \"format\": {FORMAT}{},\n  \"iterations\": [", fields.concat())
}

/// Everything after the last finding.
pub(crate) fn tail(tally: &Tally, extra: &str) -> String {
    let hunt = &tally.hunt;
    let repros = Vec::from_iter(hunt.reproductions.iter().map(|it| {
        json!({"file": it.file, "provocations": it.provocations, "rate": rate(it.rate()), "faults": it.faults})
    }));
    let coverage = hunt.patterns().map(|patterns| {
        json!({"complete": hunt.is_complete(), "patterns": patterns, "dropped": hunt.dropped})
    });
    let fields = [
        field("repro", repros.first()),
        field("repros", &repros),
        field("coverage", coverage),
        field("bundles", tally.bundles.kept()),
        field("bundles_left_out", Vec::from_iter(tally.bundles.left_out().map(|it| &it.path))),
        field("caveats", tally.caveats.sentences()),
        field("notes", &*tally.notes),
        field("troubles", &*tally.troubles),
    ];
    format!("\n  ]{}{extra}\n}}\n", fields.concat())
}

/// Elements that continue an array which has `before` elements already.
pub(crate) fn items<T: Serialize>(items: &[T], before: usize) -> String {
    let comma = |index| if before + index == 0 { "" } else { "," };
    let line = |(index, item)| format!("{}\n    {}", comma(index), compact(item));
    items.iter().enumerate().map(line).collect()
}

fn field(key: &str, value: impl Serialize) -> String {
    format!(",\n  \"{key}\": {}", compact(value))
}

fn compact(value: impl Serialize) -> String {
    serde_json::to_string(&value).expect("the model has no map with keys other than strings")
}

fn percentiles(Series { key, timings }: Series) -> Value {
    let mut value = json!({"variant": key.variant, "phase": key.phase, "step": key.step, "provoked": key.provoked, "count": timings.count()});
    let exact = [("min", timings.min()), ("mean", timings.mean()), ("max", timings.max())];
    let ranked = Percentile::ALL.map(|p| (p.name, timings.percentile(p)));
    for (name, seconds) in exact.into_iter().chain(ranked) {
        value[name] = json!(seconds.map(rounded));
    }
    value
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Event, FindingType, IterationOutcome};
    use crate::script::{Script, bundle, finding, frozen};

    fn parsed(script: &Script) -> Value {
        serde_json::from_str(&json(&script.run())).unwrap()
    }

    #[test]
    fn a_frozen_run_has_the_keys_that_scripts_rely_on() {
        let script = Script::new()
            .passing(2)
            .begin()
            .found(finding(FindingType::Leftover, "a\"b"))
            .end(IterationOutcome::Anomaly)
            .then(bundle(3))
            .then(frozen());
        let result = parsed(&script);
        for (pointer, expected) in [
            ("/format", json!(1)),
            ("/scenario", json!("demo")),
            ("/state", json!("frozen")),
            ("/verdict", json!("anomaly")),
            ("/iterations/0/started_at", json!("1970-01-01T00:00:01Z")),
            ("/iterations/0/phases/0", json!({"name": "up", "seconds": 1.0, "outcome": "ok"})),
            ("/iterations/0/phases/1/steps/0/name", json!("ready")),
            ("/iterations/2/outcome", json!("anomaly")),
            ("/findings/0/name", json!("a\"b")),
            ("/findings/0/writer", Value::Null),
            ("/bundles", json!(["bundles/iteration-3.tar.gz"])),
            ("/percentiles/0/p50", json!(1.0)),
            ("/percentiles/0/p90", Value::Null),
        ] {
            assert_eq!(result.pointer(pointer), Some(&expected), "{pointer}");
        }
    }

    #[test]
    fn an_open_iteration_appears_once_the_run_is_interrupted() {
        let script = Script::new().begin().start(Phase::Up);
        let killed = parsed(&script);
        assert_eq!((&killed["verdict"], &killed["iterations"]), (&Value::Null, &json!([])));
        let iteration = &parsed(&script.then(Event::Interrupted))["iterations"][0];
        assert_eq!(iteration["outcome"], "interrupted");
        let phases = json!([{"name": "up", "seconds": 1.0, "outcome": "interrupted"}]);
        assert_eq!(iteration["phases"], phases);
    }
}
