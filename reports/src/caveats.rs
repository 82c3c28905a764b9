//! What a run did not try: the pods of simulated nodes, variants that it did not get to, and the like.

use std::collections::{BTreeMap, BTreeSet};

use crate::hunt::Hunt;
use crate::model::Workload;
use crate::model::text::{count, one_line, shortened};

/// The most workloads that a run remembers.
pub const MOST_WORKLOADS: usize = 2000;

/// Kubernetes' generated suffixes have five characters, and charts follow it.
const SHORTEST_RANDOM_WORD: usize = 5;
const BETWEEN_WORDS: [char; 4] = ['-', '.', ' ', ';'];

/// Each workload of simulated nodes is here once, however many iterations had it.
#[derive(Clone, Debug, Default)]
pub struct Caveats {
    is_simulated: bool,
    workloads: Vec<Workload>,
    /// Whether each variant has had an iteration.
    variants: BTreeMap<String, bool>,
    others: BTreeSet<String>,
    /// How many provocations there were, and how many of them matched nothing.
    provocations: (usize, usize),
    /// A hunt tries again what has missed, so its own sentence, if it has one, takes the place of those counts.
    of_hunt: Option<Option<String>>,
}

impl Caveats {
    /// What to add so that all `present` in one iteration are counted. Absent if nothing is new.
    ///
    /// A known workload accounts for one that is present, under the same name or a similar one. So
    /// `migrate-1` and `migrate-2` are two within an iteration, and one in successive iterations.
    pub fn news<'a>(
        &self,
        present: impl IntoIterator<Item = &'a Workload>,
    ) -> Option<Vec<Workload>> {
        let mut present = BTreeSet::from_iter(present);
        let mut absent = Vec::from_iter(self.workloads.iter().filter(|it| !present.remove(it)));
        let is_new = |workload: &&Workload| {
            let earlier = absent.iter().position(|known| is_similar(known, workload));
            earlier.map(|at| absent.swap_remove(at)).is_none()
        };
        let room = MOST_WORKLOADS.saturating_sub(self.workloads.len());
        let new = Vec::from_iter(present.into_iter().filter(is_new).take(room).cloned());
        (!new.is_empty() || !self.is_simulated).then_some(new)
    }

    pub(crate) fn add(&mut self, workloads: &[Workload]) {
        let room = MOST_WORKLOADS.saturating_sub(self.workloads.len());
        self.is_simulated = true;
        self.workloads.extend(workloads.iter().take(room).cloned());
    }

    pub(crate) fn add_sentence(&mut self, text: &str) {
        self.others.insert(text.to_owned());
    }

    pub(crate) fn count_provocations(&mut self, all: usize, missed: usize) {
        self.provocations = (self.provocations.0 + all, self.provocations.1 + missed);
    }

    pub(crate) fn follow(&mut self, hunt: &Hunt) {
        self.of_hunt = hunt.patterns().is_some().then(|| hunt.caveat());
    }

    fn of_provocations(&self) -> Option<String> {
        let (all, missed) = self.provocations;
        self.of_hunt.clone().unwrap_or_else(|| {
            (missed > 0).then(|| {
                format!("{missed} of {} missed, having matched nothing", count(all, "provocation"))
            })
        })
    }

    pub(crate) fn plan(&mut self, variants: &[String]) {
        for name in variants {
            self.variants.entry(name.clone()).or_default();
        }
    }

    pub(crate) fn mark_tried(&mut self, variant: &str) {
        self.variants.insert(variant.to_owned(), true);
    }

    /// Adds those of another run of the same scenario.
    pub(crate) fn absorb(&mut self, other: &Self) {
        self.others.extend(other.others.iter().cloned());
        self.count_provocations(other.provocations.0, other.provocations.1);
        for (name, is_tried) in &other.variants {
            *self.variants.entry(name.clone()).or_default() |= is_tried;
        }
        if other.is_simulated {
            self.add(&self.news(&other.workloads).unwrap_or_default());
        }
    }

    /// One line each.
    pub fn sentences(&self) -> Vec<String> {
        let mut all = Vec::new();
        all.extend(self.counted(true).map(|these| format!("{these} not run; use `--pods real`")));
        all.extend(self.counted(false).map(|these| {
            format!("{these} only simulated, with no container started; use `--pods real`")
        }));
        if self.workloads.len() == MOST_WORKLOADS {
            all.push("there were too many workloads to count or check them all".to_owned());
        }
        all.extend(self.workloads.iter().filter_map(unstartable));
        if all.is_empty() && self.is_simulated {
            all.push("the nodes were simulated, and no pod was placed on them".to_owned());
        }
        all.splice(..0, self.others.iter().cloned().chain(self.of_provocations()));
        let untried = Vec::from_iter(self.variants.iter().filter(|it| !it.1).map(|it| &**it.0));
        if !untried.is_empty() {
            let (number, names) = (count(untried.len(), "variant"), untried.join(", "));
            all.insert(0, format!("{number} had no iteration: {}", shortened(&names, 300)));
        }
        all.iter().map(|sentence| one_line(sentence)).collect()
    }

    /// `2 Jobs and 1 test pod were`.
    fn counted(&self, runs_to_completion: bool) -> Option<String> {
        let mut kinds = BTreeMap::<&str, usize>::new();
        for workload in self.workloads.iter().filter(|it| it.obstacle.is_none()) {
            if workload.runs_to_completion == runs_to_completion {
                *kinds.entry(&workload.kind).or_default() += 1;
            }
        }
        let verb = if kinds.values().sum::<usize>() == 1 { "was" } else { "were" };
        let parts = Vec::from_iter(kinds.into_iter().map(|(kind, number)| count(number, kind)));
        Some(match parts.split_last()? {
            (only, []) => format!("{only} {verb}"),
            (last, others) => format!("{} and {last} {verb}", others.join(", ")),
        })
    }
}

fn unstartable(workload: &Workload) -> Option<String> {
    let Workload { cluster, kind, namespace, name, obstacle, .. } = workload;
    let place = String::from_iter(cluster.iter().map(|name| format!(" in cluster {name}")));
    let (subject, why) = (format!("{kind} {namespace}/{name}{place}"), obstacle.as_ref()?);
    Some(format!("{subject} was reported as started when no kubelet would have started it: {why}"))
}

/// Whether two may be one workload in different iterations.
fn is_similar(a: &Workload, b: &Workload) -> bool {
    let [why_a, why_b] = [a, b].map(|it| it.obstacle.as_deref().unwrap_or_default());
    (&a.cluster, &a.kind, a.runs_to_completion) == (&b.cluster, &b.kind, b.runs_to_completion)
        && differ_by_chance(&a.namespace, &b.namespace)
        && differ_by_chance(&a.name, &b.name)
        && differ_by_chance(why_a, why_b)
}

/// Whether two texts differ only in words that may be counters, hashes or random letters.
fn differ_by_chance(a: &str, b: &str) -> bool {
    let has_digit = |word: &str| word.contains(|c: char| c.is_ascii_digit());
    let may_vary = |(a, b): (&str, &str)| {
        let is_as_long = a.len() == b.len();
        a == b
            || (a == "*" || b == "*")
            || (has_digit(a) && has_digit(b))
            || (is_as_long && (a.len() >= SHORTEST_RANDOM_WORD || has_digit(a) || has_digit(b)))
    };
    let (a, b) = (a.split(BETWEEN_WORDS), b.split(BETWEEN_WORDS));
    a.clone().zip(b.clone()).all(may_vary) && a.count() == b.count()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::merge::merge;
    use crate::model::Event;
    use crate::render;
    use crate::script::Script;

    fn workload(kind: &str, name: &str) -> Workload {
        Workload {
            kind: kind.into(),
            namespace: "demo".into(),
            name: name.into(),
            runs_to_completion: kind != "Deployment",
            ..Workload::default()
        }
    }

    fn blocked(name: &str, why: &str) -> Workload {
        Workload { obstacle: Some(why.into()), ..workload("Deployment", name) }
    }

    fn after(iterations: impl IntoIterator<Item = Vec<Workload>>) -> Caveats {
        let mut caveats = Caveats::default();
        for present in iterations {
            caveats.add(&caveats.news(&present).unwrap_or_default());
        }
        caveats
    }

    #[test]
    fn workloads_count_once_whatever_their_suffixes() {
        let iteration = |suffix: &str| {
            let web = format!("web-{suffix}");
            vec![
                workload("Job", "step-1"),
                workload("Job", "step-2"),
                workload("test pod", &format!("check-{suffix}")),
                workload("Deployment", &web),
                blocked(&web, &format!("Secret tls-{suffix} did not exist")),
            ]
        };
        let expected = [
            "2 Jobs and 1 test pod were not run; use `--pods real`",
            "1 Deployment was only simulated, with no container started; use `--pods real`",
            "Deployment demo/web-x7k2p was reported as started when no kubelet would have \
             started it: Secret tls-x7k2p did not exist",
        ];
        for suffixes in [["x7k2p", "abode", "qqzzt"], ["x7k2p", "9", "10"]] {
            assert_eq!(after(suffixes.map(iteration)).sentences(), expected);
        }
    }

    #[test]
    fn different_workloads_of_different_iterations_add_up() {
        let names = ["migrate", "seed", "job-a", "job-b", "job-b-again", "seed"];
        let caveats = after(names.map(|name| vec![workload("Job", name)]));
        assert_eq!(caveats.sentences(), ["5 Jobs were not run; use `--pods real`"]);
    }

    #[test]
    fn only_simulated_nodes_give_caveats() {
        assert!(Script::new().passing(1).tally().caveats.sentences().is_empty());
        let idle = after([Vec::new()]);
        assert!(idle.sentences()[0].starts_with("the nodes were simulated"));
        assert_eq!(idle.news([]), None);
    }

    #[test]
    fn a_flood_of_workloads_is_cut_short_and_said_to_be() {
        let jobs = (0..MOST_WORKLOADS + 9).map(|n| workload("Job", &format!("job-{n}")));
        let caveats = after([jobs.collect()]);
        assert_eq!(caveats.news(&[workload("pod", "late")]), None);
        assert!(caveats.sentences()[1].contains("too many"));
    }

    #[test]
    fn every_format_of_merged_runs_has_them_once_and_as_text() {
        let run = |id: &str, suffix: &str| {
            let job = workload("Job", &format!("migrate-{suffix}"));
            let workloads = vec![job, blocked("web", "<img>\n\u{1b}```")];
            let script = Script::named(id, "demo").then(Event::Simulated { workloads });
            (id.into(), script.passing(1).then(Event::Finished).run())
        };
        let run = merge(vec![run("a", "bcd12"), run("b", "xyz98")]).unwrap();
        assert_eq!(run.tally.caveats.sentences().len(), 2);
        let page = render::html(&run, |_, _| Default::default());
        assert!(!page.contains("<img>"));
        let formats = [
            render::text,
            render::json,
            render::junit,
            render::markdown,
            render::hdr,
            render::trace,
        ];
        let of_tally = [render::summary(&run.tally), render::annotations(&run.tally), page];
        for text in formats.map(|format| format(&run)).into_iter().chain(of_tally) {
            assert!(text.contains("1 Job was not run") && !text.contains('\u{1b}'), "{text}");
        }
        assert!(render::prometheus(&run).contains("soakloop_caveats{scenario=\"demo\"} 2\n"));
    }
}
