//! `[[gauge]]`: numbers that are read after each iteration.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Checked, Command, Context, Key, Spanned, Table, Time, commands, limit, plain_name};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// A metric's name, and what stands in its braces.
static SERIES: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r#"^([a-zA-Z_:][a-zA-Z0-9_:]*)\s*(?:\{((?:\s*\w+\s*=\s*"(?:[^"\\]|\\.)*"\s*,?)*)\s*\})?"#;
    Regex::new(pattern).expect("a fixed pattern")
});
static LABEL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(\w+)\s*=\s*"((?:[^"\\]|\\.)*)""#).expect("a fixed pattern"));

#[derive(Clone, Debug)]
pub struct Gauge {
    pub name: String,
    pub reading: Reading,
    pub timeout: Duration,
}

#[derive(Clone, Debug)]
pub enum Reading {
    /// A command that prints a number.
    Run(Vec<String>),
    /// A URL, or a path on the first cluster's API server, and the series to add up there.
    Prometheus(String, Series),
}

/// A metric with labels, whose values stay escaped as they are written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Series {
    pub name: String,
    pub labels: Vec<(String, String)>,
}

impl Series {
    /// The series at the start of `text`, and the rest.
    pub fn parse(text: &str) -> Option<(Self, &str)> {
        let found = SERIES.captures(text)?;
        let labels = LABEL.captures_iter(found.get(2).map_or("", |labels| labels.as_str()));
        let labels = labels.map(|label| (label[1].to_owned(), label[2].to_owned())).collect();
        Some((Self { name: found[1].to_owned(), labels }, &text[found.get(0)?.end()..]))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RawGauge {
    /// Names the gauge.
    name: Spanned<String>,
    /// Prints one number.
    run: Key<Command>,
    /// A URL, or a path on the API server.
    prometheus: Key<String>,
    /// A metric's name with exact labels.
    metric: Key<String>,
    /// Its time limit.
    timeout: Key<Time>,
}

pub fn build(cx: &mut Context, tables: &[Spanned<Table<RawGauge>>]) -> Checked<Vec<Gauge>> {
    // Any phase may create what a gauge needs.
    cx.after_command = true;
    let mut all: Vec<Gauge> = Vec::new();
    for table in tables {
        let name = plain_name(&table.name)?;
        if all.iter().any(|other| other.name == name) {
            return Err(table.name.duplicate("gauges", &name));
        }
        let reading = match (&table.run, &table.prometheus, &table.metric) {
            (Some(run), None, None) => Reading::Run(commands::build(cx, run)?),
            (None, Some(place), Some(metric)) => {
                Reading::Prometheus(endpoint(cx, place)?, series(metric)?)
            }
            _ => {
                let problem = table.problem("a gauge needs one source");
                return Err(problem.help("give it either `run`, or `prometheus` and `metric`"));
            }
        };
        let timeout = limit(&table.timeout)?.unwrap_or(DEFAULT_TIMEOUT);
        all.push(Gauge { name, reading, timeout });
    }
    Ok(all)
}

fn endpoint(cx: &Context, key: &Spanned<String>) -> Checked<String> {
    let text = key.get_ref();
    let is_url = url::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    if is_url || (text.starts_with('/') && !cx.clusters.is_empty()) {
        return Ok(text.clone());
    }
    Err(key.problem("this is no place to read metrics from").help(
        "write a URL such as http://127.0.0.1:8080/metrics or, with a [cluster], a path on its API server",
    ))
}

fn series(key: &Spanned<String>) -> Checked<Series> {
    match Series::parse(key.trim()) {
        Some((series, "")) => Ok(series),
        _ => Err(key
            .problem("this is not a metric's name with exact labels")
            .help("write it as in 'workqueue_depth{name=\"pods\"}'; PromQL is not understood")),
    }
}
