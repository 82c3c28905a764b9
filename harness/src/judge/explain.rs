//! Puts deviations and gaps into words.

use std::cell::OnceCell;
use std::collections::HashSet;

use serde_json::Value;
use similar::TextDiff;
use soakloop_reports::model::text::{count, shortened};
use soakloop_reports::model::{
    ALLOW_KEPT, Consequence, Finding, FindingType, Gap, Id, Owner, Phase, Resource, Snapshot,
};

use super::allow::Subject;
use super::baseline::Deviation;
use super::fields::{FieldChange, QUOTED};
use super::fold::Group;
use super::kept::Kept;
use super::signature::{signature, stable_name};
use super::{Attribution, IterationHistory, blockers, offer, ownership};

/// The most lines of a diff that a finding holds. The bundle has both states whole.
const DIFF_LINES: usize = 40;

/// The most objects or fields that a finding about several lists.
pub const MEMBERS_SHOWN: usize = 10;

pub fn gap(gap: &Gap) -> Finding {
    let message = format!("cannot be read: {}", gap.reason);
    let mut finding = Finding::new(FindingType::Blind, Phase::Settle, message);
    finding.source = Some(gap.source.clone());
    (finding.group, finding.kind, finding.namespace) =
        (gap.group.clone(), gap.kind.clone(), gap.namespace.clone());
    finding.signature = signature(&finding, None);
    // Accepting a whole unreadable source would make a green run meaningless, so no rule is offered.
    finding.allow = gap.group.is_some().then(|| Subject::of_gap(gap).rule());
    finding
}

/// The groups and kinds that have a CRD. CRDs can be large, so they are read at most once.
#[derive(Default)]
pub struct Definitions(OnceCell<HashSet<(String, String)>>);

impl Definitions {
    fn cover(&self, owner: &Owner, now: &Snapshot) -> bool {
        let read = || now.resources.values().filter_map(|crd| ownership::defined_by(crd)).collect();
        self.0.get_or_init(read).contains(&(owner.group().to_owned(), owner.kind.clone()))
    }
}

pub fn group(
    group: &Group<'_>,
    now: &Snapshot,
    history: &IterationHistory,
    definitions: &Definitions,
) -> Finding {
    let Deviation { type_, resource, change } = group.root;
    let mut finding = Finding::new(*type_, Phase::Settle, String::new()).about(&resource.id);
    finding.uid.clone_from(&resource.uid);
    // Only a cluster has writers and a history.
    let is_object = !resource.field(&["apiVersion"]).is_null();
    let deletion = history.deletion(resource);
    let (message, writer) = match (change, type_) {
        (Some(change), _) if let Some(workload) = group.workload => {
            finding.field = Some(change.field.clone());
            finding.details = subfields(group);
            let (pods, field) = (&workload.id, &change.field);
            (
                format!(
                    "is a new pod of {pods}, and differs from the old ones in {field}, though its template does not"
                ),
                None,
            )
        }
        (Some(change), _) => {
            finding.field = Some(change.field.clone());
            finding.details = line_diff(change);
            let mut what = if finding.details.is_empty() {
                change.to_string()
            } else {
                format!("the lines of {} were changed", change.field)
            };
            if let Some(whole) = group.whole_field() {
                finding.details = subfields(group);
                let verb = if change.after.is_some() { "added" } else { "removed" };
                what = format!(
                    "{whole}, with {}, was {verb}",
                    count(group.folded.len() + 1, "subfield")
                );
            }
            let (when, writer) = history.edit(resource, change);
            if is_object {
                what += &format!(" {when}");
                if writer.is_none() && change.after.is_none() {
                    what += "; only an audit log can name who removed a field";
                }
            }
            (what, writer)
        }
        (_, FindingType::Lost) => {
            let is_replaced = now.resources.contains_key(&resource.id);
            let state = if is_replaced { "has been replaced by a new one" } else { "is gone" };
            let when =
                deletion.map(|made| format!("; deleted {}", made.words())).unwrap_or_default();
            let writer = deletion.and_then(|made| made.writer.clone());
            (format!("was there before and {state}{when}"), writer)
        }
        _ => {
            let (origin, writer) = history.origin(resource);
            let origin = origin.or(Some("is still there".into()));
            let clauses =
                [origin, why_left(resource, now, definitions), history.attempts(resource)];
            (clauses.into_iter().flatten().collect::<Vec<_>>().join("; "), writer)
        }
    };
    finding.message = message;
    if let Some(earlier) =
        history.came_back_from(resource).filter(|_| *type_ == FindingType::Leftover)
    {
        finding.iteration = Some(earlier);
        finding.message = format!(
            "went in iteration {earlier} and came back in a later one; {}",
            finding.message
        );
    }
    finding.set_writer(writer);
    if let Some(chain) = &group.chain {
        if let Some(position) = chain.iter().position(|link| link.id == resource.id) {
            finding.message = blockers::reason(chain[position], now);
            let waiting: Vec<_> =
                chain[..position].iter().rev().map(|it| it.id.to_string()).collect();
            if !waiting.is_empty() {
                finding.message +=
                    &format!("; it holds up the deletion of {}", waiting.join(", then "));
            }
        }
        // The child that a terminating parent waits for is part of that deletion, begun or not.
        if ownership::parents(resource, now)
            .any(|parent| chain.iter().any(|link| link.id == parent.id))
        {
            finding.type_ = FindingType::Stuck;
        }
        if chain.len() > 1 {
            finding.details =
                chain.iter().map(|it| format!("{} {}", it.id, blockers::reason(it, now))).collect();
            finding.details[1..].iter_mut().for_each(|line| line.insert_str(0, "-> "));
        }
        if finding.type_ == FindingType::Stuck {
            finding.details.extend(history.origin(resource).0);
            if let Some(finalizer) = resource.finalizers.first() {
                finding.set_writer(history.finalizer_owner(resource, finalizer));
            }
            let requested =
                |made: &Attribution| format!("its deletion was requested {}", made.words());
            finding.details.extend(deletion.map(requested));
        }
    }
    let consequence = |folded: &&Deviation| Consequence {
        type_: folded.type_,
        id: folded.resource.id.clone(),
        uid: folded.resource.uid.clone(),
    };
    finding.folded =
        group.folded.iter().filter(|it| it.resource.id != resource.id).map(consequence).collect();
    finding.folded.dedup();
    // The first subfield signs for all, so that the runs of earlier releases have the signature too.
    finding.signature = signature(&finding, Some(&stable_name(resource)));
    finding.field = group.whole_field().map(str::to_owned).or(finding.field.take());
    finding.allow = Some(offer::rules(group, now));
    finding
}

/// One finding for leftovers that Helm keeps: either hooks, or what the chart asks to be kept.
pub fn kept(
    deviations: &[Deviation],
    now: &Snapshot,
    history: &IterationHistory,
    definitions: &Definitions,
) -> Option<Finding> {
    let own = deviations.iter().filter_map(|it| Some((it, Kept::of(&it.resource)?)));
    let mut own = Vec::from_iter(own);
    // The one that signs for all should be the one that every install has.
    let leading = ["CustomResourceDefinition", "Job", "Pod"];
    own.sort_by_key(|(it, _)| leading.map(|kind| *it.resource.id.kind != *kind));
    let root = own.first().map(|it| it.0).or(deviations.first())?;
    let folded = deviations.iter().filter(|it| !std::ptr::eq(*it, root)).collect();
    let together = Group { root, folded, workload: None, chain: None };
    let mut finding = group(&together, now, history, definitions);
    let Some(((_, why), others)) = own.split_first() else { return Some(finding) };
    let line = |(it, kept): &(&Deviation, Kept)| match kept == why {
        true => format!("likewise {}", it.resource.id),
        false => format!("{} stays too: {}", it.resource.id, kept.reason(&it.resource)),
    };
    finding.details = first_lines(others.iter().map(line).collect(), MEMBERS_SHOWN);
    let signature_of = |(it, _): &(&Deviation, _)| {
        let alone = Finding::new(it.type_, Phase::Settle, String::new()).about(&it.resource.id);
        signature(&alone, Some(&stable_name(&it.resource)))
    };
    finding.also = others.iter().map(signature_of).collect();
    if why.is_chosen() {
        finding.allow = Some(ALLOW_KEPT.into());
    } else if !others.is_empty() {
        let hooks = Vec::from_iter(own.iter().map(|(it, _)| &*it.resource));
        finding.allow = Some(offer::rule_for_all(FindingType::Leftover, &hooks));
    }
    Some(finding)
}

/// The changes that the group has of its first object.
fn subfields(group: &Group<'_>) -> Vec<String> {
    let own = group.folded.iter().filter(|it| it.resource.id == group.root.resource.id);
    let changes = [&group.root].into_iter().chain(own).filter_map(|it| it.change.as_ref());
    capped(changes.map(ToString::to_string).collect())
}

fn why_left(resource: &Resource, now: &Snapshot, definitions: &Definitions) -> Option<String> {
    let body = resource.value();
    if body.get("apiVersion").is_none() {
        return body["summary"].as_str().map(str::to_owned);
    }
    let harm =
        blockers::what_it_blocks(resource, now).or_else(|| blockers::wrong_uid(resource, now));
    Some(if let Some(harm) = harm {
        format!("it {harm}")
    } else if let Some(kept) = Kept::of(resource) {
        kept.reason(resource)
    } else {
        uncollected(resource, now, definitions)
    })
}

/// Why the garbage collector has not taken it.
fn uncollected(resource: &Resource, now: &Snapshot, definitions: &Definitions) -> String {
    let Some(owner) = resource.owners.first() else {
        return "it has no owner, so the garbage collector leaves it".to_owned();
    };
    let crd =
        Id::new(&resource.id.source, "apiextensions.k8s.io", "CustomResourceDefinition", None, "");
    let is_undefined = || !now.hides(&crd) && !definitions.cover(owner, now);
    let state = match ownership::is_orphan(resource, now) {
        true if ownership::owner_ids(&resource.id, owner).take(1).any(|id| now.hides(&id)) => {
            "cannot be read"
        }
        true if ownership::is_custom(owner.group()) && is_undefined() => {
            "is gone, but its CRD went first, so the garbage collector cannot check that"
        }
        true => "is gone",
        false => "still exists",
    };
    format!("its owner {} {} {state}", owner.kind, owner.name)
}

fn line_diff(change: &FieldChange) -> Vec<String> {
    let (Some(Value::String(before)), Some(Value::String(after))) = (&change.before, &change.after)
    else {
        return Vec::new();
    };
    if !before.contains('\n') && !after.contains('\n') {
        return Vec::new();
    }
    let diff = TextDiff::from_lines(before, after);
    let hunks = diff.grouped_ops(1);
    let mut lines = Vec::new();
    for line in hunks.iter().flatten().flat_map(|operation| diff.iter_changes(operation)) {
        let text = shortened(line.value().trim_end_matches('\n'), 2 * QUOTED);
        lines.push(format!("{} {text}", line.tag()));
    }
    capped(lines)
}

fn capped(lines: Vec<String>) -> Vec<String> {
    first_lines(lines, DIFF_LINES)
}

/// At most so many, and one that counts the rest.
pub fn first_lines(mut lines: Vec<String>, most: usize) -> Vec<String> {
    if lines.len() > most {
        let more = lines.split_off(most).len();
        lines.push(format!("  and {}", count(more, "more line")));
    }
    lines
}
