//! `[notify]`: the command that is told how a run ended.

use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;

use super::build::{self, Context};
use super::commands;
use super::error::Problem;
use super::raw::Key;
use super::shapes::{Command, Time};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Notify {
    pub argv: Vec<String>,
    pub timeout: Duration,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RawNotify {
    run: Spanned<Command>,
    timeout: Key<Time>,
}

pub fn build(cx: &mut Context, table: &RawNotify) -> Result<Notify, Problem> {
    let timeout = build::limit(&table.timeout)?.unwrap_or(DEFAULT_TIMEOUT);
    Ok(Notify { argv: commands::build(cx, &table.run)?, timeout })
}
