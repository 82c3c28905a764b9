//! `[notify]`: the command that is told how a run ended.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Checked, Command, Context, Key, Spanned, Time, commands, limit};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Notify {
    pub argv: Vec<String>,
    pub timeout: Duration,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RawNotify {
    /// Gets the summary on stdin.
    run: Spanned<Command>,
    /// Its time limit.
    timeout: Key<Time>,
}

pub fn build(cx: &mut Context, table: &RawNotify) -> Checked<Notify> {
    let timeout = limit(&table.timeout)?.unwrap_or(DEFAULT_TIMEOUT);
    Ok(Notify { argv: commands::build(cx, &table.run)?, timeout })
}
