//! How long objects take to get ready and to go, against what they took in passing iterations.

use std::collections::{HashMap, VecDeque};

use chrono::{DateTime, Utc};
use soakloop_reports::model::text::seconds;
use soakloop_reports::model::{Id, Phase, Resource};

use super::super::signature::{stable, stable_name};
use super::{IterationHistory, ObjectHistory};

const SAMPLES_KEPT: usize = 5;
const OBJECTS_KEPT: usize = 5000;
const SHOWN: usize = 5;

/// Watches and controllers vary by this much anyway.
const LEAST_EXTRA_S: f64 = 0.25;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Goal {
    Ready,
    Gone,
}

/// The latest seconds of each object, by its id without the random parts.
#[derive(Default)]
pub struct UsualTimes(HashMap<(Id, Goal), VecDeque<f64>>);

struct Span<'a> {
    object: &'a Resource,
    goal: Goal,
    /// The phase in which it began.
    phase: Phase,
    from: DateTime<Utc>,
    to: Option<DateTime<Utc>>,
}

impl Span<'_> {
    fn key(&self) -> (Id, Goal) {
        let id = &self.object.id;
        let namespace = id.namespace.as_deref().map(|it| stable(it).into());
        (Id { namespace, name: stable_name(self.object).into(), ..id.clone() }, self.goal)
    }
}

impl IterationHistory {
    /// Takes this iteration as an example of a passing one.
    pub fn learn_pace(&mut self) {
        let done =
            self.spans().filter_map(|it| Some((it.key(), (it.to? - it.from).as_seconds_f64())));
        for (key, took) in done.collect::<Vec<_>>() {
            let all = &mut self.usual_times.0;
            if all.len() < OBJECTS_KEPT || all.contains_key(&key) {
                let samples = all.entry(key).or_default();
                samples.push_front(took);
                samples.truncate(SAMPLES_KEPT);
            }
        }
    }

    /// A line for each object that has taken longer than it did in any passing iteration, the worst first.
    pub fn slower_than_usual(&self, phase: Phase, now: DateTime<Utc>) -> Vec<String> {
        let extra = |span: Span<'_>| {
            let took = (span.to.unwrap_or(now) - span.from).as_seconds_f64();
            let usual = self.usual_times.0.get(&span.key())?.iter().copied().reduce(f64::max)?;
            let verb = if span.to.is_some() { "took" } else { "has so far taken" };
            let goal = match span.goal {
                Goal::Ready => "get ready",
                Goal::Gone => "go",
            };
            let (id, [time, most]) = (&span.object.id, [took, usual].map(seconds));
            let line =
                format!("{id} {verb} {time} to {goal}; in passing iterations at most {most}");
            (took - usual > LEAST_EXTRA_S).then_some((took - usual, line))
        };
        let is_of_phase = |span: &Span<'_>| {
            span.phase == phase || (span.goal == Goal::Ready && phase == Phase::Test)
        };
        let mut all: Vec<_> = self.spans().filter(is_of_phase).filter_map(extra).collect();
        all.sort_by(|a, b| b.0.total_cmp(&a.0));
        all.into_iter().take(SHOWN).map(|(_, line)| line).collect()
    }

    fn spans(&self) -> impl Iterator<Item = Span<'_>> {
        self.by_uid
            .values()
            .flat_map(|life| [self.getting_ready(life), going(life)])
            .flatten()
            .filter(|it| !it.object.id.is("apps", "ReplicaSet"))
    }

    fn getting_ready<'a>(&self, life: &'a ObjectHistory) -> Option<Span<'a>> {
        let (object, created) = (life.latest.as_ref()?, life.created.as_ref()?);
        let span = Span {
            object,
            goal: Goal::Ready,
            phase: created.phase,
            from: created.at,
            to: life.ready_at,
        };
        (life.ready_at.is_some() || self.waits.is_unready(object)).then_some(span)
    }
}

fn going(life: &ObjectHistory) -> Option<Span<'_>> {
    let (object, began) = (life.latest.as_ref()?, life.deletion_began.as_ref()?);
    Some(Span {
        object,
        goal: Goal::Gone,
        phase: began.phase,
        from: began.at,
        to: life.gone.as_ref().map(|it| it.at),
    })
}
