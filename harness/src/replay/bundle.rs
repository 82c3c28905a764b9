//! An opened bundle: its manifest, its clusters and its histories.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use chrono::{DateTime, Utc};
use serde_json::Value;
use soakloop_reports::model::json::{time, words};
use soakloop_reports::model::{FORMAT, Finding};

use super::files::{Files, RESOURCES};

pub struct Bundle {
    files: BTreeMap<String, Vec<u8>>,
    /// Null in a bundle that troubleshoot made.
    pub(super) manifest: Value,
    pub(super) captured_at: DateTime<Utc>,
}

impl Bundle {
    /// Opens an archive, or a folder into which one was unpacked.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        Files::read(path)
            .and_then(Self::from_files)
            .with_context(|| format!("cannot open the bundle {}", path.display()))
    }

    fn from_files(Files { contents: files, newest, .. }: Files) -> anyhow::Result<Self> {
        let manifest: Value = match files.get("manifest.json") {
            Some(bytes) => serde_json::from_slice(bytes).context("manifest.json is damaged")?,
            None if files.contains_key(RESOURCES) => Value::Null,
            None => bail!(
                "it has neither manifest.json nor {RESOURCES}; a run's bundles are in its `bundles` folder"
            ),
        };
        let format = manifest["format"].as_u64().unwrap_or_default();
        ensure!(
            format <= u64::from(FORMAT),
            "it has format {format}, and this soakloop reads up to {FORMAT}; use a newer soakloop"
        );
        let captured_at = time(&manifest["captured_at"])
            .or(DateTime::from_timestamp(newest, 0))
            .unwrap_or_default();
        Ok(Self { files, manifest, captured_at })
    }

    /// The recorded histories, by iteration.
    pub fn histories(&self) -> BTreeMap<u64, &[u8]> {
        let numbered = self.files.iter().filter_map(|(name, bytes)| {
            let number = name.strip_prefix("history/iteration-")?.strip_suffix(".jsonl")?;
            Some((number.parse().ok()?, bytes.as_slice()))
        });
        numbered.collect()
    }

    pub fn findings(&self) -> anyhow::Result<Vec<Finding>> {
        let Some(bytes) = self.files.get("findings.json") else { return Ok(Vec::new()) };
        serde_json::from_slice(bytes).context("findings.json is damaged")
    }

    /// Takes out the files of the named cluster, or of the first. Returns them with its name.
    pub(super) fn take_cluster(
        &mut self,
        wanted: Option<&str>,
    ) -> anyhow::Result<(String, BTreeMap<String, Vec<u8>>)> {
        let names = words(&self.manifest["clusters"]);
        let first = names.first().map_or("main", String::as_str);
        let name = wanted.unwrap_or(first);
        let root = if name == first { String::new() } else { format!("clusters/{name}/") };
        if !self.files.contains_key(&format!("{root}{RESOURCES}")) {
            ensure!(self.files.contains_key(RESOURCES), "the bundle holds no cluster");
            let known = if names.is_empty() { first.to_owned() } else { names.join(", ") };
            bail!("the bundle has no cluster `{name}`; give --cluster one of: {known}");
        }
        let folders =
            ["cluster-resources/", "cluster-info/", "tables/"].map(|it| root.clone() + it);
        let files =
            self.files.extract_if(.., |path, _| folders.iter().any(|it| path.starts_with(it)));
        let files = files.map(|(path, bytes)| (path[root.len()..].to_owned(), bytes));
        Ok((name.to_owned(), files.collect()))
    }
}
