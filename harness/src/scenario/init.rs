//! Writes an example to start from.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

const SCENARIO: &str = "soakloop.toml";
/// The first line of the example points editors at this file.
const SCHEMA: &str = "soakloop.schema.json";
const FILES: [(&str, &str); 2] = [
    (SCENARIO, include_str!("example/soakloop.toml")),
    ("soakloop-example.yaml", include_str!("example/soakloop-example.yaml")),
];

/// Writes the example into `dir`, overwriting nothing, and returns the scenario's path.
pub fn init(dir: &Path) -> anyhow::Result<PathBuf> {
    let schema = super::schema();
    let files = FILES.into_iter().chain([(SCHEMA, schema.as_str())]);
    let files = Vec::from_iter(files.map(|(name, text)| (dir.join(name), text)));
    if let Some((path, _)) = files.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        bail!("{} exists already; move it, or name another folder", path.display());
    }
    fs::create_dir_all(dir).with_context(|| format!("cannot make the folder {}", dir.display()))?;
    for (path, text) in &files {
        File::create_new(path)
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(dir.join(SCENARIO))
}
