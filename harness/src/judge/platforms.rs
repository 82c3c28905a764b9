//! The named rules of `platforms.toml`.

use std::sync::LazyLock;

use serde::Deserialize;
use soakloop_reports::model::Id;
use wildmatch::WildMatch;

#[derive(Deserialize)]
struct Rules {
    rule: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    group: String,
    kinds: Vec<String>,
    /// `NAMESPACE/NAME`.
    object: Option<String>,
    /// Patterns.
    #[serde(default)]
    fields: Vec<String>,
    #[serde(rename = "source")]
    _source: String,
}

static RULES: LazyLock<Rules> = LazyLock::new(|| {
    toml::from_str(include_str!("platforms.toml")).expect("the rules are constant")
});

/// Whether such objects come, change and go by themselves.
pub fn keeps_object(id: &Id) -> bool {
    rules_for(id).any(|rule| rule.fields.is_empty())
}

/// Whether this field changes by itself.
pub fn keeps_field(id: &Id, field: &str) -> bool {
    let covers = |rule: &Rule| rule.fields.iter().any(|it| WildMatch::new(it).matches(field));
    rules_for(id).any(|rule| rule.fields.is_empty() || covers(rule))
}

fn rules_for(id: &Id) -> impl Iterator<Item = &Rule> {
    RULES.rule.iter().filter(|rule| {
        let is_named = |object: &String| {
            object.split_once('/') == id.namespace.as_deref().zip(Some(&*id.name))
        };
        rule.kinds.iter().any(|kind| id.is(&rule.group, kind))
            && rule.object.as_ref().is_none_or(is_named)
    })
}
