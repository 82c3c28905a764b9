//! Writes the journal of a run that would take too long, or whose times must be known.

use serde_json::{Value, json};

use crate::Sandbox;

impl Sandbox {
    /// Makes the run directory `name`, begun on a day of January, from each iteration's time in `up`
    /// and the name of what it leaked, if anything.
    pub fn write_journal<'a>(
        &self,
        name: &str,
        day: u32,
        iterations: impl IntoIterator<Item = (f64, Option<&'a str>)>,
    ) {
        let mut events = vec![json!({"event": "run_started", "format": 1, "run": name,
            "scenario": "made-up", "version": "0.1.0", "seed": 1})];
        for (number, (up, leak)) in (1..).zip(iterations) {
            events.push(json!({"event": "iteration_started", "number": number}));
            for (phase, seconds) in [("up", up), ("down", 1.0), ("settle", 0.25)] {
                events.push(json!({"event": "phase_started", "iteration": number, "phase": phase}));
                events.push(json!({"event": "phase_ended", "iteration": number, "phase": phase,
                    "seconds": seconds, "outcome": "ok"}));
            }
            events.push(json!({"event": "measured", "iteration": number, "gauges": {"up": up}}));
            events.extend(leak.map(|name| leftover(number, name)));
            events.push(json!({"event": "iteration_ended", "number": number, "seconds": up + 1.25,
                "outcome": if leak.is_some() { "anomaly" } else { "ok" }}));
        }
        events.push(json!({"event": "finished"}));
        let line = |mut event: Value| {
            event["at"] = json!(format!("2026-01-{day:02}T02:00:00Z"));
            format!("{event}\n")
        };
        self.write(
            &format!("{name}/journal.jsonl"),
            String::from_iter(events.into_iter().map(line)),
        );
    }
}

fn leftover(iteration: u64, name: &str) -> Value {
    json!({"event": "found", "finding": {
        "type": "leftover", "action": "capture", "iteration": iteration, "phase": "settle",
        "source": "main", "group": "", "kind": "ConfigMap", "name": name,
        "message": "is still there", "signature": format!("leftover:main/ConfigMap/{name}"), "folded": [],
    }})
}
