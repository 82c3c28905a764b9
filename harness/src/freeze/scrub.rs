//! The scrub that a killed run did not get to.

use std::path::Path;

use anyhow::{Context, ensure};
use walkdir::WalkDir;

use crate::journal::Journal;
use crate::keeper::{RunRecord, StateDir};
use crate::pages;
use crate::redact::{DRAFT, Redactor};
use crate::settings::Redact;

/// Takes the values that a run had learned out of its directory, once it is no longer running.
/// Returns whether it had saved them, which it has not if its redaction was off.
pub fn scrub(dir: &Path, loops: &[(StateDir, RunRecord)]) -> anyhow::Result<bool> {
    let Some((state, _)) = loops.iter().find(|(state, _)| Redactor::is_saved_in(state.path()))
    else {
        return Ok(false);
    };
    let failed = || format!("secrets may be left in {}; do not share it", dir.display());
    remove_drafts(dir).with_context(failed)?;
    // The scenario's own patterns were applied as each line was written.
    let redactor =
        Redactor::new(&state.redaction_key(&rand::random::<[u8; 32]>())?, &Redact::default());
    let redactor = redactor.saving_in([state.path()]).with_context(failed)?;
    if redactor.scrubbed() < redactor.generation() {
        let journal = Journal::open(dir, &redactor).with_context(failed)?;
        journal.scrub_all();
        ensure!(!journal.is_broken(), failed());
        pages::publish(dir).with_context(failed)?;
    }
    Ok(true)
}

/// Half a bundle cannot be scrubbed, and nothing reads it.
fn remove_drafts(dir: &Path) -> std::io::Result<()> {
    let files = WalkDir::new(dir).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let is_draft = |name: &str| {
        name.strip_prefix(DRAFT).is_some_and(|random| random.len() == 6)
            || name.ends_with(".partial")
    };
    let mut drafts = files.filter(|entry| entry.file_name().to_str().is_some_and(is_draft));
    drafts.try_for_each(|entry| std::fs::remove_file(entry.path()))
}
