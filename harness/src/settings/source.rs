//! The text of a scenario, and where it came from.

use std::ops::Range;
use std::path::PathBuf;

/// Bytes of the scenario's text.
pub type Span = Range<usize>;

/// A scenario before parsing.
pub struct Source {
    /// What messages call it. Absent if it was generated from flags, so has no lines to point at.
    pub label: Option<String>,
    /// The scenario's name unless it gives one.
    pub name: String,
    pub folder: PathBuf,
    /// Without a byte order mark, and with line feeds alone.
    pub text: String,
    line_ends: Vec<usize>,
}

impl Source {
    pub fn new(label: Option<String>, name: String, folder: PathBuf, text: String) -> Self {
        let line_ends = text.match_indices('\n').map(|(offset, _)| offset).collect();
        Self { label, name, folder, text, line_ends }
    }

    /// The number, from 1, of the line on which `span` starts.
    pub fn line(&self, span: &Span) -> usize {
        1 + self.line_ends.partition_point(|&end| end < span.start)
    }
}
