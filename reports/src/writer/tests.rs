use std::fs;

use super::*;
use crate::model::{FindingType, IterationOutcome, Outcome, Phase};
use crate::render::{csv, json};
use crate::run::Run;
use crate::script::{Script, finding, frozen};

fn assert_files_follow_from_the_journal(dir: &Path) {
    let run = Run::load(dir).unwrap();
    assert_eq!(fs::read_to_string(dir.join("result.json")).unwrap(), json::document(&run, ""));
    let rows: String = run.iterations.iter().map(|row| csv::row(row) + "\n").collect();
    let table = fs::read_to_string(dir.join("iterations.csv")).unwrap();
    assert_eq!(table, format!("{}\n{rows}", csv::HEADER));
}

fn eventful() -> Script {
    Script::new()
        .passing(2)
        .begin()
        .found(finding(FindingType::Leftover, "größer"))
        .found(finding(FindingType::Lost, "second"))
        .then(Event::BundleWritten { path: "bundles/iteration-3.tar.gz".into() })
        .end(IterationOutcome::Anomaly)
        .note("a note")
        .passing(1)
        .begin()
        .then(Event::Interrupted)
        .phase(Phase::Down, 1.0, Outcome::Failed)
        .found(finding(FindingType::Failed, "third"))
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
    let whole = script.journal();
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
fn a_large_result_skips_short_iterations_and_catches_up() {
    let dir = tempfile::tempdir().unwrap();
    let script = Script::new().passing(5000).then(Event::Finished);
    let (last, rest) = script.entries.split_last().unwrap();
    let (old, new) = rest.split_at(rest.len() - 100);
    let lines = old.iter().map(|entry| serde_json::to_string(entry).unwrap() + "\n");
    fs::write(dir.path().join(journal::FILE), String::from_iter(lines)).unwrap();
    let mut writer = RunWriter::open(dir.path()).unwrap();
    let read = |name| fs::read_to_string(dir.path().join(name)).unwrap();
    let before = read("result.json");
    writer.synced = Some(Instant::now() + Duration::from_secs(3600));
    new.iter().for_each(|entry| writer.append(entry).unwrap());
    assert!(read("result.json") == before);
    assert_eq!(read("iterations.csv").lines().count(), 5001);
    writer.append(last).unwrap();
    assert_files_follow_from_the_journal(dir.path());
}
