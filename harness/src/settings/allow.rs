//! What is done about findings: `[[allow]]` and `[on_anomaly]`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use soakloop_reports::model::{Action, FindingType};

use super::shapes::words;
use super::{Checked, Context, Key, Problem, Spanned, Strings, Table};
use crate::judge::{AllowRule, Patterns};

/// The actions that the scenario and the flags name.
#[derive(Clone, Debug, Default)]
pub struct OnAnomaly {
    pub default: Option<Action>,
    pub by_type: BTreeMap<FindingType, Action>,
}

impl OnAnomaly {
    /// Where provocations are what makes the world differ, that is a fault like any other.
    pub fn count_differs_as_anomaly(&mut self) {
        self.by_type.entry(FindingType::Differs).or_insert(self.default.unwrap_or(Action::Freeze));
    }

    /// The action for a type of finding. `learned` marks a `slow` whose limit nobody wrote down.
    pub fn action(&self, type_: FindingType, learned: bool) -> Action {
        let unnamed = if type_.warns_by_default() {
            Action::Warn
        } else if type_ == FindingType::Blind {
            Action::Capture
        } else if type_ == FindingType::Slow && learned {
            self.default.unwrap_or(Action::Capture)
        } else {
            self.default.unwrap_or(Action::Freeze)
        };
        self.by_type.get(&type_).copied().unwrap_or(unnamed)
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
    /// Patterns for the writer that the finding names.
    writer: Key<Strings>,
    /// Match only what Helm keeps on purpose: crds/, and objects with the keep policy.
    kept: Key<bool>,
    /// Only for the people who read the scenario.
    #[serde(rename = "reason")]
    _reason: Option<String>,
}

pub fn rule(cx: &Context, table: &Spanned<Table<RawAllow>>) -> Checked<AllowRule> {
    let RawAllow { types, source, group, kind, namespace, name, field, writer, kept, .. } =
        &table.get_ref().0;
    if let Some(key) = kept.as_ref().filter(|kept| !***kept) {
        return Err(key.problem("`kept` can only be true").help("remove it"));
    }
    let keys = [types, source, group, kind, namespace, name, field, writer];
    if kept.is_none() && keys.iter().all(|key| key.is_none()) {
        let problem = table.problem("this rule would allow every finding");
        return Err(problem.help(
            "add at least one of: type, source, group, kind, namespace, name, field, writer, kept",
        ));
    }
    let words = patterns(types)?.0;
    let words = types.iter().flat_map(|key| words.iter().map(|word| key.with(word.clone())));
    Ok(AllowRule {
        line: cx.source.line(&table.span()),
        types: words.map(|word| finding_type(&word, &[])).collect::<Result<_, _>>()?,
        source: patterns(source)?,
        group: patterns(group)?,
        kind: patterns(kind)?,
        namespace: patterns(namespace)?,
        name: patterns(name)?,
        field: patterns(field)?,
        writer: patterns(writer)?,
        kept: kept.is_some(),
    })
}

/// The rule of an `--allow`.
pub fn rule_of_flag(cx: &Context, keys: &str) -> Checked<AllowRule> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Flag {
        rule: Spanned<Table<RawAllow>>,
    }
    let text = format!("rule = {{ {keys} }}");
    let example = r#"write the keys as in a scenario: --allow 'kind = "Secret", name = "web-*"'"#;
    let flag =
        toml::from_str::<Flag>(&text).map_err(|it| Problem::from_toml(&it, &text).help(example));
    let parsed = flag.and_then(|flag| rule(cx, &flag.rule));
    Ok(AllowRule { line: 0, ..parsed.map_err(|it| it.of_flag(&format!("--allow '{keys}'")))? })
}

/// An empty list is refused because it reads as "none" and would act as "any".
pub fn patterns(key: &Key<Strings>) -> Checked<Patterns> {
    let Some(key) = key else { return Ok(Patterns::default()) };
    let Strings(patterns) = key.get_ref();
    if patterns.is_empty() {
        let help = "add a value, or remove the key to match everything";
        return Err(key.problem("this list is empty").help(help));
    }
    Ok(Patterns(patterns.clone()))
}

pub fn on_anomaly(
    table: &BTreeMap<Spanned<String>, Spanned<String>>,
    flag: Option<Action>,
) -> Checked<OnAnomaly> {
    let action = |word: &Spanned<String>| word.one_of("action", &Action::ALL, Action::name);
    let mut on_anomaly = OnAnomaly::default();
    for (key, value) in table {
        if key.get_ref() == "default" {
            on_anomaly.default = Some(action(value)?);
            continue;
        }
        let (type_, action) = (finding_type(key, &["default"])?, action(value)?);
        if (type_, action) == (FindingType::Blind, Action::Warn) {
            let problem = value.problem("`blind` cannot be a mere warning");
            return Err(
                problem.help("to accept a known gap, add an [[allow]] rule with type = \"blind\"")
            );
        }
        on_anomaly.by_type.insert(type_, action);
    }
    on_anomaly.default = flag.or(on_anomaly.default);
    Ok(on_anomaly)
}

/// `others` are further words that would be right in this place.
fn finding_type(word: &Spanned<String>, others: &[&str]) -> Checked<FindingType> {
    FindingType::ALL.into_iter().find(|type_| type_.name() == word.as_str()).ok_or_else(|| {
        let known = [others, &FindingType::ALL.map(FindingType::name)].concat();
        Problem::unknown(word.span(), "finding type", word, &known)
    })
}
