//! Which iterations keep their history.

use std::collections::VecDeque;
use std::path::PathBuf;

use crate::journal::{AUDIT, HISTORY};

/// How many of the latest passing iterations keep their history.
const PASSING_KEPT: usize = 5;

/// How many of the first iterations with findings keep theirs, and how many of the latest.
const WITH_FINDINGS_KEPT: usize = 20;

/// The folders of the finished iterations that still have their history.
#[derive(Default)]
pub struct KeptHistories {
    passing: VecDeque<PathBuf>,
    with_findings: VecDeque<PathBuf>,
}

impl KeptHistories {
    /// Adds an iteration, and deletes the history that it displaces.
    pub fn add(&mut self, folder: PathBuf, has_findings: bool) {
        let (kept, most, oldest_dropped) = match has_findings {
            true => (&mut self.with_findings, 2 * WITH_FINDINGS_KEPT, WITH_FINDINGS_KEPT),
            false => (&mut self.passing, PASSING_KEPT, 0),
        };
        kept.push_back(folder);
        let displaced = if kept.len() > most { kept.remove(oldest_dropped) } else { None };
        for path in displaced.iter().flat_map(|folder| [folder.join(HISTORY), folder.join(AUDIT)]) {
            let _ = std::fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_keeps_a_bounded_set_of_histories() {
        let run = tempfile::tempdir().unwrap();
        let folder = |number: usize| run.path().join(number.to_string());
        let mut histories = KeptHistories::default();
        for number in 1..=200 {
            std::fs::create_dir(folder(number)).unwrap();
            std::fs::write(folder(number).join(HISTORY), "").unwrap();
            histories.add(folder(number), number <= 100);
        }
        let kept: Vec<usize> =
            (1..=200).filter(|number| folder(*number).join(HISTORY).exists()).collect();
        assert_eq!(kept, Vec::from_iter((1..=20).chain(81..=100).chain(196..=200)));
    }
}
