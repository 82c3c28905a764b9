//! Writes a scenario to start from.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use super::flag_tables::{self, Paths};
use super::generate::{Subject, from_flags};
use crate::settings::{Overrides, ScenarioError};

const SCENARIO: &str = "soakloop.toml";
/// The first line of the scenario points editors at this file.
const SCHEMA: &str = "soakloop.schema.json";
const EXAMPLE: [(&str, &str); 2] = [
    (SCENARIO, include_str!("example/soakloop.toml")),
    ("soakloop-example.yaml", include_str!("example/soakloop-example.yaml")),
];

/// Writes the example into `dir`, overwriting nothing, and returns the scenario's path.
pub fn init(dir: &Path) -> anyhow::Result<PathBuf> {
    write(dir, &EXAMPLE)
}

/// Writes the scenario that the flags mean instead.
pub fn init_from_flags(
    dir: &Path,
    subject: &Subject,
    flags: &Overrides,
) -> anyhow::Result<PathBuf> {
    from_flags(subject, flags)?;
    make_folder(dir)?;
    let paths = &Paths::from(dir)?;
    let text = [
        format!("#:schema ./{SCHEMA}\n"),
        subject.name_line(),
        flag_tables::top(flags),
        flag_tables::cluster(flags, paths),
        subject.setup(flags).unwrap_or_default(),
        subject.phases(flags, paths).map_err(ScenarioError::from)?,
        flag_tables::rest(flags, paths),
    ];
    write(dir, &[(SCENARIO, &text.concat())])
}

fn write(dir: &Path, files: &[(&str, &str)]) -> anyhow::Result<PathBuf> {
    let schema = super::schema();
    let files = files.iter().copied().chain([(SCHEMA, schema.as_str())]);
    let files = Vec::from_iter(files.map(|(name, text)| (dir.join(name), text)));
    if let Some((path, _)) = files.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        bail!("{} exists already; move it, or name another folder", path.display());
    }
    make_folder(dir)?;
    for (path, text) in &files {
        File::create_new(path)
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(dir.join(SCENARIO))
}

fn make_folder(dir: &Path) -> anyhow::Result<()> {
    fs::create_dir_all(dir).with_context(|| format!("cannot make the folder {}", dir.display()))
}
