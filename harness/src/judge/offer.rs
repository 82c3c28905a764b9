//! The allow rules that a finding offers: enough to accept it again, and no more.

use std::collections::BTreeSet;

use soakloop_reports::model::{FindingType, Resource, Snapshot};

use super::allow::Subject;
use super::baseline::Deviation;
use super::fold::Group;
use super::ownership;
use super::signature::{stable, stable_name};

/// With more rules than this for what is folded, a rule covers a whole namespace or kind.
const MOST_EXACT: usize = 3;

/// One rule for more objects than this covers their kinds, whatever the name.
const MOST_NAMES: usize = 12;

/// The numbers in these names are addresses and ports, which are not random.
const MADE_OF_NUMBERS: [&str; 3] = ["Route", "RoutingRule", "FirewallRule"];

/// Rules that accept the whole group. What is owned needs none of its own.
pub fn rules(group: &Group<'_>, now: &Snapshot) -> String {
    let root = group.root;
    if root.change.is_some() {
        let field_rule = |member: &&Deviation| {
            rule(member, group.workload.is_none(), |exact| {
                Subject { field: group.whole_field().or(exact.field), ..exact }.rule()
            })
        };
        let own =
            group.folded.iter().chain([&root]).filter(|it| it.resource.id == root.resource.id);
        return Vec::from_iter(own.map(field_rule).collect::<BTreeSet<_>>()).join("\n\n");
    }
    let ids: BTreeSet<_> =
        group.folded.iter().chain([&root]).map(|member| &member.resource.id).collect();
    let is_owned = |member: &&&Deviation| {
        let parent = ownership::parents(&member.resource, now).next();
        let is_gone_with_it = || {
            member.resource.owners.iter().any(|owner| {
                ownership::owner_ids(&member.resource.id, owner).any(|id| ids.contains(&id))
            })
        };
        parent.is_some_and(|parent| ids.contains(&parent.id))
            || ownership::comes_with_namespace(&member.resource.id)
            || is_gone_with_it()
    };
    let members = || group.folded.iter().filter(|it| !is_owned(it)).chain([&root]);
    let exact =
        |member: &&Deviation| rule(member, member.type_ == FindingType::Lost, |exact| exact.rule());
    let mut rules: BTreeSet<String> = members().map(exact).collect();
    if rules.len() > MOST_EXACT + 1 {
        let wide = |member: &&Deviation| {
            let id = &member.resource.id;
            rule(member, member.type_ == FindingType::Lost, |exact| {
                let everything = Subject {
                    source: exact.source.filter(|it| *it != "main"),
                    ..Subject::of_type(member.type_)
                };
                let subject = match ownership::namespace_of(id) {
                    Some(home) if ids.contains(&home) => {
                        Subject { namespace: exact.namespace, ..everything }
                    }
                    _ if id.is("", "Namespace") => Subject { namespace: exact.name, ..everything },
                    _ if std::ptr::eq(*member, root) || member.type_ == FindingType::Stuck => exact,
                    _ => Subject { name: None, ..exact },
                };
                subject.rule()
            })
        };
        rules = members().map(wide).collect();
    }
    rules.into_iter().collect::<Vec<_>>().join("\n\n")
}

/// One rule for several objects.
pub fn rule_for_all(type_: FindingType, objects: &[&Resource]) -> String {
    let all = |part: fn(&Resource) -> Option<String>| -> Option<BTreeSet<String>> {
        objects.iter().map(|it| part(it)).collect()
    };
    let keys = [
        ("kind", all(|it| Some(it.id.kind.to_string()))),
        ("namespace", all(|it| it.id.namespace.as_deref().map(stable))),
        ("name", all(|it| Some(stable_name(it))).filter(|names| names.len() <= MOST_NAMES)),
    ];
    let line = |(key, values): (&str, Option<BTreeSet<String>>)| {
        Some(match &Vec::from_iter(values?)[..] {
            [only] => format!("\n{key} = {}", toml::Value::from(only.as_str())),
            several => format!("\n{key} = {}", toml::Value::from(several.to_vec())),
        })
    };
    Subject::of_type(type_).rule() + &String::from_iter(keys.into_iter().filter_map(line))
}

/// What the baseline had keeps its name from one iteration to the next. Any other name loses its random parts.
fn rule(member: &Deviation, is_old: bool, widen: impl Fn(Subject<'_>) -> String) -> String {
    let (resource, subject) = (&member.resource, member.subject());
    if is_old && resource.field(&["metadata", "generateName"]).is_null() {
        return widen(subject);
    }
    if resource.id.group.is_empty() && MADE_OF_NUMBERS.contains(&&*resource.id.kind) {
        let copy =
            resource.id.name.rsplit_once(" (copy ").map(|(first, _)| format!("{first} (copy *)"));
        return widen(Subject { name: copy.as_deref().or(subject.name), ..subject });
    }
    let (namespace, name) = (resource.id.namespace.as_deref().map(stable), stable_name(resource));
    widen(Subject { namespace: namespace.as_deref(), name: Some(&name), ..subject })
}
