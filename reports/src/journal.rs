//! Reads `journal.jsonl`, one entry at a time.

mod unnumbered;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use self::unnumbered::Sequence;
use crate::model::text::{printable, shortened};
use crate::model::{Entry, Event, FORMAT};

/// The journal's name in a run directory.
pub const FILE: &str = "journal.jsonl";

/// A finding that folds a million objects takes about half of this.
const LONGEST_LINE: u64 = 256 << 20;

/// Why a journal cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The path is not a run directory, for this reason.
    #[error(
        "{0} is not a run directory: {1}. Name a folder that `soakloop run` wrote, such as \
         one under soakloop-runs/"
    )]
    NoRun(PathBuf, &'static str),
    /// A later release wrote the run, in this format.
    #[error("{0} has format {1}, and this soakloop reads up to {FORMAT}. Upgrade soakloop")]
    Newer(PathBuf, u64),
    /// A complete line, counted from 1, is not an entry.
    #[error(
        "{0}: line {1} is damaged ({2}). Repair that line. Any but the first may be removed \
         instead, and the run then cannot be clean"
    )]
    Damaged(PathBuf, u64, String),
    /// The system refused.
    #[error("cannot read {0}: {1}")]
    Io(PathBuf, io::Error),
}

/// The entries of the run in `dir`. They end after the first error.
///
/// A last line that a crash cut short, or that is being written, is left out. The first place at
/// which lines are missing gives a `trouble`.
pub fn read(dir: &Path) -> Result<impl Iterator<Item = Result<Entry, Error>> + use<>, Error> {
    let mut reader = Reader::open(dir)?;
    let empty = || Error::NoRun(dir.to_owned(), "its journal.jsonl is empty");
    let first = reader.next().ok_or_else(empty)??;
    Ok(std::iter::once(Ok(first)).chain(reader))
}

/// The format alone, because the rest of a newer first line may not parse.
#[derive(Deserialize)]
struct Header {
    format: u64,
}

/// An entry as the file has it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Line<E> {
    pub at: DateTime<Utc>,
    #[serde(flatten)]
    pub event: E,
    /// Its place in the journal, from 1. Earlier releases wrote none.
    pub line: Option<u64>,
}

/// Walks a journal and knows how much of it is valid.
pub(crate) struct Reader {
    path: PathBuf,
    input: BufReader<File>,
    buffer: Vec<u8>,
    line: u64,
    done: bool,
    sequence: Sequence,
    has_told_loss: bool,
    /// The entry that follows the trouble about a loss.
    waiting: Option<Entry>,
    /// The highest number that a line has, or would have if it were numbered.
    pub last_number: u64,
    /// The number of bytes up to the end of the last entry.
    pub valid_length: u64,
    /// Whether the last entry is whole but for its line feed.
    pub unterminated: bool,
}

impl Reader {
    pub fn open(dir: &Path) -> Result<Self, Error> {
        let path = dir.join(FILE);
        let missing = match path.metadata().map(|about| about.is_file()).map_err(|it| it.kind()) {
            Ok(false) => Some("its journal.jsonl is not a file"),
            Err(io::ErrorKind::NotADirectory) => Some("it is a file"),
            Err(io::ErrorKind::NotFound) if dir.is_dir() => Some("it has no journal.jsonl"),
            Err(io::ErrorKind::NotFound) => Some("it does not exist"),
            Ok(true) | Err(_) => None,
        };
        if let Some(why) = missing {
            return Err(Error::NoRun(dir.to_owned(), why));
        }
        let file = File::open(&path).map_err(|cause| Error::Io(path.clone(), cause))?;
        Ok(Self {
            path,
            input: BufReader::new(file),
            buffer: Vec::new(),
            line: 0,
            done: false,
            sequence: Sequence::default(),
            has_told_loss: false,
            waiting: None,
            last_number: 0,
            valid_length: 0,
            unterminated: false,
        })
    }

    fn entry(&mut self) -> Result<Option<Entry>, Error> {
        self.buffer.clear();
        (self.input.by_ref().take(LONGEST_LINE))
            .read_until(b'\n', &mut self.buffer)
            .map_err(|cause| Error::Io(self.path.clone(), cause))?;
        self.line += 1;
        if self.buffer.len() as u64 == LONGEST_LINE {
            return Err(self.damaged("it is 256 MiB long"));
        }
        if self.line == 1
            && let Ok(Header { format }) = serde_json::from_slice(&self.buffer)
            && format > FORMAT.into()
        {
            return Err(Error::Newer(self.path.clone(), format));
        }
        let terminated = self.buffer.ends_with(b"\n");
        let Line { at, event, line } = match serde_json::from_slice(&self.buffer) {
            Ok(line) => line,
            Err(_) if !terminated => return Ok(None),
            Err(error) => return Err(self.damaged(&error.to_string())),
        };
        if self.line == 1 && !matches!(event, Event::RunStarted { .. }) {
            return Err(self.damaged("a journal begins with a run_started event"));
        }
        self.valid_length += self.buffer.len() as u64;
        self.unterminated = !terminated;
        let Some(sign) = self.sign_of_loss(&event, line).filter(|_| !self.has_told_loss) else {
            return Ok(Some(Entry { at, event }));
        };
        (self.has_told_loss, self.waiting) = (true, Some(Entry { at, event }));
        let text = format!("the journal has lost something before its line {}: {sign}", self.line);
        Ok(Some(Entry { at, event: Event::Trouble { text } }))
    }

    /// What shows that lines are missing before this one.
    fn sign_of_loss(&mut self, event: &Event, number: Option<u64>) -> Option<String> {
        let expected = self.last_number.saturating_add(1);
        self.last_number = self.last_number.max(number.unwrap_or(expected));
        match number {
            Some(number) if number > expected && self.line > 1 => {
                Some(format!("that was written as line {number}"))
            }
            Some(_) => None,
            None => self.sequence.sign_of_loss(event),
        }
    }

    fn damaged(&self, why: &str) -> Error {
        // The parser saw only this line, so its own line number would mislead.
        let why = why.rsplit_once(" at line ").map_or(why, |(why, _)| why);
        let why = printable(&shortened(why, 100)).into_owned();
        Error::Damaged(self.path.clone(), self.line, why)
    }
}

impl Iterator for Reader {
    type Item = Result<Entry, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.done || self.waiting.is_some() {
            return self.waiting.take().map(Ok);
        }
        let item = self.entry().transpose();
        self.done = self.unterminated || !matches!(item, Some(Ok(_)));
        item
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Action, Finding, FindingType, IterationOutcome, Outcome, Phase, Verdict};
    use crate::run::Run;
    use crate::script::{Script, finding, frozen};
    use crate::tally::Tally;

    fn read_text(text: &[u8]) -> Result<Vec<Entry>, Error> {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join(FILE), text).unwrap();
        read(dir.path())?.collect()
    }

    #[test]
    fn a_journal_cut_at_any_byte_keeps_its_whole_entries() {
        let script = Script::new().note("größer").passing(1);
        let text = script.journal();
        for cut in text.find('\n').unwrap()..=text.len() {
            let whole = text.match_indices('\n').filter(|(end, _)| *end <= cut).count();
            assert_eq!(read_text(&text.as_bytes()[..cut]).unwrap(), script.entries[..whole]);
        }
    }

    fn tally_without(lines: &[&str], removed: Option<usize>) -> Tally {
        let kept = lines.iter().enumerate().filter(|(at, _)| Some(*at) != removed);
        let entries = read_text(String::from_iter(kept.map(|(_, line)| *line)).as_bytes());
        Run::from_iter(entries.unwrap()).tally
    }

    /// One run for each way of not being clean.
    fn unclean() -> Vec<Script> {
        let leak = || finding(FindingType::Leftover, "a");
        let blind = Finding { action: Action::Warn, ..finding(FindingType::Blind, "b") };
        let trouble = || Event::Trouble { text: "teardown failed".into() };
        let outside =
            |phase, outcome| Event::PhaseEnded { iteration: None, phase, seconds: 1.0, outcome };
        let begun = |planned| Script::planning(planned).passing(1);
        let scripts = [
            begun(3).begin().found(leak()).end(IterationOutcome::Anomaly).passing(1),
            begun(2).begin().found(blind).end(IterationOutcome::Unknown),
            begun(1).then(outside(Phase::Teardown, Outcome::Failed)).then(trouble()),
            begun(1).then(Event::Found { finding: leak().into() }).then(frozen()),
            begun(2).then(trouble()),
            begun(2).then(Event::Interrupted),
            begun(2).begin().then(Event::Interrupted).end(IterationOutcome::Interrupted),
        ];
        scripts.into_iter().map(|script| script.then(Event::Finished)).collect()
    }

    #[test]
    fn a_journal_that_lacks_any_line_is_never_clean() {
        let clean = Script::new().passing(2).note("by the way").then(Event::Finished);
        for script in unclean().into_iter().chain([clean]) {
            let text = script.numbered_journal();
            let lines: Vec<_> = text.split_inclusive('\n').collect();
            assert_eq!(read_text(text.as_bytes()).unwrap(), script.entries);
            for removed in 1..lines.len() - 1 {
                let tally = tally_without(&lines, Some(removed));
                assert!(tally.verdict() >= Some(Verdict::Unknown), "{}", lines[removed]);
                let place = format!("lost something before its line {}:", removed + 1);
                assert!(tally.troubles.iter().any(|it| it.contains(&place)), "{place}");
            }
        }
    }

    #[test]
    fn no_removed_line_makes_a_run_without_line_numbers_clean() {
        for script in unclean() {
            let text = script.journal();
            let lines: Vec<_> = text.split_inclusive('\n').collect();
            assert_eq!(read_text(text.as_bytes()).unwrap(), script.entries);
            for removed in 1..lines.len() {
                let verdict = tally_without(&lines, Some(removed)).verdict();
                assert_ne!(verdict, Some(Verdict::Clean), "{}", lines[removed]);
            }
        }
    }

    #[test]
    fn a_whole_journal_without_line_numbers_stays_clean_across_a_kill_and_a_resume() {
        let killed = Script::planning(9).passing(1).begin().start(Phase::Up);
        let resumed = killed.then(Event::Resumed { iterations: Some(3), duration_s: None });
        let script = resumed.end(IterationOutcome::Interrupted).passing(1).then(Event::Finished);
        assert_eq!(tally_without(&[&script.journal()], None).verdict(), Some(Verdict::Clean));
    }

    #[test]
    fn damage_names_its_line() {
        let text = Script::new().passing(1).journal().replacen("phase_started", "oops", 1);
        let error = read_text(text.as_bytes()).unwrap_err().to_string();
        assert!(error.contains("journal.jsonl: line 3 is damaged"), "{error}");
    }

    #[test]
    fn a_newer_format_is_refused_whatever_its_shape() {
        let error = read_text(b"{\"format\": 2, \"kind\": \"start\"}\n").unwrap_err().to_string();
        assert!(error.contains("format 2") && error.contains("Upgrade"), "{error}");
    }

    #[test]
    fn what_is_no_run_says_why() {
        let dir = tempfile::tempdir().unwrap();
        let why = |path: &Path| read(path).err().unwrap().to_string();
        assert!(why(dir.path()).contains("it has no journal.jsonl"));
        assert!(why(&dir.path().join("absent")).contains("it does not exist"));
        std::fs::write(dir.path().join(FILE), "").unwrap();
        assert!(why(dir.path()).contains("is empty"));
        assert!(why(&dir.path().join(FILE)).contains("it is a file"));
    }
}
