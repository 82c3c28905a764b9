//! All that a redactor has learned, and the search for it.

use std::collections::HashSet;

use super::long::LongValues;
use super::short::{Learned, ShortValues};
use super::spellings::Spellings;
use super::{Mark, Span, views};

/// One thing that is learned.
pub enum Fact {
    /// `id` is the mark of the value with any white space around it, which base64 preserves.
    Value { id: Mark, mark: Mark, spellings: Spellings },
    /// A cluster has objects of this kind, so that the word after it in a message is a name.
    Kind(String),
    /// The run directory holds no value up to this generation.
    Scrubbed(usize),
}

#[derive(Clone, Default)]
pub struct Known {
    values: HashSet<Mark>,
    short: ShortValues,
    long: LongValues,
    pub kinds: HashSet<String>,
    pub scrubbed: usize,
}

impl Known {
    /// The number of values.
    pub fn generation(&self) -> usize {
        self.values.len()
    }

    pub fn has_value(&self, id: Mark) -> bool {
        self.values.contains(&id)
    }

    pub fn add(&mut self, fact: &Fact) {
        match fact {
            Fact::Value { id, mark, spellings } => {
                self.values.insert(*id);
                let learned = Learned { generation: self.generation(), mark: *mark };
                spellings.short.iter().for_each(|spelling| self.short.add(spelling, learned));
                spellings.pieces.iter().for_each(|piece| self.long.add(*piece));
            }
            Fact::Kind(kind) => drop(self.kinds.insert(kind.clone())),
            Fact::Scrubbed(generation) => self.scrubbed = *generation,
        }
    }

    /// The places in `text` that hold a known value in any spelling. They may overlap.
    pub fn find(&self, text: &[u8]) -> Vec<Span> {
        if self.values.is_empty() {
            return Vec::new();
        }
        views::search(text, |text| {
            let mut spans = Vec::new();
            self.short.find(text, &mut spans);
            self.long.find(text, &mut spans);
            spans
        })
    }

    /// Whether a known value may begin in these lines and go on in the next.
    pub fn is_open(&self, lines: &[u8]) -> bool {
        views::is_open(lines) || self.short.is_open(lines) || self.long.is_open(lines)
    }
}
