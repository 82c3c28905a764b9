//! Turns secrets into marks. Everything written to a run directory passes through here.

mod blocks;
mod bundles;
mod files;
mod findings;
mod known;
mod learning;
mod log_file;
mod long;
mod memory;
mod names;
mod objects;
mod patterns;
mod pem;
mod places;
mod prose;
mod rewrite;
mod saved;
mod short;
mod sieve;
mod spellings;
mod stream;
#[cfg(test)]
mod tests;
mod views;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::fs::File;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use aho_corasick::AhoCorasick;
pub use files::Scrub;
use known::Known;
pub use log_file::LogFile;
use parking_lot::{Mutex, RwLock};
pub use places::Document;
use regex::bytes::Regex;
pub use rewrite::DRAFT;
use ring::hmac;
pub use saved::FILE as SAVED;

use crate::settings::Redact;

/// A mark, plain or in base64.
static MARK: LazyLock<Regex> =
    LazyLock::new(|| fixed_regex(r"\[redacted:[0-9a-f]{12}\]|W3JlZGFjdGVkO[A-Za-z0-9+/]{18}="));

/// A replacement can uncover another match, as when a private key's lines become one. The limit is
/// for a user's pattern that always finds more.
const PASSES: usize = 4;

/// Shorter values, such as `true`, `admin` or a port, occur in any text by chance.
const SHORTEST: usize = 6;

/// A line of a longer value counts from this length, and so does its start at the end of a line.
const SHORTEST_LINE: usize = 24;

/// Knows the secrets seen so far. Clones share them.
#[derive(Clone)]
pub struct Redactor(Arc<Shared>);

struct Shared {
    key: hmac::Key,
    settings: Redact,
    known: RwLock<Known>,
    /// Where what is learned is saved, in the order in which it is learned.
    saved: Mutex<Option<File>>,
    /// Logs append under a read lock; a file is rewritten under the write lock. It counts the logs
    /// that were, so that their writers open them again.
    files: RwLock<u64>,
}

/// 48 bits of a value's keyed hash.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Mark(u64);

impl std::fmt::Display for Mark {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "[redacted:{:012x}]", self.0)
    }
}

/// A secret's place in a text.
#[derive(Clone)]
struct Span {
    range: Range<usize>,
    /// The mark of the value that this spells, if that is known.
    mark: Option<Mark>,
    /// The generation in which that value was learned, at the latest.
    generation: usize,
}

impl Span {
    fn unknown(range: Range<usize>) -> Self {
        Self { range, mark: None, generation: usize::MAX }
    }
}

impl Redactor {
    /// The key keeps marks from being reversed by hashing guesses.
    pub fn new(key: &[u8], settings: &Redact) -> Self {
        Self::knowing(hmac::Key::new(hmac::HMAC_SHA256, key), settings, Known::default())
    }

    fn knowing(key: hmac::Key, settings: &Redact, known: Known) -> Self {
        let (settings, known) = (settings.clone(), RwLock::new(known));
        Self(Arc::new(Shared {
            key,
            settings,
            known,
            saved: Mutex::default(),
            files: RwLock::default(),
        }))
    }

    /// If not, everything passes through unchanged.
    pub fn is_enabled(&self) -> bool {
        self.0.settings.enabled
    }

    /// The result is borrowed if nothing was replaced.
    pub fn bytes<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        self.bytes_with(text, Vec::new())
    }

    pub fn text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.bytes(text.as_bytes())).into_owned()
    }

    /// Like [`Self::bytes`], and replaces `more` too.
    fn bytes_with<'a>(&self, text: &'a [u8], mut more: Vec<Span>) -> Cow<'a, [u8]> {
        self.redact(text, |text| {
            let mut spans = self.known_spans(text);
            spans.append(&mut more);
            spans
        })
    }

    /// Replaces what `known` finds, and what can be told by its shape.
    fn redact<'a>(
        &self,
        text: &'a [u8],
        mut known: impl FnMut(&[u8]) -> Vec<Span>,
    ) -> Cow<'a, [u8]> {
        let mut text = Cow::Borrowed(text);
        for _ in (0..PASSES).filter(|_| self.is_enabled()) {
            // Both searches see the same text, or a known `password` would hide `password=x`.
            let mut spans = known(&text);
            spans.extend(self.shapes(&text));
            match self.replace(&text, spans) {
                Some(replaced) => text = replaced.into(),
                None => break,
            }
        }
        text
    }

    fn known_spans(&self, text: &[u8]) -> Vec<Span> {
        if text.len() < SHORTEST { Vec::new() } else { self.0.known.read().find(text) }
    }

    fn shapes(&self, text: &[u8]) -> impl Iterator<Item = Span> + use<> {
        let found = patterns::find(text, &self.0.settings.patterns);
        found.into_iter().map(|(range, _)| Span::unknown(range))
    }

    /// Puts a mark in the place of each span, if there is any. Marks that are there already stay.
    fn replace(&self, text: &[u8], spans: Vec<Span>) -> Option<Vec<u8>> {
        if spans.is_empty() {
            return None;
        }
        let marks = mark_ranges(text);
        let (mut result, mut copied) = (Vec::with_capacity(text.len()), 0);
        for span in merged(spans) {
            for part in outside(&span.range, &marks) {
                result.extend_from_slice(&text[copied..part.start]);
                copied = part.end;
                let known = span.mark.filter(|_| part == span.range);
                let mark = known.unwrap_or_else(|| self.hash(&text[part]));
                result.extend_from_slice(mark.to_string().as_bytes());
            }
        }
        result.extend_from_slice(&text[copied..]);
        (copied > 0).then_some(result)
    }

    /// Equal values get equal marks.
    fn mark(&self, value: &[u8]) -> String {
        self.hash(value).to_string()
    }

    fn hash(&self, value: &[u8]) -> Mark {
        let tag = hmac::sign(&self.0.key, value);
        Mark(tag.as_ref().iter().take(6).fold(0, |all, byte| all << 8 | u64::from(*byte)))
    }
}

fn fixed_regex(pattern: &str) -> Regex {
    Regex::new(&format!("(?-u){pattern}")).expect("the pattern is constant")
}

fn any_word(words: &[&str]) -> AhoCorasick {
    AhoCorasick::builder()
        .ascii_case_insensitive(true)
        .build(words)
        .expect("the words are constant")
}

/// Whether a value is an ordinary word, which would be wrong to take out of all other text.
fn is_example(value: &[u8]) -> bool {
    /// Few English words are longer.
    const LONGEST_WORD: usize = 12;
    value.len() <= LONGEST_WORD && value.iter().skip(1).all(u8::is_ascii_lowercase)
}

fn is_base64_digit(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'+' || byte == b'/'
}

fn starts_with_ellipsis(text: &[u8]) -> bool {
    text.starts_with("…".as_bytes()) || text.starts_with(b"...")
}

fn shared_start(a: &[u8], b: &[u8]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

/// The start of the line that holds position `at`.
fn line_start(text: &[u8], at: usize) -> usize {
    text[..at].iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1)
}

fn mark_ranges(text: &[u8]) -> Vec<Range<usize>> {
    MARK.find_iter(text).map(|mark| mark.range()).collect()
}

fn is_mark(text: &[u8]) -> bool {
    MARK.find(text).is_some_and(|mark| mark.len() == text.len())
}

/// The spans in order, with those that overlap made one.
fn merged(mut spans: Vec<Span>) -> Vec<Span> {
    spans.sort_by_key(|span| (span.range.start, Reverse(span.range.end)));
    spans.dedup_by(|next, kept| {
        let overlaps = next.range.start < kept.range.end;
        if overlaps && next.range.end > kept.range.end {
            (kept.range.end, kept.mark) = (next.range.end, None);
        }
        overlaps
    });
    spans
}

/// The parts of `range` that lie in none of `marks`, which are in order.
fn outside(range: &Range<usize>, marks: &[Range<usize>]) -> Vec<Range<usize>> {
    let (mut parts, mut start) = (Vec::new(), range.start);
    let first = marks.partition_point(|mark| mark.end <= range.start);
    for mark in marks[first..].iter().take_while(|mark| mark.start < range.end) {
        parts.push(start..mark.start);
        start = mark.end;
    }
    parts.push(start..range.end);
    parts.retain(|part| !part.is_empty());
    parts
}
