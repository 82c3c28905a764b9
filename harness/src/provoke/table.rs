//! The `[[provoke]]` tables: their checks, and the provocations that the seed draws from them.

use std::time::Duration;

use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;
use soakloop_reports::model::Phase;

use super::keys::{Keys, RawProvoke};
use super::kinds::{TYPES, Type};
use super::provocation::Provocation;
use super::seed::rng;
use crate::drivers;
use crate::settings::shapes::{Table, Times};
use crate::settings::{Checked, Cluster, Key, Problem};
use crate::steps::Phases;

/// A table for one of its phases.
#[derive(Clone, Debug)]
pub struct Provoke {
    pub chance: f64,
    /// With the lower end of each range of times.
    pub least: Provocation,
    /// The upper ends of `after` and `time`, where the table has these keys.
    pub most: [Option<Duration>; 2],
}

impl Provoke {
    /// Picks each time from its range, to the millisecond.
    pub fn draw(&self, rng: &mut Xoshiro256PlusPlus) -> Provocation {
        let (mut drawn, mut unused) = (self.least.clone(), Duration::ZERO);
        // Every table takes two numbers, so that a seed means what it has meant in every release.
        let time = drawn.act.times().into_iter().next().unwrap_or(&mut unused);
        for (time, most) in [&mut drawn.after, time].into_iter().zip(self.most) {
            let [least, most] = [*time, most.unwrap_or(*time)].map(|end| end.as_millis() as u64);
            *time = Duration::from_millis(rng.random_range(least..=most));
        }
        drawn
    }
}

/// The provocations of one iteration. They do not depend on the iterations before it.
pub fn choose(tables: &[Provoke], seed: u64, iteration: u64) -> Vec<Provocation> {
    let mut rng = rng(seed, &format!("iteration {iteration}"));
    let chosen = |table: &Provoke| rng.random_bool(table.chance).then(|| table.draw(&mut rng));
    tables.iter().filter_map(chosen).collect()
}

pub fn parse(
    tables: &[Table<RawProvoke>],
    clusters: &[Cluster],
    phases: &Phases,
) -> Checked<Vec<Provoke>> {
    let mut all = Vec::new();
    for Table(raw) in tables {
        let (type_, keys) = (type_of(raw)?, Keys { raw, clusters, phases });
        let on = raw.on.as_ref().map(|table| table.parse()).transpose()?;
        let needs_cluster = on.is_some() || type_.takes("cluster") && !type_.takes("service");
        if needs_cluster && drivers::of(keys.cluster()?).capabilities().comes_and_goes {
            return Err(keys.lacks("a cluster that is not transient"));
        }
        let act = (type_.parse)(&keys)?;
        let chance = raw.chance.as_ref().map_or(1.0, |chance| *chance.get_ref());
        if let Some(key) = raw.chance.as_ref().filter(|_| !(0.0..=1.0).contains(&chance)) {
            return Err(key.problem("`chance` must be from 0 to 1"));
        }
        let cluster = raw.cluster.as_deref().cloned();
        let default_after = if on.is_some() { Duration::ZERO } else { type_.after };
        let after = raw.after.as_ref().map_or(default_after, |key| key.get_ref().0);
        let most = [&raw.after, &raw.time].map(|key: &Key<Times>| Some(key.as_ref()?.get_ref().1));
        for phase in phases_of(&keys, type_)? {
            let (act, cluster, on) = (act.clone(), cluster.clone(), on.clone());
            let least = Provocation { act, phase, cluster, on, after };
            all.push(Provoke { chance, least, most });
        }
    }
    Ok(all)
}

fn type_of(raw: &RawProvoke) -> Checked<&'static Type> {
    let word = raw.type_.get_ref();
    let known = Vec::from_iter(TYPES.iter().map(|type_| type_.name));
    let type_ = &TYPES[raw.type_.position("provocation", &known)?];
    let Some((key, span)) = raw.keys().find(|(key, _)| !type_.takes(key)) else { return Ok(type_) };
    let taken =
        Vec::from_iter(["phase", "chance"].into_iter().chain(type_.keys.split_whitespace()));
    Err(Problem::at(span, format!("`{word}` takes no `{key}`"))
        .help(format!("it takes {}", taken.join(", "))))
}

/// By default, every phase in which it can happen; or the first, if it waits through the others.
fn phases_of(keys: &Keys, type_: &Type) -> Checked<Vec<Phase>> {
    let mut possible = type_.phases.to_vec();
    possible.retain(|phase| keys.phases.contains_key(phase));
    let Some(key) = &keys.raw.phase else {
        possible.truncate(if keys.raw.on.is_some() || type_.lasts { 1 } else { usize::MAX });
        return Ok(possible);
    };
    let named = |word: &String| possible.iter().copied().find(|phase| phase.name() == word);
    let phases: Option<Vec<Phase>> = key.get_ref().0.iter().map(named).collect();
    phases.filter(|phases| !phases.is_empty()).ok_or_else(|| {
        let names = Vec::from_iter(possible.iter().map(|phase| phase.name())).join(", ");
        key.problem(format!("`{}` cannot happen in this phase", type_.name))
            .help(format!("in this scenario it can in: {names}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::provoke::Act;
    use crate::provoke::kinds::Delay;

    #[test]
    fn the_seed_and_the_number_alone_decide_an_iteration() {
        let delay = Delay { target: Default::default(), time: Duration::from_secs(1), count: 10 };
        let least = Provocation::new(Act::Delay(delay), Phase::Up);
        let most = [None, Some(Duration::from_secs(2))];
        let tables = [Provoke { chance: 0.5, least, most }];
        let run = |seed| Vec::from_iter((1..=100).map(|number| choose(&tables, seed, number)));
        assert_eq!(run(1), run(1));
        assert_ne!(run(1), run(2));
        let times = Vec::from_iter(
            run(1).concat().iter_mut().map(|chosen| chosen.act.times()[0].as_millis()),
        );
        assert!(
            (35..65).contains(&times.len()) && times.iter().all(|ms| (1000..=2000).contains(ms))
        );
    }
}
