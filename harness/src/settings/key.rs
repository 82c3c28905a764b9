//! A value that knows its place in the text, and so can say where a problem is.

use std::ops::{Deref, RangeInclusive};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Checked, Problem, Span};

/// A key that may be absent.
pub type Key<T> = Option<Spanned<T>>;

/// A value with its place in the text. It wraps toml's type only to give it a schema.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline, bound = "T: JsonSchema")]
pub struct Spanned<T>(#[schemars(with = "T")] toml::Spanned<T>);

impl<T> Deref for Spanned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.get_ref()
    }
}

impl<T> Spanned<T> {
    pub fn get_ref(&self) -> &T {
        self.0.get_ref()
    }

    pub fn span(&self) -> Span {
        self.0.span()
    }

    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::at(self.0.span(), message)
    }

    /// Another value at the same place, such as a part of this one.
    pub fn with<U>(&self, value: U) -> Spanned<U> {
        Spanned(toml::Spanned::new(self.span(), value))
    }
}

impl Spanned<String> {
    /// The one of `all` that this word names.
    pub fn one_of<T: Copy>(
        &self,
        what: &str,
        all: &[T],
        name: fn(T) -> &'static str,
    ) -> Checked<T> {
        let known = Vec::from_iter(all.iter().copied().map(name));
        self.position(what, &known).map(|index| all[index])
    }

    /// The problem of a `name` that another of the `things` has already.
    pub fn duplicate(&self, things: &str, name: &str) -> Problem {
        self.problem(format!("two {things} are named `{name}`")).help("rename one of them")
    }

    /// Where this word stands among the `known` ones.
    pub fn position(&self, what: &str, known: &[impl AsRef<str>]) -> Checked<usize> {
        let found = known.iter().position(|word| word.as_ref() == self.as_str());
        found.ok_or_else(|| Problem::unknown(self.span(), what, self, known))
    }
}

/// The number in `key`, if it is there. Messages call it `subject`.
pub fn in_range(key: &Key<i64>, subject: &str, range: RangeInclusive<u32>) -> Checked<Option<u32>> {
    let Some(key) = key else { return Ok(None) };
    let number = u32::try_from(**key).ok().filter(|number| range.contains(number));
    let message = format!("{subject} must be from {} to {}", range.start(), range.end());
    number.map(Some).ok_or_else(|| key.problem(message))
}

/// Where `key` stands, if it is there.
pub fn place<T>(key: &Key<T>) -> Option<Span> {
    key.as_ref().map(Spanned::span)
}
