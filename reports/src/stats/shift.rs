//! By how much durations differ between two runs.

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

use super::{ALPHA, solve};

/// The resolution of the histograms stands in for a time of zero, which has no logarithm.
const SHORTEST_S: f64 = 1e-6;

/// The change in the geometric mean, with Welch's 95% interval on the logarithms.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shift {
    /// The geometric mean before, in seconds.
    pub before: f64,
    /// The same after.
    pub after: f64,
    /// The bounds of the relative change. Absent with fewer than two samples on either side.
    pub interval: Option<(f64, f64)>,
}

impl Shift {
    /// Absent if either side has no sample.
    pub fn between(before: &[f64], after: &[f64]) -> Option<Self> {
        let [(was, was_error, was_count), (is, is_error, is_count)] = [before, after].map(|side| {
            let logs: Vec<f64> = side.iter().map(|seconds| seconds.max(SHORTEST_S).ln()).collect();
            let count = logs.len() as f64;
            ((&logs).mean(), logs.variance() / count, count)
        });
        let error = was_error + is_error;
        let freedom = error.powi(2)
            / (was_error.powi(2) / (was_count - 1.0) + is_error.powi(2) / (is_count - 1.0));
        let margin = match StudentsT::new(0.0, 1.0, freedom) {
            Ok(t) => Some(solve(|x| t.cdf(x), 1.0 - ALPHA / 2.0, 0.0, 100.0) * error.sqrt()),
            Err(_) => (error == 0.0).then_some(0.0),
        };
        let bounds = |margin: f64| ((is - was - margin).exp_m1(), (is - was + margin).exp_m1());
        let shift = Self { before: was.exp(), after: is.exp(), interval: margin.map(bounds) };
        (!before.is_empty() && !after.is_empty()).then_some(shift)
    }

    /// The relative change: 0.25 is a quarter longer.
    pub fn change(self) -> f64 {
        self.after / self.before - 1.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_needs_two_samples_a_side() {
        assert_eq!(Shift::between(&[], &[1.0]), None);
        assert_eq!(Shift::between(&[1.0], &[2.0, 3.0]).unwrap().interval, None);
        let (low, high) = Shift::between(&[1.0, 1.0], &[2.0, 2.0]).unwrap().interval.unwrap();
        assert!((low - 1.0).abs() < 1e-9 && (high - 1.0).abs() < 1e-9, "{low} {high}");
    }
}
