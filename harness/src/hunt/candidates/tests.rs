use std::time::Duration;

use soakloop_reports::model::Phase;

use super::*;
use crate::provoke::traffic::script;
use crate::runner::Review;
use crate::scenario::{Subject, from_flags};
use crate::settings::Overrides;

/// An operator with a cache makes a child with a generated name, replaces it, and removes it.
pub const OPERATOR: &str = "
    setup op list apps - 200 0
    setup op watch apps - 200 1
    setup op list links - 200 -
    setup op watch links - 200 1
    setup op watch nodes - 200 1
    up kubectl create apps web 201 2
    up kubectl watch apps web 200 2
    up op event apps web ADDED 2
    up op create links web-* 201 3
    up op event links web-* ADDED 3
    up op patch apps/status web 200 4
    up op event apps web MODIFIED 4
    up op patch apps/status web 200 4
    up op update leases lock 200 5
    test kubectl patch apps web 200 6
    test op event apps web MODIFIED 6
    test op delete configmaps old 200 -
    test op create configmaps new 201 8
    down kubectl delete apps web 200 -
    down op event apps web DELETED 9
    settle op delete links web-table 200 -";

pub fn listed(traffic: &str) -> Listed {
    let flags = Overrides { embedded: true, ..Overrides::default() };
    let [up, test, down] = [(); 3].map(|()| Some("true".into()));
    let scenario =
        from_flags(&Subject { up, test, down, ..Subject::default() }, &flags).unwrap().scenario;
    let times = [Phase::Up, Phase::Test, Phase::Down]
        .map(|phase| (phase, Duration::from_millis(300)))
        .into();
    list(&Calm::new(&scenario, &Review { traffic: script(traffic), times, ..Review::default() }), 1)
}

/// The first way of each of a pattern's candidates, the most promising first.
fn firsts(traffic: &str, pattern: Pattern) -> Vec<String> {
    let mut all = listed(traffic).candidates;
    all.retain(|it| it.pattern == pattern);
    all.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    all.iter().map(|it| it.ways[0].last().unwrap().to_string().replace('"', "")).collect()
}

#[test]
fn each_write_with_an_effect_is_a_crash_point_and_those_midway_come_first() {
    let kill = |phase, name, resource, verb| {
        format!(
            "kill in {phase}: on={{ client = op, name = {name}, resource = {resource}, verb = {verb} }}"
        )
    };
    assert_eq!(
        firsts(OPERATOR, Pattern::Crash),
        [
            kill("test", "old", "configmaps", "delete"),
            kill("up", "web-*", "links", "create"),
            kill("up", "web", "apps/status", "patch"),
            kill("test", "new", "configmaps", "create"),
            kill("down", "web-*", "links", "delete"),
        ]
    );
}

#[test]
fn a_client_that_is_no_service_and_no_pod_is_not_crashed() {
    let traffic = "up kubectl watch apps - 200 1\nup kubectl create apps a 201 2\nup kubectl create apps b 201 3";
    let patterns = Vec::from_iter(listed(traffic).candidates.iter().map(|it| it.pattern));
    assert!(
        patterns.iter().all(|it| [Pattern::LateWrite, Pattern::Other].contains(it)),
        "{patterns:?}"
    );
}

#[test]
fn kinds_that_are_written_and_watched_lag_first_and_silent_ones_not_at_all() {
    let all = firsts(OPERATOR, Pattern::StaleCache);
    assert_eq!(all[0], "lag in up: client=op resource=links time=1s");
    assert!(all.iter().all(|it| !it.contains("nodes")), "{all:?}");
}

#[test]
fn a_gap_has_to_hide_something() {
    assert_eq!(
        firsts(OPERATOR, Pattern::MissedEvents),
        [
            "miss-events in down: client=op resource=apps time=1s",
            "miss-events in test: client=op resource=apps time=1s",
        ]
    );
}

#[test]
fn only_a_list_that_allows_it_gets_an_older_world() {
    let all = firsts(OPERATOR, Pattern::OlderWorld);
    assert!(all.len() == 4 && all.iter().all(|it| it.contains("resource=apps")), "{all:?}");
    assert!(firsts(&OPERATOR.replace("200 0", "200 -"), Pattern::OlderWorld).is_empty());
}

#[test]
fn no_conflict_is_made_up() {
    let all = firsts(OPERATOR, Pattern::Refusal);
    assert!(!all.is_empty() && all.iter().all(|it| !it.contains("409")), "{all:?}");
}

#[test]
fn a_command_is_a_controller_only_if_its_watch_outlasts_its_phase() {
    let test = "setup script watch apps - 200 1
        test script watch apps - 200 1
        test script create apps web 201 2
        test script event apps web ADDED 2";
    let loses_a_reply = |traffic: &str| {
        listed(traffic).candidates.iter().any(|it| it.pattern == Pattern::LostReply)
    };
    assert!(!loses_a_reply(test));
    assert!(loses_a_reply(&format!("{test}\ndown script event apps web DELETED 3")));
}
