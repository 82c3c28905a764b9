//! Hands out the numbers of iterations to all of a run's loops, until its count or time is up.

use std::time::Duration;

#[derive(Debug, Default)]
pub struct Budget {
    pub iterations: Option<u64>,
    pub duration: Option<Duration>,
    /// The latest number.
    pub issued: u64,
    /// The run's age when the first iteration began.
    pub began: Option<Duration>,
    /// Set by a loop that ends the run for all.
    pub is_closed: bool,
}

impl Budget {
    /// The next number, given the run's age. A duration allows one iteration at least.
    pub fn take(&mut self, age: Duration) -> Option<u64> {
        self.has_more(age).then(|| {
            self.began.get_or_insert(age);
            self.issued += 1;
            self.issued
        })
    }

    pub fn has_more(&self, age: Duration) -> bool {
        !self.is_closed && self.is_unspent(age)
    }

    /// Whether neither the count nor the time is up.
    pub fn is_unspent(&self, age: Duration) -> bool {
        let spent = self.began.map(|began| age.saturating_sub(began));
        self.iterations.is_none_or(|most| self.issued < most)
            && self.duration.zip(spent).is_none_or(|(longest, spent)| spent < longest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whichever_limit_comes_first_ends_it_and_setup_does_not_count() {
        let numbers = |iterations, duration: u64| {
            let duration = Some(Duration::from_secs(duration));
            let mut budget = Budget { iterations, duration, ..Budget::default() };
            Vec::from_iter(
                [90, 100, 110, 120]
                    .into_iter()
                    .map_while(|age| budget.take(Duration::from_secs(age))),
            )
        };
        assert_eq!(
            [numbers(None, 1), numbers(None, 25), numbers(Some(2), 25)],
            [&[1][..], &[1, 2, 3], &[1, 2]]
        );
    }
}
