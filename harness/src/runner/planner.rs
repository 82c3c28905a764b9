//! Whoever says what each iteration is.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use soakloop_reports::model::{Fault, Finding, FindingType, IterationOutcome, Phase};

use crate::provoke::Provocation;
use crate::provoke::traffic::Message;
use crate::scenario::{Scenario, Variant};
use crate::steps::Phases;

/// A wait that is cut short lasts this many times as long as usual, and no less than the second.
const USUAL_TIMES: u32 = 3;
pub const SHORTEST_WAIT: Duration = Duration::from_millis(250);
/// `settle` gets longer, since the cluster's own controllers work unseen by the proxy.
const SHORTEST_SETTLE: Duration = Duration::from_millis(500);

pub trait Planner: Send {
    fn policy(&self) -> Policy;
    /// Says what the iteration that begins is.
    fn plan(&mut self, iteration: u64) -> Plan;
    /// Hears how it went.
    fn review(&mut self, iteration: u64, review: Review) -> Then;
    /// Asked before each iteration. The run's count and duration apply as well.
    fn wants_more(&self) -> bool;
}

/// What a planner needs of the runner throughout.
#[derive(Clone, Copy, Debug, Default)]
pub struct Policy {
    /// Whether every cluster gets a proxy, and not only those that the scenario's tables need one for.
    pub reviews_requests: bool,
    /// Whether `freeze` and `abort` act as `capture`.
    pub never_stops: bool,
    /// Whether an iteration gets no bundle if earlier ones had all of its faults.
    pub captures_first_only: bool,
    /// Whether it may answer with more than [`Then::GoOn`].
    pub restores: bool,
}

/// One iteration, before it runs.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub variant: Option<Arc<Variant>>,
    pub provocations: Vec<Provocation>,
    /// What the world after its `test` is used for, if anything.
    pub role: Option<Role>,
    /// An iteration that was left alone and passed.
    pub calm: Option<Arc<Review>>,
    /// A wait that is heading for one of these is cut short.
    pub confirmed: Confirmed,
    /// Whether a failure gets a bundle even if it is a repeat.
    pub wants_bundle: bool,
}

/// What has stood after a full wait.
#[derive(Clone, Debug, Default)]
pub struct Confirmed {
    /// Signatures with their causes.
    pub faults: BTreeSet<String>,
    /// As [`Difference::marks`](crate::judge::Difference::marks) gives them.
    pub departures: BTreeSet<String>,
}

impl Confirmed {
    pub fn has(&self, finding: &Finding) -> bool {
        let bare = |fault| Fault { variant: None, ..fault }.to_string();
        finding.faults().all(|fault| self.faults.contains(&bare(fault)))
    }

    /// Ending a phase early changes what follows it, so that is only for the faults that are `pursued`.
    pub fn for_trial_of(&self, pursued: &BTreeSet<String>) -> Self {
        let (mut own, timeout) = (self.clone(), FindingType::Timeout.to_string());
        own.faults.retain(|it| !it.starts_with(&timeout) || pursued.contains(it));
        own
    }

    /// Whether an iteration has failed in a known way, and `settle` has had no part in any such failure.
    pub fn is_repeated_by(&self, review: &Review) -> bool {
        let faults = review.faults();
        !faults.is_empty() && faults.is_subset(&self.faults) && self.departures.is_empty()
    }

    pub fn add(&mut self, review: &Review) {
        self.faults.extend(review.faults());
        self.departures.extend(review.departures.iter().cloned());
    }
}

impl Role {
    /// So many references show what varies by itself.
    pub const REFERENCES: u32 = 2;
}

impl Plan {
    pub fn variant_name(&self) -> Option<&str> {
        self.variant.as_ref().map(|variant| variant.name.as_str())
    }

    /// A few times what a phase or one of its steps usually takes, with the time that provocations ask for in it.
    /// Absent unless a wait for it is known to be in vain.
    pub fn brief(&self, phase: Phase, step: Option<&str>) -> Option<Duration> {
        let timeout = format!("{}:{phase}", FindingType::Timeout);
        let (is_known, shortest) = match phase == Phase::Settle {
            true => (!self.confirmed.departures.is_empty(), SHORTEST_SETTLE),
            false => {
                (self.confirmed.faults.iter().any(|it| it.starts_with(&timeout)), SHORTEST_WAIT)
            }
        };
        let calm = self.calm.as_ref().filter(|_| is_known)?;
        let of_step = step.and_then(|step| calm.step_times.get(&(phase, step.to_owned())));
        let usual = of_step.copied().unwrap_or_else(|| calm.time_of(phase));
        let own = self.provocations.iter().filter(|it| it.phase == phase);
        let times =
            |it: &Provocation| it.act.clone().times().into_iter().map(|it| *it).sum::<Duration>();
        let asked = own.map(|it| it.after + times(it)).sum::<Duration>();
        Some((USUAL_TIMES * usual).max(shortest) + asked)
    }

    pub fn phases<'a>(&'a self, scenario: &'a Scenario) -> &'a Arc<Phases> {
        self.variant.as_ref().map_or(&scenario.phases, |variant| &variant.phases)
    }
}

/// An iteration's part in finding what `differs`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Others are compared with it.
    Reference,
    /// It is compared once it holds still.
    Compared,
    /// It is compared, and has all of the `[settle]` timeout to get over its provocations.
    Disturbed,
    /// It is compared once it holds still, but too few references are there to be sure. What
    /// differs is only a suspicion.
    Screened,
    /// It is compared at once, so that `down` is not put off. What differs is only a suspicion.
    Glimpsed,
}

/// What an iteration showed.
#[derive(Clone, Debug, Default)]
pub struct Review {
    pub outcome: Option<IterationOutcome>,
    pub findings: Vec<Finding>,
    pub traffic: Vec<Message>,
    /// The positions of the provocations that matched nothing.
    pub missed: Vec<usize>,
    /// How the world departed from the baseline after `settle`.
    pub departures: BTreeSet<String>,
    /// Whether a wait was cut short.
    pub was_hurried: bool,
    pub times: Vec<(Phase, Duration)>,
    pub step_times: HashMap<(Phase, String), Duration>,
    /// The signatures of what differed in an iteration whose role allows only a suspicion.
    pub suspicions: Vec<String>,
    /// Whether the world no longer is as `setup` left it.
    pub is_soiled: bool,
}

impl Review {
    pub fn time_of(&self, of: Phase) -> Duration {
        self.times.iter().filter(|(phase, _)| *phase == of).map(|(_, time)| *time).sum()
    }

    /// The signatures and causes of its anomalies.
    pub fn faults(&self) -> BTreeSet<String> {
        let all = self.findings.iter().filter(|it| it.is_anomaly()).flat_map(Finding::faults);
        all.map(|fault| Fault { variant: None, ..fault }.to_string()).collect()
    }

    pub fn has_passed(&self) -> bool {
        self.outcome == Some(IterationOutcome::Ok) && !self.findings.iter().any(Finding::is_failure)
    }
}

/// What a planner asks for after an iteration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Then {
    GoOn,
    /// Embedded clusters are put back, and the operators that `setup` started lose their memory.
    Restore,
    /// The same, and if that is not enough: `teardown`, new private clusters, `setup` and a new baseline.
    StartAfresh,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_known_failure_without_leftovers_counts_as_a_repeat() {
        let failed = |phase| {
            let mut finding = Finding::new(FindingType::Failed, phase, "exited with 1".into());
            finding.action = soakloop_reports::model::Action::Capture;
            crate::judge::sign(&mut finding);
            Review { findings: vec![finding], ..Review::default() }
        };
        let mut confirmed = Confirmed::default();
        confirmed.add(&failed(Phase::Up));
        let reviews = [failed(Phase::Up), failed(Phase::Down), Review::default()];
        assert_eq!(reviews.each_ref().map(|it| confirmed.is_repeated_by(it)), [true, false, false]);
        confirmed.departures.insert("a leftover".into());
        assert!(!confirmed.is_repeated_by(&reviews[0]));
    }

    #[test]
    fn a_phase_is_cut_short_only_in_a_trial_of_its_own_timeout() {
        let faults = BTreeSet::from(["timeout:test".to_owned()]);
        let confirmed = Confirmed { faults: faults.clone(), ..Confirmed::default() };
        let brief = |pursued| {
            let confirmed = confirmed.for_trial_of(pursued);
            Plan { confirmed, calm: Some(Arc::default()), ..Plan::default() }
                .brief(Phase::Test, None)
        };
        let none = BTreeSet::new();
        assert_eq!([brief(&faults), brief(&none)], [Some(SHORTEST_WAIT), None]);
    }
}
