use serde_json::{Value, json};
use soakloop_reports::model::{Edit, Evidence, Finding, FindingType, Id, Phase, Record, Writer};

use super::trace::{Time, Trace, TraceBuilder};
use super::{Divergence, compare};

/// The records of an iteration. Each step takes 10 ms. Objects are written `Kind/name`.
#[derive(Clone)]
struct History {
    number: u64,
    records: Vec<Record>,
    phase: Phase,
    writer: Writer,
    uids: std::collections::HashMap<String, String>,
}

fn id(object: &str) -> Id {
    let (kind, name) = object.split_once('/').unwrap();
    Id::new("main", "", kind, None, name)
}

impl History {
    fn now(&self) -> Time {
        let millis = self.number * 3_600_000 + self.records.len() as u64 * 10;
        Time::from_timestamp_millis(millis as i64).unwrap()
    }

    fn enter(mut self, phase: Phase) -> Self {
        self.records.push(Record::Phase { at: self.now(), phase });
        Self { phase, ..self }
    }

    fn edit(mut self, object: &str, edit: Edit) -> Self {
        let (uid, writer) = (self.uids.get(object).cloned(), Some(self.writer.clone()));
        let (at, phase, id) = (self.now(), self.phase, id(object));
        self.records.push(Record::Change { at, phase, id, uid, writer, edit });
        self
    }

    fn create(self, object: &str) -> Self {
        self.create_under(object, &[])
    }

    fn create_under(mut self, object: &str, owners: &[&str]) -> Self {
        let reference = |owner: &&str| json!({"apiVersion": "v1", "kind": id(owner).kind, "name": id(owner).name, "uid": self.uids[*owner]});
        let references: Vec<Value> = owners.iter().map(reference).collect();
        let uid = format!("{}-{}", self.number, self.records.len());
        let metadata =
            json!({"uid": uid, "creationTimestamp": self.now(), "ownerReferences": references});
        self.uids.insert(object.to_owned(), uid);
        self.edit(object, Edit::Create(json!({"metadata": metadata, "spec": {}, "status": {}})))
    }

    fn set(self, object: &str, path: &str, value: impl Into<Value>) -> Self {
        self.edit(object, Edit::Update(json!([{"op": "add", "path": path, "value": value.into()}])))
    }

    fn remove(self, object: &str) -> Self {
        self.edit(object, Edit::Delete)
    }

    fn trace(&self) -> Trace {
        let mut builder = TraceBuilder::new(self.number, false);
        self.records.iter().for_each(|record| builder.play(record));
        builder.finish()
    }
}

fn history(number: u64) -> History {
    let writer = Writer { name: "op".into(), evidence: Evidence::Audit, built_in: false };
    let uids = Default::default();
    History { number, records: Vec::new(), phase: Phase::Up, writer, uids }.enter(Phase::Up)
}

fn about(object: &str) -> Finding {
    Finding::new(FindingType::Leftover, Phase::Settle, String::new()).about(&id(object))
}

/// Compares a fourth iteration with three passing ones.
fn diverge(
    passing: impl Fn(History) -> History,
    failing: History,
    findings: &[Finding],
) -> Divergence {
    let passing = [1, 2, 3].map(|number| passing(history(number)).enter(Phase::Settle).trace());
    compare(&failing.trace(), &passing, &Vec::from_iter(findings))
}

/// The lines without their times and padding.
fn bare(lines: &[String]) -> Vec<String> {
    lines.iter().map(|line| Vec::from_iter(line.split_whitespace().skip(1)).join(" ")).collect()
}

#[track_caller]
fn check(
    passing: impl Fn(History) -> History,
    failing: impl Fn(History) -> History,
    expected: &[&str],
) {
    let found = diverge(passing, failing(history(4)).enter(Phase::Settle), &[]);
    assert_eq!(bare(&found.likely), expected);
    assert_eq!(found.others, [""; 0]);
}

fn install(history: History) -> History {
    history.create("App/web").create_under("Part/disk", &["App/web"])
}

fn cycle(history: History) -> History {
    install(history).enter(Phase::Down).remove("App/web").remove("Part/disk")
}

#[test]
fn random_names_counters_times_events_and_heartbeats_are_no_difference() {
    let noisy = |history: History| {
        let (n, now) = (history.number, history.now().to_rfc3339());
        let word = ["apple", "pear", "plum", "lime"][n as usize - 1];
        let (pod, job) = (format!("Pod/web-7d4b9c8f6{n}-x2xl{n}"), format!("Job/{word}"));
        let history = install(history).create(&pod).create(&job).set("App/web", "/spec/round", n);
        let history = history.set("App/web", "/spec/at", now).remove(&pod).remove(&job);
        if n == 4 {
            history.create("Event/late").set("App/web", "/spec/seen", "2026-01-01T00:00:00Z")
        } else {
            history
        }
    };
    check(noisy, noisy, &[]);
    assert!(diverge(cycle, cycle(history(4)), &[]).to_string().contains("no difference"));
}

#[test]
fn presence_count_and_order_that_vary_among_the_passing_are_no_difference() {
    let varied = |history: History| match history.number {
        1 => history.create("A/a").create("A/b").create("C/c").remove("C/c"),
        2 => history.create("A/b").create("A/a").remove("A/b").create("A/b"),
        _ => history.create("A/a").create("A/b"),
    };
    check(varied, |history| history.create("A/b").create("A/a").create("C/c"), &[]);
}

#[test]
fn a_second_creation_is_new_and_its_later_changes_and_children_are_folded() {
    let again = |history| install(cycle(history)).set("App/web", "/spec/size", 2);
    check(cycle, again, &["down new App web created by op, again (usually 1 time)"]);
}

#[test]
fn a_value_that_none_had_is_one_line() {
    let sized = |size: u8| move |history| install(history).set("App/web", "/spec/size", size);
    check(sized(1), sized(0), &["up new App web given spec.size = 0 by op"]);
}

#[test]
fn a_missing_removal_is_placed_where_it_would_have_come() {
    let failing = install(history(4)).create("Extra/late").enter(Phase::Down).enter(Phase::Settle);
    let expected = [
        "04:00:00.030  up      new      Extra late created by op",
        "04:00:00.050  down    missing  App web removed by op",
    ];
    assert_eq!(diverge(cycle, failing, &[]).likely, expected);
}

#[test]
fn what_a_cut_iteration_never_reached_is_not_missing() {
    assert_eq!(diverge(cycle, history(4).create("App/web"), &[]).likely, [""; 0]);
    let longer = |history| cycle(install(history).create("Later/one")).remove("Later/one");
    let hung = Finding::new(FindingType::Timeout, Phase::Up, String::new());
    let found = diverge(longer, history(4).create("App/web"), &[hung]);
    assert_eq!(bare(&found.likely), ["up missing Part disk created by op"]);
}

#[test]
fn a_reversed_order_is_found_unless_separate_watches_explain_it() {
    let reversed =
        |history| install(history).enter(Phase::Down).remove("Part/disk").remove("App/web");
    let line = "down order Part disk removed by op before, not after, App web removed by op";
    check(cycle, reversed, &[line]);
    let unaudited = |mut history: History| {
        history.writer.evidence = Evidence::ManagedFields;
        reversed(history)
    };
    check(cycle, unaudited, &[]);
}

#[test]
fn an_order_among_built_in_controllers_is_no_difference() {
    let pods = |first, second| {
        move |mut history: History| {
            history.writer.built_in = true;
            history.create(first).create(second)
        }
    };
    check(pods("Pod/a", "Pod/b"), pods("Pod/b", "Pod/a"), &[]);
}

#[test]
fn an_owner_reference_to_an_earlier_incarnation_is_the_wrong_uid() {
    let replace = |history: History| history.create("App/web").remove("App/web").create("App/web");
    let stale = |history| {
        let mut history = replace(history);
        history.uids.insert("App/web".into(), "4-1".into());
        history.create_under("Part/disk", &["App/web"])
    };
    let line =
        "up new Part disk created with the wrong uid 4-1 in its owner reference to App web by op";
    check(|history| replace(history).create_under("Part/disk", &["App/web"]), stale, &[line]);
}

#[test]
fn what_touches_the_findings_comes_ahead_of_earlier_differences() {
    let failing = install(history(4).create("Other/thing")).set("App/web", "/spec/size", 0);
    let found = diverge(install, failing.enter(Phase::Settle), &[about("Part/disk")]);
    assert_eq!(bare(&found.likely), ["up new App web given spec.size = 0 by op"]);
    assert_eq!(bare(&found.others), ["up new Other thing created by op"]);
}

#[test]
fn the_lock_of_a_freeze_is_no_difference() {
    let lock = format!("ValidatingAdmissionPolicy/{}", crate::cluster::lock::NAME);
    check(cycle, |history| cycle(history).create(&lock), &[]);
}

#[test]
fn gaps_and_the_lack_of_passing_iterations_are_told() {
    let mut failing = cycle(history(4));
    let (at, kind) = (failing.now(), Some("Part".into()));
    failing.records.push(Record::Gap { at, source: None, kind, reason: "relisted\n".into() });
    let text = diverge(cycle, failing, &[]).to_string();
    assert!(text.contains("compared with 3 passing iterations (1, 2, 3)"), "{text}");
    assert!(text.contains("iteration 4 has 1 gap (Part: relisted"), "{text}");
    assert!(Divergence::default().to_string().contains("no passing iteration"));
}

#[test]
fn one_missing_change_is_found_among_thousands() {
    let crowd = |history: History| {
        let spared = if history.number == 4 { 1234 } else { 0 };
        let history = (1..2000).fold(history, |history, n| history.create(&format!("Item/n-{n}")));
        (1..2000)
            .filter(|n| *n != spared)
            .fold(history, |history, n| history.remove(&format!("Item/n-{n}")))
    };
    check(crowd, crowd, &["up missing Item n-1234 removed by op"]);
}

#[test]
fn the_order_within_a_status_counts_only_where_a_field_ends_with_another_value() {
    let set = |writes: [(&'static str, &'static str); 2]| {
        move |history| {
            writes
                .iter()
                .fold(install(history), |so_far, (path, value)| so_far.set("App/web", path, *value))
        }
    };
    let (pending, running) = (("/status/phase", "Pending"), ("/status/phase", "Running"));
    let line = r#"up order App web given status.phase = "Running" by op before, not after, App web given status.phase = "Pending" by op"#;
    check(set([pending, running]), set([running, pending]), &[line]);
    let other = ("/status/reason", "Fine");
    check(set([other, running]), set([running, other]), &[]);
}
