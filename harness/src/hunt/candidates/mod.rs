//! The provocations that a calm iteration suggests, each with how promising it looks.
//!
//! None of them assumes anything of the scenario's scripts: those are only ever slowed down.
//! Crashes, errors and broken watches go to controllers, which any cluster gives them to.

#[cfg(test)]
pub mod tests;
mod timing;
mod watches;
mod writes;

use std::collections::HashSet;
use std::time::Duration;

use soakloop_reports::model::Phase;

use super::calm::{Calm, Party};
use crate::provoke::kinds::{BreakWatch, Pause};
use crate::provoke::{self, Act, Provocation, Target, Victim};
use crate::steps;

/// The weight of what has no evidence for it, against 1 for delaying a script's write.
const LONG_SHOT: f64 = 0.1;

/// The weight of each of the scenario's own tables, which say what its author suspects.
const OWN: f64 = 10.0;

/// How many times are drawn from a table that has a range.
const DRAWS: usize = 3;

/// Of the writes or events of one sort in one phase, only so many are aimed at. The rest repeat them.
const MOST_ALIKE: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Pattern {
    Crash,
    StaleCache,
    MissedEvents,
    LostReply,
    OlderWorld,
    LateWrite,
    Refusal,
    Other,
    Own,
}

impl Pattern {
    /// What one of its candidates is called.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Crash => "crash point",
            Self::StaleCache => "stale cache",
            Self::MissedEvents => "watch gap",
            Self::LostReply => "lost reply",
            Self::OlderWorld => "older world",
            Self::LateWrite => "late write",
            Self::Refusal => "refusal",
            Self::Other => "long shot",
            Self::Own => "own table",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Candidate {
    /// The same in every hunt of the scenario and variant, whatever the timings.
    pub id: u64,
    pub pattern: Pattern,
    /// Absent if it bears on everyone.
    pub party: Option<Party>,
    /// Where the calm iteration had its moment.
    pub phase: Phase,
    /// Each is tried if those before it have missed. The provocations of one go together.
    pub ways: Vec<Vec<Provocation>>,
    pub weight: f64,
}

impl Candidate {
    /// `what` tells it from the others of its pattern, party and phase.
    fn new(
        pattern: Pattern,
        party: Option<&Party>,
        phase: Phase,
        what: impl std::fmt::Debug,
    ) -> Self {
        let id = id_of(0, &format!("{pattern:?} {party:?} {phase} {what:?}"));
        Self { id, pattern, party: party.cloned(), phase, ways: Vec::new(), weight: LONG_SHOT }
    }

    fn with(self, weight: f64, ways: impl IntoIterator<Item = Provocation>) -> Self {
        Self { weight, ways: ways.into_iter().map(|one| vec![one]).collect(), ..self }
    }
}

/// It has the 52 bits that any JSON reader can hold.
fn id_of(base: u64, words: &str) -> u64 {
    provoke::derive(base, words) >> 12
}

#[derive(Default)]
pub struct Listed {
    pub candidates: Vec<Candidate>,
    /// How many cannot change the outcome.
    pub dropped: usize,
}

pub fn list(calm: &Calm, seed: u64) -> Listed {
    let mut listed = Listed::default();
    writes::list(calm, &mut listed);
    watches::list(calm, &mut listed);
    timing::list(calm, &mut listed);
    let phases = [Phase::Up, Phase::Test, Phase::Down].into_iter();
    for phase in phases.filter(|phase| calm.scenario.phases.contains_key(phase)) {
        listed.candidates.extend(long_shots(calm, phase));
    }
    let mut rng = provoke::rng(seed, "tables");
    for table in calm.scenario.provoke.iter().filter(|it| it.chance > 0.0) {
        let mut drawn = Vec::from_iter((0..DRAWS).map(|_| table.draw(&mut rng)));
        drawn.dedup();
        for (draw, one) in drawn.into_iter().enumerate() {
            let own = Candidate::new(Pattern::Own, None, one.phase, (&table.least, draw));
            listed.candidates.push(own.with(OWN * table.chance, [one]));
        }
    }
    if let Some(variant) = calm.scenario.variants.first() {
        listed.candidates.iter_mut().for_each(|it| it.id = id_of(it.id, &variant.name));
    }
    let mut ids = HashSet::new();
    listed.candidates.retain(|it| ids.insert(it.id));
    listed
}

fn long_shots(calm: &Calm, phase: Phase) -> Vec<Candidate> {
    let midway = Duration::from_millis(calm.review.time_of(phase).as_millis() as u64 / 200 * 100);
    let shot = |party, what: &str| Candidate::new(Pattern::Other, party, phase, what);
    let mut all = Vec::new();
    for (party, watches) in &calm.controllers {
        let Some(busy) = watches.values().find(|it| it.events.iter().any(|it| it.phase == phase))
        else {
            continue;
        };
        let target = Target { resource: None, ..busy.target.clone() };
        let at_once = calm.provocation(Act::BreakWatch(BreakWatch { target }), phase, party);
        all.push(
            shot(Some(party), "break")
                .with(LONG_SHOT, [Provocation { after: midway, ..at_once.clone() }, at_once]),
        );
    }
    let plain = |act| Provocation::new(act, phase);
    for (.., service) in
        steps::services(&calm.scenario.phases).filter(|(started, ..)| *started <= phase)
    {
        let victim = Victim::Service { service: service.name.clone() };
        let pause = plain(Act::Pause(Pause { victim, time: calm.time_for(phase) }));
        all.push(shot(None, &format!("pause {}", service.name)).with(LONG_SHOT, [pause]));
    }
    all.push(shot(None, "cpu").with(3.0 * LONG_SHOT, [plain(Act::Cpu(Default::default()))]));
    all.push(shot(None, "memory").with(LONG_SHOT / 2.0, [plain(Act::Memory(Default::default()))]));
    all.push(shot(None, "disk").with(LONG_SHOT / 2.0, [plain(Act::Disk(Default::default()))]));
    all
}
