//! The distribution of a phase's or a step's duration.

use hdrhistogram::Histogram;

use crate::model::Phase;
use crate::model::text::variant_mark;

/// Three digits keep every percentile within 0.1% of a real sample.
const SIGNIFICANT_DIGITS: u8 = 3;

/// Longer samples count as a year, which bounds the histogram at about 150 KB.
const LONGEST_S: f64 = 365.0 * 86_400.0;

/// Names the durations of a phase, or of one of its steps, each time that it ended well.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key<'a> {
    /// The variant, in a run that has any.
    pub variant: Option<&'a str>,
    /// The phase.
    pub phase: Phase,
    /// The step; absent for the phase as a whole.
    pub step: Option<&'a str>,
    /// Whether they are those of provoked iterations, or of unprovoked ones.
    pub provoked: bool,
}

impl std::fmt::Display for Key<'_> {
    /// `up`, `up / helm`, `up [ha]` or `up (provoked)`.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let step = self.step.map(|step| format!(" / {step}")).unwrap_or_default();
        let (variant, provoked) =
            (variant_mark(self.variant), if self.provoked { " (provoked)" } else { "" });
        write!(f, "{}{step}{variant}{provoked}", self.phase)
    }
}

/// A distribution of durations.
#[derive(Clone, Copy, Debug)]
pub struct Series<'a> {
    /// Of what.
    pub key: Key<'a>,
    /// The distribution.
    pub timings: &'a Timings,
}

/// A point of a distribution that reports show.
#[derive(Clone, Copy, Debug)]
pub struct Percentile {
    /// Its name in tables and keys.
    pub name: &'static str,
    /// One sample in this many lies above it, so a smaller sample says nothing about it.
    one_in: u64,
}

impl Percentile {
    /// The median.
    pub const P50: Self = Self { name: "p50", one_in: 2 };
    /// Every percentile that reports show, in rising order.
    pub const ALL: [Self; 4] = [
        Self::P50,
        Self { name: "p90", one_in: 10 },
        Self { name: "p99", one_in: 100 },
        Self { name: "p999", one_in: 1000 },
    ];

    /// The share of samples at or below it.
    pub fn quantile(self) -> f64 {
        (self.one_in - 1) as f64 / self.one_in as f64
    }
}

/// An HDR histogram of durations, with their exact extremes and mean. All values are seconds.
#[derive(Clone, Debug)]
pub struct Timings {
    pub(crate) micros: Histogram<u32>,
    min: f64,
    max: f64,
    sum: f64,
}

impl Default for Timings {
    fn default() -> Self {
        let micros = Histogram::new(SIGNIFICANT_DIGITS).expect("up to five digits are supported");
        Self { micros, min: LONGEST_S, max: 0.0, sum: 0.0 }
    }
}

impl Timings {
    /// Adds a sample.
    pub fn record(&mut self, seconds: f64) {
        let seconds = seconds.clamp(0.0, LONGEST_S);
        if self.micros.record((seconds * 1e6).round() as u64).is_ok() {
            self.min = self.min.min(seconds);
            self.max = self.max.max(seconds);
            self.sum += seconds;
        }
    }

    /// Adds all samples of another, with no loss: both have the same buckets.
    pub fn add(&mut self, other: &Self) {
        if self.micros.add(&other.micros).is_ok() {
            self.min = self.min.min(other.min);
            self.max = self.max.max(other.max);
            self.sum += other.sum;
        }
    }

    /// The number of samples.
    pub fn count(&self) -> u64 {
        self.micros.len()
    }

    /// The shortest sample.
    pub fn min(&self) -> Option<f64> {
        (self.count() > 0).then_some(self.min)
    }

    /// The longest sample.
    pub fn max(&self) -> Option<f64> {
        (self.count() > 0).then_some(self.max)
    }

    /// The mean.
    pub fn mean(&self) -> Option<f64> {
        (self.count() > 0).then(|| self.sum / self.count() as f64)
    }

    /// The median, however few the samples.
    pub fn median(&self) -> Option<f64> {
        (self.count() > 0).then(|| self.nearest_rank(Percentile::P50))
    }

    /// A percentile, if there are enough samples to support it.
    pub fn percentile(&self, percentile: Percentile) -> Option<f64> {
        (self.count() >= percentile.one_in).then(|| self.nearest_rank(percentile))
    }

    fn nearest_rank(&self, percentile: Percentile) -> f64 {
        let rank = self.count() - self.count() / percentile.one_in;
        // The histogram rounds a rank up, so aiming half a sample low is safe from float error.
        let quantile = (rank as f64 - 0.5) / self.count() as f64;
        (self.micros.value_at_quantile(quantile) as f64 / 1e6).max(self.min).min(self.max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one_to(count: u32) -> Timings {
        let mut timings = Timings::default();
        (1..=count).for_each(|seconds| timings.record(seconds.into()));
        timings
    }

    #[test]
    fn percentiles_are_within_a_thousandth_of_the_nearest_rank() {
        let timings = one_to(1000);
        for (percentile, exact) in Percentile::ALL.into_iter().zip([500.0, 900.0, 990.0, 999.0]) {
            let value = timings.percentile(percentile).unwrap();
            assert!((value / exact - 1.0).abs() < 0.001, "{percentile:?} is {value}");
        }
        assert_eq!([timings.min(), timings.mean(), timings.max()], [1.0, 500.5, 1000.0].map(Some));
    }

    #[test]
    fn a_percentile_needs_enough_samples() {
        let shown = |count| {
            let timings = one_to(count);
            Percentile::ALL.into_iter().filter_map(|p| timings.percentile(p)).count()
        };
        assert_eq!([0, 1, 2, 9, 10, 99, 100, 999, 1000].map(shown), [0, 0, 1, 1, 2, 2, 3, 3, 4]);
    }

    #[test]
    fn absurd_samples_are_clamped() {
        let mut timings = Timings::default();
        [-1.0, 1e300].into_iter().for_each(|seconds| timings.record(seconds));
        assert_eq!([timings.min(), timings.max()], [Some(0.0), Some(LONGEST_S)]);
    }
}
