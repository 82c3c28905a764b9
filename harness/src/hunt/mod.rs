//! Looks for provocations that bring a failure on, and shrinks them to the fewest that still do.

mod calm;
mod candidates;
mod pursuit;
mod search;
mod shrink;
mod suspects;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use soakloop_reports::model::text::count;
use soakloop_reports::model::{IterationOutcome, Reproduction};

use self::calm::Calm;
use self::pursuit::{Origin, Pursuit};
use self::search::{Batch, Search};
use self::suspects::{FollowUp, Suspects};
use crate::runner::{Confirmed, Plan, Planner, Policy, Review, Role, Session, Then};

/// What the flags ask of a hunt.
pub struct Brief {
    pub origin: Origin,
    /// How many trials the rate of a reproduction rests on.
    pub trials: u64,
    /// Whether it goes on after its first fault.
    pub keeps_going: bool,
    /// Which of how many.
    pub shard: (u32, u32),
    /// The candidates that another run has been through, each with whether it acted.
    pub done: BTreeMap<u64, bool>,
}

/// What the loops of a hunt share.
pub struct Hunt {
    session: Arc<Session>,
    brief: Brief,
    board: Mutex<Board>,
}

#[derive(Default)]
struct Board {
    /// Both are absent until an iteration has been left alone and has passed.
    calm: Option<Arc<Review>>,
    search: Option<Search>,
    suspects: Suspects,
    confirmed: Confirmed,
    /// The files of the faults that are being pursued or have been, and those faults.
    files: BTreeSet<String>,
    faults: BTreeSet<String>,
}

/// The planner of one of its loops.
pub struct Hunter {
    hunt: Arc<Hunt>,
    /// Of the iteration under way. A calm one has no attempts.
    batch: Batch,
    pursuit: Option<Pursuit>,
}

impl Hunt {
    /// A resumed run's journal says what is done. A fault that was not shrunk to the end is found again.
    pub fn new(session: &Arc<Session>, mut brief: Brief) -> Arc<Self> {
        let mut board = Board::default();
        session.journal.read(|tally| {
            brief.done.extend(&tally.hunt.done);
            for earlier in tally.hunt.reproductions.iter().filter(|it| it.is_final) {
                board.files.insert(earlier.file.clone());
                board.faults.extend(earlier.faults.iter().cloned());
            }
        });
        Arc::new(Self { session: Arc::clone(session), brief, board: Mutex::new(board) })
    }

    pub fn hunter(self: &Arc<Self>) -> Hunter {
        Hunter { hunt: Arc::clone(self), batch: Batch::default(), pursuit: None }
    }

    fn learn(&self, board: &mut Board, review: Review) {
        board.suspects.references += 1;
        if board.search.is_none() {
            let Session { scenario, seed, journal, .. } = &*self.session;
            let listed = candidates::list(&Calm::new(scenario, &review), *seed);
            let writes =
                count(review.traffic.iter().filter_map(|it| it.written()).count(), "write");
            let (kept, dropped) = (count(listed.candidates.len(), "candidate"), listed.dropped);
            journal.note(format!(
                "a calm iteration made {writes} through the proxy: {kept}, and {dropped} dropped"
            ));
            let search =
                board.search.insert(Search::new(listed, *seed, self.brief.shard, &self.brief.done));
            journal.emit(search.report());
            board.calm = Some(Arc::new(review));
        }
    }
}

impl Hunter {
    /// Hears of an iteration of the search that failed.
    fn found(&mut self, board: &mut Board, iteration: u64, review: &Review) {
        let (hunt, batch) = (&self.hunt, std::mem::take(&mut self.batch));
        let batch = board.search.as_mut().map(|it| it.sift(&batch, review)).unwrap_or_default();
        let new = &review.faults() - &board.faults;
        if new.is_empty() || !(hunt.brief.keeps_going || board.files.is_empty()) {
            board.search.iter_mut().for_each(|search| search.failed(&batch, None));
            return;
        }
        let file =
            (1..).map(Reproduction::file).find(|it| !board.files.contains(it)).unwrap_or_default();
        board.files.insert(file.clone());
        board.faults.extend(new.iter().cloned());
        let with = count(batch.provocations().len(), "provocation");
        hunt.session
            .journal
            .note(format!("iteration {iteration} failed with {with}; trying fewer, and again"));
        self.pursuit = Some(Pursuit::new(file, batch, review, new, hunt.brief.trials));
    }
}

impl Planner for Hunter {
    fn policy(&self) -> Policy {
        Policy {
            reviews_requests: true,
            never_stops: true,
            captures_first_only: true,
            restores: true,
        }
    }

    fn plan(&mut self, iteration: u64) -> Plan {
        let mut board = self.hunt.board.lock();
        let Board { calm, search, suspects, confirmed, .. } = &mut *board;
        let variant = self.hunt.session.scenario.variant_of(iteration).cloned();
        let pursued = self.pursuit.as_ref().map(|it| it.faults.clone()).unwrap_or_default();
        let confirmed = confirmed.for_trial_of(&pursued);
        let plan = Plan { variant, calm: calm.clone(), confirmed, ..Plan::default() };
        if let Some(pursuit @ Pursuit { shrink, .. }) = &self.pursuit {
            let provocations =
                shrink.next().iter().flat_map(|it| it.provocations.clone()).collect();
            let confirmed =
                if shrink.waits_in_full() { Confirmed::default() } else { plan.confirmed };
            return Plan {
                provocations,
                role: pursuit.role(),
                confirmed,
                wants_bundle: shrink.is_confirming(),
                ..plan
            };
        }
        let search = search.as_mut().filter(|it| it.has_open());
        let (batch, role) = match (suspects.next(search.is_none()), search) {
            (Some(FollowUp::Again(batch)), _) => (batch, Role::Disturbed),
            (Some(FollowUp::Reference), _) | (None, None) => (Batch::default(), Role::Reference),
            (None, Some(search)) => {
                let batch = search.next();
                let compared = if suspects.is_sure() { Role::Disturbed } else { Role::Screened };
                let role = if batch.is_race_with_down { Role::Glimpsed } else { compared };
                (batch, role)
            }
        };
        self.batch = batch;
        Plan { provocations: self.batch.provocations(), role: Some(role), ..plan }
    }

    fn review(&mut self, iteration: u64, review: Review) -> Then {
        let (hunt, faults) = (Arc::clone(&self.hunt), review.faults());
        let mut board = hunt.board.lock();
        let then = match (review.is_soiled, faults.is_empty()) {
            (true, _) => Then::StartAfresh,
            (false, false) => Then::Restore,
            (false, true) => Then::GoOn,
        };
        if !review.was_hurried && !faults.is_empty() {
            board.confirmed.add(&review);
        }
        // An iteration that was blind or cut short says nothing either way.
        if faults.is_empty() && review.outcome != Some(IterationOutcome::Ok) {
            board.search.iter_mut().for_each(|it| it.put_back(&std::mem::take(&mut self.batch)));
            return then;
        }
        if let Some(pursuit) = &mut self.pursuit {
            board.faults = &board.faults - &pursuit.hear(&faults, review.was_hurried);
        } else if !faults.is_empty() {
            self.found(&mut board, iteration, &review);
        } else if self.batch.attempts.is_empty() {
            hunt.learn(&mut board, review);
        } else if !board.suspects.hear(&self.batch, &review.suspicions) {
            board.search.iter_mut().for_each(|search| search.passed(&self.batch, &review));
        }
        self.pursuit.iter().for_each(|it| it.publish(&hunt.session, &hunt.brief.origin));
        let finished = self.pursuit.take_if(|it| it.shrink.is_done());
        if let Some(search) = &mut board.search {
            finished.iter().for_each(|it| search.failed(&it.batch, Some(it.shrink.best().0)));
            if search.has_news() {
                hunt.session.journal.emit(search.report());
            }
        }
        then
    }

    fn wants_more(&self) -> bool {
        let Board { search, suspects, files, .. } = &*self.hunt.board.lock();
        let has_work = search.as_ref().is_none_or(Search::has_open) || !suspects.is_empty();
        self.pursuit.is_some() || has_work && (self.hunt.brief.keeps_going || files.is_empty())
    }
}
