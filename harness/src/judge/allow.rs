//! Allow rules: matching them, and writing one for a finding.

use soakloop_reports::model::{Finding, FindingType, Gap, NAMESPACES, Resource};
use wildmatch::WildMatch;

use super::kept::Kept;
use super::signature::stable_source;

/// The default cluster, and the sources whose kinds no other has.
const USUAL_SOURCES: [&str; 6] = ["main", "host", "podman", "docker", "gauges", "services"];

/// Alternatives in which only `*` and `?` are special. None at all matches anything.
#[derive(Clone, Debug, Default)]
pub struct Patterns(pub Vec<String>);

impl Patterns {
    /// Whether `value` is accepted. An absent value passes only if there is no pattern.
    pub fn accept(&self, value: Option<&str>) -> bool {
        self.0.is_empty()
            || value.is_some_and(|value| self.0.iter().any(|p| WildMatch::new(p).matches(value)))
    }
}

/// Accepts the findings that match all of its parts.
#[derive(Clone, Debug, Default)]
pub struct AllowRule {
    /// Where the rule stands in the scenario; 0 if a flag gave it.
    pub line: usize,
    /// None at all matches every type but `blind`, which must be asked for by name.
    pub types: Vec<FindingType>,
    pub source: Patterns,
    pub group: Patterns,
    pub kind: Patterns,
    pub namespace: Patterns,
    pub name: Patterns,
    pub field: Patterns,
    pub writer: Patterns,
    /// Whether it matches only the leftovers of a chart's `crds/` and of its keep policy.
    pub kept: bool,
}

impl AllowRule {
    pub(super) fn matches(&self, subject: &Subject<'_>) -> bool {
        let type_matches = match self.types.is_empty() {
            true => subject.type_ != FindingType::Blind,
            false => self.types.contains(&subject.type_),
        };
        // A rule for a namespace covers the Namespace object too.
        let is_namespace =
            subject.group.zip(subject.kind).is_some_and(|it| NAMESPACES.contains(&it));
        // A fight has several.
        let mut writers = subject.writer.into_iter().flat_map(|names| names.split(", "));
        type_matches
            && self.source.accept(subject.source)
            && self.group.accept(subject.group)
            && self.kind.accept(subject.kind)
            && self.namespace.accept(if is_namespace { subject.name } else { subject.namespace })
            && self.name.accept(subject.name)
            && (self.field.accept(subject.field) || self.field.accept(subject.within))
            && (self.writer.0.is_empty() || writers.any(|it| self.writer.accept(Some(it))))
            && (!self.kept || subject.leftover.and_then(Kept::of).is_some_and(Kept::is_chosen))
    }
}

/// What a rule is matched against.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub type_: FindingType,
    pub source: Option<&'a str>,
    pub group: Option<&'a str>,
    pub kind: Option<&'a str>,
    pub namespace: Option<&'a str>,
    pub name: Option<&'a str>,
    pub field: Option<&'a str>,
    /// The field that `field` came or went with.
    pub within: Option<&'a str>,
    pub writer: Option<&'a str>,
    /// The object, if the subject is a leftover.
    pub leftover: Option<&'a Resource>,
}

impl<'a> Subject<'a> {
    pub fn of_type(type_: FindingType) -> Self {
        let [source, group, kind, namespace, name, field, within, writer] = [None; 8];
        Self { type_, source, group, kind, namespace, name, field, within, writer, leftover: None }
    }

    pub fn of_gap(gap: &'a Gap) -> Self {
        Self {
            source: Some(&gap.source),
            group: gap.group.as_deref(),
            kind: gap.kind.as_deref(),
            namespace: gap.namespace.as_deref(),
            ..Self::of_type(FindingType::Blind)
        }
    }

    pub fn of_finding(finding: &'a Finding) -> Self {
        Self {
            type_: finding.type_,
            source: finding.source.as_deref(),
            group: finding.group.as_deref(),
            kind: finding.kind.as_deref(),
            namespace: finding.namespace.as_deref(),
            name: finding.name.as_deref(),
            field: finding.field.as_deref(),
            within: None,
            writer: finding.writer.as_deref(),
            leftover: None,
        }
    }

    /// A rule to paste. It leaves out a source that goes without saying.
    pub fn rule(&self) -> String {
        let is_narrow = self.kind.is_some() || self.group.is_some();
        let source = self
            .source
            .filter(|source| !is_narrow || !USUAL_SOURCES.contains(source))
            .map(stable_source);
        let group = self.group.filter(|group| !group.is_empty());
        let parts = [
            ("type", Some(self.type_.name())),
            ("source", source.as_deref()),
            ("group", group),
            ("kind", self.kind),
            ("namespace", self.namespace),
            ("name", self.name),
            ("field", self.field),
        ];
        let lines = parts
            .iter()
            .filter_map(|(key, value)| Some(format!("\n{key} = {}", toml::Value::from((*value)?))));
        format!("[[allow]]{}", lines.collect::<String>())
    }
}

/// The rule that accepts exactly this finding.
pub fn rule_for(finding: &Finding) -> String {
    Subject::of_finding(finding).rule()
}
