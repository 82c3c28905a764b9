//! Statistics on a run's counts and samples. All of them assume independent iterations.

mod rate;
mod shift;
mod trend;

pub use rate::Rate;
pub use shift::Shift;
pub use trend::{Climb, Trend};

/// The share of wrong statements that every interval and test accepts.
const ALPHA: f64 = 0.05;

/// Where `rising`, a function that never falls, reaches `level` between `low` and `high`.
fn solve(rising: impl Fn(f64) -> f64, level: f64, mut low: f64, mut high: f64) -> f64 {
    for _ in 0..64 {
        let middle = low.midpoint(high);
        *(if rising(middle) < level { &mut low } else { &mut high }) = middle;
    }
    low.midpoint(high)
}
