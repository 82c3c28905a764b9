//! The printer columns of a CustomResourceDefinition.

use jsonpath_rust::JsonPath;
use serde_json::{Value, json};
use soakloop_reports::model::json::{items, number, plain, text, time};

use super::{Now, duration};

/// Parsing nested filters takes time and stack. Real columns have one or two brackets.
const BRACKET_LIMIT: usize = 8;

pub fn declared<'a>(definition: &'a Value, version: &str) -> &'a [Value] {
    let spec = &definition["spec"];
    let own = items(&spec["versions"]).iter().find(|served| served["name"] == version);
    let own = own.and_then(|version| version.get("additionalPrinterColumns"));
    // apiextensions.k8s.io/v1beta1 had one set for all versions, and wrote `JSONPath`.
    items(own.unwrap_or(&spec["additionalPrinterColumns"]))
}

pub fn column(declared: &Value) -> Value {
    json!({"name": text(&declared["name"]), "type": text(&declared["type"]), "format": "",
        "description": text(&declared["description"]), "priority": number(&declared["priority"])})
}

pub fn cell(declared: &Value, object: &Value, now: Now) -> Value {
    let path = text(declared.get("jsonPath").unwrap_or(&declared["JSONPath"]));
    let found = to_rfc_9535(path).and_then(|path| object.query(&path).ok()?.first().copied());
    match (text(&declared["type"]), found.unwrap_or(&Value::Null)) {
        (_, Value::Null) => Value::Null,
        ("string", value) => plain(value).into(),
        ("integer", Value::Number(value)) => {
            value.as_i64().or(value.as_f64().map(|value| value as i64)).into()
        }
        ("number", value @ Value::Number(_)) | ("boolean", value @ Value::Bool(_)) => value.clone(),
        ("date", value @ Value::String(_)) => {
            time(value).map_or("<invalid>".into(), |then| duration(now - then)).into()
        }
        _ => Value::Null,
    }
}

/// Turns Kubernetes' JSONPath into RFC 9535, where a name such as `a\.b/c-d` needs brackets.
fn to_rfc_9535(path: &str) -> Option<String> {
    if path.matches(['[', '(']).count() > BRACKET_LIMIT || path.contains("..") {
        return None;
    }
    let (mut result, mut name, mut depth) = (String::from("$"), String::new(), 0);
    let mut characters = path.chars().chain(['.']);
    while let Some(character) = characters.next() {
        if depth == 0 && matches!(character, '.' | '[') {
            match std::mem::take(&mut name).as_str() {
                "" => {}
                "*" => result += "[*]",
                name => result += &format!("['{name}']"),
            }
        }
        match character {
            '\\' if depth == 0 => name.extend(characters.next()),
            '\\' | '.' if depth == 0 || character == '\\' => {}
            '[' | ']' => {
                depth += if character == '[' { 1 } else { -1 };
                result.push(character);
            }
            _ if depth == 0 => name.push(character),
            _ => result.push(character),
        }
    }
    Some(result)
}
