//! Tells a series that keeps climbing from noise, a warm-up and a single step, in bounded memory.

use std::collections::VecDeque;

use statrs::statistics::{Data, OrderStatistics};

/// The most points in a view of the series.
const POINTS: usize = 64;

/// Fewer points than this say nothing.
const LEAST_POINTS: usize = 15;

/// The Mann-Kendall score that a climb needs. The usual 2 or 3 would not do: the series is tested
/// again and again, and neighbouring iterations resemble each other.
const LEAST_SCORE: f64 = 4.5;

/// How far a series must have risen, as a share of where it began.
const LEAST_RISE: f64 = 0.22;

/// The samples between two tests of a full recent view.
const STRIDE: u64 = 4;

/// One series, a sample an iteration.
#[derive(Clone, Debug)]
pub struct Trend {
    /// A rise below this is of no interest, however steady.
    floor: f64,
    seen: u64,
    /// The latest samples, which show a climb that begins late.
    recent: VecDeque<f64>,
    /// The means of all blocks of `block` samples, which show a climb that is very slow.
    whole: Vec<f64>,
    block: u64,
    /// The sum and the count of the block being filled.
    filling: (f64, u64),
}

/// The straight line through a climb.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Climb {
    /// Its first value.
    pub from: f64,
    /// Its last value.
    pub to: f64,
    /// The iterations between the two.
    pub over: u64,
}

impl Climb {
    /// The rise in one iteration.
    pub fn slope(self) -> f64 {
        (self.to - self.from) / self.over as f64
    }
}

impl Trend {
    /// A series in which a rise below `floor` is ignored.
    pub fn new(floor: f64) -> Self {
        let (recent, whole) = Default::default();
        Self { floor, seen: 0, recent, whole, block: 2, filling: (0.0, 0) }
    }

    /// Adds a sample. The first is left out, because it pays for empty caches.
    pub fn add(&mut self, value: f64) -> Option<Climb> {
        self.seen += 1;
        if self.seen == 1 || !value.is_finite() {
            return None;
        }
        self.recent.push_back(value);
        let is_full = self.recent.len() > POINTS && self.recent.pop_front().is_some();
        let is_due = !is_full || self.seen.is_multiple_of(STRIDE);
        let lately = is_due.then(|| climb(self.recent.make_contiguous(), 1, self.floor)).flatten();
        let is_whole_due = self.fill(value) && is_full;
        lately.or_else(|| is_whole_due.then(|| climb(&self.whole, self.block, self.floor))?)
    }

    /// Says whether the sample ended a block.
    fn fill(&mut self, value: f64) -> bool {
        self.filling = (self.filling.0 + value, self.filling.1 + 1);
        if self.filling.1 < self.block {
            return false;
        }
        self.whole.push(std::mem::take(&mut self.filling).0 / self.block as f64);
        if self.whole.len() == POINTS {
            self.whole = self.whole.chunks(2).map(mean).collect();
            self.block *= 2;
        }
        true
    }
}

/// The climb in points that lie `apart` iterations apart.
fn climb(points: &[f64], apart: u64, floor: f64) -> Option<Climb> {
    let (count, third) = (points.len(), points.len() / 3);
    if count < LEAST_POINTS {
        return None;
    }
    let thirds = [&points[..third], &points[third..count - third], &points[count - third..]];
    // This cheap test spares nearly every flat series the ones on all pairs.
    if mean(thirds[2]) - mean(thirds[0]) <= mean(thirds[0]).abs() * LEAST_RISE / 3.0 {
        return None;
    }
    let slopes = (0..count).flat_map(|i| (i + 1..count).map(move |j| (i, j)));
    let slopes: Vec<f64> = slopes.map(|(i, j)| (points[j] - points[i]) / (j - i) as f64).collect();
    let rising: f64 =
        slopes.iter().filter(|slope| **slope != 0.0).map(|slope| slope.signum()).sum();
    let score = rising / ((count * (count - 1) * (2 * count + 5)) as f64 / 18.0).sqrt();
    // The line of Theil and Sen, which a few outliers do not move.
    let slope = median(slopes);
    let detrended: Vec<f64> =
        points.iter().zip(0..).map(|(y, x)| y - slope * f64::from(x)).collect();
    let from = median(detrended.clone());
    let rise = slope * (count - 1) as f64;
    // A warm-up has levelled off by the last third, and one step fits far better than a line does.
    let [first, middle, last] = thirds.map(|third| median(third.to_vec()));
    let steps = (1..count).map(|at| squared_error(&points[..at]) + squared_error(&points[at..]));
    let is_steady = (middle - first).min(last - middle) > (last - first) / 6.0
        && squared_error(&detrended) < 1.5 * steps.fold(f64::MAX, f64::min);
    let is_large = rise > floor.max(from.abs() * LEAST_RISE);
    let climb = Climb { from, to: from + rise, over: (count as u64 - 1) * apart };
    (score >= LEAST_SCORE && is_steady && is_large).then_some(climb)
}

/// How badly a constant fits.
fn squared_error(values: &[f64]) -> f64 {
    let level = mean(values);
    values.iter().map(|value| (value - level).powi(2)).sum()
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn median(values: Vec<f64>) -> f64 {
    Data::new(values).median()
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::SmallRng;
    use rand_distr::{Distribution, Normal};

    use super::*;

    /// The iteration at which `level`, with 5% noise of autocorrelation 0.5, is first a climb.
    fn caught(rng: &mut SmallRng, iterations: u32, level: impl Fn(f64) -> f64) -> Option<u32> {
        let shock = Normal::new(0.0, 0.05 * 0.75_f64.sqrt()).unwrap();
        let (mut trend, mut noise) = (Trend::new(0.0), 0.0);
        (1..=iterations).find(|&number| {
            noise = 0.5 * noise + shock.sample(rng);
            trend.add(level(number.into()) * (1.0 + noise)).is_some()
        })
    }

    fn runs(count: u64) -> impl Iterator<Item = SmallRng> {
        (0..count).map(SmallRng::seed_from_u64)
    }

    #[test]
    fn twelve_flat_series_raise_an_alarm_in_under_one_run_in_a_hundred() {
        let alarms = runs(500)
            .filter_map(|mut rng| (0..12).find_map(|_| caught(&mut rng, 1000, |_| 1.0)))
            .count();
        println!("{alarms} of 500 runs");
        assert!(alarms < 5);
    }

    #[test]
    fn a_rise_of_one_percent_an_iteration_is_caught_within_fifty() {
        let mut at: Vec<u32> = runs(500)
            .map(|mut rng| caught(&mut rng, 99, |number| 1.0 + number / 100.0).unwrap())
            .collect();
        at.sort_unstable();
        println!("median {}, latest {}", at[250], at[499]);
        assert!(at[499] <= 50);
    }

    #[test]
    fn a_very_slow_climb_and_a_late_one_are_caught() {
        let rng = &mut SmallRng::seed_from_u64(1);
        assert!(caught(rng, 4000, |number| 1.0 + number / 10_000.0).is_some());
        let late = caught(rng, 1000, |number| 1.0 + (number - 900.0).max(0.0) / 100.0);
        assert!(late.is_some_and(|number| number > 900), "{late:?}");
    }

    #[test]
    fn a_step_a_fall_and_a_short_warm_up_are_no_climb() {
        let rng = &mut SmallRng::seed_from_u64(1);
        assert_eq!(caught(rng, 300, |number| if number < 100.0 { 1.0 } else { 2.0 }), None);
        assert_eq!(caught(rng, 300, |number| 400.0 - number), None);
        assert_eq!(caught(rng, 300, |number| number.min(6.0)), None);
    }

    #[test]
    fn a_count_that_rises_by_one_is_caught_at_once_unless_it_is_under_the_floor() {
        let first = |floor| {
            let mut trend = Trend::new(floor);
            (1..=30).find_map(|number| trend.add(number.into()))
        };
        assert_eq!(first(0.0), Some(Climb { from: 2.0, to: 16.0, over: 14 }));
        assert_eq!(first(30.0), None);
    }
}
