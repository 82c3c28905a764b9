use std::fs;

use super::*;
use crate::model::{Finding, FindingType, IterationOutcome, Outcome, Phase};
use crate::render::{csv, json};
use crate::run::Run;
use crate::script::{Script, bundle, finding, frozen};

fn assert_files_follow_from_the_journal(dir: &Path) {
    let run = Run::load(dir).unwrap();
    assert_eq!(fs::read_to_string(dir.join("result.json")).unwrap(), json::document(&run, ""));
    let rows: String = run.iterations.iter().map(|row| csv::row(row, false) + "\n").collect();
    let table = fs::read_to_string(dir.join("iterations.csv")).unwrap();
    assert_eq!(table, format!("{}\n{rows}", csv::header(false)));
}

fn captured(type_: FindingType, name: &str) -> Finding {
    Finding { action: Action::Capture, ..finding(type_, name) }
}

fn eventful() -> Script {
    Script::new()
        .passing(2)
        .begin()
        .found(captured(FindingType::Leftover, "größer"))
        .found(captured(FindingType::Lost, "second"))
        .then(bundle(3))
        .end(IterationOutcome::Anomaly)
        .note("a note")
        .passing(1)
        .begin()
        .then(Event::Interrupted)
        .phase(Phase::Down, 1.0, Outcome::Failed)
        .found(captured(FindingType::Failed, "third"))
        .end(IterationOutcome::Anomaly)
        .then(frozen())
        .then(Event::Finished)
}

#[test]
fn the_incremental_files_equal_those_rendered_from_the_whole_journal() {
    let dir = tempfile::tempdir().unwrap();
    let mut writer = RunWriter::open(dir.path()).unwrap();
    for entry in &eventful().entries {
        writer.append(entry).unwrap();
        let within_an_iteration = matches!(
            entry.event,
            Event::IterationStarted { .. }
                | Event::PhaseStarted { .. }
                | Event::StepEnded { .. }
                | Event::PhaseEnded { .. }
        );
        if !within_an_iteration {
            assert_files_follow_from_the_journal(dir.path());
        }
    }
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 3);
}

#[test]
fn reopening_repairs_a_torn_line_and_rebuilds_the_files() {
    let script = eventful();
    let whole = script.numbered_journal();
    let last_line = whole.trim_end().rfind('\n').unwrap() + 1;
    // The first cut tears the last line; the second takes only the line feed before it.
    for cut in [last_line + 9, last_line - 1] {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join(journal::FILE), &whole[..cut]).unwrap();
        fs::write(dir.path().join("iterations.csv"), "stale").unwrap();
        let mut writer = RunWriter::open(dir.path()).unwrap();
        assert_files_follow_from_the_journal(dir.path());
        writer.append(script.entries.last().unwrap()).unwrap();
        assert_files_follow_from_the_journal(dir.path());
        assert_eq!(fs::read_to_string(dir.path().join(journal::FILE)).unwrap(), whole);
    }
}

#[test]
fn a_damaged_journal_is_left_as_it_is() {
    let dir = tempfile::tempdir().unwrap();
    let damaged = eventful().journal().replacen("phase_ended", "oops", 1);
    fs::write(dir.path().join(journal::FILE), &damaged).unwrap();
    assert!(RunWriter::open(dir.path()).unwrap_err().to_string().contains("line 4"));
    assert_eq!(fs::read_to_string(dir.path().join(journal::FILE)).unwrap(), damaged);
}

#[test]
fn a_failed_write_is_made_good_by_the_next() {
    let dir = tempfile::tempdir().unwrap();
    let script = Script::new().passing(2).then(Event::Finished);
    let (last, rest) = script.entries.split_last().unwrap();
    let mut writer = RunWriter::open(dir.path()).unwrap();
    fs::create_dir(dir.path().join("result.json")).unwrap();
    let errors: Vec<_> = rest.iter().filter_map(|entry| writer.append(entry).err()).collect();
    assert_eq!(errors.len(), 3);
    assert!(errors[0].to_string().contains("result.json"), "{}", errors[0]);
    fs::remove_dir(dir.path().join("result.json")).unwrap();
    writer.append(last).unwrap();
    assert_files_follow_from_the_journal(dir.path());
}

#[test]
fn a_result_that_has_been_written_too_much_waits_and_catches_up() {
    let dir = tempfile::tempdir().unwrap();
    let leak = |script: Script, _| {
        script.begin().found(captured(FindingType::Leftover, "a")).end(IterationOutcome::Anomaly)
    };
    let script = (0..50).fold(Script::new(), leak).then(Event::Finished);
    let [first, between @ .., last] = &script.entries[..] else { panic!("it has 152 entries") };
    let mut writer = RunWriter::open(dir.path()).unwrap();
    writer.append(first).unwrap();
    let read = |name| fs::read_to_string(dir.path().join(name)).unwrap();
    let before = read("result.json");
    writer.pace.wrote(1 << 40);
    between.iter().for_each(|entry| writer.append(entry).unwrap());
    assert!(read("result.json") == before && writer.due_in() > Some(Duration::ZERO));
    assert_eq!(read("iterations.csv").lines().count(), 51);
    writer.append(last).unwrap();
    assert_files_follow_from_the_journal(dir.path());
    assert_eq!(writer.due_in(), None);
}

#[test]
fn the_reports_of_a_freeze_wait_for_its_lock() {
    let dir = tempfile::tempdir().unwrap();
    let leak = |script: Script, _| script.found(finding(FindingType::Leftover, "a"));
    let script = (0..50).fold(Script::new().begin(), leak).end(IterationOutcome::Anomaly);
    let script = script.then(frozen());
    let (last, rest) = script.entries.split_last().unwrap();
    let mut writer = RunWriter::open(dir.path()).unwrap();
    rest.iter().for_each(|entry| writer.append(entry).unwrap());
    assert!(!fs::read_to_string(dir.path().join("result.json")).unwrap().contains("leftover"));
    writer.append(last).unwrap();
    assert_files_follow_from_the_journal(dir.path());
}
