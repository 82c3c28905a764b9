//! Short values, and the starts of long ones, kept as they are.
//!
//! An automaton would have to be built anew for each new Secret, which makes a long run quadratic.
//! A sorted map takes a value in logarithmic time, and also finds one that was cut short.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::Range;

use super::sieve::{Sieve, hash_of_start, sift};
use super::{Mark, SHORTEST, SHORTEST_LINE, Span, shared_start, starts_with_ellipsis};

/// The most bytes that are kept of one spelling.
pub const LONGEST: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Learned {
    pub generation: usize,
    pub mark: Mark,
}

#[derive(Clone, Default)]
pub struct ShortValues {
    spellings: BTreeMap<Box<[u8]>, Learned>,
    sieve: Sieve,
}

impl ShortValues {
    pub fn add(&mut self, spelling: &[u8], learned: Learned) {
        self.spellings.entry(spelling.into()).or_insert(learned);
        self.sieve.add(hash_of_start(spelling, SHORTEST));
        if !self.sieve.has_room_for(self.spellings.len()) {
            self.sieve = Sieve::of(self.spellings.keys().map(|it| hash_of_start(it, SHORTEST)));
        }
    }

    /// Adds the places in `text` that hold one. They may overlap.
    pub fn find(&self, text: &[u8], spans: &mut Vec<Span>) {
        if self.spellings.is_empty() {
            return;
        }
        let mut covered = 0;
        sift(&self.sieve, text, SHORTEST, |start, _| {
            let rest = &text[start..];
            let found = [self.whole(rest), self.cut_short(rest)].into_iter().flatten().max();
            if let Some((length, Learned { generation, mark })) = found
                && start + length > covered
                && !is_part_of_a_number(text, start..start + length)
            {
                covered = start + length;
                spans.push(Span { range: start..covered, mark: Some(mark), generation });
            }
        });
    }

    /// Whether more text could complete a spelling that has begun.
    pub fn is_open(&self, text: &[u8]) -> bool {
        let end = &text[text.len().saturating_sub(LONGEST)..];
        let goes_on = |start: usize| {
            self.after(&end[start..]).is_some_and(|(next, _)| next.starts_with(&end[start..]))
        };
        let mut is_open = (end.len().saturating_sub(SHORTEST)..end.len()).any(goes_on);
        sift(&self.sieve, end, SHORTEST, |start, _| is_open |= goes_on(start));
        is_open
    }

    /// The longest spelling that `text` starts with.
    fn whole(&self, mut text: &[u8]) -> Option<(usize, Learned)> {
        while text.len() >= SHORTEST {
            let (spelling, learned) = self.before(text)?;
            let shared = shared_start(spelling, text);
            if shared == spelling.len() {
                return Some((shared, learned));
            }
            text = &text[..shared];
        }
        None
    }

    /// The start of a spelling, if an ellipsis or the end of a line or a string follows it in `text`.
    fn cut_short(&self, text: &[u8]) -> Option<(usize, Learned)> {
        let neighbours = self.before(text).into_iter().chain(self.after(text));
        let (shared, learned) =
            neighbours.map(|(spelling, learned)| (shared_start(spelling, text), learned)).max()?;
        // An ellipsis can share its first bytes with the character that it stands in for.
        (shared.saturating_sub(2)..=shared).rev().find_map(|length| {
            let is_cut = match &text[length..] {
                [] | [b'\n' | b'\r', ..] => length >= SHORTEST_LINE,
                [b'"', ..] => length >= SHORTEST_LINE && !text[..length].contains(&b'"'),
                rest => starts_with_ellipsis(rest),
            };
            (is_cut && length >= SHORTEST).then_some((length, learned))
        })
    }

    fn before(&self, text: &[u8]) -> Option<(&[u8], Learned)> {
        let mut earlier = self.spellings.range::<[u8], _>((Unbounded, Included(text)));
        earlier.next_back().map(|(spelling, learned)| (&**spelling, *learned))
    }

    fn after(&self, text: &[u8]) -> Option<(&[u8], Learned)> {
        let mut later = self.spellings.range::<[u8], _>((Excluded(text), Unbounded));
        later.next().map(|(spelling, learned)| (&**spelling, *learned))
    }
}

/// The digits of a PIN also occur by chance in times and sizes. Among many digits they do not.
fn is_part_of_a_number(text: &[u8], range: Range<usize>) -> bool {
    const LONGEST_PIN: usize = 10;
    let (before, after) = (&text[..range.start], &text[range.end..]);
    range.len() <= LONGEST_PIN
        && text[range].iter().all(u8::is_ascii_digit)
        && (matches!(before, [.., b'0'..=b'9'] | [.., b'0'..=b'9', b'.'])
            || matches!(after, [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..]))
}
