//! The reference failures about pools, owners and finalizers, each beside its fixed twin.

use serde_json::Value;
use soakloop_tests::{Ran, Reference};

/// The only finding of a type.
#[track_caller]
fn finding(ran: &Ran, type_: &str) -> Value {
    let result = ran.result();
    let mut all = result["findings"].as_array().unwrap().iter();
    all.find(|finding| finding["type"] == type_).expect(type_).clone()
}

/// Asserts that `text` holds each of `parts`, in this order.
#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    let mut rest = text;
    for part in parts {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} in turn in\n{text}")).1;
    }
}

/// The objects of one of the scenarios' kinds in a bundle. `cluster` is the folder of its cluster.
fn bundled(ran: &Ran, cluster: &str, plural: &str) -> Vec<Value> {
    let folder = format!("{cluster}cluster-resources/custom-resources/{plural}.fleet.example.com");
    let Some(text) = ran.bundle().remove(&format!("{folder}/default.json")) else {
        return Vec::new();
    };
    let list: Value = serde_json::from_str(&text).unwrap();
    list.as_array().or(list["items"].as_array()).expect("a list").clone()
}

#[test]
fn a_machine_made_again_during_teardown_is_a_leftover_with_its_maker() {
    let case = Reference::new("b-recreated-child");
    let ran = case.run(2, &["WIDEN=1"]).exits(1).finds(&["1 leftover Machine default/workers-1"]);
    let leftover = finding(&ran, "leftover");
    assert_eq!(leftover["writer"], "pool-controller");
    assert_in_order(
        leftover["message"].as_str().unwrap(),
        &["re-created ", "s into down by pool-controller", "s after its namesake was deleted"],
    );
    assert_eq!(ran.result()["state"], "frozen");
}

#[test]
fn a_machine_made_again_that_goes_in_time_is_only_a_race() {
    let case = Reference::new("b-recreated-child");
    let ran = case.run(1, &["WIDEN=1", "SWEEP=1"]).exits(0);
    let race = finding(&ran.finds(&["1 race Machine default/workers-1"]), "race");
    assert_eq!(race["action"], "warn");
    assert_eq!(race["writer"], "pool-controller");
}

#[test]
fn a_pool_controller_that_looks_again_is_clean() {
    Reference::new("b-recreated-child").assert_fixed(2);
}

#[test]
fn a_dropped_owner_reference_is_traced_to_its_writer_though_it_came_back() {
    let case = Reference::new("d-vanishing-owner");
    let ran = case.run(2, &["WIDEN=1"]).exits(1);
    let ran =
        ran.finds(&["1 owner Template default/workers metadata.ownerReferences", "1 timeout test"]);
    let owner = finding(&ran, "owner");
    assert_eq!(owner["writer"], "version-controller");
    assert_eq!(owner["source"], "source");
    assert_in_order(owner["message"].as_str().unwrap(), &["Cluster", "prod"]);
    assert_eq!(finding(&ran, "timeout")["step"], "target-ready");

    // By the time of the capture the source looks healthy, and only the target shows the damage.
    let template = &bundled(&ran, "", "templates")[0]["metadata"];
    assert_eq!(template["uid"], owner["uid"]);
    assert_eq!(template["ownerReferences"][0]["name"], "prod");
    let waiting = &bundled(&ran, "clusters/target/", "clusters")[0];
    assert_eq!(waiting["status"]["conditions"][0]["reason"], "WaitingForTemplate");
    assert!(bundled(&ran, "clusters/target/", "templates").is_empty());

    let history = case.sandbox.soakloop(&["history", "out", "template/default/workers"]).exits(0);
    let changes = history.stdout.lines().filter(|line| line.contains("ownerReferences"));
    let verbs: Vec<_> = changes.filter_map(|line| line.rsplit(' ').next()).collect();
    assert_eq!(verbs, ["added", "removed", "added"], "{}", history.stdout);
    assert_in_order(
        &history.stdout,
        &["by cluster-controller", "by version-controller", "was removed", "by cluster-controller"],
    );
}

#[test]
fn a_controller_that_starts_over_after_a_conflict_is_clean() {
    Reference::new("d-vanishing-owner").assert_fixed(2);
}

#[test]
fn a_hung_deletion_is_followed_to_the_child_with_the_wrong_uid() {
    let case = Reference::new("e-stuck-finalizer");
    let ran = case.run(2, &["WIDEN=1"]).exits(1);
    let ran = ran.finds(&["1 timeout down", "1 stuck Machine default/workers-0"]);
    assert_eq!(finding(&ran, "stuck")["writer"], "mover");

    let uid = |value: &Value| value["uid"].as_str().unwrap().to_owned();
    let earlier = uid(&bundled(&ran, "", "machines")[0]["metadata"]["ownerReferences"][0]);
    let present = uid(&bundled(&ran, "", "pools")[0]["metadata"]);
    assert_ne!(earlier, present);
    assert_in_order(
        &ran.stdout,
        &[
            "Cluster default/prod is held by the finalizer fleet.example.com/cluster",
            "-> Pool default/workers is held by the finalizer fleet.example.com/pool",
            "-> Machine default/workers-0 is held by the finalizer fleet.example.com/machine",
            &format!("wrong uid {earlier}"),
            &present,
        ],
    );
    assert!(
        ran.bundle().values().any(|text| text.contains("max_user_instances")),
        "the bundle lacks the host's inotify limits"
    );
}

#[test]
fn a_mover_that_waits_for_the_old_pool_is_clean() {
    Reference::new("e-stuck-finalizer").assert_fixed(2);
}
