//! What changed between two runs.

use std::fmt;

use crate::groups::Group;
use crate::model::text::count;
use crate::model::{Fault, FindingType};
use crate::run::Run;
use crate::stats::{Rate, Shift};
use crate::tally::Tally;
use crate::timings::{Key, Series};

/// Starting a process varies by this much from one day to the next.
const LEAST_SLOWDOWN_S: f64 = 0.025;

/// The difference between two runs.
#[derive(Debug)]
pub struct Comparison<'a> {
    /// Each phase and step that both have.
    pub(crate) times: Vec<TimeChange<'a>>,
    /// Each fault that either has.
    pub(crate) faults: Vec<FaultChange<'a>>,
}

/// The change in a phase or a step.
#[derive(Debug)]
pub(crate) struct TimeChange<'a> {
    pub key: Key<'a>,
    pub shift: Shift,
    /// Whether an unprovoked phase's whole interval lies above the tolerance.
    pub is_regression: bool,
}

/// What became of a fault.
#[derive(Debug)]
pub(crate) struct FaultChange<'a> {
    pub fault: Fault<'a>,
    /// Its rate in the first run; absent for a type that has none.
    pub before: Option<Rate>,
    /// The same in the second.
    pub after: Option<Rate>,
    pub conclusion: Conclusion,
    /// Whether it is a failure that is new or more frequent.
    pub is_regression: bool,
}

/// The conclusion about a fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Conclusion {
    /// Only the second run has it.
    New,
    /// The second run has gone long enough without it.
    Fixed,
    /// Both have it.
    StillThere,
    /// Both have it, and the second more often at 95%.
    MoreOften,
    /// Both have it, and the second less often at 95%.
    LessOften,
    /// The second run needs this many more iterations without it.
    TooEarly(u64),
}

impl Conclusion {
    /// The word in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Fixed => "fixed",
            Self::StillThere | Self::MoreOften | Self::LessOften => "still there",
            Self::TooEarly(_) => "too early to say",
        }
    }
}

impl fmt::Display for Conclusion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        match self {
            Self::MoreOften => f.write_str(", more often"),
            Self::LessOften => f.write_str(", less often"),
            Self::TooEarly(more) => write!(f, ": {}", count(*more as usize, "more iteration")),
            Self::New | Self::Fixed | Self::StillThere => Ok(()),
        }
    }
}

impl<'a> Comparison<'a> {
    /// `tolerance` is the slowdown that is no regression: 0.1 for a tenth.
    pub fn new(before: &'a Run, after: &'a Run, tolerance: f64) -> Self {
        let time = |Series { key, .. }: Series<'a>| {
            let shift = Shift::between(&before.samples(key), &after.samples(key))?;
            let is_regression = key.step.is_none()
                && !key.provoked
                && shift.interval.is_some_and(|(low, _)| low > tolerance)
                && shift.after - shift.before >= LEAST_SLOWDOWN_S;
            Some(TimeChange { key, shift, is_regression })
        };
        let times = after.series().into_iter().filter_map(time).collect();
        Self { times, faults: faults(&before.tally, &after.tally) }
    }

    /// How many phases and faults got worse.
    pub fn regressions(&self) -> usize {
        self.times.iter().filter(|time| time.is_regression).count()
            + self.faults.iter().filter(|fault| fault.is_regression).count()
    }
}

fn faults<'a>(before: &'a Tally, after: &'a Tally) -> Vec<FaultChange<'a>> {
    // Earlier releases gave no cause, so their runs are compared by signature.
    let lacks_causes =
        |tally: &Tally| tally.findings.iter().any(|it| it.ended_its_phase() && it.cause.is_none());
    let by_signature = lacks_causes(before) || lacks_causes(after);
    let [old, new] =
        [before, after].map(if by_signature { Tally::groups_by_signature } else { Tally::groups });
    let counterpart = |group: &Group<'a>, among: &[Group<'a>]| {
        among.iter().find(|other| other.fault.is_like(group.fault)).cloned()
    };
    let never =
        |tally: &Tally, group: &Group| group.rate.map(|_| tally.rate_of(group.fault, &[].into()));
    let present = new.iter().map(|group| {
        let earlier = counterpart(group, &old);
        let conclusion = match (&earlier, earlier.as_ref().and_then(|it| it.rate).zip(group.rate)) {
            (None, _) => Conclusion::New,
            (_, Some((was, is))) if was.is_below(is) => Conclusion::MoreOften,
            (_, Some((was, is))) if is.is_below(was) => Conclusion::LessOften,
            _ => Conclusion::StillThere,
        };
        FaultChange {
            fault: group.fault,
            before: earlier.map_or(never(before, group), |earlier| earlier.rate),
            after: group.rate,
            conclusion,
            is_regression: group.fails
                && matches!(conclusion, Conclusion::New | Conclusion::MoreOften),
        }
    });
    let absent =
        old.iter().filter(|group| counterpart(group, &new).is_none()).map(|group| FaultChange {
            fault: group.fault,
            before: group.rate,
            after: never(after, group),
            conclusion: conclusion_when_absent(group, after),
            is_regression: false,
        });
    present.chain(absent).collect()
}

fn conclusion_when_absent(group: &Group, after: &Tally) -> Conclusion {
    let clean = after.rate_of(group.fault, &[].into());
    let more = match (group.rate, group.first.type_) {
        (Some(was), _) => clean.clean_needed_to_beat(was).unwrap_or(0),
        (None, FindingType::Blind) => 1_u64.saturating_sub(clean.trials),
        // A climb has no rate. It counts as gone after twice the iterations that it took to show.
        (None, _) => {
            group.first.iteration.unwrap_or(0).saturating_mul(2).saturating_sub(clean.trials)
        }
    };
    if more == 0 { Conclusion::Fixed } else { Conclusion::TooEarly(more) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Action, Finding, IterationOutcome, Outcome, Phase};
    use crate::script::{Script, finding};

    fn run(passing: u64, failing: u64, action: Action) -> Run {
        let leak = Finding { action, ..finding(FindingType::Leftover, "a") };
        let fail = |script: Script, _| script.begin().found(leak.clone()).end(IterationOutcome::Ok);
        (0..failing).fold(Script::new().passing(passing), fail).run()
    }

    #[track_caller]
    fn check(before: (u64, u64), after: (u64, u64), conclusion: &str, regressions: usize) {
        let [before, after] = [before, after].map(|(ok, bad)| run(ok, bad, Action::Capture));
        let comparison = Comparison::new(&before, &after, 0.1);
        assert_eq!(comparison.faults[0].conclusion.to_string(), conclusion);
        assert_eq!(comparison.regressions(), regressions);
    }

    #[test]
    fn each_signature_gets_its_conclusion() {
        check((10, 0), (9, 1), "new", 1);
        check((4, 1), (95, 0), "fixed", 0);
        check((4, 1), (90, 0), "too early to say: 5 more iterations", 0);
        check((9, 1), (8, 2), "still there", 0);
        check((19, 1), (10, 10), "still there, more often", 1);
        check((10, 10), (19, 1), "still there, less often", 0);
    }

    #[test]
    fn a_new_warning_is_listed_and_is_no_regression() {
        let (before, after) = (run(5, 0, Action::Warn), run(4, 1, Action::Warn));
        let comparison = Comparison::new(&before, &after, 0.1);
        assert_eq!(
            (comparison.faults[0].conclusion, comparison.regressions()),
            (Conclusion::New, 0)
        );
    }

    #[test]
    fn only_a_sure_and_sizeable_slowdown_is_a_regression() {
        let timed = |times: &[f64]| {
            let up = |script: Script, &seconds| {
                script.begin().phase(Phase::Up, seconds, Outcome::Ok).end(IterationOutcome::Ok)
            };
            times.iter().fold(Script::new(), up).run()
        };
        let regressions = |a, b| Comparison::new(&timed(a), &timed(b), 0.1).regressions();
        assert_eq!(regressions(&[1.0, 1.01, 0.99], &[1.3, 1.31, 1.29]), 1);
        assert_eq!(regressions(&[1.0, 1.01, 0.99], &[1.05, 1.06, 1.04]), 0);
        assert_eq!(regressions(&[1.0, 1.01, 0.99], &[0.9, 1.5, 2.0]), 0);
        assert_eq!(regressions(&[0.001, 0.001], &[0.002, 0.002]), 0);
    }
}
