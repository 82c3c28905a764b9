//! Reads a scenario's file, however an editor saved it.

use std::io;
use std::path::Path;

use crate::settings::{Problem, ScenarioError, Source};
use crate::text_file::{decode, read_start};

/// Far above any scenario that a person writes, and low enough to refuse a wrong file at once.
const SIZE_LIMIT: u64 = 1 << 20;

const START_HELP: &str = "`soakloop init` writes a scenario to start from";

pub fn read(path: &Path) -> Result<Source, ScenarioError> {
    let label = path.display().to_string();
    let refuse = |what: &str, help: &str| Problem::new(format!("{label} {what}")).help(help);
    if path.is_dir() {
        let example = path.join("soakloop.toml");
        let help = format!("name a scenario file, such as {}", example.display());
        return Err(refuse("is a folder", &help).into());
    }
    let unreadable = |error: io::Error| match error.kind() == io::ErrorKind::NotFound {
        true => refuse("does not exist", START_HELP),
        false => Problem::new(format!("cannot read {label}: {error}")),
    };
    let bytes = read_start(path, SIZE_LIMIT + 1).map_err(unreadable)?;
    if bytes.len() as u64 > SIZE_LIMIT {
        let help = "check that this is the scenario; keep manifests and scripts in own files";
        return Err(refuse("is larger than 1 MiB", help).into());
    }
    let text = decode(&bytes).map_err(|what| refuse(&what.to_string(), "save it as UTF-8"))?;
    // A carriage return would reach the shell as a word.
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    if text.trim().is_empty() {
        return Err(refuse("is empty", START_HELP).into());
    }
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    let folder = parent.unwrap_or(Path::new(".")).canonicalize().map_err(unreadable)?;
    let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    Ok(Source::new(Some(label), name, folder, text))
}
