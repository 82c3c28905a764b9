//! Where a run stands, folded from its entries without keeping its iterations.

mod absorb;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use chrono::{DateTime, Utc};

use crate::bundles::{Bundle, Bundles};
use crate::caveats::Caveats;
use crate::distinct::Distinct;
use crate::hunt::Hunt;
use crate::iteration::{Iteration, OpenIteration, PhaseTime, Phases, StepTime, seconds_between};
use crate::journal;
use crate::model::{
    Consequence, Entry, Event, Finding, FindingType, Id, IterationOutcome, Outcome, Phase, State,
    Verdict,
};
use crate::standing::Standing;
use crate::variants::Variants;

/// The running totals of a run. It grows only with findings, bundles and distinct notes.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// What tells this run from every other.
    pub run_id: String,
    /// The scenario's name.
    pub scenario: String,
    pub(crate) version: String,
    pub(crate) started_at: Option<DateTime<Utc>>,
    /// The time of the latest entry, leaving out the wait in a freeze.
    pub(crate) latest: DateTime<Utc>,
    /// The time spent frozen or dead before a resume.
    paused_s: f64,
    /// In a merged run, the sum of its parts' times.
    summed_seconds: Option<f64>,
    /// The state once the loop has ended.
    ended: Option<State>,
    /// What keeps the run from being clean, known before the run has a verdict.
    pub(crate) worst: Option<Verdict>,
    pub(crate) outcomes: BTreeMap<IterationOutcome, u64>,
    /// The iterations with a finding that ended blind or cut short.
    pub(crate) unjudged: BTreeSet<u64>,
    /// The iterations that ended other than `ok`, or are to blame for a failure, even a known one.
    not_passed: BTreeSet<u64>,
    /// For each iteration with a finding, the streak of its variant that came before it.
    pub(crate) clean_before: BTreeMap<u64, u64>,
    pub(crate) open: BTreeMap<u64, OpenIteration>,
    outside: Phases,
    pub(crate) variants: Variants,
    pub(crate) standing: Standing,
    /// What is tested, and on what.
    pub subject: Vec<String>,
    /// What a hunt has covered and found.
    pub hunt: Hunt,
    /// The seed of every random choice in the run. A merged run has none.
    pub seed: Option<u64>,
    /// Which shard of how many it is.
    pub shard: Option<String>,
    pub(crate) observes: Vec<String>,
    /// The contexts that refuse writes because of the run's freeze.
    pub locked: Vec<String>,
    /// Why its freeze did not lock the others.
    pub unlocked: Vec<String>,
    /// In the order in which they were raised.
    pub findings: Vec<Finding>,
    /// For each open iteration whose `up` has failed, the position of that finding, which may yet grow.
    failed_ups: BTreeMap<u64, usize>,
    /// The bundles that were written.
    pub bundles: Bundles,
    /// What the run did not try.
    pub caveats: Caveats,
    /// Each note, and each trouble, is listed once.
    pub(crate) notes: Distinct,
    pub(crate) troubles: Distinct,
}

impl Tally {
    /// Reads the run in `dir`.
    pub fn load(dir: &Path) -> Result<Self, journal::Error> {
        let mut tally = Self::default();
        for entry in journal::read(dir)? {
            tally.advance(&entry?);
        }
        Ok(tally)
    }

    /// Takes the next entry into account, and returns the iteration that it ended.
    pub fn advance(&mut self, entry: &Entry) -> Option<Iteration> {
        let at = entry.at;
        if matches!(entry.event, Event::Resumed { .. }) {
            self.resume(at);
        } else if self.state() != State::Frozen {
            self.latest = at;
        }
        match &entry.event {
            Event::RunStarted { run, scenario, version, seed, shard, .. } => {
                (self.seed, self.shard) = (Some(*seed), shard.clone());
                self.run_id.clone_from(run);
                self.scenario.clone_from(scenario);
                self.version.clone_from(version);
                self.started_at = Some(at);
            }
            Event::BaselineTaken { observes } => self.observes.clone_from(observes),
            Event::Described { subject, variants } => {
                self.subject.clone_from(subject);
                self.caveats.plan(variants);
            }
            Event::Standing { worker, added, removed } => {
                self.standing.update(*worker, added, removed);
            }
            Event::IterationStarted { number, worker, variant } => {
                variant.iter().for_each(|name| self.caveats.mark_tried(name));
                let open = OpenIteration::new(*number, at, *worker);
                self.open.insert(*number, OpenIteration { variant: variant.clone(), ..open });
            }
            Event::Provoked { iteration, provocations } => {
                self.open.get_mut(iteration)?.provocations.clone_from(provocations);
            }
            Event::Missed { iteration, provocations } => {
                self.open.get_mut(iteration)?.missed.clone_from(provocations);
            }
            Event::Reproduced(reproduction) => self.hunt.add(reproduction),
            Event::Covered { patterns, dropped, done } => {
                self.hunt.cover(self.shard.as_deref(), patterns);
                self.hunt.dropped = *dropped;
                self.hunt.done.extend(done.iter().copied());
                self.caveats.follow(&self.hunt);
            }
            Event::PhaseStarted { iteration, phase, slow_s, .. } => {
                let open = iteration.and_then(|number| self.open.get(&number));
                let totals = self.variants.entry(open.and_then(|it| it.variant.as_deref()));
                totals.slow_limits.extend(slow_s.map(|limit| (*phase, limit)));
                self.phases(*iteration)?.running = Some((*phase, at));
            }
            Event::StepEnded { iteration, step, seconds, outcome, .. } => {
                let step = StepTime { name: step.clone(), seconds: *seconds, outcome: *outcome };
                self.phases(*iteration)?.steps.push(step);
            }
            Event::PhaseEnded { iteration, phase, seconds, outcome } => {
                let open = iteration.and_then(|number| self.open.get(&number));
                if let Some(open) = open.filter(|_| *outcome == Outcome::Ok) {
                    let timings = &mut self.variants.entry(open.variant.as_deref()).timings;
                    let key = (!open.provocations.is_empty(), *phase);
                    timings.entry(key).or_default().record(*seconds);
                }
                self.phases(*iteration)?.end(*phase, *seconds, *outcome);
            }
            Event::Measured { .. } | Event::Resumed { .. } => {}
            Event::Found { finding } => self.add_finding(finding),
            Event::Folded { iteration, finding } => {
                let up = self.findings.get_mut(*self.failed_ups.get(iteration)?)?;
                let id = Id::new("", "", "phase", None, finding.phase.name());
                up.folded.push(Consequence { type_: finding.type_, id, uid: None });
                up.details.push(format!(
                    "{} then {}, for lack of what up did not install",
                    finding.subject(),
                    finding.message
                ));
                up.details.extend(finding.details.last().cloned());
            }
            Event::IterationEnded { number, seconds, outcome } => {
                self.failed_ups.remove(number);
                let open = self
                    .open
                    .remove(number)
                    .unwrap_or_else(|| OpenIteration::new(*number, at, None));
                self.count_iteration(&open, *outcome);
                self.caveats.count_provocations(open.provocations.len(), open.missed.len());
                return Some(open.end(at, *seconds, *outcome));
            }
            Event::BundleWritten { path, iteration, pinned } => {
                let (path, iteration, pinned) = (path.clone(), *iteration, *pinned);
                self.bundles.add(Bundle { path, iteration, pinned, is_left_out: false });
            }
            Event::BundleLeftOut { path, budget_mib } => self.bundles.leave_out(path, *budget_mib),
            Event::Simulated { workloads } => self.caveats.add(workloads),
            Event::Caveat { text } => self.caveats.add_sentence(text),
            Event::Note { text } => self.notes.add(text),
            Event::Trouble { text } => {
                self.troubles.add(text);
                self.worsen_to(Verdict::Unknown);
            }
            Event::Interrupted => {
                let is_locked = !self.locked.is_empty();
                self.ended.get_or_insert(if is_locked { State::Frozen } else { State::Finished });
                self.worsen_to(Verdict::Interrupted);
            }
            Event::Freezing { locking } => {
                // A signal gives the run a state before its loop has ended.
                self.ended = self.ended.and(Some(State::Frozen));
                locking.iter().for_each(|context| add_once(&mut self.locked, context));
            }
            Event::Frozen { locked, unlocked } => {
                self.unlocked.clone_from(unlocked);
                self.ended = Some(State::Frozen);
                self.locked.clone_from(locked);
            }
            Event::Finished => {
                self.ended = Some(State::Finished);
                self.locked.clear();
            }
        }
        None
    }

    fn resume(&mut self, at: DateTime<Utc>) {
        for open in self.open.values_mut() {
            open.cut_off(self.latest);
        }
        self.paused_s += seconds_between(self.latest, at);
        (self.latest, self.ended) = (at, None);
        self.worst = self.worst.filter(|worst| *worst != Verdict::Interrupted);
        self.locked.clear();
        self.unlocked.clear();
    }

    /// The events that end the iterations which were open at the latest entry.
    pub fn unfinished(&self) -> Vec<Event> {
        let end = |open: &OpenIteration| {
            let failed =
                self.findings.iter().any(|f| f.is_anomaly() && f.raised_in() == Some(open.number));
            let outcome =
                if failed { IterationOutcome::Anomaly } else { IterationOutcome::Interrupted };
            let seconds = seconds_between(open.started_at, self.latest);
            Event::IterationEnded { number: open.number, seconds, outcome }
        };
        self.open.values().map(end).collect()
    }

    fn phases(&mut self, iteration: Option<u64>) -> Option<&mut Phases> {
        match iteration {
            Some(number) => self.open.get_mut(&number).map(|open| &mut open.phases),
            None => Some(&mut self.outside),
        }
    }

    fn add_finding(&mut self, finding: &Finding) {
        if finding.is_anomaly() {
            self.worsen_to(Verdict::Anomaly);
        } else if finding.type_ == FindingType::Blind {
            self.worsen_to(Verdict::Unknown);
        }
        if let Some(open) = finding.raised_in().and_then(|number| self.open.get_mut(&number)) {
            open.found.insert(finding.type_);
            let streak = self.variants.get(open.variant.as_deref()).map_or(0, |it| it.streak);
            self.clean_before.entry(open.number).or_insert(streak);
            if finding.ended_its_phase() && finding.phase == Phase::Up {
                self.failed_ups.insert(open.number, self.findings.len());
            }
        }
        if finding.is_failure() {
            self.not_passed.extend(finding.iteration);
        }
        self.findings.push(finding.clone());
    }

    /// The findings that will never change, and those from the first that may.
    pub(crate) fn final_findings(&self) -> (&[Finding], &[Finding]) {
        let first_open = self.failed_ups.values().copied().min();
        self.findings.split_at(first_open.unwrap_or(self.findings.len()))
    }

    fn count_iteration(&mut self, open: &OpenIteration, outcome: IterationOutcome) {
        let (number, totals) = (open.number, self.variants.entry(open.variant.as_deref()));
        *totals.outcomes.entry(outcome).or_default() += 1;
        if outcome == IterationOutcome::Ok {
            totals.add_passed(number);
        }
        *self.outcomes.entry(outcome).or_default() += 1;
        let is_judged = matches!(outcome, IterationOutcome::Ok | IterationOutcome::Anomaly);
        if is_judged {
            self.standing.count_judged(open.worker, open.variant.clone());
        } else if self.clean_before.contains_key(&number) {
            self.unjudged.insert(number);
        }
        self.not_passed.extend((outcome != IterationOutcome::Ok).then_some(number));
        totals.streak = if self.not_passed.contains(&number) { 0 } else { totals.streak + 1 };
        match outcome {
            IterationOutcome::Anomaly => self.worsen_to(Verdict::Anomaly),
            IterationOutcome::Unknown => self.worsen_to(Verdict::Unknown),
            IterationOutcome::Ok | IterationOutcome::Interrupted => {}
        }
    }

    /// Whether any iteration has ended `ok`.
    pub fn has_any_passed(&self) -> bool {
        self.outcomes.contains_key(&IterationOutcome::Ok)
    }

    /// Whether an iteration that began has ended with no failure.
    pub fn has_passed(&self, number: u64) -> bool {
        !self.open.contains_key(&number) && !self.not_passed.contains(&number)
    }

    fn worsen_to(&mut self, verdict: Verdict) {
        self.worst = self.worst.max(Some(verdict));
    }

    /// Where the run stands.
    pub fn state(&self) -> State {
        self.ended.unwrap_or(State::Running)
    }

    /// The result. A run that is still going, or was killed, has none.
    pub fn verdict(&self) -> Option<Verdict> {
        self.ended.map(|_| self.worst.unwrap_or(Verdict::Clean))
    }

    /// Whether nothing so far would keep the run from being clean.
    pub fn is_clean_so_far(&self) -> bool {
        self.worst.is_none()
    }

    /// How many iterations have ended, in whatever way.
    pub fn iterations_done(&self) -> u64 {
        self.outcomes.values().sum()
    }

    /// How many iterations have passed or failed.
    pub fn judged(&self) -> u64 {
        self.variants.all().map(|(_, totals)| totals.judged()).sum()
    }

    /// The time from the start to the latest entry, or to the freeze.
    pub(crate) fn seconds(&self) -> f64 {
        let own = self
            .started_at
            .map(|start| (seconds_between(start, self.latest) - self.paused_s).max(0.0));
        self.summed_seconds.or(own).unwrap_or(0.0)
    }

    /// The latest iterations of a variant that ended `ok`.
    pub fn latest_passed(&self, variant: Option<&str>) -> Vec<u64> {
        self.variants.get(variant).iter().flat_map(|it| &it.passed).copied().collect()
    }

    /// Whether an iteration of this variant has begun and not ended.
    pub fn is_under_way(&self, variant: &str) -> bool {
        self.open.values().any(|open| open.variant.as_deref() == Some(variant))
    }

    /// The signatures of the faults that a loop's iterations begin with.
    pub fn standing(&self, worker: Option<usize>) -> BTreeSet<String> {
        self.standing.signatures(worker).cloned().collect()
    }

    /// `setup` or `teardown`, once it has ended.
    pub(crate) fn once(&self, phase: Phase) -> Option<&PhaseTime> {
        self.outside.ended.iter().rfind(|time| time.name == phase)
    }

    /// The iterations that are still open although the loop has ended, as they stand.
    pub(crate) fn cut_short(&self) -> Vec<Iteration> {
        let open = self.open.values().filter(|_| self.ended.is_some());
        open.map(|open| open.interrupted(self.latest)).collect()
    }
}

fn add_once(list: &mut Vec<String>, text: &str) {
    if !list.iter().any(|listed| listed == text) {
        list.push(text.to_owned());
    }
}
