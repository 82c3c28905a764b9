//! What is done about findings: `[[allow]]` and `[on_anomaly]`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use soakloop_reports::model::{Action, FindingType};

use super::context::Context;
use super::error::Problem;
use super::shapes::{Key, Spanned, Strings, Table, words};
use super::source::Span;
use crate::judge::{AllowRule, Patterns};

/// The actions that the scenario and the flags name.
#[derive(Clone, Debug, Default)]
pub struct OnAnomaly {
    pub default: Option<Action>,
    pub by_type: BTreeMap<FindingType, Action>,
}

impl OnAnomaly {
    /// The action for a type of finding. `learned` marks a `slow` whose limit nobody wrote down.
    pub fn action(&self, type_: FindingType, learned: bool) -> Action {
        use FindingType::*;
        let named = self.by_type.get(&type_).copied();
        match type_ {
            Owner | Race | Churn | Growth | Drift => named.unwrap_or(Action::Warn),
            Blind => named.unwrap_or(Action::Capture),
            Slow if learned => named.or(self.default).unwrap_or(Action::Capture),
            Failed | Timeout | Slow | Log | Leftover | Stuck | Changed | Lost => {
                named.or(self.default).unwrap_or(Action::Freeze)
            }
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RawAllow {
    /// Finding types; without it, all but blind.
    #[schemars(extend("anyOf" = words(&FindingType::ALL.map(FindingType::name))))]
    #[serde(rename = "type")]
    types: Key<Strings>,
    /// Patterns for the cluster or other source.
    source: Key<Strings>,
    /// Patterns for the API group.
    group: Key<Strings>,
    /// Patterns for the kind.
    kind: Key<Strings>,
    /// Patterns for the namespace.
    namespace: Key<Strings>,
    /// Patterns for the name.
    name: Key<Strings>,
    /// Patterns for a changed field.
    field: Key<Strings>,
    /// Only for the people who read the scenario.
    #[serde(rename = "reason")]
    _reason: Option<String>,
}

pub fn rule(cx: &Context, table: &Spanned<Table<RawAllow>>) -> Result<AllowRule, Problem> {
    let RawAllow { types, source, group, kind, namespace, name, field, .. } = &table.get_ref().0;
    if [types, source, group, kind, namespace, name, field].iter().all(|key| key.is_none()) {
        return Err(Problem::at(table.span(), "this rule would allow every finding")
            .help("add at least one of: type, source, group, kind, namespace, name, field"));
    }
    let span = types.as_ref().map_or(table.span(), |key| key.span());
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
