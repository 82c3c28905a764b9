//! The secret values seen so far, in each spelling, and the search for all of them at once.
//!
//! An automaton would have to be built anew for each new Secret, which makes a long run quadratic.
//! A sorted map takes a value in logarithmic time, and also finds one that was cut short.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};

use super::Span;

/// Shorter values, such as `true`, `admin` or a port, occur in any text by chance.
pub const SHORTEST: usize = 6;

/// Longer spellings are known in pieces. Logs hold back this much of an unfinished line.
pub const LONGEST: usize = 8 * 1024;

/// A line of a longer value counts from this length, which leaves out `apiVersion: v1` and such.
/// So does the start of a value at the end of a line.
const SHORTEST_LINE: usize = 24;

/// A line that is one word counts from this length.
const SHORTEST_WORD: usize = 12;

/// The width at which the `base64` command breaks lines (RFC 2045).
const WRAP: usize = 76;

/// The filter has 2^22 bits, so that with 100,000 spellings one position in 40 passes it.
const FILTER_BITS: u32 = 22;

#[derive(Clone)]
pub struct KnownSecrets {
    marks: BTreeMap<Vec<u8>, Arc<str>>,
    /// One bit for the first bytes of each spelling. Most positions in a text need no search of the map.
    filter: Vec<u64>,
}

impl Default for KnownSecrets {
    fn default() -> Self {
        Self { marks: BTreeMap::new(), filter: vec![0; 1 << (FILTER_BITS - 6)] }
    }
}

impl KnownSecrets {
    pub fn len(&self) -> usize {
        self.marks.len()
    }

    pub fn learn(&mut self, value: &[u8], mark: &str) {
        let (plain, mark) = (value.trim_ascii(), Arc::from(mark));
        if plain.len() < SHORTEST {
            return;
        }
        let encoded = BASE64_STANDARD.encode(value);
        let lines = plain.split(|byte| *byte == b'\n').chain(encoded.as_bytes().chunks(WRAP));
        let lines = lines.map(<[u8]>::trim_ascii).filter(|line| is_distinctive(line));
        let whole = spellings(plain);
        for spelling in whole.iter().map(Vec::as_slice).chain([encoded.as_bytes()]).chain(lines) {
            spelling.chunks(LONGEST).for_each(|piece| self.add(piece, &mark));
        }
    }

    fn add(&mut self, spelling: &[u8], mark: &Arc<str>) {
        if let Some(start) = spelling.get(..SHORTEST) {
            let (word, bit) = slot(start.iter().fold(0, |window, byte| shift(window, *byte)));
            self.filter[word] |= bit;
            self.marks.entry(spelling.to_vec()).or_insert_with(|| Arc::clone(mark));
        }
    }

    /// Adds the places in `text` that hold a known value. They may overlap.
    pub fn find(&self, text: &[u8], spans: &mut Vec<Span>) {
        let (mut window, mut covered) = (0, 0);
        let filter = self.filter.as_slice();
        for (position, byte) in text.iter().enumerate() {
            window = shift(window, *byte);
            let (word, bit) = slot(window);
            if filter[word] & bit == 0 || position + 1 < SHORTEST {
                continue;
            }
            let start = position + 1 - SHORTEST;
            let rest = &text[start..];
            let found = [self.whole(rest), self.cut_short(rest)].into_iter().flatten().max();
            if let Some((length, mark)) = found.filter(|(length, _)| start + length > covered) {
                covered = start + length;
                spans.push(Span { range: start..covered, mark: Some(Arc::clone(mark)) });
            }
        }
    }

    /// The longest spelling that `text` starts with.
    fn whole(&self, mut text: &[u8]) -> Option<(usize, &Arc<str>)> {
        while text.len() >= SHORTEST {
            let (spelling, mark) = self.before(text)?;
            let shared = shared_start(spelling, text);
            if shared == spelling.len() {
                return Some((shared, mark));
            }
            text = &text[..shared];
        }
        None
    }

    /// The start of a spelling, if an ellipsis or the end of the line follows it in `text`.
    fn cut_short(&self, text: &[u8]) -> Option<(usize, &Arc<str>)> {
        let after = self.marks.range::<[u8], _>((Excluded(text), Unbounded)).next();
        let neighbours = self.before(text).into_iter().chain(after);
        let (shared, mark) =
            neighbours.map(|(spelling, mark)| (shared_start(spelling, text), mark)).max()?;
        // An ellipsis can share its first bytes with the character that it stands in for.
        (shared.saturating_sub(2)..=shared).rev().find_map(|length| {
            let is_cut = match &text[length..] {
                [] | [b'\n' | b'\r', ..] => length >= SHORTEST_LINE,
                rest => rest.starts_with("…".as_bytes()) || rest.starts_with(b"..."),
            };
            (is_cut && length >= SHORTEST).then_some((length, mark))
        })
    }

    fn before(&self, text: &[u8]) -> Option<(&Vec<u8>, &Arc<str>)> {
        self.marks.range::<[u8], _>((Unbounded, Included(text))).next_back()
    }
}

#[inline(always)]
fn shift(window: u64, byte: u8) -> u64 {
    (window << 8 | byte as u64) & ((1 << (8 * SHORTEST)) - 1)
}

/// Fibonacci hashing: the factor is 2^64 divided by the golden ratio.
#[inline(always)]
fn slot(window: u64) -> (usize, u64) {
    let hash = window.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - FILTER_BITS);
    ((hash >> 6) as usize, 1 << (hash & 63))
}

fn shared_start(a: &[u8], b: &[u8]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

fn is_distinctive(line: &[u8]) -> bool {
    let is_word = !line.contains(&b' ') && !line.ends_with(b":");
    line.len() >= if is_word { SHORTEST_WORD } else { SHORTEST_LINE } && !line.starts_with(b"-----")
}

fn spellings(plain: &[u8]) -> Vec<Vec<u8>> {
    let mut all = vec![plain.to_vec()];
    for skipped in 0..3 {
        let encoded = inner_base64(plain, skipped);
        all.extend([encoded.replace('+', "-").replace('/', "_").into(), encoded.into()]);
    }
    if let Ok(text) = std::str::from_utf8(plain) {
        let json = json_escaped(text);
        // Go's encoder, which Kubernetes uses, also escapes these three.
        let go = json.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026");
        let form: String = url::form_urlencoded::byte_serialize(plain).collect();
        let strict = form.replace('*', "%2A").replace("%7E", "~");
        let path = strict.replace('+', "%20");
        let (twice, slashes) = (json_escaped(&json), path.replace("%2F", "/"));
        all.extend([twice, json, go, form, strict, path, slashes].map(String::into_bytes));
    }
    all
}

fn json_escaped(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// The base64 digits that `plain` alone decides when `skipped` other bytes come before it.
fn inner_base64(plain: &[u8], skipped: usize) -> String {
    let encoded = BASE64_STANDARD_NO_PAD.encode([&[0, 0][..skipped], plain].concat());
    encoded[(skipped * 8).div_ceil(6)..(skipped + plain.len()) * 8 / 6].to_owned()
}
