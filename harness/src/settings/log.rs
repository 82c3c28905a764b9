//! `[[log]]`: lines that must not be printed.

use regex::bytes::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::Deserialize;
use soakloop_reports::model::Phase;
use wildmatch::WildMatch;

use super::{Checked, Context, Key, Problem, Span, Spanned, Strings, allow};
use crate::judge::Patterns;

/// The regex crate's own default for a compiled pattern.
const SIZE_LIMIT: usize = 10 << 20;

/// The phases that run commands.
const PHASES: [Phase; 7] = [
    Phase::Setup,
    Phase::Up,
    Phase::Test,
    Phase::Rollback,
    Phase::Down,
    Phase::Reset,
    Phase::Teardown,
];

/// Raises a finding when a source prints a matching line.
#[derive(Clone, Debug)]
pub struct LogRule {
    pub pattern: Regex,
    /// Never empty.
    pub sources: Patterns,
    /// Which match of an iteration raises the finding, from 1.
    pub count: u64,
}

impl LogRule {
    /// Whether any pod could be one of its sources.
    pub fn names_pods(&self) -> bool {
        self.sources.0.iter().any(|source| may_name_pods(source))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RawLog {
    /// A regular expression.
    pattern: Spanned<String>,
    /// phase/NAME, service/NAME or pod/NAMESPACE/NAME.
    source: Key<Strings>,
    /// The match that is reported.
    #[schemars(range(min = 1))]
    count: Key<i64>,
}

/// Needs the phases to have been checked, for the names of their services.
pub fn rule(cx: &Context, table: &RawLog) -> Checked<LogRule> {
    if let Some(count) = table.count.as_ref().filter(|count| *count.get_ref() < 1) {
        let problem = count.problem("`count` must be at least 1");
        return Err(problem.help("remove it to report the first match"));
    }
    let sources = match &table.source {
        None => Patterns(vec!["phase/*".into(), "service/*".into()]),
        Some(key) => {
            key.get_ref().0.iter().try_for_each(|source| check_source(cx, source, key.span()))?;
            allow::patterns(&table.source)?
        }
    };
    Ok(LogRule {
        pattern: pattern(&table.pattern)?,
        sources,
        count: table.count.as_ref().map_or(1, |count| count.unsigned_abs()),
    })
}

/// A regular expression for one line of output.
pub fn pattern(key: &Spanned<String>) -> Checked<Regex> {
    if key.is_empty() {
        return Err(key.problem("the pattern is empty").help("`.` matches any text"));
    }
    RegexBuilder::new(key).size_limit(SIZE_LIMIT).build().map_err(|error| {
        if let regex::Error::Syntax(text) = error {
            let why = text.lines().last().unwrap_or_default().trim_start_matches("error: ");
            key.problem(format!("this is not a regular expression: {why}"))
                .help(r"to match a sign such as ( itself, write '\(' in single quotes")
        } else {
            key.problem("this regular expression is too large")
                .help("use smaller repetition counts, or several rules")
        }
    })
}

/// A source that can match nothing is refused, because its rule would always pass.
fn check_source(cx: &Context, source: &str, span: Span) -> Checked {
    let phases = PHASES.iter().map(|phase| format!("phase/{phase}"));
    let services = cx.started.iter().map(|name| format!("service/{name}"));
    let mut known: Vec<String> = phases.chain(services).collect();
    let wanted = WildMatch::new(source);
    if known.iter().any(|name| wanted.matches(name)) {
        return Ok(());
    }
    if !may_name_pods(source) {
        known.push("pod/NAMESPACE/NAME".into());
        let problem = Problem::unknown(span, "log source", source, &known);
        return Err(problem.help_if(source.starts_with("pod/"), "write pod/NAMESPACE/NAME"));
    }
    if cx.clusters.is_empty() {
        return Err(Problem::at(span, format!("`{source}` matches no phase or service"))
            .help("pods need a [cluster] table"));
    }
    Ok(())
}

fn may_name_pods(source: &str) -> bool {
    let fixed = source.split(['*', '?']).next().unwrap_or_default();
    let slashes = source.matches('/').count();
    (fixed.starts_with("pod/") || "pod/".starts_with(fixed))
        && (slashes == 2 || slashes < 2 && source.contains('*'))
}
