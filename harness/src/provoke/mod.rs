//! Load and faults that bring rare failures on. The runner decides when each begins and ends.

pub mod load;
pub mod pods;
pub mod proxy;

use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use ring::digest::{SHA256, digest};

use crate::scenario::{Act, Provocation, Provoke};

/// What a restarted service or API server may need on a busy machine.
const RESTART: Duration = Duration::from_secs(60);

/// A number that follows from the seed and a purpose alone, on any machine.
pub fn derive(seed: u64, purpose: &str) -> u64 {
    let hash = digest(&SHA256, format!("{seed} {purpose}").as_bytes());
    hash.as_ref().iter().take(8).fold(0, |number, byte| number << 8 | u64::from(*byte))
}

/// The choices for one purpose.
pub fn dice(seed: u64, purpose: &str) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(derive(seed, purpose))
}

/// The provocations of one iteration. They do not depend on the iterations before it.
pub fn choose(tables: &[Provoke], seed: u64, iteration: u64) -> Vec<Provocation> {
    let mut dice = dice(seed, &format!("iteration {iteration}"));
    let chosen = |table: &Provoke| dice.random_bool(table.chance).then(|| draw(table, &mut dice));
    tables.iter().filter_map(chosen).collect()
}

/// Settles a table's ranges of times, to the millisecond.
pub fn draw(table: &Provoke, dice: &mut Xoshiro256PlusPlus) -> Provocation {
    let mut between = |least: Duration, most: Duration| {
        Duration::from_millis(dice.random_range(least.as_millis() as u64..=most.as_millis() as u64))
    };
    let (after, time) =
        (between(table.least.after, table.most.0), between(table.least.time, table.most.1));
    Provocation { after, time, ..table.least.clone() }
}

/// By how much a provocation may hold up a phase that has this timeout.
pub fn allowance(provocation: &Provocation, timeout: Duration) -> Duration {
    let Provocation { time, count, after, release, .. } = *provocation;
    match provocation.act {
        Act::Cpu | Act::Memory | Act::Disk => timeout,
        Act::Delay => time * count,
        Act::Hold => (time + release.min(time)) * count,
        // Clients back off for about a second.
        Act::Refuse => Duration::from_secs(count.into()),
        // A phase may wait for a chain of reactions, each of which lags.
        Act::Lag => time * 10,
        Act::Pause => time,
        Act::BreakWatch | Act::Kill | Act::Restart | Act::DeletePods | Act::RestartApiServer => {
            RESTART
        }
        Act::Interrupt => after.min(timeout) + crate::process::GRACE,
        Act::Reinstall => Duration::ZERO,
    }
}

#[cfg(test)]
mod tests {
    use soakloop_reports::model::Phase;

    use super::*;

    #[test]
    fn the_seed_and_the_number_alone_decide_an_iteration() {
        let least = Provocation::new(Act::Delay, Phase::Up);
        let most = (Duration::ZERO, Duration::from_secs(2));
        let tables = [Provoke { chance: 0.5, least, most }];
        let run = |seed| Vec::from_iter((1..=100).map(|number| choose(&tables, seed, number)));
        assert_eq!(run(1), run(1));
        assert_ne!(run(1), run(2));
        let times = Vec::from_iter(run(1).concat().iter().map(|chosen| chosen.time.as_millis()));
        assert!(
            (35..65).contains(&times.len()) && times.iter().all(|ms| (1000..=2000).contains(ms))
        );
    }

    #[test]
    fn derived_seeds_never_change() {
        assert_eq!(derive(7, "shard 1"), 14_151_314_393_928_969_025);
    }
}
