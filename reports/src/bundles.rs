//! A run's bundles: those that it has, and those that its disk budget left out.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use crate::model::text::count;

/// The most stretches of iterations that a sentence names.
const STRETCHES_NAMED: usize = 20;

/// One bundle.
#[derive(Clone, Debug)]
pub struct Bundle {
    /// Its path from the run directory.
    pub path: String,
    /// The iteration that it shows.
    pub iteration: Option<u64>,
    /// Whether it stays whatever the budget.
    pub pinned: bool,
    /// Whether the budget has had it deleted.
    pub is_left_out: bool,
}

/// Every bundle that a run has written, in that order.
#[derive(Clone, Debug, Default)]
pub struct Bundles {
    all: Vec<Bundle>,
    positions: HashMap<String, usize>,
    /// The budget that last left one out.
    budget_mib: u32,
}

impl Bundles {
    pub(crate) fn add(&mut self, bundle: Bundle) {
        if !self.has_had(&bundle.path) {
            self.positions.insert(bundle.path.clone(), self.all.len());
            self.all.push(bundle);
        }
    }

    pub(crate) fn leave_out(&mut self, path: &str, budget_mib: u32) {
        if let Some(position) = self.positions.get(path) {
            self.all[*position].is_left_out = true;
            self.budget_mib = budget_mib;
        }
    }

    /// Adds those of the run in `dir`, whose iterations `shift` renumbers.
    pub(crate) fn absorb(&mut self, other: &Self, dir: &Path, shift: impl Fn(u64) -> u64) {
        for bundle in &other.all {
            let path = dir.join(&bundle.path).display().to_string();
            self.add(Bundle { path, iteration: bundle.iteration.map(&shift), ..*bundle });
        }
        self.budget_mib = self.budget_mib.max(other.budget_mib);
    }

    /// Those that are kept and those that are not.
    pub fn all(&self) -> &[Bundle] {
        &self.all
    }

    /// Whether one was ever written to this path.
    pub fn has_had(&self, path: &str) -> bool {
        self.positions.contains_key(path)
    }

    /// The paths of those that the run directory has.
    pub fn kept(&self) -> Vec<String> {
        self.all.iter().filter(|it| !it.is_left_out).map(|it| it.path.clone()).collect()
    }

    pub(crate) fn left_out(&self) -> impl Iterator<Item = &Bundle> {
        self.all.iter().filter(|it| it.is_left_out)
    }

    /// For each iteration that has lost any, how many.
    pub(crate) fn left_out_by_iteration(&self) -> BTreeMap<u64, usize> {
        let mut counts = BTreeMap::new();
        for number in self.left_out().filter_map(|it| it.iteration) {
            *counts.entry(number).or_default() += 1;
        }
        counts
    }

    /// The sentence that says which were left out, if any were.
    pub(crate) fn left_out_line(&self) -> Option<String> {
        let number = Some(self.left_out().count()).filter(|number| *number > 0)?;
        let iterations: BTreeSet<u64> = self.left_out().filter_map(|it| it.iteration).collect();
        let which = match iterations.len() {
            0 => String::new(),
            1 => format!(", from iteration {}", stretches(iterations)),
            _ => format!(", from iterations {}", stretches(iterations)),
        };
        let (bundles, budget) = (count(number, "bundle"), self.budget_mib);
        Some(format!("left out to stay within the disk budget of {budget} MiB: {bundles}{which}"))
    }
}

/// `4 to 37, 39`.
fn stretches(numbers: BTreeSet<u64>) -> String {
    let numbers = Vec::from_iter(numbers);
    let mut all = numbers.chunk_by(|a, b| b - a == 1).map(|stretch| match stretch {
        [first, .., last] => format!("{first} to {last}"),
        one => one[0].to_string(),
    });
    let named = Vec::from_iter(all.by_ref().take(STRETCHES_NAMED)).join(", ");
    if all.next().is_some() { named + " and more, which result.json lists" } else { named }
}

#[cfg(test)]
mod tests {
    use crate::model::{Event, IterationOutcome};
    use crate::render;
    use crate::run::Run;
    use crate::script::{Script, bundle};

    fn script(run: &str, left_out: &[u64]) -> Script {
        let script = (1..=6).fold(Script::named(run, "demo"), |script, number| {
            script.begin().then(bundle(number)).end(IterationOutcome::Anomaly)
        });
        left_out.iter().fold(script, |script, number| {
            let path = format!("bundles/iteration-{number}.tar.gz");
            script.then(Event::BundleLeftOut { path, budget_mib: 7 })
        })
    }

    #[test]
    fn every_report_says_which_were_left_out_and_none_offers_them() {
        let (run, whole) = (script("r", &[2, 3, 5]).run(), script("r", &[]).run());
        let line = "within the disk budget of 7 MiB: 3 bundles, from iterations 2 to 3, 5";
        let html = |run: &Run| render::html(run, |_, _| Default::default());
        let summary = |run: &Run| render::summary(&run.tally);
        let annotations = |run: &Run| render::annotations(&run.tally);
        let formats: [fn(&Run) -> String; 8] = [
            render::text,
            render::junit,
            render::markdown,
            render::hdr,
            render::trace,
            html,
            summary,
            annotations,
        ];
        for format in formats {
            let text = format(&run);
            assert!(text.contains(line) && !text.contains("iteration-2.tar.gz"), "{text}");
            assert!(!format(&whole).contains("disk budget"));
        }
        let json: serde_json::Value = render::json(&run).parse().unwrap();
        assert_eq!(json["bundles"][1], "bundles/iteration-4.tar.gz");
        assert_eq!(json["bundles_left_out"][2], "bundles/iteration-5.tar.gz");
        let last_cells =
            String::from_iter(render::csv(&run).lines().filter_map(|row| row.chars().last()));
        assert_eq!(last_cells, "t011010");
        assert!(render::prometheus(&run).contains("state=\"left_out\"} 3\n"));
    }

    #[test]
    fn a_merged_run_names_them_by_its_own_numbers() {
        let runs = ["a", "b"].map(|name| (name.into(), script(name, &[2]).run()));
        let bundles = crate::merge::merge(runs.into()).unwrap().tally.bundles;
        assert!(bundles.left_out_line().unwrap().ends_with("from iterations 2, 8"));
        assert_eq!(bundles.kept()[5], "b/bundles/iteration-1.tar.gz");
    }
}
