//! The provocations that an iteration's requests suggest, each with how promising it looks.
//!
//! None of them assumes anything of the scenario's scripts: those are only ever slowed down.
//! Errors and broken watches go to controllers, which any cluster gives them to.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use soakloop_reports::model::Phase;

use crate::judge::stable;
use crate::provoke::kinds::{BreakWatch, Delay, Hold, Lag, Pause, Refuse};
use crate::provoke::{Act, Call, Provocation, Target, Victim};
use crate::runner::Review;
use crate::scenario::Scenario;
use crate::steps;

/// The weight of what has no evidence for it, against 1 for delaying a script's write.
const LONG_SHOT: f64 = 0.1;

/// Long enough to outlast a reaction, and short enough for most clients' own deadlines.
const SHORTEST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_secs(8);

/// These watch in order to wait, and are no controllers.
const TOOLS: [&str; 3] = ["kubectl", "helm", "oc"];

pub type Candidate = (Provocation, f64);

/// One client's writes of one verb to objects of one name, in one phase and cluster.
type Key = (Phase, usize, Target);

pub fn candidates(scenario: &Scenario, review: &Review) -> Vec<Candidate> {
    let calm = CalmIteration::new(scenario, review);
    let mut writes = BTreeMap::<Key, Vec<usize>>::new();
    for (at, (phase, cluster, call)) in review.calls.iter().enumerate() {
        if call.is_write() && *phase <= Phase::Down && !call.resource.ends_with("reviews") {
            writes.entry((*phase, *cluster, target(call))).or_default().push(at);
        }
    }
    let mut all: Vec<Candidate> =
        writes.iter().flat_map(|(key, at)| calm.around_write(key, at)).collect();
    all.extend(calm.holds(&writes));
    for &(phase, _) in review.times.iter().filter(|(phase, _)| *phase <= Phase::Down) {
        all.extend(calm.in_phase(phase));
    }
    all
}

fn target(call: &Call) -> Target {
    Target {
        client: Some(call.client.clone()),
        verb: Some(call.verb.clone()),
        resource: Some(call.resource.clone()),
        namespace: None,
        name: Some(name_pattern(&call.name)).filter(|name| !name.is_empty()),
    }
}

/// A name without its random parts. A last digit stays, since it may matter which replica is meant.
fn name_pattern(name: &str) -> String {
    match name.rsplit_once('-') {
        Some((stem, last)) if last.len() == 1 && last.parse::<u8>().is_ok() => {
            format!("{}-{last}", stable(stem))
        }
        _ => stable(name),
    }
}

struct CalmIteration<'a> {
    scenario: &'a Scenario,
    review: &'a Review,
    /// The clients that watch, each with its cluster.
    controllers: HashSet<(usize, &'a str)>,
}

impl<'a> CalmIteration<'a> {
    fn new(scenario: &'a Scenario, review: &'a Review) -> Self {
        let watches = review.calls.iter().filter(|(.., call)| {
            call.verb == "watch" && !TOOLS.iter().any(|tool| call.client.eq_ignore_ascii_case(tool))
        });
        let controllers =
            watches.map(|(_, cluster, call)| (*cluster, call.client.as_str())).collect();
        Self { scenario, review, controllers }
    }

    fn time_of(&self, of: Phase) -> Duration {
        self.review.times.iter().filter(|(phase, _)| *phase == of).map(|(_, time)| *time).sum()
    }

    /// How long to disturb a phase. Whole seconds keep one idea the same from one iteration to the next.
    fn time_for(&self, phase: Phase) -> Duration {
        Duration::from_secs(self.time_of(phase).as_secs() + 1).clamp(SHORTEST, LONGEST)
    }

    fn provocation(&self, act: Act, phase: Phase, cluster: usize) -> Provocation {
        let cluster =
            self.scenario.clusters.get(cluster).filter(|_| cluster > 0).map(|it| it.name.clone());
        Provocation { cluster, ..Provocation::new(act, phase) }
    }

    /// `at` are the positions of the writes among the iteration's requests.
    fn around_write(&self, (phase, cluster, target): &Key, at: &[usize]) -> Vec<Candidate> {
        let (first, call) = (at[0], &self.review.calls[at[0]].2);
        let is_controller = self.controllers.contains(&(*cluster, &call.client));
        let plural = |call: &'a Call| call.resource.split('/').next();
        // A late write can overtake another client's write to the same object, and undo it.
        let is_contended = self.review.calls[first..].iter().any(|(_, place, other)| {
            place == cluster
                && other.is_write()
                && other.client != call.client
                && (plural(other), &other.name) == (plural(call), &call.name)
        });
        let factors = [
            (is_controller, 3.0),
            (is_contended && !call.name.is_empty(), 3.0),
            // An update sends the whole of a copy that may be stale.
            (call.verb == "update", 3.0),
            // What is left to do in teardown may never be done.
            (*phase == Phase::Down && call.verb.starts_with("delete"), 3.0),
            (call.resource == "events" || call.resource == "leases", LONG_SHOT),
        ];
        let weight: f64 =
            factors.iter().filter(|(applies, _)| *applies).map(|(_, factor)| factor).product();
        let make = |act| self.provocation(act, *phase, *cluster);
        let (time, count) = (self.time_for(*phase), at.len().min(3) as u32);
        let delay = Delay { target: target.clone(), time, count };
        let mut all = vec![(make(Act::Delay(delay)), weight)];
        let statuses: &[u16] = match (is_controller, call.verb.as_str()) {
            (true, "update" | "patch") => &[409, 429, 500],
            (true, _) => &[429, 500],
            (false, _) => &[],
        };
        let refuse = |&status| Act::Refuse(Refuse { target: target.clone(), status, count: 1 });
        all.extend(statuses.iter().map(|status| (make(refuse(status)), LONG_SHOT)));
        all
    }

    /// A controller that is held into teardown goes on with what it knew before.
    ///
    /// Only writes that `up` is not waiting for will do: those in `test`, and those that are repeated.
    fn holds(&self, writes: &BTreeMap<Key, Vec<usize>>) -> Vec<Candidate> {
        let mut merged = BTreeMap::<(usize, &Target), (Phase, Vec<usize>)>::new();
        for ((phase, cluster, target), at) in
            writes.iter().filter(|((phase, ..), _)| *phase < Phase::Down)
        {
            merged.entry((*cluster, target)).or_insert((*phase, Vec::new())).1.extend(at);
        }
        let seconds = |of: Phase| self.time_of(of).as_secs();
        let hold = |((cluster, target), (phase, at)): ((usize, &Target), (Phase, Vec<usize>))| {
            let (last, _, call) = &self.review.calls[*at.last()?];
            let is_spare = *last == Phase::Test || (at.len() > 1 && !call.name.is_empty());
            let later =
                self.review.calls[*at.last()? + 1..].iter().filter(|(phase, place, other)| {
                    *phase < Phase::Down
                        && *place == cluster
                        && other.client == call.client
                        && other.is_write()
                });
            // It promises most if the client still has a little to do afterwards.
            let weight = match later.count() {
                0 => 2.0,
                count => 10.0 / count as f64,
            };
            let hold = Hold {
                target: target.clone(),
                time: Duration::from_secs((2 * seconds(Phase::Test) + 3).min(30)),
                release: Duration::from_secs((seconds(Phase::Down) + 2).min(30)),
                count: (at.len() as u32 + 3).min(10),
            };
            (is_spare && self.controllers.contains(&(cluster, &call.client)))
                .then(|| (self.provocation(Act::Hold(hold), phase, cluster), weight))
        };
        merged.into_iter().filter_map(hold).collect()
    }

    fn in_phase(&self, phase: Phase) -> Vec<Candidate> {
        let mut controllers = Vec::from_iter(&self.controllers);
        controllers.sort();
        let midway = Duration::from_millis(self.time_of(phase).as_millis() as u64 / 200 * 100);
        let (mut all, time) = (Vec::new(), self.time_for(phase));
        for &(cluster, client) in controllers {
            let target = Target { client: Some(client.to_owned()), ..Target::default() };
            let make = |act| self.provocation(act, phase, cluster);
            all.push(make(Act::Lag(Lag { target: target.clone(), time })));
            all.push(Provocation { after: midway, ..make(Act::BreakWatch(BreakWatch { target })) });
        }
        let plain = |act| Provocation::new(act, phase);
        for (.., service) in steps::services(&self.scenario.phases) {
            let victim = Victim::Service { service: service.name.clone() };
            let pause = plain(Act::Pause(Pause { victim, time }));
            all.extend([Provocation { after: midway, ..pause.clone() }, pause]);
        }
        let mut all = Vec::from_iter(all.into_iter().map(|provocation| (provocation, LONG_SHOT)));
        all.push((plain(Act::Cpu(Default::default())), 3.0 * LONG_SHOT));
        let fills = [Act::Memory(Default::default()), Act::Disk(Default::default())];
        all.extend(fills.map(|act| (plain(act), LONG_SHOT / 2.0)));
        all
    }
}
