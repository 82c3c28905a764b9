//! Follows up provocations after which the world seemed to differ from a calm iteration's.
//!
//! The search cannot wait between `test` and `down`, which would hide the races that it is after.
//! So it only takes a glimpse, and what looks wrong is tried again with time to converge.

use std::collections::{HashMap, VecDeque};

use crate::provoke::Provocation;
use crate::runner::Role;

/// Most differences pass by themselves, so each is followed up only this often.
const TRIES: u32 = 2;

#[derive(Default)]
pub struct Suspects {
    waiting: VecDeque<Vec<Provocation>>,
    /// By signature.
    tries: HashMap<String, u32>,
    references: u32,
}

impl Suspects {
    pub fn hear(&mut self, provocations: &[Provocation], signatures: &[String]) {
        if signatures.iter().any(|it| self.tries.get(it) < Some(&TRIES)) {
            signatures.iter().for_each(|it| *self.tries.entry(it.clone()).or_default() += 1);
            self.waiting.push_back(provocations.to_vec());
        }
    }

    /// The iteration that is due, if one is.
    pub fn next(&mut self) -> Option<(Vec<Provocation>, Role)> {
        if !self.waiting.is_empty() && self.references < Role::REFERENCES {
            self.references += 1;
            return Some((Vec::new(), Role::Reference));
        }
        Some((self.waiting.pop_front()?, Role::Disturbed))
    }
}
