//! How often something happens: exact binomial intervals, and Fisher's exact test.

use std::fmt;

use statrs::function::beta::beta_reg;
use statrs::function::factorial::ln_binomial;

use super::{ALPHA, solve};
use crate::model::text::percent;

/// A p-value that is exactly 5% must not miss the level by a rounding error.
const SLACK: f64 = 1e-9;

/// No run is this long, so a search for the iterations that a proof needs ends here.
const MOST_TRIALS: u64 = 1 << 32;

/// In how many iterations of how many.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize,
)]
pub struct Rate {
    /// The iterations in which it happened.
    pub hits: u64,
    /// The iterations in which it could have been seen.
    pub trials: u64,
}

impl Rate {
    /// The two-sided 95% interval of Clopper and Pearson.
    pub fn interval(self) -> (f64, f64) {
        let misses = Self { hits: self.trials - self.hits, ..self };
        (1.0 - misses.upper(ALPHA / 2.0), self.upper(ALPHA / 2.0))
    }

    /// The one-sided 95% bound.
    pub fn at_most(self) -> f64 {
        self.upper(ALPHA)
    }

    fn upper(self, risk: f64) -> f64 {
        if self.hits >= self.trials {
            return 1.0;
        }
        let (a, b) = ((self.hits + 1) as f64, (self.trials - self.hits) as f64);
        solve(|share| beta_reg(a, b, share), 1.0 - risk, 0.0, 1.0)
    }

    /// The one-sided p-value of this rate being lower than `other`.
    pub fn chance_of_being_below(self, other: Self) -> f64 {
        let (hits, trials) = (self.hits + other.hits, self.trials + other.trials);
        let split = |ours: u64| {
            let ways = ln_binomial(self.trials, ours) + ln_binomial(other.trials, hits - ours);
            (ways - ln_binomial(trials, hits)).exp()
        };
        (0..=self.hits).map(split).sum::<f64>().min(1.0)
    }

    /// Whether this rate is lower than `other` at 95%.
    pub fn is_below(self, other: Self) -> bool {
        self.chance_of_being_below(other) <= ALPHA + SLACK
    }

    /// How many more iterations without a hit would put this rate below `other`, if any number does.
    pub fn clean_needed_to_beat(self, other: Self) -> Option<u64> {
        let is_enough = |more| Self { trials: self.trials + more, ..self }.is_below(other);
        let (mut low, mut high) = (0, MOST_TRIALS);
        while low < high {
            let middle = low.midpoint(high);
            if is_enough(middle) { high = middle } else { low = middle + 1 }
        }
        (other.hits > 0 && low < MOST_TRIALS).then_some(low)
    }
}

impl fmt::Display for Rate {
    /// `3 in 60: 5.0% (1.0% to 14%)`, or `0 in 60: below 4.9%`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", self.hits, self.trials)?;
        match (self.hits, self.trials) {
            (_, 0) => Ok(()),
            (0, _) => write!(f, ": below {}", percent(self.at_most())),
            _ => {
                let (low, high) = self.interval();
                let share = self.hits as f64 / self.trials as f64;
                write!(f, ": {} ({} to {})", percent(share), percent(low), percent(high))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rate(hits: u64, trials: u64) -> Rate {
        Rate { hits, trials }
    }

    #[test]
    fn rates_read_with_their_bounds() {
        let said = [rate(0, 60), rate(3, 60), rate(5, 5), rate(0, 0)].map(|rate| rate.to_string());
        let expected = [
            "0 in 60: below 4.9%",
            "3 in 60: 5.0% (1.0% to 14%)",
            "5 in 5: 100% (48% to 100%)",
            "0 in 0",
        ];
        assert_eq!(said, expected);
    }

    #[test]
    fn one_failure_takes_nineteen_times_as_many_clean_iterations() {
        for trials in [1, 26, 1000] {
            assert_eq!(Rate::default().clean_needed_to_beat(rate(1, trials)), Some(19 * trials));
        }
        assert_eq!(rate(0, 90).clean_needed_to_beat(rate(1, 10)), Some(100));
        assert_eq!(rate(0, 50).clean_needed_to_beat(rate(10, 10)), Some(0));
        assert_eq!(rate(0, 50).clean_needed_to_beat(rate(0, 10)), None);
    }
}
