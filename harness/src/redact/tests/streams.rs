//! A log is the same wherever its output is split, and wherever it pauses.

use std::io::Write;

use super::*;

const KNOWN: [&str; 3] = ["canary-value", "it's \"Finch\" ä", "one\nWren\n\nlast line"];

struct Log {
    redactor: Redactor,
    folder: tempfile::TempDir,
}

impl Log {
    fn new() -> Self {
        let patterns = vec![Regex::new(r"^pin (\d+)$").unwrap()];
        let redactor = Redactor::new(b"key", &Redact { enabled: true, patterns });
        KNOWN.iter().for_each(|value| redactor.learn(value.as_bytes()));
        Self { redactor, folder: tempfile::tempdir().unwrap() }
    }

    fn open(&self) -> LogFile {
        LogFile::open(&self.folder.path().join("up.log"), &self.redactor).unwrap()
    }

    fn read(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.folder.path().join("up.log")).unwrap()).into()
    }

    /// The log of these pieces. Each says whether the output pauses after it.
    fn of<'a>(&self, pieces: impl IntoIterator<Item = (&'a [u8], bool)>) -> String {
        std::fs::write(self.folder.path().join("up.log"), "").unwrap();
        let mut log = self.open();
        for (piece, pauses) in pieces {
            log.write_all(piece).unwrap();
            if pauses {
                log.flush().unwrap();
                // The run may be killed now.
                let shown = self.read();
                assert!(!shown.contains("canary-va") && !shown.contains("Finch"), "{shown}");
            }
        }
        drop(log);
        self.read()
    }
}

#[test]
fn every_way_to_split_a_short_stream_gives_the_same_log() {
    let log = Log::new();
    log.redactor.learn(b"ab\ncd'");
    for text in ["xab\ncd'\n", "pin 12\n"].map(str::as_bytes) {
        let expected = log.redactor.bytes(text);
        assert_ne!(*expected, *text);
        // After each byte the stream goes on, is split, or is split and pauses.
        for way in 0..3_usize.pow(text.len() as u32 - 1) {
            let after = |position: usize| way / 3_usize.pow(position as u32) % 3;
            let mut positions = 0..;
            let pieces = text.split_inclusive(|_| positions.next().is_some_and(|at| after(at) > 0));
            let mut pauses = (0..text.len()).map(after).filter(|how| *how > 0).map(|how| how == 2);
            let written = log.of(pieces.map(|piece| (piece, pauses.next().unwrap_or(false))));
            assert_eq!(written.as_bytes(), &*expected, "way {way}");
        }
    }
}

#[test]
fn a_pause_at_any_byte_changes_nothing_for_any_kind_of_secret() {
    let (log, long) = (Log::new(), format!("a\n{}z", wrapped(&base64(noise(1, 800)), 20)));
    log.redactor.learn(long.as_bytes());
    for text in [
        "a canary-value b".to_owned(),
        r#"+ echo 'it'\''s "Finch" \u00e4'"#.into(),
        KNOWN[2].into(),
        long,
        "https://me:Robin@host token=Robin".into(),
        format!("ghp_{}", "x".repeat(36)),
        "- name: DB_PASSWORD\n  value: Robin".into(),
        "- name: DB_PASSWORD\n  value: |\n    Robin\n\n    Robin\n- next".into(),
        pem("PRIVATE KEY"),
        wrapped(&base64(format!("{:50}canary-value", "")), 76),
    ] {
        let text = format!("{text}\n");
        let (bytes, expected) = (text.as_bytes(), log.redactor.text(&text));
        assert!(expected != text && !expected.contains("Robin"), "{expected}");
        for (first, second) in (1..bytes.len()).map(|at| bytes.split_at(at)) {
            assert_eq!(log.of([(first, true), (second, false)]), expected);
        }
    }
}

#[test]
fn a_prompt_shows_at_a_pause_and_another_writer_loses_nothing() {
    let log = Log::new();
    let (mut first, mut second) = (log.open(), log.open());
    first.write_all(b"waiting for cana").unwrap();
    assert_eq!(log.read(), "");
    first.flush().unwrap();
    assert_eq!(log.read(), "waiting for cana");
    second.write_all(b" other\n").unwrap();
    first.write_all(b"ry-value\n").unwrap();
    assert_eq!(starred(log.read()), "waiting for cana other\nwaiting for #\n");
}

#[test]
fn a_secret_that_goes_on_in_the_next_file_is_found() {
    let log = Log::new();
    let mut file = LogFile::open(&log.folder.path().join("earlier.log"), &log.redactor).unwrap();
    file.write_all(b"- name: DB_PASSWORD\n").unwrap();
    file.move_to(&log.folder.path().join("up.log")).unwrap();
    file.write_all(b"  value: Robin\n").unwrap();
    assert_eq!(starred(log.read()), "- name: DB_PASSWORD\n  value: #\n");
}

#[test]
fn more_than_is_held_back_loses_every_secret() {
    let (log, long) = (Log::new(), wrapped(&base64(noise(1, 90_000)), 76));
    log.redactor.learn(long.as_bytes());
    let streamed = |text: &str| starred(log.of(text.as_bytes().chunks(4099).map(|it| (it, false))));
    assert_eq!(streamed(&long).replace(['#', '\n'], ""), "");
    assert_eq!(streamed(&format!("a H4sIA{}\n", long.replace('\n', ""))), "a #\n");
    let line = format!("{:1001}canary-value", "").repeat(4200);
    assert!(streamed(&line) == line.replace("canary-value", "#"));
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn no_splitting_and_no_pause_changes_a_log(
        parts in prop::collection::vec((texts(), prop::sample::select(&KNOWN[..])), 1..3),
        cuts in prop::collection::vec((1..40_usize, any::<bool>()), 1..30),
    ) {
        let text = String::from_iter(parts.iter().flat_map(|(a, b)| [a.as_str(), b])) + "\nend\n";
        let (log, mut rest) = (Log::new(), text.as_bytes());
        let pieces = cuts.iter().cycle().map_while(|(length, pauses)| {
            let piece = rest.split_off(..rest.len().min(*length))?;
            (!piece.is_empty()).then_some((piece, *pauses))
        });
        let written = log.of(pieces);
        prop_assert!(!written.contains("canary-value") && !written.contains("Wren"));
        prop_assert_eq!(written, log.redactor.text(&text));
    }
}
