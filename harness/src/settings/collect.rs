//! `[[collect]]` and `[bundle]`: what a bundle holds beyond the usual.

use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Checked, Command, Context, Key, Spanned, Strings, Table, Time, commands, in_range, limit,
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_LIMIT_MIB: u32 = 16;
const LARGEST_LIMIT_MIB: u32 = 1024;

/// GitHub's hosted runners promise 14 GB of disk, which images and the upload's archive share.
const DEFAULT_BUDGET_MIB: u32 = 1024;

/// One of the scenario's own collectors.
#[derive(Clone, Debug)]
pub struct Collect {
    /// Safe as a file's name.
    pub name: String,
    pub what: What,
    pub timeout: Duration,
    /// In bytes.
    pub limit: u64,
}

#[derive(Clone, Debug)]
pub enum What {
    Run(Vec<String>),
    Files(Vec<PathBuf>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RawCollect {
    /// Names its file or folder in the bundle.
    name: Spanned<String>,
    /// A command whose output is kept.
    run: Key<Command>,
    /// Files and folders to copy.
    files: Key<Strings>,
    /// Its time limit.
    timeout: Key<Time>,
    /// Its size limit.
    #[schemars(range(min = 1, max = LARGEST_LIMIT_MIB))]
    limit_mib: Key<i64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RawBundle {
    /// Keep pods' logs while they live.
    pub follow_pods: Option<bool>,
    /// The disk space for all of a run's bundles.
    #[schemars(range(min = 1, max = u32::MAX))]
    budget_mib: Key<i64>,
}

/// The disk budget for a run's bundles, in MiB.
pub fn budget(table: &Key<Table<RawBundle>>, flag: Option<u32>) -> Checked<u32> {
    let key = table.as_ref().map_or(&None, |table| &table.budget_mib);
    Ok(flag.or(in_range(key, "`budget_mib`", 1..=u32::MAX)?).unwrap_or(DEFAULT_BUDGET_MIB))
}

pub fn build(cx: &mut Context, tables: &[Spanned<Table<RawCollect>>]) -> Checked<Vec<Collect>> {
    // Any phase may create what a collector needs.
    cx.after_command = true;
    let mut all: Vec<Collect> = Vec::new();
    for table in tables {
        let name = table.name.to_string();
        let allowed = |c: char| c.is_alphanumeric() || "-_.".contains(c);
        if !name.starts_with(char::is_alphanumeric) || !name.chars().all(allowed) {
            let problem = table.name.problem(format!("`{name}` cannot name a file in the bundle"));
            return Err(problem.help("use letters, digits, `-`, `_` and `.`"));
        }
        if all.iter().any(|other| other.name == name) {
            return Err(table.name.duplicate("collectors", &name));
        }
        let what = match (&table.run, table.files.as_deref()) {
            (Some(run), None) => What::Run(commands::build(cx, run)?),
            (None, Some(files)) => What::Files(files.0.iter().map(|it| cx.resolve(it)).collect()),
            _ => {
                let problem = table.problem("a collector needs either `run` or `files`");
                return Err(problem.help("give it exactly one of them"));
            }
        };
        let mib = in_range(&table.limit_mib, "`limit_mib`", 1..=LARGEST_LIMIT_MIB)?;
        let timeout = limit(&table.timeout)?.unwrap_or(DEFAULT_TIMEOUT);
        let limit = u64::from(mib.unwrap_or(DEFAULT_LIMIT_MIB)) << 20;
        all.push(Collect { name, what, timeout, limit });
    }
    Ok(all)
}
