//! Follows up batches after which the world seemed to differ from a calm iteration's.
//!
//! One calm iteration does not show what varies by itself, and a race with `down` leaves no time to
//! converge. So what looks wrong gets a further reference, and is tried again with time.

use std::collections::{HashMap, VecDeque};

use super::search::Batch;

/// Most differences at a glimpse pass by themselves, so each is followed up only this often.
const TRIES: u32 = 2;

/// With so many references, what differs needs no second opinion.
const ENOUGH: u32 = 3;

#[derive(Default)]
pub struct Suspects {
    /// Each with how many references there have to be first.
    waiting: VecDeque<(Batch, u32)>,
    glimpsed: VecDeque<Batch>,
    /// By signature.
    tries: HashMap<String, u32>,
    pub references: u32,
}

/// What a follow-up needs next.
pub enum FollowUp {
    Reference,
    Again(Batch),
}

impl Suspects {
    pub fn is_sure(&self) -> bool {
        self.references >= ENOUGH
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.glimpsed.is_empty()
    }

    /// Returns whether the batch is followed up.
    pub fn hear(&mut self, batch: &Batch, signatures: &[String]) -> bool {
        if !batch.is_race_with_down {
            self.waiting.extend(signatures.first().map(|_| (batch.clone(), self.needed())));
            return !signatures.is_empty();
        }
        let is_new = signatures.iter().any(|it| self.tries.get(it) < Some(&TRIES));
        if is_new {
            signatures.iter().for_each(|it| *self.tries.entry(it.clone()).or_default() += 1);
            self.glimpsed.push_back(Batch { is_race_with_down: false, ..batch.clone() });
        }
        is_new
    }

    fn needed(&self) -> u32 {
        ENOUGH.min(self.references + 1)
    }

    /// What was only glimpsed waits until the search has no more to do.
    pub fn next(&mut self, is_idle: bool) -> Option<FollowUp> {
        if is_idle && self.waiting.is_empty() {
            self.waiting.extend(
                self.glimpsed.pop_front().map(|batch| (batch, ENOUGH.min(self.references + 1))),
            );
        }
        if self.references < self.waiting.front()?.1 {
            return Some(FollowUp::Reference);
        }
        Some(FollowUp::Again(self.waiting.pop_front()?.0))
    }
}
