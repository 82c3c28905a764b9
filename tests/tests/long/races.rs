//! Hunts of the operators in `scenarios/races`, and of their fixed twins.

use soakloop_tests::{Machine, Sandbox};

/// `culprit` is the type of provocation that the flaw needs.
fn is_found_and_its_twin_survives(race: &str, culprit: &str) {
    let machine = Machine::shared();
    machine.sh("scenarios/races/image.sh").exits(0);
    let hunt = |flags: &str| {
        let file = format!("scenarios/races/{race}/soak.toml");
        machine.sh(&format!("rm -rf out; soakloop hunt {file} --seed 1 --out out {flags}"))
    };
    hunt("--trials 1").exits(1).says("reproduced it in 1 in 1");
    let result = machine.sandbox.read("out/result.json");
    assert!(!result.contains("\"harm\""), "the hunt's own restarts are no harm: {result}");
    let repro = machine.sandbox.read("out/repro.toml");
    assert!(repro.contains(&format!("type = \"{culprit}\"")), "{repro}");
    hunt("--env FIXED=1").exits(0).says("covered everything");
}

#[test]
fn a_crash_between_two_writes() {
    is_found_and_its_twin_survives("crash", "kill");
}

#[test]
fn a_stale_cache() {
    is_found_and_its_twin_survives("stale-cache", "lag");
}

#[test]
fn missed_events() {
    is_found_and_its_twin_survives("missed-events", "miss-events");
}

#[test]
fn a_lost_reply() {
    is_found_and_its_twin_survives("lost-reply", "lose-reply");
}

#[test]
fn an_older_world() {
    is_found_and_its_twin_survives("older-world", "stale-list");
}

#[test]
fn a_crash_between_two_deletes() {
    is_found_and_its_twin_survives("crash-2", "kill");
}

#[test]
fn a_stale_cache_of_another_kind() {
    is_found_and_its_twin_survives("stale-cache-2", "lag");
}

#[test]
fn missed_events_of_a_namesake() {
    is_found_and_its_twin_survives("missed-events-2", "miss-events");
}

#[test]
fn a_lost_reply_to_an_update() {
    is_found_and_its_twin_survives("lost-reply-2", "lose-reply");
}

#[test]
fn an_older_world_of_a_database() {
    is_found_and_its_twin_survives("older-world-2", "stale-list");
}

#[test]
fn two_loops_go_on_after_a_fault_and_cover_everything() {
    let sandbox = Sandbox::new();
    sandbox.copy_scenarios();
    let file = "scenarios/races/stale-cache/soak.toml";
    let flags = ["--out=out", "--jobs=2", "--keep-going", "--trials=1"];
    let ran = sandbox.soakloop(&[&["hunt", file], &flags[..]].concat());
    ran.exits(1).says("covered everything");
    assert!(sandbox.read("out/repro.toml").contains("type = \"lag\""));
}
