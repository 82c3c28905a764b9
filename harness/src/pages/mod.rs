//! The reports in a run directory that are made from the whole journal at once.

mod timeline;

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use soakloop_reports::run::{Part, Run};
use soakloop_reports::{merge, render};

use crate::keeper;

/// The hidden subcommand that calls [`publish`].
pub const ARGUMENT: &str = "__pages";

/// Writes `junit.xml` and `report.html`.
pub fn publish(dir: &Path) -> io::Result<()> {
    let run = Run::load(dir).map_err(io::Error::other)?;
    let run = merge::merge(vec![(dir.to_owned(), run)]).map_err(io::Error::other)?;
    replace(&dir.join("junit.xml"), &render::junit(&run))?;
    replace(&dir.join("report.html"), &html(&run))
}

/// The same in another process, so that a long run does not keep the memory of its whole journal.
pub fn publish_in_subprocess(dir: &Path) -> io::Result<()> {
    let mut command = Command::new(keeper::own_binary()?);
    // In a group of its own it does not get the Ctrl-C that is meant for the run.
    let output = command.arg(ARGUMENT).arg("--").arg(dir).process_group(0).output()?;
    // If it was killed, as for lack of memory, the pages are only late: the run writes them as it ends.
    if output.status.code().is_none_or(|code| code == 0) {
        return Ok(());
    }
    Err(io::Error::other(match String::from_utf8_lossy(&output.stderr).trim() {
        "" => format!("cannot write junit.xml and report.html: {}", output.status),
        said => said.strip_prefix("error: ").unwrap_or(said).to_owned(),
    }))
}

/// The page, with the histories that the run's directories still have.
pub fn html(run: &Run) -> String {
    render::html(run, |number, findings| {
        let part = run.parts.iter().find(|part| part.numbers.contains(&number));
        let read = |part: &Part| timeline::read(&part.dir, number - part.offset, findings);
        part.map(read).unwrap_or_default()
    })
}

/// Replaces a file in one rename, so that no reader sees half of it.
pub fn replace(path: &Path, text: &str) -> io::Result<()> {
    let write = || {
        // A rename would put a file in the place of a device or a pipe.
        if path.metadata().is_ok_and(|existing| !existing.is_file()) {
            return std::fs::write(path, text);
        }
        let mut draft = tempfile::Builder::new()
            .permissions(std::fs::Permissions::from_mode(0o666))
            .tempfile_in(path.parent().unwrap_or(path))?;
        draft.write_all(text.as_bytes())?;
        draft.persist(path).map(drop).map_err(|refused| refused.error)
    };
    write().map_err(|error: io::Error| {
        io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
    })
}
