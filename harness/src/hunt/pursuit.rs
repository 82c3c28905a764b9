//! One failure, from the batch that showed it to the file that reproduces it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use soakloop_reports::model::{Event, FindingType, Phase, Reproduction};

use super::calm::{PROMPTLY, between};
use super::search::{Attempt, Batch};
use super::shrink::Shrink;
use crate::provoke::Provocation;
use crate::provoke::traffic::Message;
use crate::runner::{Review, Role, Session};
use crate::settings::Overrides;
use crate::{pages, scenario};

/// The scenario's file and the flags, which a reproduction refers to and repeats.
pub type Origin = (PathBuf, Overrides);

pub struct Pursuit {
    pub file: String,
    /// What acted of the batch that failed first.
    pub batch: Batch,
    pub shrink: Shrink,
    /// Only one of these counts as the same failure.
    pub faults: BTreeSet<String>,
    /// Whether the failure needs the wait after `test`.
    compares: bool,
}

impl Pursuit {
    pub fn new(
        file: String,
        batch: Batch,
        review: &Review,
        faults: BTreeSet<String>,
        trials: u64,
    ) -> Self {
        let anomalies = || review.findings.iter().filter(|it| it.is_anomaly());
        let failed_in = anomalies().map(|it| it.phase).min().unwrap_or(Phase::Settle);
        let mut suspects = batch.attempts.clone();
        suspects.retain(|it| it.provocations.iter().all(|it| it.phase <= failed_in));
        let provocations = suspects.iter_mut().flat_map(|it| &mut it.provocations);
        provocations.for_each(|it| it.phase = steady_phase(it, &review.traffic));
        // What is aimed at a kind that a finding is about comes first.
        let kinds = Vec::from_iter(
            review.findings.iter().filter_map(|it| Some(it.kind.as_ref()?.to_lowercase())),
        );
        let promise = |attempt: &Attempt| {
            let mut resources = attempt.provocations.iter().filter_map(|it| it.aim().resource);
            let is_named = resources
                .any(|it| kinds.iter().any(|kind| it.starts_with(kind.trim_end_matches('y'))));
            attempt.weight * if is_named { 3.0 } else { 1.0 }
        };
        suspects.sort_by(|a, b| promise(b).total_cmp(&promise(a)));
        let compares = anomalies().any(|it| it.type_ == FindingType::Differs);
        Self { file, batch, shrink: Shrink::new(suspects, trials), faults, compares }
    }

    /// Hears of a trial's faults. Returns those that a smaller set has shed, which have other causes.
    pub fn hear(&mut self, faults: &BTreeSet<String>, was_hurried: bool) -> BTreeSet<String> {
        let size = self.shrink.best().0.len();
        self.shrink.hear(!self.faults.is_disjoint(faults), was_hurried);
        let has_shrunk = self.shrink.best().0.len() < size;
        self.faults.extract_if(.., |it| has_shrunk && !faults.contains(it)).collect()
    }

    /// Its trials run as the file will.
    pub fn role(&self) -> Option<Role> {
        self.compares.then_some(Role::Disturbed)
    }

    /// Records what it has come to, and keeps its file in step.
    pub fn publish(&self, session: &Session, (base, flags): &Origin) {
        let (attempts, rate) = self.shrink.best();
        let mut provocations =
            Vec::from_iter(attempts.iter().flat_map(|it| it.provocations.clone()));
        provocations.sort_by_key(|it| it.phase);
        let Session { redactor, journal, .. } = session;
        let mut text = "# Found by `soakloop hunt`".to_owned();
        text += &match rate.trials {
            0 => ", which ended before it could try this again.\n".to_owned(),
            _ => format!(". Reproduced in {rate}.\n"),
        };
        let mut flags = flags.clone();
        flags.selection.names =
            session.scenario.variants.iter().map(|it| it.name.clone()).collect();
        let is_secret = |pair: String| redactor.text(&pair) != pair;
        for (name, _) in
            flags.env.extract_if(.., |(name, value)| is_secret(format!("{name}={value}")))
        {
            text += &format!("# It also needs --env {}=...\n", name.escape_debug());
        }
        text += &scenario::write_overlay(base, &flags, &provocations, self.compares);
        let text = redactor.prose(text.as_bytes());
        match pages::replace(&journal.dir().join(&self.file), &String::from_utf8_lossy(&text)) {
            Ok(()) => journal.emit(Event::Reproduced(Reproduction {
                file: self.file.clone(),
                provocations: provocations.iter().map(ToString::to_string).collect(),
                hits: rate.hits,
                trials: rate.trials,
                faults: self.faults.iter().cloned().collect(),
                is_final: self.shrink.is_done(),
            })),
            Err(error) => journal.cannot_write(&error.to_string()),
        }
    }
}

/// The phase from which to count requests. A write just after a phase has begun may come just
/// before that in the next trial, so it is awaited from the start, if no like write comes earlier.
fn steady_phase(provocation: &Provocation, traffic: &[Message]) -> Phase {
    let aim = provocation.aim();
    let Some(first) = traffic.iter().find(|it| it.call.is_write() && it.call.matches(&aim)) else {
        return provocation.phase;
    };
    let is_just_before = |it: &Message| {
        (Phase::Up..first.phase).contains(&it.phase)
            && it.call.party() == first.call.party()
            && between(it, first) < PROMPTLY
    };
    let is_at_edge = first.phase == provocation.phase && traffic.iter().any(is_just_before);
    if is_at_edge && provocation.lasts() && aim.verb.is_some() {
        Phase::Up
    } else {
        provocation.phase
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::provoke::kinds::LoseReply;
    use crate::provoke::traffic::script;
    use crate::provoke::{Act, Target};

    #[test]
    fn a_first_write_at_the_edge_of_its_phase_is_awaited_from_the_start() {
        let target = Target {
            verb: Some("patch".into()),
            resource: Some("apps".into()),
            ..Target::default()
        };
        let lose = Provocation::new(
            Act::LoseReply(LoseReply { target, skip: 0, count: 1, status: None }),
            Phase::Test,
        );
        let after = |earlier| {
            steady_phase(&lose, &script(&format!("{earlier}\ntest op patch apps web 200 3")))
        };
        assert_eq!(after("up op event apps web ADDED 2"), Phase::Up);
        assert_eq!(after("test op event apps web ADDED 2"), Phase::Test);
        assert_eq!(after("up op patch apps web 200 2"), Phase::Test);
    }

    #[test]
    fn a_fault_that_a_smaller_set_does_not_bring_on_is_shed() {
        let faults = |all: &[&str]| BTreeSet::from_iter(all.iter().map(ToString::to_string));
        let attempt = |entry| Attempt { entry, provocations: Vec::new(), weight: 1.0 };
        let batch = Batch { attempts: vec![attempt(0), attempt(1)], ..Batch::default() };
        let both = faults(&["failed:up", "failed:down"]);
        let mut pursuit = Pursuit::new(String::new(), batch, &Review::default(), both, 1);
        assert_eq!(pursuit.hear(&faults(&[]), false), faults(&[]));
        assert_eq!(pursuit.hear(&faults(&["failed:up"]), false), faults(&["failed:down"]));
        assert_eq!(pursuit.faults, faults(&["failed:up"]));
    }
}
