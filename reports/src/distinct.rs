//! A list of texts that holds each once.

use std::collections::HashSet;

/// The texts in the order in which they first came.
#[derive(Clone, Debug, Default)]
pub(crate) struct Distinct {
    list: Vec<String>,
    seen: HashSet<String>,
}

impl Distinct {
    pub fn add(&mut self, text: &str) {
        if self.seen.insert(text.to_owned()) {
            self.list.push(text.to_owned());
        }
    }
}

impl std::ops::Deref for Distinct {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.list
    }
}
