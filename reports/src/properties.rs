//! What holds of any journal, however its lines are shuffled, dropped or given absurd numbers.

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::compare::Comparison;
use crate::model::{Entry, Event, FindingType, IterationOutcome, Outcome, Phase};
use crate::render::{csv, hdr, junit, markdown, prometheus, text};
use crate::run::Run;
use crate::script::{Script, finding, frozen};
use crate::writer::RunWriter;
use crate::{merge, render};

fn journal(seed: u64) -> Vec<Entry> {
    let script = (Script::new().passing(2).begin())
        .then(Event::Provoked { iteration: 3, provocations: vec!["cpu in up".into()] })
        .phase(Phase::Up, 1.0, Outcome::Failed)
        .then(Event::Measured { iteration: 3, gauges: [("g".to_owned(), 1.0)].into() })
        .found(finding(FindingType::Leftover, "a"))
        .end(IterationOutcome::Anomaly)
        .then(frozen())
        .then(Event::Resumed { iterations: None, duration_s: None })
        .then(
            serde_json::from_str(r#"{"event":"reproduced","provocations":[],"hits":1,"trials":2}"#)
                .unwrap(),
        )
        .then(Event::Interrupted)
        .then(Event::Finished);
    let rng = &mut SmallRng::seed_from_u64(seed);
    let absurd = [json!(0), json!(-1), json!(u64::MAX), json!(1e300), json!(-1e300), json!(5e-324)];
    let mut entries = script.entries.clone();
    for _ in 0..rng.random_range(0..12) {
        let (at, other) = (rng.random_range(1..entries.len()), rng.random_range(1..entries.len()));
        match rng.random_range(0..4) {
            0 => entries.swap(at, other),
            1 => entries[at] = entries[other].clone(),
            _ => {
                let mut value = serde_json::to_value(&entries[at]).unwrap();
                let numbers =
                    value.as_object_mut().unwrap().values_mut().filter(|it| it.is_number());
                numbers.for_each(|it| {
                    *it = if rng.random() { absurd.choose(rng).unwrap().clone() } else { it.take() }
                });
                entries[at] = serde_json::from_value(value).unwrap_or(entries[at].clone());
            }
        }
    }
    entries
}

#[test]
fn any_journal_renders_in_every_format() {
    let rounds = std::env::var("SOAKLOOP_FUZZ_ROUNDS").ok().and_then(|rounds| rounds.parse().ok());
    let other = Script::named("r2", "demo").passing(3).run();
    for seed in 0..rounds.unwrap_or(200) {
        let run: Run = journal(seed).into_iter().collect();
        render::comparison_text(&Comparison::new(&run, &other, 0.1));
        let both =
            merge::merge(vec![("a".into(), run.clone()), ("b".into(), other.clone())]).unwrap();
        for run in [run, both] {
            for format in [text, csv, junit, markdown, hdr, prometheus] {
                assert!(!format(&run).is_empty(), "{seed}");
            }
            assert!(render::html(&run, |_, _| Default::default()).ends_with("</html>"), "{seed}");
            for text in [render::json(&run), render::trace(&run)] {
                assert!(serde_json::from_str::<Value>(&text).is_ok(), "{seed}");
            }
        }
    }
}

#[test]
fn a_writer_that_is_reopened_anywhere_ends_with_the_same_files() {
    for seed in 0..40 {
        let entries = journal(seed);
        let files = |cut: usize| {
            let dir = tempfile::tempdir().unwrap();
            for part in [&entries[..cut], &entries[cut..], &[]] {
                let mut writer = RunWriter::open(dir.path()).unwrap();
                part.iter().for_each(|entry| writer.append(entry).unwrap());
            }
            ["journal.jsonl", "result.json", "iterations.csv"]
                .map(|name| std::fs::read(dir.path().join(name)).unwrap())
        };
        assert_eq!(files(0), files(seed as usize % entries.len()), "{seed}");
    }
}
