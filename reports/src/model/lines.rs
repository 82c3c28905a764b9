//! A probe's output, in about as much memory as its text takes.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Lines in sorted order, each as often as it was printed. Clones share them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Lines(Arc<str>);

impl Lines {
    /// The lines of `text` that are not blank, without the space around them.
    pub fn of(text: &str) -> Self {
        let mut lines: Vec<_> = text.lines().map(str::trim).filter(|it| !it.is_empty()).collect();
        lines.sort_unstable();
        Self(lines.join("\n").into())
    }

    /// One on each line.
    pub fn text(&self) -> &str {
        &self.0
    }

    /// Each line that any of `all` has, in order, with how often each of them has it.
    pub fn counted<const N: usize>(all: [&Self; N]) -> impl Iterator<Item = (&str, [usize; N])> {
        let mut rests = all.map(|lines| lines.0.lines().peekable());
        std::iter::from_fn(move || {
            let least = rests.iter_mut().filter_map(|rest| rest.peek().copied()).min()?;
            let counts =
                rests.each_mut().map(|rest| std::iter::from_fn(|| rest.next_if_eq(&least)).count());
            Some((least, counts))
        })
    }

    /// Has each line as often as `count` makes of its counts in `all`.
    pub fn combined<const N: usize>(all: [&Self; N], count: fn([usize; N]) -> usize) -> Self {
        let mut text = String::new();
        for (line, counts) in Self::counted(all) {
            (0..count(counts)).for_each(|_| text.extend([line, "\n"]));
        }
        Self(text.trim_end().into())
    }
}
