//! The facts of several iterations side by side, and those that one has too many or too few of.

use std::collections::{HashMap, HashSet};

use chrono::TimeDelta;
use soakloop_reports::model::{Finding, FindingType, Id, Phase};

use super::subjects::{Subject, Subjects};
use super::trace::{Fact, FactKind, Time, Trace, hash};
use super::{Difference, DifferenceKind};

/// What a fact is about: an object's creation, say, or one of its fields.
type Slot = u64;

/// Equal for the same fact in any iteration.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    slot: Slot,
    value: u64,
}

/// A fact, and how many like it came before it in its iteration.
pub struct Entry<'a> {
    pub fact: &'a Fact,
    pub subject: Subject,
    key: Key,
    nth: usize,
}

impl Entry<'_> {
    pub fn slot(&self) -> Slot {
        self.key.slot
    }
}

/// One iteration.
pub struct IndexedTrace<'a> {
    pub trace: &'a Trace,
    pub entries: Vec<Entry<'a>>,
    times: HashMap<Key, Vec<Time>>,
}

impl<'a> IndexedTrace<'a> {
    fn new(trace: &'a Trace, subjects: &Subjects) -> Self {
        let mut times: HashMap<Key, Vec<Time>> = HashMap::new();
        let entry = |fact: &'a Fact| {
            let subject = subjects.of(&fact.change.id);
            let (about, value) = match &fact.what {
                FactKind::Owner(reference) => (reference.0.kind.as_str(), hash(reference.1)),
                FactKind::Field { path, value, .. } => (&**path, *value),
                FactKind::Created | FactKind::DeletionRequested | FactKind::Removed => ("", 0),
            };
            let slot = hash((subject, std::mem::discriminant(&fact.what), about));
            let key = Key { slot, value };
            let earlier = times.entry(key).or_insert_with(|| Vec::with_capacity(1));
            earlier.push(fact.change.at);
            Entry { fact, subject, key, nth: earlier.len() - 1 }
        };
        Self { trace, entries: trace.facts.iter().map(entry).collect(), times }
    }

    fn count(&self, key: Key) -> usize {
        self.times.get(&key).map_or(0, Vec::len)
    }

    /// When this iteration had the counterpart of another's entry.
    pub fn time_of(&self, entry: &Entry<'_>) -> Option<Time> {
        self.times.get(&entry.key)?.get(entry.nth).copied()
    }

    fn start_of(&self, phase: Phase) -> Option<Time> {
        self.trace.phases.iter().find(|(begun, _)| *begun == phase).map(|(_, at)| *at)
    }
}

pub struct Alignment<'a> {
    pub failing: IndexedTrace<'a>,
    pub passing: Vec<IndexedTrace<'a>>,
    pub subjects: Subjects,
    findings: &'a [&'a Finding],
}

impl<'a> Alignment<'a> {
    pub fn new(failing: &'a Trace, passing: &'a [Trace], findings: &'a [&'a Finding]) -> Self {
        let found: Vec<_> = findings.iter().flat_map(|finding| finding.ids()).collect();
        let traces: Vec<&Trace> = passing.iter().chain([failing]).collect();
        let subjects = Subjects::new(&traces, &found);
        Self {
            failing: IndexedTrace::new(failing, &subjects),
            passing: passing.iter().map(|trace| IndexedTrace::new(trace, &subjects)).collect(),
            subjects,
            findings,
        }
    }

    /// How often each passing iteration had this fact, if they agree.
    pub fn usual(&self, entry: &Entry<'_>) -> Option<usize> {
        let mut counts = self.passing.iter().map(|indexed| indexed.count(entry.key));
        counts.next().filter(|first| counts.all(|count| count == *first))
    }

    /// What the failing iteration had, or had again, and no passing one did.
    pub fn extra(&self) -> Vec<Difference<'a>> {
        let all = self.passing.iter().flat_map(|indexed| indexed.times.keys());
        let is_absent_in_some =
            |key: &&Key| self.passing.iter().any(|indexed| indexed.count(**key) == 0);
        let varying: HashSet<Slot> = all.filter(is_absent_in_some).map(|key| key.slot).collect();
        let extra = |entry: &Entry<'a>| {
            let usual = self.usual(entry).filter(|usual| entry.nth >= *usual)?;
            (!entry.fact.is_field() || !varying.contains(&entry.key.slot))
                .then(|| Difference::new(DifferenceKind::Extra { usual }, entry))
        };
        self.failing.entries.iter().filter_map(extra).collect()
    }

    /// What every passing iteration had and the failing one lacks, each where it would have come.
    pub fn missing(&self) -> Vec<Difference<'a>> {
        let Some(reference) = self.passing.last() else { return Vec::new() };
        let (mut missing, mut excused, mut awaited) = (Vec::new(), HashSet::new(), HashSet::new());
        let leftovers = self.findings.iter().flat_map(|finding| &finding.began_with);
        let leftovers: HashSet<&Id> = leftovers.map(|it| &it.id).collect();
        let left_subjects: HashSet<Subject> =
            leftovers.iter().map(|id| self.subjects.of(id)).collect();
        // How much later the failing iteration had the last fact that both had.
        let (mut phase, mut lag) = (None, TimeDelta::zero());
        for entry in &reference.entries {
            let change = &entry.fact.change;
            if phase.replace(change.phase) != Some(change.phase) {
                let starts =
                    self.failing.start_of(change.phase).zip(reference.start_of(change.phase));
                lag = starts.map_or(lag, |(ours, theirs)| ours - theirs);
            }
            if let Some(at) = self.failing.time_of(entry) {
                lag = if self.usual(entry).is_some() { at - change.at } else { lag };
                continue;
            }
            let had = self.failing.count(entry.key);
            let is_in_all = self.passing.iter().all(|indexed| indexed.time_of(entry).is_some());
            if !is_in_all || (had > 0 && self.usual(entry).is_none()) {
                continue;
            }
            // Objects that few iterations have may share a subject, so the leftover itself goes by its id.
            let is_left =
                |owner: &Subject| *owner != entry.subject && left_subjects.contains(owner);
            let has_left_owner = || self.subjects.with_owners(entry.subject).iter().any(is_left);
            if change.creates && (leftovers.contains(&*change.id) || has_left_owner()) {
                continue;
            }
            let is_due = !excused.contains(&entry.subject)
                && !excused.contains(&entry.key.slot)
                && match self.progress(change.phase) {
                    Progress::Complete => true,
                    Progress::NotReached => false,
                    // The first thing that did not come is what the phase was waiting for.
                    Progress::Stopped => {
                        awaited.insert((change.phase, entry.fact.is_incidental()))
                            || self.subjects.is_near(entry.subject)
                    }
                };
            if is_due {
                let at = change.at.checked_add_signed(lag).unwrap_or(change.at);
                let kind = DifferenceKind::Missing { had };
                missing.push(Difference { at, ..Difference::new(kind, entry) });
            } else {
                // If an object was never created, its later changes and its removal are not missing.
                excused.insert(if change.creates { entry.subject } else { entry.key.slot });
            }
        }
        missing
    }

    fn progress(&self, phase: Phase) -> Progress {
        use FindingType::{Failed, Slow, Timeout};
        let found = |types: &[FindingType]| {
            self.findings.iter().any(|one| one.phase == phase && types.contains(&one.type_))
        };
        let is_last = self.failing.trace.phases.last().is_some_and(|(last, _)| *last == phase);
        let is_open = is_last && phase != Phase::Settle;
        if found(&[Failed, Timeout]) || (is_open && found(&[Slow])) {
            Progress::Stopped
        } else if is_open || self.failing.start_of(phase).is_none() {
            Progress::NotReached
        } else {
            Progress::Complete
        }
    }
}

/// How far the failing iteration got in a phase.
enum Progress {
    Complete,
    /// It failed or hung there.
    Stopped,
    /// It never began the phase, or was cut short in it for a reason that lies elsewhere.
    NotReached,
}
