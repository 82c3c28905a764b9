//! `hunt` with no cluster, and of one operator. The second tier hunts the others.

use serde_json::Value;
use soakloop_tests::{Ran, Sandbox};

/// A scenario with a table of its own. `test` runs `script`.
fn with_tables(script: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let scenario = format!(
        "settle.quiet = '0s'\nup.run = 'true'\ndown.run = 'true'\ntest.run = {script:?}\n\
         provoke = [{{ type = 'reinstall' }}]"
    );
    sandbox.write("soak.toml", scenario);
    sandbox
}

fn hunt(sandbox: &Sandbox, out: &str, flags: &[&str]) -> Ran {
    sandbox.soakloop(&[&["hunt", "soak.toml", "--out", out], flags].concat())
}

/// How many candidates are done with, and how many there are.
fn coverage(result: &Value) -> (u64, u64) {
    let patterns = result["coverage"]["patterns"].as_array().unwrap();
    let sum = |key: &str| patterns.iter().map(|it| it[key].as_u64().unwrap()).sum::<u64>();
    (sum("covered") + sum("missed"), sum("total"))
}

#[test]
fn a_hunt_that_finds_nothing_is_clean_and_keeps_to_its_limits() {
    let sandbox = Sandbox::new();
    sandbox.write("soak.toml", "up = { run = 'true' }\ndown = { run = 'true' }");
    let ran = sandbox
        .soakloop(&["hunt", "soak.toml", "--out", "out", "--iterations=3"])
        .exits(0)
        .says("provoked");
    assert_eq!(ran.outcomes(), ["ok"; 3]);
    assert!(
        ran.result()["iterations"][0]["provocations"].is_null()
            && !sandbox.path("out/repro.toml").exists()
    );
    let brief = sandbox.soakloop(&["hunt", "soak.toml", "--out", "brief", "--duration=1ms"]);
    assert_eq!(brief.exits(0).outcomes(), ["ok"]);
}

#[test]
fn a_failure_that_needs_no_provocation_gets_its_rate_within_the_count() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "soak.toml",
        "up = { run = '[ $((SOAKLOOP_ITERATION % 2)) = 0 ]' }\ndown = { run = 'true' }",
    );
    let ran = sandbox.soakloop(&["hunt", "soak.toml", "--out", "out", "--iterations=5"]).exits(1);
    let ran = ran.says("with 0 provocations, reproduced it in 2 in 4");
    assert_eq!(ran.result()["bundles"].as_array().unwrap().len(), 1);
    sandbox.soakloop(&["check", "out/repro.toml"]).exits(0);
    sandbox.soakloop(&["hunt", "out/repro.toml"]).exits(2).says("only adds provocations");
}

#[test]
fn a_hunt_ends_when_all_is_covered_and_shards_loops_and_later_runs_divide_the_work() {
    let sandbox = with_tables("true");
    let whole = hunt(&sandbox, "whole", &[]).exits(0).says("covered everything").result();
    let (done, all) = coverage(&whole);
    assert!(done == all && all > 5 && whole["coverage"]["complete"] == true, "{whole}");
    assert_eq!(coverage(&hunt(&sandbox, "loops", &["--jobs=2"]).exits(0).result()), (all, all));

    for (out, shard) in [("one", "--shard=1/2"), ("two", "--shard=2/2")] {
        assert!(coverage(&hunt(&sandbox, out, &[shard]).exits(0).result()).1 < all);
    }
    let merged = sandbox.soakloop(&["report", "one", "two", "--format=json"]).exits(0).stdout;
    assert_eq!(coverage(&serde_json::from_str(&merged).unwrap()), (all, all));

    let begun = hunt(&sandbox, "begun", &["--iterations=3"]).exits(0).says("not tried");
    assert!((1..all).contains(&coverage(&begun.result()).0));
    let rest =
        hunt(&sandbox, "rest", &["--continue", "begun"]).exits(0).says("it found nothing").result();
    let length = |result: &Value| result["iterations"].as_array().unwrap().len();
    assert!(coverage(&rest) == (all, all) && length(&rest) < length(&whole), "{rest}");
}

#[test]
fn a_killed_hunt_resumes_with_what_is_left() {
    let sandbox = with_tables("[ $SOAKLOOP_ITERATION != 3 ] || { echo 3 > reached; sleep inf; }");
    let running = sandbox.spawn(sandbox.command(&["hunt", "soak.toml", "--out", "out"]));
    sandbox.number("reached");
    drop(running);
    // The iteration that was killed has no verdict.
    sandbox.soakloop(&["resume", "out"]).exits(0).says("covered everything");
    let events = sandbox.read("out/journal.jsonl");
    let events =
        Vec::from_iter(events.lines().map(|it| serde_json::from_str::<Value>(it).unwrap()));
    let provoked = |iteration: u64| {
        let own =
            events.iter().filter(|it| it["event"] == "provoked" && it["iteration"] == iteration);
        Vec::from_iter(own.flat_map(|it| it["provocations"].as_array().unwrap()))
    };
    let later = Vec::from_iter((4..100).flat_map(provoked));
    assert!(
        !provoked(2).is_empty() && provoked(2).iter().all(|it| !later.contains(it)),
        "{later:?}"
    );
    assert!(provoked(3).iter().all(|it| later.contains(it)), "{later:?}");
}

#[test]
fn a_hunt_that_keeps_going_gives_each_fault_its_own_file() {
    let sandbox = with_tables(
        "case $SOAKLOOP_ITERATION in 1 | 2) echo no quota; exit 1 ;; 3 | 4) echo no route; exit 1 ;; esac",
    );
    let first = hunt(&sandbox, "first", &["--trials=1"]).exits(1).result();
    assert_eq!(first["repros"].as_array().unwrap().len(), 1);
    let ran = hunt(&sandbox, "out", &["--trials=1", "--keep-going"]).exits(1);
    let result = ran.says("covered everything").result();
    for (repro, cause) in [(&result["repros"][0], "no quota"), (&result["repros"][1], "no route")] {
        assert!(repro["faults"].to_string().contains(cause), "{repro}");
        sandbox.soakloop(&["check", &format!("out/{}", repro["file"].as_str().unwrap())]).exits(0);
    }
}

#[test]
fn a_wrong_end_state_that_no_test_sees_is_found_told_and_reproduced() {
    let (sandbox, file) = (Sandbox::new(), "scenarios/races/older-world/soak.toml");
    sandbox.copy_scenarios();
    sandbox.edit(file, "timeout = \"8s\"", "timeout = \"4s\"");
    let ran = sandbox.soakloop(&["hunt", file, "--out", "out", "--seed=1", "--trials=1"]).exits(1);
    let result = ran.result();
    let finding = result["findings"].as_array().unwrap().iter().find(|it| it["type"] == "differs");
    let diverge = sandbox.soakloop(&["diverge", "out"]).exits(0).stdout;
    let (summary, page) = (&ran.bundle()["summary.txt"], sandbox.read("out/report.html"));
    for text in [&finding.unwrap()["story"].to_string(), &ran.stdout, summary, &page, &diverge] {
        for part in ["killed service operator", "operator: list stores"] {
            assert!(text.contains(part), "no {part:?} in\n{text}");
        }
    }
    let again = |flags: &[&str]| sandbox.soakloop(&[&["run", "out/repro.toml"], flags].concat());
    again(&["--out=again", "--on-anomaly=abort"]).exits(1).says("sealed");
    again(&["--out=fixed", "--iterations=3", "--env=FIXED=1"]).exits(0);
}
