//! Reports. Each format is a pure function in a file of its own.

mod comparison;
pub(crate) mod csv;
mod findings;
mod github;
mod hdr;
mod html;
pub(crate) mod json;
mod junit;
mod markdown;
mod prometheus;
mod summary;
mod table;
mod tables;
mod text;
mod trace;

use std::time::Duration;

pub use comparison::{comparison_json, comparison_text};
pub use csv::csv;
pub use findings::{finding_line, findings, story};
pub use github::annotations;
pub use hdr::hdr;
pub use html::html;
pub use json::json;
pub use junit::junit;
pub use markdown::markdown;
pub use prometheus::prometheus;
pub use summary::summary;
pub use text::text;
pub use trace::trace;

use crate::model::Phase;
pub use crate::model::text::one_line;
use crate::model::text::printable;

/// The phases that have a column in every per-iteration table.
const COLUMNS: [Phase; 4] = [Phase::Up, Phase::Test, Phase::Down, Phase::Settle];

/// Text of any number of lines: the first after `label`, the others aligned with it.
pub fn labelled(label: &str, text: &str) -> String {
    let indent = format!("\n{:1$}", "", label.chars().count());
    let lines = format!("{label}{}", printable(text.trim_end()).replace('\n', &indent));
    lines.lines().flat_map(|line| [line.trim_end(), "\n"]).collect()
}

fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

/// Joins the paragraphs that are not empty with blank lines.
fn paragraphs(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}
