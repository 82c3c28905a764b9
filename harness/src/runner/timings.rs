//! Follows phase times and gauges over the iterations: their usual values, and those that climb.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use soakloop_reports::model::text::{amount, seconds};
use soakloop_reports::model::{Finding, FindingType, Phase};
use soakloop_reports::run::{Key, Run};
use soakloop_reports::slow::Learner;
use soakloop_reports::stats::{Climb, Trend};

use super::Plan;
use crate::settings::Gauge;
use crate::{gauges, judge};

/// Starting a process varies by this much with the machine's load.
const LEAST_DRIFT_S: f64 = 0.05;

/// Each variant has its own times, and its own trends.
#[derive(Default)]
pub struct VariantTimings(HashMap<Option<String>, Timings>);

impl VariantTimings {
    pub fn of(&mut self, plan: &Plan) -> &mut Timings {
        self.0.entry(plan.variant_name().map(str::to_owned)).or_default()
    }

    /// Learns again from a run that is resumed. Services start afresh, and so do their own gauges.
    pub fn relearn(&mut self, run: &Run, gauges: &[Gauge]) {
        let mut variants = HashMap::new();
        for iteration in &run.iterations {
            let (variant, was_slow) =
                (iteration.variant.as_deref(), iteration.found.contains(&FindingType::Slow));
            let timings = self.0.entry(iteration.variant.clone()).or_default();
            for phase in [Phase::Up, Phase::Test, Phase::Rollback, Phase::Down, Phase::Settle] {
                let samples =
                    iteration.samples(Key { variant, phase, step: None, provoked: false });
                for took in samples.flat_map(Duration::try_from_secs_f64) {
                    timings.time(phase, took, was_slow);
                }
            }
            variants.insert(iteration.number, &iteration.variant);
        }
        for gauge in gauges {
            for (number, value) in run.gauges.get(&gauge.name).into_iter().flatten() {
                let variant = variants.get(number).and_then(|it| Option::clone(it));
                self.0.entry(variant).or_default().gauge(&gauge.name, *value, 0.0);
            }
        }
        // These were raised before the resume.
        self.0.values_mut().for_each(|timings| timings.due.clear());
    }
}

/// Each series that climbs is reported once. After that its trend is `None`.
#[derive(Default)]
pub struct Timings {
    learners: BTreeMap<Phase, Learner>,
    phases: BTreeMap<Phase, Option<Trend>>,
    gauges: HashMap<String, Option<Trend>>,
    /// The gauges whose latest reading failed.
    unread: HashSet<String>,
    /// What is raised at the end of the iteration.
    due: Vec<Finding>,
}

impl Timings {
    /// What a phase's times so far say of the next.
    pub fn learner(&mut self, phase: Phase) -> &Learner {
        self.learners.entry(phase).or_default()
    }

    /// Adds the duration of a phase that passed with no provocation. A slow one must not raise the limit.
    pub fn time(&mut self, phase: Phase, took: Duration, was_slow: bool) {
        if !was_slow {
            self.learners.entry(phase).or_default().record(took);
        }
        let trend = self.phases.entry(phase).or_insert_with(|| Some(Trend::new(LEAST_DRIFT_S)));
        if let Some(climb) = add(trend, took.as_secs_f64()) {
            let message = format!("takes {} longer each iteration", fine_seconds(climb.slope()));
            self.due.push(Finding::new(
                FindingType::Drift,
                phase,
                message + &course(climb, seconds),
            ));
        }
    }

    pub fn gauge(&mut self, name: &str, value: f64, floor: f64) {
        self.unread.remove(name);
        let trend = self.gauges.entry(name.to_owned()).or_insert_with(|| Some(Trend::new(floor)));
        if let Some(climb) = add(trend, value) {
            let words = |value| amount(name, value);
            let message = format!("grows by {} each iteration", words(climb.slope()));
            self.due.push(about_gauge(FindingType::Growth, name, message + &course(climb, words)));
        }
    }

    /// Like any gap, it is reported when it opens, unless a rule accepts it. Returns whether none does.
    pub fn cannot_read(&mut self, name: String, why: String, judge: &mut judge::Judge) -> bool {
        let finding = about_gauge(FindingType::Blind, &name, why);
        let is_blind = !judge.allows(&finding);
        self.due.extend((is_blind && self.unread.insert(name)).then_some(finding));
        is_blind
    }

    pub fn take_findings(&mut self) -> Vec<Finding> {
        std::mem::take(&mut self.due)
    }
}

fn add(trend: &mut Option<Trend>, value: f64) -> Option<Climb> {
    trend.as_mut()?.add(value).inspect(|_| *trend = None)
}

fn course(climb: Climb, words: impl Fn(f64) -> String) -> String {
    format!(": from {} to {} over {} iterations", words(climb.from), words(climb.to), climb.over)
}

fn fine_seconds(value: f64) -> String {
    if value < 0.01 { format!("{} ms", amount("", value * 1e3)) } else { seconds(value) }
}

/// A gauge's name is the user's choice, so all of it belongs in the signature.
fn about_gauge(type_: FindingType, name: &str, message: String) -> Finding {
    let mut finding = Finding::new(type_, Phase::Settle, message).about(&gauges::id(name));
    finding.signature = judge::signature(&finding, Some(name));
    finding.allow = Some(judge::rule_for(&finding));
    finding
}
