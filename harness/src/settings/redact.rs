//! `[redact]`: the user's own patterns, and the off switch.

use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Checked, Spanned, Table};

/// What is kept out of a run directory.
#[derive(Clone, Debug)]
pub struct Redact {
    pub enabled: bool,
    /// The groups that capture are the secret, or else the whole match.
    pub patterns: Vec<Regex>,
}

impl Default for Redact {
    fn default() -> Self {
        Self { enabled: true, patterns: Vec::new() }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RawRedact {
    /// false leaves secrets in the run directory.
    enabled: Option<bool>,
    /// Regular expressions for more secrets.
    #[serde(default)]
    patterns: Vec<Spanned<String>>,
}

pub fn settings(table: Option<&Table<RawRedact>>, no_redact: bool) -> Checked<Redact> {
    let patterns = table.iter().flat_map(|table| &table.patterns).map(pattern);
    Ok(Redact {
        enabled: !no_redact && table.and_then(|table| table.enabled).unwrap_or(true),
        patterns: patterns.collect::<Result<_, _>>()?,
    })
}

fn pattern(key: &Spanned<String>) -> Checked<Regex> {
    let pattern = super::log::pattern(key)?;
    if pattern.is_match(b"") {
        let problem = key.problem("this pattern matches empty text");
        return Err(
            problem.help("make it require the secret, for example with `+` in place of `*`")
        );
    }
    Ok(pattern)
}
