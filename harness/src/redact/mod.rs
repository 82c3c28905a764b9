//! Turns secrets into marks. Everything written to a run directory passes through here.

mod files;
mod known;
mod learning;
mod names;
mod objects;
mod patterns;
mod pem;
mod places;
mod stream;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use aho_corasick::AhoCorasick;
use known::KnownSecrets;
use names::Sensitivity;
use parking_lot::RwLock;
pub use places::Document;
use regex::bytes::Regex;
use ring::hmac;
pub use stream::LogFile;

use crate::settings::Redact;

/// A mark, plain or in base64.
static MARK: LazyLock<Regex> =
    LazyLock::new(|| fixed_regex(r"\[redacted:[0-9a-f]{12}\]|W3JlZGFjdGVkO[A-Za-z0-9+/]{18}="));

/// A replacement can uncover another match, as when a private key's lines become one. The limit is
/// for a user's pattern that always finds more.
const PASSES: usize = 4;

/// Knows the secrets seen so far. Clones share them.
#[derive(Clone)]
pub struct Redactor(Arc<Shared>);

struct Shared {
    key: hmac::Key,
    settings: Redact,
    known: RwLock<KnownSecrets>,
    /// Logs append under a read lock; a file is rewritten under the write lock.
    files: RwLock<()>,
}

/// A secret's place in a text.
struct Span {
    range: Range<usize>,
    /// The mark of the value that this spells, if that is a known one.
    mark: Option<Arc<str>>,
}

impl Redactor {
    /// The key keeps marks from being reversed by hashing guesses.
    pub fn new(key: &[u8], settings: &Redact) -> Self {
        Self(Arc::new(Shared {
            key: hmac::Key::new(hmac::HMAC_SHA256, key),
            settings: settings.clone(),
            known: RwLock::default(),
            files: RwLock::default(),
        }))
    }

    /// A redactor with the same marks that does not share what is learned later.
    pub fn snapshot(&self) -> Self {
        Self(Arc::new(Shared {
            key: self.0.key.clone(),
            settings: self.0.settings.clone(),
            known: RwLock::new(self.0.known.read().clone()),
            files: RwLock::default(),
        }))
    }

    /// If not, everything passes through unchanged.
    pub fn is_enabled(&self) -> bool {
        self.0.settings.enabled
    }

    /// Keeps `value` out of everything that is written from now on, in any common spelling.
    pub fn learn(&self, value: &[u8]) {
        if self.is_enabled() && !is_mark(value) {
            let mark = self.mark(value.trim_ascii());
            self.0.known.write().learn(value, &mark);
        }
    }

    /// Learns the credentials in soakloop's own environment and in a scenario's.
    pub fn learn_environment(&self, added: &std::collections::BTreeMap<String, String>) {
        let inherited = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        inherited.chain(added.clone()).for_each(|(name, value)| self.learn_variable(&name, &value));
    }

    /// Learns the value of a variable if its name says that it is a credential, or the credentials
    /// inside it.
    pub fn learn_variable(&self, name: &str, value: &str) {
        if names::sensitivity(name, value).is_some() {
            self.learn(value.as_bytes());
        }
        self.learn_and_redact_text(value.as_bytes());
    }

    /// Grows whenever a secret is learned.
    pub fn generation(&self) -> usize {
        self.0.known.read().len()
    }

    /// The result is borrowed if nothing was replaced.
    pub fn bytes<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let mut text = Cow::Borrowed(text);
        for _ in (0..PASSES).filter(|_| self.is_enabled()) {
            // Both searches see the same text, or a known `password` would hide `password=x`.
            let mut spans = self.known_spans(&text);
            let shapes = patterns::find(&text, &self.0.settings.patterns);
            spans.extend(shapes.into_iter().map(|(range, _)| Span { range, mark: None }));
            match self.replace(&text, spans) {
                Some(replaced) => text = replaced.into(),
                None => break,
            }
        }
        text
    }

    pub fn text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.bytes(text.as_bytes())).into_owned()
    }

    fn known_spans(&self, text: &[u8]) -> Vec<Span> {
        let mut spans = Vec::new();
        if text.len() >= known::SHORTEST {
            self.0.known.read().find(text, &mut spans);
        }
        spans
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
                match span.mark.as_ref().filter(|_| part == span.range) {
                    Some(mark) => result.extend_from_slice(mark.as_bytes()),
                    None => result.extend_from_slice(self.mark(&text[part]).as_bytes()),
                }
            }
        }
        result.extend_from_slice(&text[copied..]);
        (copied > 0).then_some(result)
    }

    /// Equal values get equal marks.
    fn mark(&self, value: &[u8]) -> String {
        let tag = hmac::sign(&self.0.key, value);
        let digits = tag.as_ref().iter().take(6).fold(0, |all, byte| all << 8 | u64::from(*byte));
        format!("[redacted:{digits:012x}]")
    }

    /// Learns and replaces what can be told by its shape.
    fn learn_and_redact_text<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let found = patterns::find(text, &self.0.settings.patterns);
        for (range, level) in &found {
            let value = &text[range.clone()];
            // Documentation, as in a CRD, has examples such as `https://user:password@host`.
            if *level > Sensitivity::Perhaps && !is_example(value) {
                self.learn(value);
            }
        }
        let spans = found.into_iter().map(|(range, _)| Span { range, mark: None }).collect();
        self.replace(text, spans).map_or(text.into(), Cow::Owned)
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
