//! Learns from a run's own timings when a phase counts as slow.

use std::time::Duration;

use crate::timings::Timings;

/// The samples before there is a limit, the ignored first one included. The simulations below
/// hold this and the two factors to under one false alarm in 10,000 phases.
const SAMPLES: u32 = 10;

/// Clears a second hump at 1.65 times the median, even before that hump has been seen.
const TIMES_MEDIAN: f64 = 1.9;

/// Keeps a widely spread phase quiet.
const TIMES_LONGEST: f64 = 1.5;

/// A busy machine alone can hold up a short phase by this much.
const LEAST_EXCESS_S: f64 = 1.0;

/// The slow limit of one phase.
#[derive(Clone, Debug, Default)]
pub struct Learner {
    /// The first sample, which pays for image pulls and empty caches.
    cold: Option<Duration>,
    warm: Timings,
}

impl Learner {
    /// Adds the duration of a phase that passed and was not slow.
    pub fn record(&mut self, took: Duration) {
        match self.cold {
            None => self.cold = Some(took),
            Some(_) => self.warm.record(took.as_secs_f64()),
        }
    }

    /// The time after which the phase is slow, once that is learned.
    pub fn limit(&self) -> Option<Duration> {
        if self.samples_needed() > 0 {
            return None;
        }
        let (median, longest) = (self.warm.median()?, self.warm.max()?);
        let limit = (TIMES_MEDIAN * median).max(TIMES_LONGEST * longest);
        Some(Duration::from_secs_f64(limit.max(longest + LEAST_EXCESS_S)))
    }

    /// The median so far. The cold sample stands in until there is another.
    pub fn usual(&self) -> Option<Duration> {
        self.warm.median().map(Duration::from_secs_f64).or(self.cold)
    }

    /// How many more samples it takes to have a limit.
    pub fn samples_needed(&self) -> u32 {
        let seen = self.warm.count() + u64::from(self.cold.is_some());
        SAMPLES.saturating_sub(seen.try_into().unwrap_or(u32::MAX))
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};
    use rand_distr::{Distribution, LogNormal};

    use super::*;

    /// The samples that are slow when fed to a learner as the runner feeds them.
    fn flagged(samples: impl IntoIterator<Item = f64>) -> Vec<f64> {
        let mut learner = Learner::default();
        let mut slow = Vec::new();
        for seconds in samples {
            let took = Duration::from_secs_f64(seconds);
            if learner.limit().is_some_and(|limit| took > limit) {
                slow.push(seconds);
            } else {
                learner.record(took);
            }
        }
        slow
    }

    /// False alarms in 10,000 phases, against limits that have only just been learned. That is
    /// when they are likeliest: later samples steady the median and can only raise the maximum.
    fn false_alarms(mut draw: impl FnMut(&mut SmallRng) -> f64) -> f64 {
        let (runs, phases) = (2000, 500);
        let mut rng = SmallRng::seed_from_u64(1);
        let mut alarms = 0;
        for _ in 0..runs {
            let mut learner = Learner::default();
            (0..SAMPLES).for_each(|_| learner.record(Duration::from_secs_f64(draw(&mut rng))));
            let limit = learner.limit().unwrap().as_secs_f64();
            alarms += (0..phases).filter(|_| draw(&mut rng) > limit).count();
        }
        alarms as f64 * 10_000.0 / (runs * phases) as f64
    }

    /// The timings are from confidential-containers/operator issue 340.
    #[test]
    fn on_real_timings_only_the_slow_test_is_flagged() {
        let up = [139, 169, 169, 138, 135, 138, 167, 136, 165, 166, 165, 136, 166];
        let test = [413, 322, 210, 322, 352, 322, 352, 211, 322, 322, 352, 210, 622];
        let down = [278, 278, 278, 278, 278, 278, 278, 278, 278, 278, 168, 278];
        assert!(flagged(up.map(f64::from)).is_empty());
        assert_eq!(flagged(test.map(f64::from)), [622.0]);
        assert!(flagged(down.map(f64::from)).is_empty());
    }

    #[test]
    fn log_normal_timings_rarely_raise_a_false_alarm() {
        let spread = LogNormal::new(0.0, 0.15).unwrap();
        let rate = false_alarms(|rng| 10.0 * spread.sample(rng));
        println!("log-normal: {rate} in 10,000");
        assert!(rate < 1.0);
    }

    #[test]
    fn two_humps_rarely_raise_a_false_alarm() {
        // The humps of the real timings above are about 1% wide.
        let spread = LogNormal::new(0.0, 0.03).unwrap();
        for (apart, share) in [(1.3, 0.25), (1.65, 0.25), (1.65, 0.5), (1.65, 0.75)] {
            let rate = false_alarms(|rng| {
                10.0 * spread.sample(rng) * if rng.random_bool(share) { apart } else { 1.0 }
            });
            println!("humps {apart} apart, {share} in the upper: {rate} in 10,000");
            assert!(rate < 1.0);
        }
    }

    #[test]
    fn a_cold_first_iteration_does_not_raise_the_limit() {
        assert_eq!(flagged([600.0].into_iter().chain([10.0; 9]).chain([25.0])), [25.0]);
    }

    #[test]
    fn an_excess_under_a_second_is_ignored() {
        assert!(flagged([0.01; 10].into_iter().chain([1.0])).is_empty());
        assert_eq!(flagged([0.01; 10].into_iter().chain([1.1])), [1.1]);
    }

    #[test]
    fn the_usual_time_comes_at_once_and_the_limit_after_ten_samples() {
        let mut learner = Learner::default();
        assert_eq!(learner.usual(), None);
        for needed in (1..=10).rev() {
            assert_eq!((learner.samples_needed(), learner.limit()), (needed, None));
            learner.record(Duration::from_secs(10));
            assert_eq!(learner.usual(), Some(Duration::from_secs(10)));
        }
        assert_eq!((learner.samples_needed(), learner.limit()), (0, Some(Duration::from_secs(19))));
    }
}
