//! The secret values seen so far, and a matcher for all of them at once.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::MARK;

/// Shorter values, such as `true`, `admin` or a port, occur in any text by chance.
const SHORTEST: usize = 6;

/// Longer values are recognised line by line. Logs hold back this much of an unfinished line.
pub const LONGEST: usize = 8 * 1024;

/// A line of a longer value counts from this length, which leaves out `apiVersion: v1` and such.
const SHORTEST_LINE: usize = 24;

/// Each spelling of each secret, with its mark.
#[derive(Clone, Default)]
pub struct Known {
    marks: HashMap<Vec<u8>, String>,
    matcher: Option<Arc<Matcher>>,
}

impl Known {
    pub fn len(&self) -> usize {
        self.marks.len()
    }

    pub fn learn(&mut self, value: &[u8], mark: impl Fn(&[u8]) -> String) {
        let plain = value.trim_ascii();
        if plain.len() < SHORTEST {
            return;
        }
        let mark = mark(plain);
        self.add(plain, &mark);
        self.add(BASE64_STANDARD.encode(value).as_bytes(), &mark);
        if let Ok(text) = std::str::from_utf8(plain) {
            for line in text
                .lines()
                .map(str::trim)
                .filter(|line| line.len() >= SHORTEST_LINE && !line.starts_with("-----"))
            {
                self.add(line.as_bytes(), &mark);
            }
        }
    }

    fn add(&mut self, spelling: &[u8], mark: &str) {
        if spelling.len() <= LONGEST && !self.marks.contains_key(spelling) {
            self.marks.insert(spelling.to_vec(), mark.to_owned());
            self.matcher = None;
        }
    }

    pub fn matcher(&mut self) -> Arc<Matcher> {
        let marks = &self.marks;
        Arc::clone(self.matcher.get_or_insert_with(|| {
            // A mark matches as itself, so that no secret is found inside one.
            let pairs = marks
                .iter()
                .map(|(text, mark)| (text.as_slice(), mark.as_str()))
                .chain([(MARK.as_bytes(), MARK)]);
            let (texts, marks): (Vec<&[u8]>, Vec<String>) =
                pairs.map(|(text, mark)| (text, mark.to_owned())).unzip();
            // For a few patterns the default is a DFA, which takes a kilobyte for each of their bytes.
            let automaton = AhoCorasick::builder()
                .kind(Some(AhoCorasickKind::ContiguousNFA))
                .match_kind(MatchKind::LeftmostLongest)
                .build(texts)
                .ok();
            Arc::new(Matcher { automaton, marks })
        }))
    }
}

pub struct Matcher {
    /// Absent if there are too many secrets to search for, and then nothing may be written.
    automaton: Option<AhoCorasick>,
    marks: Vec<String>,
}

impl Matcher {
    pub fn replace<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let Some(automaton) = &self.automaton else {
            return Cow::Owned(format!("{MARK}everything]\n").into_bytes());
        };
        match automaton.is_match(text) {
            true => Cow::Owned(automaton.replace_all_bytes(text, &self.marks)),
            false => Cow::Borrowed(text),
        }
    }
}
