//! `[[collect]]` and `[bundle]`: what a bundle holds beyond the usual.

use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::commands;
use super::context::{Context, limit};
use super::error::Problem;
use super::shapes::{Command, Key, Spanned, Strings, Table, Time};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_LIMIT_MIB: i64 = 16;
const LARGEST_LIMIT_MIB: i64 = 1024;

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
}

pub fn build(
    cx: &mut Context,
    tables: &[Spanned<Table<RawCollect>>],
) -> Result<Vec<Collect>, Problem> {
    // Any phase may create what a collector needs.
    cx.after_command = true;
    let mut all: Vec<Collect> = Vec::new();
    for table in tables {
        let (span, table) = (table.span(), &table.get_ref().0);
        let name = table.name.get_ref().clone();
        if !name.starts_with(char::is_alphanumeric)
            || !name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
        {
            return Err(Problem::at(
                table.name.span(),
                format!("`{name}` cannot name a file in the bundle"),
            )
            .help("use letters, digits, `-`, `_` and `.`"));
        }
        if all.iter().any(|other| other.name == name) {
            return Err(Problem::at(
                table.name.span(),
                format!("two collectors are named `{name}`"),
            )
            .help("rename one of them"));
        }
        let what = match (&table.run, &table.files) {
            (Some(run), None) => What::Run(commands::build(cx, run)?),
            (None, Some(files)) => {
                What::Files(files.get_ref().0.iter().map(|path| cx.resolve(path)).collect())
            }
            _ => {
                return Err(Problem::at(span, "a collector needs either `run` or `files`")
                    .help("give it exactly one of them"));
            }
        };
        if let Some(key) =
            table.limit_mib.as_ref().filter(|key| !(1..=LARGEST_LIMIT_MIB).contains(key.get_ref()))
        {
            return Err(Problem::at(
                key.span(),
                format!("`limit_mib` must be from 1 to {LARGEST_LIMIT_MIB}"),
            ));
        }
        let bytes =
            table.limit_mib.as_ref().map_or(DEFAULT_LIMIT_MIB, |key| *key.get_ref()).unsigned_abs()
                << 20;
        all.push(Collect {
            name,
            what,
            timeout: limit(&table.timeout)?.unwrap_or(DEFAULT_TIMEOUT),
            limit: bytes,
        });
    }
    Ok(all)
}
