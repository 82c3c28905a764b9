//! What is done about findings: `[[allow]]` and `[on_anomaly]`.

use std::collections::BTreeMap;

use soakloop_reports::model::{Action, FindingType};
use toml::Spanned;

use super::build::Context;
use super::error::{Problem, Span};
use super::raw::{self, Key};
use super::shapes::{Strings, Table};
use super::{AllowRule, OnAnomaly, Patterns};

pub fn rule(cx: &Context, table: &Spanned<Table<raw::Allow>>) -> Result<AllowRule, Problem> {
    let raw::Allow { types, source, group, kind, namespace, name, field, .. } = &table.get_ref().0;
    if [types, source, group, kind, namespace, name, field].iter().all(|key| key.is_none()) {
        return Err(Problem::at(table.span(), "this rule would allow every finding")
            .help("add at least one of: type, source, group, kind, namespace, name, field"));
    }
    let span = types.as_ref().map_or(table.span(), Spanned::span);
    let types = patterns(types)?.0.into_iter().map(|word| finding_type(&word, span.clone(), &[]));
    Ok(AllowRule {
        line: cx.source.line(&table.span()),
        types: types.collect::<Result<_, _>>()?,
        source: patterns(source)?,
        group: patterns(group)?,
        kind: patterns(kind)?,
        namespace: patterns(namespace)?,
        name: patterns(name)?,
        field: patterns(field)?,
    })
}

/// An empty list is refused because it reads as "none" and would act as "any".
pub fn patterns(key: &Key<Strings>) -> Result<Patterns, Problem> {
    match key {
        Some(key) if key.get_ref().0.is_empty() => {
            Err(Problem::at(key.span(), "this list is empty")
                .help("add a value, or remove the key to match everything"))
        }
        _ => Ok(Patterns(key.as_ref().map(|key| key.get_ref().0.clone()).unwrap_or_default())),
    }
}

pub fn on_anomaly(
    table: &BTreeMap<Spanned<String>, Spanned<String>>,
    flag: Option<Action>,
) -> Result<OnAnomaly, Problem> {
    let mut on_anomaly = OnAnomaly::default();
    for (key, value) in table {
        if key.get_ref() == "default" {
            on_anomaly.default = Some(action(value)?);
            continue;
        }
        let (type_, action) =
            (finding_type(key.get_ref(), key.span(), &["default"])?, action(value)?);
        if (type_, action) == (FindingType::Blind, Action::Warn) {
            return Err(Problem::at(value.span(), "`blind` cannot be a mere warning")
                .help("to accept a known gap, add an [[allow]] rule with type = \"blind\""));
        }
        on_anomaly.by_type.insert(type_, action);
    }
    on_anomaly.default = flag.or(on_anomaly.default);
    Ok(on_anomaly)
}

/// `others` are further words that would be right in this place.
fn finding_type(word: &str, span: Span, others: &[&str]) -> Result<FindingType, Problem> {
    FindingType::ALL.into_iter().find(|type_| type_.name() == word).ok_or_else(|| {
        let known = [others, &FindingType::ALL.map(FindingType::name)].concat();
        Problem::unknown(span, "finding type", word, &known)
    })
}

fn action(value: &Spanned<String>) -> Result<Action, Problem> {
    let word = value.get_ref();
    let action = Action::ALL.into_iter().find(|action| action.name() == word);
    action.ok_or_else(|| {
        Problem::unknown(value.span(), "action", word, &Action::ALL.map(Action::name))
    })
}
