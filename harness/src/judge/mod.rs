//! From a baseline and a snapshot to findings. No I/O and no clock.

mod allow;
mod awaited;
mod baseline;
#[cfg(test)]
mod blame_tests;
mod blockers;
mod by_writer;
pub mod cause;
mod differs;
mod explain;
pub mod failed_tests;
mod fields;
mod fold;
mod history;
mod injected;
mod kept;
mod lines;
mod managed;
mod neighbours;
mod noise;
mod offer;
mod ownership;
mod platforms;
#[cfg(test)]
mod properties;
pub mod readiness;
mod routine;
mod signature;
mod standing;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use chrono::{DateTime, Utc};
use soakloop_reports::model::text::one_line;
use soakloop_reports::model::{Finding, FindingType, Gap, Id, Snapshot};

use self::allow::Subject;
pub use self::allow::{AllowRule, Patterns, rule_for};
pub use self::baseline::SavedReport;
use self::baseline::{Baseline, Deviation, SavedBaseline};
pub use self::differs::{Installed, Movement, References};
pub use self::fields::{FieldChange, changed_fields, overlap, with_readable_marks};
pub use self::history::{AttributedChange, Attribution, IterationHistory, KindKey, Obstacle};
pub use self::managed::{BUILT_IN, managed_writer, spelled};
pub use self::noise::{is_heartbeat, is_timestamp};
pub use self::ownership::{defined_by, owner_ids};
pub use self::routine::is_starting_node;
pub use self::signature::{sign, signature, stable};

/// The most new lines of one probe that become findings in one verdict, and the most missing ones.
const MOST_LINES: usize = 10_000;

/// Holds the working baseline and the allow rules of one run.
#[derive(Default)]
pub struct Judge {
    baseline: Baseline,
    rules: Vec<AllowRule>,
    /// The positions of the rules that have matched something.
    used: BTreeSet<usize>,
    /// The leftovers that a rule accepted in the latest verdict.
    allowed: Vec<Id>,
    /// The signatures of neighbours' work that has had its warning.
    warned: HashSet<String>,
}

/// How a snapshot departs from the working baseline, leaving out noise and what is allowed.
#[derive(Default)]
pub struct Difference {
    deviations: Vec<Deviation>,
    /// What neighbours did. It is not waited for.
    by_neighbours: Vec<Deviation>,
    /// What a rule accepts for its writer. It joins the baseline, since no later history names that writer.
    by_allowed_writers: Vec<Deviation>,
    /// The leftovers that other rules accept.
    allowed: Vec<Id>,
    /// How many lines of each probe are new, and how many are missing, listed or not.
    line_counts: BTreeMap<(String, FindingType), usize>,
    /// Gaps that are neither allowed nor reported yet.
    gaps: Vec<Gap>,
    /// Whether one of those came after the baseline, and so may well close again.
    has_new_gap: bool,
    /// The positions of the allow rules that matched.
    used: BTreeSet<usize>,
    /// Whether any gap, old or new, is not allowed.
    pub blind: bool,
}

impl Difference {
    pub fn is_empty(&self) -> bool {
        self.deviations.is_empty() && !self.has_new_gap
    }

    /// The latest time by which something that is being deleted should be gone.
    pub fn last_deadline(&self) -> Option<DateTime<Utc>> {
        let stuck = self.deviations.iter().filter(|one| one.type_ == FindingType::Stuck);
        stuck.filter_map(|stuck| stuck.resource.deleting).max()
    }

    /// Drops what is still within its grace period, for a verdict that cannot wait for it.
    pub fn drop_pending_deletions(&mut self, now: DateTime<Utc>) {
        self.deviations.retain(|deviation| {
            deviation.type_ != FindingType::Stuck || deviation.resource.deleting <= Some(now)
        });
    }

    /// The resources that depart.
    pub fn ids(&self) -> impl Iterator<Item = &Id> {
        self.deviations.iter().map(|it| &it.resource.id)
    }

    /// Each departure in a form that is the same from one iteration to the next.
    pub fn marks(&self) -> BTreeSet<String> {
        let mark = |Deviation { type_, resource, change }: &Deviation| {
            let (Id { source, kind, .. }, name) = (&resource.id, signature::stable_name(resource));
            let field = change.as_ref().map(|it| stable(&it.field)).unwrap_or_default();
            format!("{type_} {} {kind} {name} {field}", signature::stable_source(source))
        };
        self.deviations.iter().map(mark).collect()
    }

    /// One line for each departure.
    pub fn lines(&self) -> Vec<String> {
        self.deviations.iter().map(ToString::to_string).collect()
    }

    /// Whether the cluster may still repair this by itself: a deletion is under way, or an orphan awaits collection.
    pub fn may_resolve_itself(&self, now: &Snapshot) -> bool {
        self.deviations.iter().any(|deviation| {
            deviation.type_ == FindingType::Stuck
                || (deviation.type_ == FindingType::Leftover
                    && ownership::is_orphan(&deviation.resource, now))
        })
    }
}

impl Judge {
    pub fn new(rules: &[AllowRule]) -> Self {
        Self { rules: rules.to_vec(), ..Self::default() }
    }

    /// Makes `snapshot` the baseline. Fields that were found to change by themselves stay ignored.
    pub fn rebase(&mut self, snapshot: Snapshot) {
        self.baseline.original = snapshot;
    }

    /// The baseline as it was taken, to be saved once.
    pub fn saved_baseline(&self) -> SavedBaseline {
        self.baseline.to_save()
    }

    /// What has joined it or left it since the last call, to be saved after each verdict.
    pub fn take_unsaved_reports(&mut self) -> Vec<SavedReport> {
        self.baseline.take_unsaved()
    }

    pub fn restore(&mut self, original: SavedBaseline, reported: Vec<SavedReport>) {
        self.baseline = Baseline::restored(original, reported);
    }

    /// Takes a difference into the working baseline, but for its gaps: the next verdict has to report those.
    pub fn add_to_baseline(&mut self, mut difference: Difference, now: &Snapshot) -> Vec<Finding> {
        difference.gaps.clear();
        let findings = self.conclude(difference, now, &IterationHistory::default());
        self.baseline.reported_gaps.clear();
        findings
    }

    pub fn forget_repaired(&mut self, now: &Snapshot) {
        self.baseline.forget_repaired(now);
        self.allowed.retain(|id| now.resources.contains_key(id));
    }

    /// What earlier iterations have left behind, allowed or reported.
    pub fn leftovers(&self) -> BTreeSet<&Id> {
        self.baseline.reported_leftovers().chain(&self.allowed).collect()
    }

    /// Counts changes made while no phase ran, and names the fields that are ignored from now on.
    pub fn count_idle_changes(&mut self, difference: &Difference) -> Vec<String> {
        let deviations = difference.deviations.iter();
        deviations.filter_map(|one| self.baseline.count_idle_change(one)).collect()
    }

    pub fn compare(&self, now: &Snapshot) -> Difference {
        let mut difference = Difference::default();
        for deviation in self.baseline.deviations(now) {
            match self.rule_for(&deviation, now) {
                Some(rule) => {
                    difference.used.insert(rule);
                    let is_leftover = deviation.type_ == FindingType::Leftover;
                    difference.allowed.extend(is_leftover.then(|| deviation.resource.id.clone()));
                }
                None => difference.deviations.push(deviation),
            }
        }
        self.compare_lines(now, &mut difference);
        // What was hidden at the baseline cannot be judged either, even if it can be read by now.
        let old = &self.baseline.original.gaps;
        let is_among = |gap: &Gap, gaps: &[Gap]| gaps.iter().any(|other| other.same_place(gap));
        for gap in now.gaps.iter().chain(old.iter().filter(|gap| !is_among(gap, &now.gaps))) {
            if let Some(rule) = self.matching_rule(&Subject::of_gap(gap)) {
                difference.used.insert(rule);
                continue;
            }
            difference.blind = true;
            if !is_among(gap, &self.baseline.reported_gaps) {
                difference.gaps.push(gap.clone());
                difference.has_new_gap |= !is_among(gap, old);
            }
        }
        difference
    }

    /// A judge with no rules, whose baseline is this one's as it was taken.
    pub fn untouched(&self) -> Self {
        Self { baseline: self.baseline.as_taken(), ..Self::default() }
    }

    /// One line for each departure from the baseline as it was taken, reported or allowed or not.
    pub fn since_baseline(&self, now: &Snapshot) -> Vec<String> {
        self.untouched().compare(now).lines().iter().map(|line| one_line(line)).collect()
    }

    /// How this one resource departs from the baseline.
    pub fn compare_one(&self, id: &Id, now: &Snapshot) -> Difference {
        let mut deviations = self.baseline.deviations_of(id, now);
        deviations.retain(|one| self.rule_for(one, now).is_none());
        Difference { deviations, ..Difference::default() }
    }

    /// Turns a difference into findings, one for each cause, and makes it part of the working baseline.
    pub fn conclude(
        &mut self,
        difference: Difference,
        now: &Snapshot,
        history: &IterationHistory,
    ) -> Vec<Finding> {
        let (original, definitions) = (&self.baseline.original, explain::Definitions::default());
        let explained = |deviations| -> Vec<_> {
            let groups = fold::fold(deviations, now, original);
            groups.iter().map(|it| explain::group(it, now, history, &definitions)).collect()
        };
        let (mut plain, mut kept) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for one in difference.deviations.iter().cloned() {
            match one.kept(original, now) {
                Some(why) => {
                    kept.entry((one.resource.id.source.clone(), why.is_chosen())).or_default()
                }
                None => &mut plain,
            }
            .push(one);
        }
        let mut findings = explained(&plain);
        findings
            .extend(kept.values().filter_map(|it| explain::kept(it, now, history, &definitions)));
        let mut warnings = explained(&difference.by_neighbours);
        warnings.retain(|warning| self.warned.insert(warning.signature.clone()));
        for warning in &mut warnings {
            warning.by_neighbour = true;
            warning.details.push("this is a neighbour's work: it managed this before, and has no part in the iteration".into());
        }
        for ((probe, type_), all) in difference.line_counts {
            let is_alike =
                |it: &&mut Finding| it.type_ == type_ && it.source.as_ref() == Some(&probe);
            if let Some(first) = findings.iter_mut().find(is_alike).filter(|_| all > MOST_LINES) {
                first.details.push(format!(
                    "the probe has {all} such lines, of which {MOST_LINES} are listed"
                ));
            }
        }
        findings.sort_by_key(|finding| finding.type_);
        findings.extend(difference.gaps.iter().map(explain::gap).chain(warnings));
        self.used.extend(difference.used);
        self.allowed = difference.allowed;
        let all = [difference.deviations, difference.by_neighbours, difference.by_allowed_writers];
        self.baseline.accept(&all.into_iter().flatten().collect::<Vec<_>>(), now);
        findings
    }

    /// Whether a rule accepts a finding that did not come from a comparison.
    pub fn allows(&mut self, finding: &Finding) -> bool {
        let rule = self.matching_rule(&Subject::of_finding(finding));
        self.used.extend(rule);
        rule.is_some()
    }

    /// The scenario's lines that hold rules which have matched nothing.
    pub fn unused_rules(&self) -> Vec<usize> {
        let unused = (0..self.rules.len()).filter(|position| !self.used.contains(position));
        unused.map(|position| self.rules[position].line).collect()
    }

    fn compare_lines(&self, now: &Snapshot, difference: &mut Difference) {
        let mut counts = BTreeMap::<_, usize>::new();
        for line in self.baseline.departures(now) {
            if let Some(rule) = line.names().find_map(|it| self.matching_rule(&line.subject(&it))) {
                difference.used.insert(rule);
                continue;
            }
            let count = counts.entry((line.probe, line.type_)).or_default();
            *count += 1;
            difference.deviations.extend((*count <= MOST_LINES).then(|| Deviation::of_line(&line)));
        }
        let counts = counts.into_iter().map(|((probe, type_), all)| ((probe.into(), type_), all));
        difference.line_counts = counts.collect();
    }

    /// The position of a rule that accepts `subject`. An unused rule is preferred, so
    /// that none of several overlapping rules is reported as unused.
    fn matching_rule(&self, subject: &Subject<'_>) -> Option<usize> {
        let matching = (0..self.rules.len()).filter(|&it| self.rules[it].matches(subject));
        matching.min_by_key(|position| self.used.contains(position))
    }

    /// What belongs to an allowed resource is allowed with it. What merely sits in an allowed namespace is not.
    fn rule_for(&self, deviation: &Deviation, now: &Snapshot) -> Option<usize> {
        let direct = self.matching_rule(&deviation.subject());
        if direct.is_some() || deviation.change.is_some() || self.rules.is_empty() {
            return direct;
        }
        let world =
            if deviation.type_ == FindingType::Lost { &self.baseline.original } else { now };
        ownership::ancestors(&deviation.resource, world).find_map(|ancestor| {
            let own = self.baseline.deviations_of(&ancestor.id, now);
            self.matching_rule(&own.iter().find(|own| own.change.is_none())?.subject())
        })
    }
}
