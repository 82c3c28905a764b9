//! Whether the world after `test` is that of the reference iterations.

mod installed;
mod pairs;
mod references;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};

use serde_json::Value;
use soakloop_reports::model::text::{count, shortened};
use soakloop_reports::model::{Consequence, Finding, FindingType, Phase, Resource, Snapshot};

pub use self::installed::Installed;
use self::pairs::{How, Mismatch};
pub use self::references::{Movement, References};
use super::allow::Subject;
use super::explain::{MEMBERS_SHOWN, first_lines};
use super::fields::{FieldChange, QUOTED};
use super::kept::Kept;
use super::signature::{signature, stable_name};
use super::{Difference, Judge, offer, ownership};

const DIFFERS: FindingType = FindingType::Differs;

impl Judge {
    /// What has become of the world. Ask a judge that is [untouched](Self::untouched).
    pub fn installed(&self, now: &Snapshot) -> Installed {
        let Difference { deviations, has_new_gap, .. } = self.compare(now);
        Installed { has_new_gap, ..Installed::new(deviations, now) }
    }

    /// One finding for each object that is not as in the references, and one for all of `crds/`.
    ///
    /// What earlier iterations have left is none of this one's doing, and is left out.
    pub fn differences(
        &mut self,
        references: &References,
        installed: &Installed,
        origin: u64,
    ) -> Vec<Finding> {
        let mut all = references.mismatches(installed, origin);
        let earlier = self.leftovers();
        all.retain(|it| !earlier.contains(&it.resource.id));
        let mut groups = fold(all);
        groups.retain_mut(|(root, _)| self.drop_allowed(root));
        let is_of_crds =
            |(root, _): &(Mismatch, _)| Kept::of(&root.resource) == Some(Kept::Definition);
        let (definitions, others): (Vec<_>, Vec<_>) = groups.into_iter().partition(is_of_crds);
        let mut findings = Vec::from_iter(of_definitions(&definitions));
        findings.extend(others.iter().map(|(root, folded)| finding(root, folded)));
        let basis = format!("compared with {}", count(references.count, "reference iteration"));
        findings.iter_mut().for_each(|it| it.details.push(basis.clone()));
        findings
    }

    /// Takes out the fields that rules accept, and says whether anything is left.
    fn drop_allowed(&mut self, mismatch: &mut Mismatch) -> bool {
        let whole = Finding::new(DIFFERS, Phase::Test, String::new()).about(&mismatch.resource.id);
        let How::Fields(changes) = &mut mismatch.how else { return !self.allows(&whole) };
        changes.retain(|it| {
            let (field, within) = (Some(&*it.field), it.within.as_deref());
            let rule =
                self.matching_rule(&Subject { field, within, ..Subject::of_finding(&whole) });
            self.used.extend(rule);
            rule.is_none()
        });
        !changes.is_empty()
    }
}

/// Puts what is missing or extra under its owner or namespace, if that is so too.
fn fold(all: Vec<Mismatch>) -> Vec<(Mismatch, Vec<Consequence>)> {
    let whole = all.iter().enumerate().filter(|(_, it)| !matches!(it.how, How::Fields(_)));
    let positions: HashMap<_, _> = whole.map(|(at, it)| (&it.resource.id, at)).collect();
    let parent = |at: &usize| {
        let Mismatch { resource, how } = &all[*at];
        let owners = resource.owners.iter().flat_map(|it| ownership::owner_ids(&resource.id, it));
        let above = owners.chain(ownership::namespace_of(&resource.id));
        let is_alike =
            |other: &usize| std::mem::discriminant(&all[*other].how) == std::mem::discriminant(how);
        above.filter_map(|id| positions.get(&id).copied()).find(is_alike)
    };
    let mut folded = vec![Some(Vec::new()); all.len()];
    for (at, Mismatch { resource, .. }) in all.iter().enumerate() {
        let top = std::iter::successors(parent(&at), parent).take(ownership::MAX_DEPTH).last();
        // Owners that form a cycle have no top.
        if let Some(top) = top.filter(|top| parent(top).is_none()) {
            folded[at] = None;
            folded[top].iter_mut().for_each(|list| list.push(consequence(resource)));
        }
    }
    all.into_iter().zip(folded).filter_map(|(root, folded)| Some((root, folded?))).collect()
}

fn consequence(resource: &Resource) -> Consequence {
    Consequence { type_: DIFFERS, id: resource.id.clone(), uid: resource.uid.clone() }
}

fn finding(mismatch: &Mismatch, folded: &[Consequence]) -> Finding {
    let (resource, mut lines) = (&mismatch.resource, lines(mismatch));
    let mut finding = Finding::new(DIFFERS, Phase::Test, headline(&lines)).about(&resource.id);
    let name = stable_name(resource);
    finding.signature = signature(&finding, Some(&name));
    (finding.uid, finding.folded) = (resource.uid.clone(), folded.to_vec());
    if let How::Fields(changes) = &mismatch.how {
        finding.field = changes.first().map(|it| it.within.as_ref().unwrap_or(&it.field).clone());
    }
    let field = finding.field.as_deref().filter(|_| lines.len() == 1);
    finding.allow =
        Some(Subject { name: Some(&name), field, ..Subject::of_finding(&finding) }.rule());
    finding.details = first_lines(lines.split_off(1), MEMBERS_SHOWN);
    finding
}

fn of_definitions(all: &[(Mismatch, Vec<Consequence>)]) -> Option<Finding> {
    let ((first, _), others) = all.split_first()?;
    let mut finding =
        finding(first, &Vec::from_iter(others.iter().map(|it| consequence(&it.0.resource))));
    finding.message += "; helm installs the chart's crds/ folder once, and never upgrades it";
    if !others.is_empty() {
        let line =
            |(it, _): &(Mismatch, _)| format!("{} {}", it.resource.id.name, headline(&lines(it)));
        finding.details = first_lines(others.iter().map(line).collect(), MEMBERS_SHOWN);
        let definitions = Vec::from_iter(all.iter().map(|(it, _)| &*it.resource));
        finding.allow = Some(offer::rule_for_all(DIFFERS, &definitions));
    }
    Some(finding)
}

fn headline(lines: &[String]) -> String {
    match lines.len() {
        ..=1 => lines.concat(),
        all => format!("{}, and differs in {}", lines[0], count(all - 1, "more field")),
    }
}

/// One for the object, or one for each field. The subfields of one that came or went have none.
fn lines(mismatch: &Mismatch) -> Vec<String> {
    match &mismatch.how {
        How::Missing => vec!["is missing, though the references have it".into()],
        How::Extra => {
            let kept = Kept::of(&mismatch.resource).filter(|it| *it != Kept::Definition);
            let why = kept.map(|it| format!("; {}", it.reason(&mismatch.resource)));
            vec![format!("is extra: the references do not have it{}", why.unwrap_or_default())]
        }
        How::Fields(changes) => {
            let mut told = HashSet::new();
            let firsts =
                changes.iter().filter(|it| it.within.as_ref().is_none_or(|it| told.insert(it)));
            let is_definition = &*mismatch.resource.id.kind == "CustomResourceDefinition";
            // In a schema, each level has a word that says nothing.
            let brief = |line: String| {
                line.replace(".schema.openAPIV3Schema", "").replace(".properties.", ".")
            };
            firsts
                .map(field_line)
                .map(|line| if is_definition { brief(line) } else { line })
                .collect()
        }
    }
}

fn field_line(FieldChange { field, before, after, within }: &FieldChange) -> String {
    let what =
        |value: &Value| within.clone().unwrap_or_else(|| format!("{field} = {}", quoted(value, 0)));
    match (before, after) {
        (Some(theirs), Some(own)) => {
            let (a, b) = (theirs.to_string(), own.to_string());
            let same = a.chars().zip(b.chars()).take_while(|(a, b)| a == b).count();
            let from = if same > QUOTED / 2 { same - QUOTED / 4 } else { 0 };
            format!(
                "has {field} = {} where the references have {}",
                quoted(own, from),
                quoted(theirs, from)
            )
        }
        (Some(theirs), None) => format!("lacks {}, which the references have", what(theirs)),
        (None, own) => {
            format!("has {}, which the references lack", what(own.as_ref().unwrap_or_default()))
        }
    }
}

/// A value from one of its characters on, so that two long ones show where they part.
fn quoted(value: &Value, from: usize) -> String {
    let rest = String::from_iter(value.to_string().chars().skip(from));
    format!("{}{}", if from > 0 { "…" } else { "" }, shortened(&rest, QUOTED))
}
