//! Each case is a list of writes, 100 ms apart, and the findings in short.

use chrono::{DateTime, TimeDelta};
use serde_json::{Value, json};
use soakloop_reports::model::{Evidence, Phase, Phase::*, Writer};

use super::super::tests::{object, owned, plain, resource, terminating};
use super::{AttributedChange, Attribution, IterationHistory};

/// A write by someone in a phase. `{"gone": object}` deletes.
type Write = (Phase, &'static str, Value);

fn gone(object: &Value) -> Value {
    json!({"gone": object})
}

#[track_caller]
fn check(writes: &[Write], expected: &[&str]) -> Vec<String> {
    let start = DateTime::UNIX_EPOCH + TimeDelta::hours(1);
    let mut history = IterationHistory::default();
    history.follows(
        ("main".into(), "example.com".into(), "Pool".into()),
        None,
        DateTime::UNIX_EPOCH,
    );
    let mut findings = Vec::new();
    for (position, (phase, name, value)) in writes.iter().enumerate() {
        let state = resource(value.get("gone").unwrap_or(value));
        let writer =
            Writer { name: name.to_string(), evidence: Evidence::Audit, built_in: *name == "gc" };
        let at = start + TimeDelta::milliseconds(100 * position as i64);
        let made = Attribution { at, phase: *phase, phase_began: start, writer: Some(writer) };
        if *phase == Setup {
            history.set_state(&state.id, Some(&state));
            continue;
        }
        let before = history.live.resources.get(&state.id).cloned();
        let after = value.get("gone").is_none().then_some(state);
        findings.extend(history.see(&AttributedChange { made, before, after }));
    }
    findings.extend(history.due(start + TimeDelta::hours(1)));
    findings.extend(history.final_findings(&[]));
    findings.extend(history.harm(&[], true));
    let short: Vec<String> = findings
        .iter()
        .map(|f| format!("{} {} by {}", f.type_, f.subject(), f.writer.as_ref().unwrap()))
        .collect();
    assert_eq!(short, expected);
    findings.into_iter().map(|finding| finding.message).collect()
}

#[test]
fn a_dropped_reference_names_who_dropped_it_but_orphaning_is_quiet() {
    let pool = plain("example.com/Pool ns/p");
    let made = [(Up, "a", pool.clone()), (Up, "a", owned("Secret ns/s", &pool))];
    check(&[&made[..], &[(Test, "b", plain("Secret ns/s"))]].concat(), &["owner Secret ns/s by b"]);
    for collector in ["gc", "unrecognised"] {
        let orphaning = [
            (Down, "a", terminating(pool.clone(), &["orphan"])),
            (Down, collector, plain("Secret ns/s")),
        ];
        check(&[made.clone(), orphaning].concat(), &[]);
    }
}

#[test]
fn a_reference_to_nothing_or_to_another_incarnation_is_found() {
    let pool = plain("example.com/Pool ns/p");
    let earlier = object("example.com/Pool ns/p", json!({"uid": "earlier"}));
    let child = (Up, "b", owned("Secret ns/s", &earlier));
    let message = |writes: &[Write]| check(writes, &["owner Secret ns/s by b"]).remove(0);
    assert!(message(std::slice::from_ref(&child)).contains("did not exist"));
    assert!(message(&[(Up, "a", pool), child.clone()]).contains("wrong uid"));
    // The owner's own watch was merely late.
    check(&[child, (Up, "a", earlier)], &[]);
}

#[test]
fn a_child_that_comes_back_during_teardown_is_a_race() {
    let first = plain("example.com/Machine ns/m");
    let second = object("example.com/Machine ns/m", json!({"uid": "2"}));
    let writes = [
        (Up, "pool", first.clone()),
        (Down, "pool", gone(&first)),
        (Down, "pool", second.clone()),
        (Settle, "x", gone(&second)),
    ];
    let messages = check(&writes, &["race Machine ns/m by pool"]);
    let expected = "re-created during teardown, 200 ms into down by pool, 100 ms after its namesake was deleted; it was gone 100 ms later";
    assert_eq!(messages, [expected]);
}

#[test]
fn without_an_audit_log_a_change_seen_as_a_phase_begins_is_not_placed_in_it() {
    let began = DateTime::UNIX_EPOCH;
    let seen = |after| {
        let at = began + TimeDelta::milliseconds(after);
        Attribution { at, phase: Down, phase_began: began, writer: None }.when()
    };
    assert_eq!([7, 900].map(seen), ["around the start of down", "900 ms into down"]);
}

#[test]
fn a_clean_up_job_or_a_hook_is_no_race() {
    let job = plain("batch/Job ns/clean");
    let hook = object("ConfigMap ns/h", json!({"annotations": {"helm.sh/hook": "pre-delete"}}));
    let made = [job.clone(), owned("Pod ns/clean-1", &job), hook];
    let states = made.iter().cloned().chain(made.iter().map(gone));
    let writes: Vec<Write> = states.map(|value| (Down, "operator", value)).collect();
    check(&writes, &[]);
}

#[test]
fn two_writers_flipping_a_field_are_both_named_and_one_toggling_it_is_not() {
    let flips = |writers: [&'static str; 2]| -> Vec<Write> {
        let map = |n: usize| object("ConfigMap ns/c", json!({"data": {"k": n % 2}}));
        (0..9).map(|n| (Test, writers[n % 2], map(n))).collect()
    };
    check(&flips(["a", "b"]), &["churn ConfigMap ns/c by a, b"]);
    check(&flips(["a", "a"]), &[]);
}

#[test]
fn endless_rewrites_are_churn_but_not_of_a_lease_or_a_workloads_status() {
    let rewrites = |what: &str, part: &str| -> Vec<Write> {
        (0..60).map(|n| (Test, "a", object(what, json!({part: {"n": n}})))).collect()
    };
    check(&rewrites("example.com/Pool ns/p", "status"), &["churn Pool ns/p by a"]);
    check(&rewrites("coordination.k8s.io/Lease ns/l", "spec"), &[]);
    check(&rewrites("apps/Deployment ns/d", "status"), &[]);
}

#[test]
fn deleting_the_baselines_pods_again_and_again_is_harm_unless_a_phase_does_it() {
    let set = plain("apps/DaemonSet ns/dns");
    let [first, second] = ["Pod ns/a", "Pod ns/b"].map(|name| owned(name, &set));
    let writes = |by| {
        [
            (Setup, "", set.clone()),
            (Setup, "", first.clone()),
            (Up, by, gone(&first)),
            (Up, "gc", second.clone()),
            (Test, by, gone(&second)),
        ]
    };
    check(&writes("agent"), &["harm Pod ns/a by agent"]);
    check(&writes("agent")[..4], &[]);
    check(&writes("kubectl"), &[]);
}

#[test]
fn lines_that_are_added_and_taken_out_again_overwrite_nothing() {
    let file = |text: &str| object("ConfigMap ns/c", json!({"data": {"file": text}}));
    let writes = |text| {
        [(Setup, "", file("a\nb")), (Up, "agent", file(text)), (Down, "agent", file("a\nb"))]
    };
    check(&writes("a\nmine\nb"), &[]);
    check(&writes("mine"), &["harm ConfigMap ns/c by agent"]);
}
