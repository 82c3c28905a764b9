//! Counts the lines that match the scenario's log rules.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use soakloop_reports::model::text::count;
use soakloop_reports::model::{Finding, FindingType, Id, Phase};

use super::lines::{Lines, Piece};
use crate::journal::Alarms;
use crate::judge;
use crate::keeper::{Exit, Output};
use crate::redact::Redactor;
use crate::settings::LogRule;

/// A line is quoted whole or not at all, because half a secret could not be scrubbed later.
const LONGEST_QUOTE: usize = 4096;

/// How findings name a service.
pub fn service_id(name: &str) -> Id {
    Id::new("services", "", "Service", None, name)
}

/// What printed a line.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    Phase(Phase),
    Service(String),
    Pod(Id),
}

impl Origin {
    /// What a rule's `source` is matched against.
    fn name(&self) -> String {
        match self {
            Self::Phase(phase) => format!("phase/{phase}"),
            Self::Service(name) => format!("service/{name}"),
            Self::Pod(id) => format!("pod/{}/{}", id.namespace.as_deref().unwrap_or(""), id.name),
        }
    }
}

/// A run's log rules. Clones share the counts.
#[derive(Clone)]
pub struct Rules(Arc<Shared>);

struct Shared {
    rules: Vec<LogRule>,
    alarms: Alarms,
    redactor: Redactor,
    counts: Mutex<Counts>,
}

#[derive(Default)]
struct Counts {
    iteration: Option<u64>,
    /// By the rule's position.
    matches: HashMap<(usize, Origin), u64>,
}

impl Rules {
    pub fn new(rules: &[LogRule], alarms: &Alarms, redactor: &Redactor) -> Self {
        Self(Arc::new(Shared {
            rules: rules.to_vec(),
            alarms: alarms.clone(),
            redactor: redactor.clone(),
            counts: Mutex::default(),
        }))
    }

    /// Counts from zero if `iteration` is not the one under way.
    pub fn enter(&self, iteration: Option<u64>) {
        let mut counts = self.0.counts.lock();
        if counts.iteration != iteration {
            *counts = Counts { iteration, matches: HashMap::new() };
        }
    }

    pub(super) fn names_pods(&self) -> bool {
        self.0.rules.iter().any(LogRule::names_pods)
    }

    /// What reads one stream of `origin`.
    pub fn scanner(&self, origin: Origin) -> Scanner {
        let name = origin.name();
        let rules = self.0.rules.iter().enumerate();
        let applying = rules.filter(|(_, rule)| rule.sources.accept(Some(&name)));
        let applying = applying.map(|(position, _)| position).collect();
        let matcher = Matcher { applying, counted: BTreeSet::new(), rules: self.clone(), origin };
        Scanner { lines: Lines::default(), matcher }
    }

    /// Counts a match, and returns how many there have been.
    fn count(&self, position: usize, origin: &Origin) -> u64 {
        let mut counts = self.0.counts.lock();
        let matches = counts.matches.entry((position, origin.clone())).or_default();
        *matches += 1;
        *matches
    }
}

/// Applies the rules to one stream.
pub struct Scanner {
    lines: Lines,
    matcher: Matcher,
}

impl Scanner {
    /// Whether no rule names its origin.
    pub(super) fn is_idle(&self) -> bool {
        self.matcher.applying.is_empty()
    }

    fn finish(&mut self) {
        self.lines.finish(|piece| self.matcher.take(&piece));
    }
}

impl Output for Scanner {
    fn write(&mut self, bytes: &[u8]) {
        if !self.is_idle() {
            self.lines.feed(bytes, |piece| self.matcher.take(&piece));
        }
    }

    fn exited(&mut self, _: Exit) {
        self.finish();
    }
}

impl Drop for Scanner {
    fn drop(&mut self) {
        self.finish();
    }
}

struct Matcher {
    rules: Rules,
    origin: Origin,
    /// The positions of the rules that name the origin.
    applying: BTreeSet<usize>,
    /// Those that have matched the line under way.
    counted: BTreeSet<usize>,
}

impl Matcher {
    fn take(&mut self, piece: &Piece) {
        if piece.starts_line {
            self.counted.clear();
        }
        for (position, rule) in self.rules.0.rules.iter().enumerate() {
            if self.applying.contains(&position)
                && piece.matches(&rule.pattern)
                && self.counted.insert(position)
                && self.rules.count(position, &self.origin) == rule.count
            {
                self.rules.0.alarms.raise(self.finding(rule, piece));
            }
        }
    }

    fn finding(&self, rule: &LogRule, piece: &Piece) -> Finding {
        let lines =
            if rule.count == 1 { "a line".into() } else { count(rule.count as usize, "line") };
        let message = format!("printed {lines} matching `{}`", rule.pattern);
        // The runner puts in the phase that is under way.
        let finding = Finding::new(FindingType::Log, Phase::Up, message);
        let mut finding = match &self.origin {
            Origin::Phase(_) => Finding { source: Some(self.origin.name()), ..finding },
            Origin::Service(name) => finding.about(&service_id(name)),
            Origin::Pod(id) => finding.about(id),
        };
        finding.details.push(self.quote(piece));
        judge::sign(&mut finding);
        finding.signature += &format!(":{}", rule.pattern);
        finding
    }

    fn quote(&self, piece: &Piece) -> String {
        if !piece.starts_line || piece.text.len() > LONGEST_QUOTE {
            return "the line is too long to quote".into();
        }
        format!("| {}", String::from_utf8_lossy(&self.rules.0.redactor.bytes(piece.text)))
    }
}
