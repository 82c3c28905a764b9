//! Label and field selectors, as the API server reads them.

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

enum Test {
    Exists(bool),
    In(Vec<String>),
    NotIn(Vec<String>),
    Compare(std::cmp::Ordering, i64),
}

pub struct Selector {
    labels: Vec<(String, Test)>,
    /// A path, a value, and whether the two must be equal.
    fields: Vec<(String, String, bool)>,
}

impl Selector {
    pub fn parse(labels: &str, fields: &str) -> Result<Self, String> {
        Ok(Self { labels: parse_labels(labels)?, fields: parse_fields(fields)? })
    }

    pub fn matches(&self, object: &Value) -> bool {
        let labels = &object["metadata"]["labels"];
        self.labels.iter().all(|(key, test)| test.passes(labels[key].as_str()))
            && self.fields.iter().all(|(path, value, equal)| has(object, path, value) == *equal)
    }
}

impl Test {
    fn passes(&self, label: Option<&str>) -> bool {
        let is_in = |set: &[String]| set.iter().any(|value| Some(value.as_str()) == label);
        match self {
            Self::Exists(wanted) => label.is_some() == *wanted,
            Self::In(set) => is_in(set),
            Self::NotIn(set) => !is_in(set),
            Self::Compare(order, bound) => label
                .and_then(|label| label.parse::<i64>().ok())
                .is_some_and(|number| number.cmp(bound) == *order),
        }
    }
}

fn parse_labels(selector: &str) -> Result<Vec<(String, Test)>, String> {
    let (mut rest, mut requirements) = (selector.trim(), Vec::new());
    while !rest.is_empty() {
        let invalid = || format!("unable to parse requirement `{rest}` of the label selector");
        let found = REQUIREMENT.captures(rest).ok_or_else(invalid)?;
        let part = |name| found.name(name).map(|part| part.as_str());
        let value = part("value").or(part("set")).unwrap_or_default();
        let set = || value.split(',').map(|value| value.trim().to_owned()).collect();
        let bound = || value.parse().map_err(|_| invalid());
        let test = match part("sign").or(part("word")) {
            None => Test::Exists(part("key").is_some()),
            Some("!=" | "notin") => Test::NotIn(set()),
            Some("<") => Test::Compare(std::cmp::Ordering::Less, bound()?),
            Some(">") => Test::Compare(std::cmp::Ordering::Greater, bound()?),
            Some(_) => Test::In(set()),
        };
        requirements.push((part("key").or(part("absent")).unwrap_or_default().to_owned(), test));
        rest = &rest[found.get_match().end()..];
    }
    Ok(requirements)
}

fn parse_fields(selector: &str) -> Result<Vec<(String, String, bool)>, String> {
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
        Ok(match path.strip_suffix('!') {
            Some(path) => (path.to_owned(), value.to_owned(), false),
            None => (path.to_owned(), value.strip_prefix('=').unwrap_or(value).to_owned(), true),
        })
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
    match path.split('.').fold(object, |value, name| &value[name]) {
        // Zero values are left out of objects.
        Value::Null => matches!(wanted, "" | "false" | "0"),
        value => plain(value) == wanted,
    }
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
