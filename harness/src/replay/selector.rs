//! Label and field selectors, as the API server reads them.

use std::cmp::Ordering;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use soakloop_reports::model::json::plain;

/// One requirement, from the grammar in k8s.io/apimachinery/pkg/labels.
static REQUIREMENT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x) ^\s* (?: !\s*(?<absent>[\w./-]+) | (?<key>[\w./-]+) (?:
          \s* (?<sign>==|!=|=|<|>) \s* (?<value>[\w.-]*)
        | \s+ (?<word>in|notin) \s* \( (?<set>[\w.,\s-]*) \) )? ) \s* (?:,|$)";
    Regex::new(pattern).expect("the pattern is fixed")
});

/// One term of a selector. kube's `Selector` cannot be parsed from text, and lacks `<` and `>`.
enum Term {
    Exists { key: String, wanted: bool },
    In { key: String, values: Vec<String>, wanted: bool },
    Compare { key: String, order: Ordering, bound: i64 },
    Field { path: String, value: String, wanted: bool },
}

pub struct Selector(Vec<Term>);

impl Selector {
    pub fn parse(labels: &str, fields: &str) -> Result<Self, String> {
        Ok(Self(parse_labels(labels)?.into_iter().chain(parse_fields(fields)?).collect()))
    }

    pub fn matches(&self, object: &Value) -> bool {
        let label = |key: &str| object["metadata"]["labels"][key].as_str();
        self.0.iter().all(|term| match term {
            Term::Exists { key, wanted } => label(key).is_some() == *wanted,
            Term::In { key, values, wanted } => {
                values.iter().any(|value| Some(value.as_str()) == label(key)) == *wanted
            }
            Term::Compare { key, order, bound } => label(key)
                .and_then(|it| it.parse::<i64>().ok())
                .is_some_and(|it| it.cmp(bound) == *order),
            Term::Field { path, value, wanted } => has(object, path, value) == *wanted,
        })
    }
}

fn parse_labels(selector: &str) -> Result<Vec<Term>, String> {
    let (mut rest, mut requirements) = (selector.trim(), Vec::new());
    while !rest.is_empty() {
        let invalid = || format!("unable to parse requirement `{rest}` of the label selector");
        let found = REQUIREMENT.captures(rest).ok_or_else(invalid)?;
        let part = |name| found.name(name).map(|part| part.as_str());
        let value = part("value").or(part("set")).unwrap_or_default();
        let set = || value.split(',').map(|value| value.trim().to_owned()).collect();
        let bound = || value.parse().map_err(|_| invalid());
        let key = part("key").or(part("absent")).unwrap_or_default().to_owned();
        requirements.push(match part("sign").or(part("word")) {
            None => Term::Exists { key, wanted: part("key").is_some() },
            Some("<") => Term::Compare { key, order: Ordering::Less, bound: bound()? },
            Some(">") => Term::Compare { key, order: Ordering::Greater, bound: bound()? },
            Some(sign) => Term::In { key, values: set(), wanted: !matches!(sign, "!=" | "notin") },
        });
        rest = &rest[found.get_match().end()..];
    }
    Ok(requirements)
}

fn parse_fields(selector: &str) -> Result<Vec<Term>, String> {
    let (mut terms, mut term, mut characters) = (Vec::new(), String::new(), selector.chars());
    while let Some(character) = characters.next() {
        match character {
            '\\' => term.extend(characters.next()),
            ',' => terms.push(std::mem::take(&mut term)),
            other => term.push(other),
        }
    }
    terms.push(term);
    let parse = |term: &String| {
        let (path, value) = term
            .split_once('=')
            .ok_or_else(|| format!("invalid field selector `{term}`; write PATH=VALUE"))?;
        let (path, value, wanted) = match path.strip_suffix('!') {
            Some(path) => (path, value, false),
            None => (path, value.strip_prefix('=').unwrap_or(value), true),
        };
        Ok(Term::Field { path: path.into(), value: value.into(), wanted })
    };
    terms.iter().filter(|term| !term.is_empty()).map(parse).collect()
}

fn has(object: &Value, path: &str, wanted: &str) -> bool {
    // The API server knows these two by a name that is not their path.
    let path = match (object["kind"].as_str(), path) {
        (Some("Event"), "source") if object["source"]["component"].is_null() => {
            "reportingComponent"
        }
        (Some("Event"), "source") => "source.component",
        (Some("Job"), "status.successful") => "status.succeeded",
        _ => path,
    };
    let value = path.split('.').fold(object, |value, name| &value[name]);
    // Zero values are left out of objects.
    if value.is_null() { matches!(wanted, "" | "false" | "0") } else { plain(value) == wanted }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn selectors_match_as_on_a_cluster() {
        let object = json!({"metadata": {"name": "a,b", "labels": {"x.io/app": "web", "n": "3"}}});
        let check = |labels, fields| Selector::parse(labels, fields).unwrap().matches(&object);
        for labels in ["", "x.io/app", "!gone", "n>2,n<4", "x.io/app in (db, web),gone notin (a)"] {
            assert!(check(labels, ""), "{labels}");
        }
        for labels in ["gone", "!n", "n==4", "n!=3", "gone=", "n notin (3)", "x.io/app>1"] {
            assert!(!check(labels, ""), "{labels}");
        }
        assert!(check("", r"metadata.name==a\,b,spec.unschedulable=false,spec.nodeName!=n"));
        assert!(!check("", "metadata.name=a"));
        assert!(Selector::parse("a in b", "").is_err() && Selector::parse("", "name").is_err());
    }

    #[test]
    fn damaged_input_is_survived() {
        crate::fuzz::fuzz(&["a in (b, c),!d,e!=f,g>1", r"metadata.name==a\,b,spec.x!=y"], |text| {
            let _ = (Selector::parse(text, ""), Selector::parse("", text));
        });
    }
}
