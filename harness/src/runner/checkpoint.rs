//! What a loop keeps in its private folder so that it can be resumed.

use std::time::{Duration, SystemTime};
use std::{fs, io};

use anyhow::Context;

use super::reported;
use crate::judge::Judge;
use crate::keeper::StateDir;

/// The baseline as it was taken.
const BASELINE: &str = "baseline.json";

/// The number of the iteration that has begun and has not been uninstalled.
const INSTALLED: &str = "installed";

/// Stands from a freeze until a resume has got as far as the next iteration. It holds the time until
/// which controllers may be backing off, once that is known.
const FROZEN: &str = "frozen.json";

/// The longest pause of client-go's default rate limiter.
pub const LONGEST_BACKOFF: Duration = Duration::from_secs(1000);

pub struct Checkpoint<'a>(pub &'a StateDir);

impl Checkpoint<'_> {
    /// Whether the loop got as far as its baseline, and not as far as the end of `teardown`.
    pub fn has_baseline(&self) -> bool {
        self.0.has(BASELINE)
    }

    pub fn save_baseline(&self, judge: &Judge) -> io::Result<()> {
        self.mark_thawed();
        self.0.replace(BASELINE, &judge.saved_baseline())
    }

    /// Gives a judge what was saved, and returns the iteration that is still installed.
    pub fn restore(&self, judge: &mut Judge) -> anyhow::Result<Option<u64>> {
        let original = self.0.load(BASELINE).and_then(|saved| saved.context("it is gone"));
        let original = original.context("its baseline cannot be read")?;
        judge.restore(original, reported::load(self.0)?);
        self.0.load(INSTALLED)
    }

    /// This is not synced to the disk, which would take longer than a short iteration.
    pub fn mark_installed(&self, iteration: u64) -> io::Result<()> {
        let path = self.0.path().join(INSTALLED);
        let draft = path.with_extension("new");
        fs::write(&draft, iteration.to_string()).and_then(|()| fs::rename(draft, path))
    }

    pub fn mark_uninstalled(&self) {
        self.0.discard(INSTALLED);
    }

    /// Records that what the loop has left in the world has been reported. An empty file needs no
    /// free block.
    pub fn mark_frozen(&self) -> io::Result<()> {
        fs::write(self.0.path().join(FROZEN), "")
    }

    pub fn mark_thawed(&self) {
        self.0.discard(FROZEN);
    }

    /// For how long the controllers of a frozen loop may be backing off; absent if it is not frozen.
    ///
    /// They were `refused` for so long. The answer is kept for the next resume, in case this one fails.
    pub fn backoff(&self, refused: Duration) -> anyhow::Result<Option<Duration>> {
        let Ok(mark) = self.0.path().join(FROZEN).metadata() else { return Ok(None) };
        let (now, earlier) =
            (SystemTime::now(), if mark.len() > 0 { self.0.load(FROZEN)? } else { None });
        let until = (now + refused.min(LONGEST_BACKOFF)).max(earlier.unwrap_or(now));
        self.0.replace(FROZEN, &until)?;
        Ok(Some(until.duration_since(now).unwrap_or_default()))
    }

    pub fn forget(&self) {
        [BASELINE, reported::FILE, INSTALLED, FROZEN]
            .into_iter()
            .for_each(|name| self.0.discard(name));
    }
}
