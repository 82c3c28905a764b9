//! Appends to the journal and keeps `result.json` and `iterations.csv` in step with it.

mod pace;
mod result_file;
mod table_file;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use pace::Pace;
use result_file::ResultFile;
use table_file::TableFile;

use crate::journal::{self, Line, Reader};
use crate::model::{Action, Entry, Event, State};
use crate::tally::Tally;

/// A sync can take longer than a short iteration. Iterations that end within this time share one.
const SYNC_INTERVAL: Duration = Duration::from_secs(1);

/// The only writer of a run's journal, and of the files that follow from it.
#[derive(Debug)]
pub struct RunWriter {
    path: PathBuf,
    journal: File,
    /// Where the journal's last whole line ends.
    length: u64,
    /// The number of the latest line, also if the disk did not take it.
    last_number: u64,
    synced: Option<Instant>,
    pace: Pace,
    /// Whether `result.json` lacks something that it is to show.
    is_behind: bool,
    tally: Tally,
    result: ResultFile,
    table: TableFile,
}

impl RunWriter {
    /// Starts a run in `dir`, or continues the one there, repairing what a crash left.
    pub fn open(dir: &Path) -> io::Result<Self> {
        std::fs::create_dir_all(dir).map_err(writing(dir))?;
        let path = dir.join(journal::FILE);
        let journal = File::options().create(true).append(true).open(&path);
        let mut writer = Self {
            journal: journal.map_err(writing(&path))?,
            path,
            length: 0,
            last_number: 0,
            synced: None,
            pace: Pace::new(),
            is_behind: false,
            tally: Tally::default(),
            result: ResultFile::new(dir),
            table: TableFile::new(dir),
        };
        let mut reader = Reader::open(dir).map_err(io::Error::other)?;
        for entry in &mut reader {
            writer.absorb(&entry.map_err(io::Error::other)?);
        }
        (writer.length, writer.last_number) = (reader.valid_length, reader.last_number);
        writer.journal.set_len(reader.valid_length).map_err(writing(&writer.path))?;
        if reader.unterminated {
            writer.write(b"\n")?;
        }
        if writer.length > 0 {
            writer.publish()?;
        }
        Ok(writer)
    }

    /// Records an entry. The tally takes it even if the disk does not.
    pub fn append(&mut self, entry: &Entry) -> io::Result<()> {
        self.absorb(entry);
        self.last_number = self.last_number.saturating_add(1);
        let Entry { at, event } = entry;
        let mut line = serde_json::to_vec(&Line { at: *at, event, line: Some(self.last_number) })?;
        line.push(b'\n');
        self.write(&line)?;
        let is_within_iteration = matches!(
            entry.event,
            Event::IterationStarted { .. }
                | Event::Standing { .. }
                | Event::Provoked { .. }
                | Event::PhaseStarted { .. }
                | Event::StepEnded { .. }
                | Event::PhaseEnded { .. }
                | Event::Measured { .. }
        );
        if is_within_iteration {
            return Ok(());
        }
        self.is_behind = true;
        if let Event::Found { finding } = event {
            if finding.action == Action::Freeze {
                self.pace.hold();
            }
        } else if self.tally.state() != State::Running || matches!(event, Event::Resumed { .. }) {
            self.publish()?;
        }
        self.catch_up()?;
        if matches!(event, Event::IterationEnded { .. }) && !self.pace.is_held() {
            if self.is_behind {
                self.table.publish(&self.tally.cut_short())?;
            }
            if self.synced.is_none_or(|at| at.elapsed() >= SYNC_INTERVAL) {
                self.sync_journal()?;
            }
        }
        Ok(())
    }

    /// If `result.json` is behind the journal, the time after which to call [`Self::catch_up`].
    pub fn due_in(&self) -> Option<Duration> {
        self.is_behind.then(|| self.pace.wait())
    }

    /// Replaces `result.json` if that is due.
    pub fn catch_up(&mut self) -> io::Result<()> {
        if self.due_in() == Some(Duration::ZERO) { self.publish() } else { Ok(()) }
    }

    /// Where the run stands.
    pub fn tally(&self) -> &Tally {
        &self.tally
    }

    /// Makes every file current, and waits until the journal is on disk. The others can be rebuilt from it.
    pub fn sync(&mut self) -> io::Result<()> {
        let published = if self.is_behind { self.publish() } else { Ok(()) };
        self.sync_journal().and(published)
    }

    fn sync_journal(&mut self) -> io::Result<()> {
        self.journal.sync_data().map_err(writing(&self.path))?;
        self.synced = Some(Instant::now());
        Ok(())
    }

    fn absorb(&mut self, entry: &Entry) {
        if let Some(iteration) = self.tally.advance(entry) {
            self.table.add(&iteration);
            self.result.add(iteration);
        }
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        if let Err(error) = self.journal.write_all(bytes) {
            // A full disk can take half a line, which a later line would turn into damage. The
            // first error is the one worth reporting.
            let _ = self.journal.set_len(self.length);
            return Err(writing(&self.path)(error));
        }
        self.length += bytes.len() as u64;
        Ok(())
    }

    /// `result.json` goes last, so whoever waits on it finds the table current too.
    fn publish(&mut self) -> io::Result<()> {
        let cut_short = self.tally.cut_short();
        let table = self.table.publish(&cut_short);
        self.is_behind = false;
        self.pace.wrote(self.result.publish(&self.tally, &cut_short)?);
        table
    }
}

/// Adds the path to an error.
fn writing(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
}
