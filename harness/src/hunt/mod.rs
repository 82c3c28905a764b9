//! Looks for provocations that bring a failure on, and shrinks them to the fewest that still do.

mod candidates;
mod search;
mod shrink;
mod suspects;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use soakloop_reports::model::text::count;
use soakloop_reports::model::{Event, Finding, FindingType, IterationOutcome};

use self::search::Search;
use self::shrink::Shrink;
use self::suspects::Suspects;
use crate::runner::{Plan, Planner, Policy, Review, Role, Session, Then};
use crate::settings::Overrides;
use crate::{pages, provoke, scenario};

pub const REPRO: &str = "repro.toml";

/// The search has this many iterations to itself, or one for each candidate, before suspects get theirs.
const HEAD_START: usize = 8;

pub struct Hunt {
    session: Arc<Session>,
    /// The scenario's file and the flags, which `repro.toml` refers to and repeats.
    origin: (PathBuf, Overrides),
    /// How many trials the rate of a reproduction rests on.
    trials: u64,
    stage: Stage,
    suspects: Suspects,
    /// Whether the failure that is being shrunk is that the world `differs`.
    compares: bool,
    /// The iteration under way.
    planned: Plan,
}

enum Stage {
    Calm,
    Searching(Box<Search>),
    /// With the signatures and causes of the first failure. Only one of these counts as the same failure.
    Shrinking(Shrink, BTreeSet<String>),
}

impl Hunt {
    pub fn new(session: &Arc<Session>, origin: (PathBuf, Overrides), trials: u64) -> Self {
        let session = Arc::clone(session);
        Self {
            session,
            origin,
            trials,
            stage: Stage::Calm,
            suspects: Suspects::default(),
            compares: false,
            planned: Plan::default(),
        }
    }

    /// Records what the hunt has come to, and keeps `repro.toml` in step.
    fn publish(&self, shrink: &Shrink) {
        let (provocations, rate) = shrink.best();
        let (base, flags) = &self.origin;
        let redactor = &self.session.redactor;
        let mut text = "# Found by `soakloop hunt`".to_owned();
        text += &match rate.trials {
            0 => ", which ended before it could try this again.\n".to_owned(),
            _ => format!(". Reproduced in {rate}.\n"),
        };
        let mut flags = flags.clone();
        flags.selection.names =
            self.session.scenario.variants.iter().map(|it| it.name.clone()).collect();
        let is_secret = |pair: String| redactor.text(&pair) != pair;
        for (name, _) in
            flags.env.extract_if(.., |(name, value)| is_secret(format!("{name}={value}")))
        {
            text += &format!("# It also needs --env {}=...\n", name.escape_debug());
        }
        text += &scenario::write_overlay(base, &flags, provocations, self.compares);
        let journal = &self.session.journal;
        let text = redactor.prose(text.as_bytes());
        match pages::replace(&journal.dir().join(REPRO), &String::from_utf8_lossy(&text)) {
            Ok(()) => journal.emit(Event::Reproduced {
                provocations: provocations.iter().map(ToString::to_string).collect(),
                hits: rate.hits,
                trials: rate.trials,
            }),
            Err(error) => journal.cannot_write(&error.to_string()),
        }
    }
}

impl Planner for Hunt {
    fn policy(&self) -> Policy {
        Policy { reviews_requests: true, never_stops: true, captures_first_only: true }
    }

    fn plan(&mut self, iteration: u64) -> Plan {
        let (provocations, role) = match &mut self.stage {
            Stage::Calm => (Vec::new(), Some(Role::Glimpsed)),
            Stage::Searching(search) => {
                let is_due = iteration as usize > 1 + search.len().min(HEAD_START);
                let suspect = is_due.then(|| self.suspects.next()).flatten();
                let (provocations, role) =
                    suspect.unwrap_or_else(|| (search.next(), Role::Glimpsed));
                (provocations, Some(role))
            }
            Stage::Shrinking(shrink, _) => {
                (shrink.next(), self.compares.then_some(Role::Disturbed))
            }
        };
        let variant = self.session.scenario.variant_of(iteration).cloned();
        self.planned = Plan { variant, provocations, role };
        self.planned.clone()
    }

    fn review(&mut self, iteration: u64, review: Review) -> Then {
        let then = if review.is_soiled { Then::StartAfresh } else { Then::GoOn };
        let failures = review.findings.iter().filter(|finding| finding.is_anomaly());
        let failures: BTreeSet<String> =
            failures.flat_map(Finding::faults).map(|fault| fault.to_string()).collect();
        // An iteration that was blind or cut short says nothing either way.
        if failures.is_empty() && review.outcome != Some(IterationOutcome::Ok) {
            return then;
        }
        let Session { journal, scenario, seed, .. } = &*self.session;
        match &mut self.stage {
            Stage::Shrinking(shrink, wanted) => shrink.hear(!wanted.is_disjoint(&failures)),
            Stage::Calm | Stage::Searching(_) if !failures.is_empty() => {
                self.compares = review
                    .findings
                    .iter()
                    .any(|it| it.type_ == FindingType::Differs && it.is_anomaly());
                let with = count(self.planned.provocations.len(), "provocation");
                journal.note(format!(
                    "iteration {iteration} failed with {with}; trying fewer, and again"
                ));
                self.stage = Stage::Shrinking(
                    Shrink::new(self.planned.provocations.clone(), self.trials),
                    failures,
                );
            }
            Stage::Searching(search) if self.planned.role == Some(Role::Glimpsed) => {
                search.hear(&review);
                self.suspects.hear(&self.planned.provocations, &review.suspicions);
            }
            Stage::Searching(_) => {}
            Stage::Calm => {
                let search = Search::new(scenario, &review, provoke::rng(*seed, "hunt"));
                let writes = review.calls.iter().filter(|(.., call)| call.is_write()).count();
                let (writes, ideas) = (count(writes, "write"), count(search.len(), "provocation"));
                journal.note(format!(
                    "a calm iteration made {writes} through the proxy; {ideas} to try"
                ));
                self.stage = Stage::Searching(Box::new(search));
            }
        }
        if let Stage::Shrinking(shrink, _) = &self.stage {
            self.publish(shrink);
        }
        then
    }

    fn wants_more(&self) -> bool {
        !matches!(&self.stage, Stage::Shrinking(shrink, _) if shrink.is_done())
    }
}
