//! Private keys in PEM form, whose lines may carry a log's prefix or be escaped onto one line.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::fixed_regex;

static BEGIN: LazyLock<Regex> =
    LazyLock::new(|| fixed_regex("-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----"));

/// A full line of a key has 64 digits (RFC 7468), of which a cut one may show fewer.
static PART: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(concat!(
        "-----(?:BEGIN|END) [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----",
        r"|[A-Za-z0-9+/=]{20,}|\n|\[redacted:"
    ))
});

/// An encrypted key has two headers and an empty line before its body (RFC 1421).
const OTHER_LINES: usize = 4;

pub struct Key {
    /// Empty if only the first line was there, as in an error message.
    pub range: Range<usize>,
    /// The range without the stretches that hold a quote, so that a JSON log stays JSON.
    pub pieces: Vec<Range<usize>>,
    /// Whether more text could continue it.
    pub is_open: bool,
}

impl Key {
    fn extend(&mut self, text: &[u8], part: Range<usize>) {
        let gap = &text[self.range.end..part.start];
        if gap.contains(&b'"') {
            // The `n` of an escaped line break is not part of the key.
            self.pieces.push(part.start + usize::from(gap.ends_with(b"\\"))..part.end);
        } else {
            let start = self.pieces.pop().map_or(self.range.start, |piece| piece.start);
            self.pieces.push(start..part.end);
        }
        self.range.end = part.end;
    }
}

pub fn keys(text: &[u8]) -> Vec<Key> {
    let (mut keys, mut position) = (Vec::new(), 0);
    while let Some(begin) = BEGIN.find_at(text, position) {
        let mut key =
            Key { range: begin.start()..begin.start(), pieces: Vec::new(), is_open: true };
        let mut other_lines = 0;
        for part in PART.find_iter(&text[begin.end()..]) {
            if part.as_bytes() == b"\n" {
                other_lines += 1;
            } else if part.as_bytes().starts_with(b"[") || BEGIN.is_match(part.as_bytes()) {
                // Another key begins, or has been replaced already.
                key.is_open = false;
                break;
            } else {
                // A first line that stayed would begin a key again, and one that has no end.
                if key.pieces.is_empty() {
                    key.extend(text, begin.range());
                }
                key.extend(text, begin.end() + part.start()..begin.end() + part.end());
                other_lines = 0;
            }
            if other_lines > OTHER_LINES || part.as_bytes().starts_with(b"-") {
                key.is_open = false;
                break;
            }
        }
        position = key.range.end.max(begin.end());
        let is_open = key.is_open;
        keys.push(key);
        if is_open {
            break;
        }
    }
    keys
}
