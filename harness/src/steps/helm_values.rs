//! A `helm` step's `set` and `set_literal`, as helm's flags.

use std::collections::BTreeMap;

use toml::Value;

use crate::settings::shapes::Setting;

/// Nested tables as the dotted keys that `--set` takes.
pub fn dotted(prefix: &str, table: &BTreeMap<String, Setting>) -> BTreeMap<String, String> {
    let mut flat = BTreeMap::new();
    for (key, setting) in table {
        match setting {
            Setting::Value(value) => flat.extend([(format!("{prefix}{key}"), value.clone())]),
            Setting::Table(inner) => flat.extend(dotted(&format!("{prefix}{key}."), inner)),
        }
    }
    flat
}

/// helm would start another assignment at a comma. Its notation for lists, `{a,b}`, is kept.
pub fn set_flag(key: &str, value: &str) -> String {
    let is_list = value.starts_with('{') && value.ends_with('}');
    format!("--set={key}={}", if is_list { value.to_owned() } else { escaped(value, r"\,{") })
}

/// One flag for each value, so that a table adds to that of a values file and does not replace it.
pub fn literal_flags(prefix: &str, table: &toml::Table) -> Result<Vec<String>, &'static str> {
    let mut flags = Vec::new();
    for (key, value) in table {
        if key.is_empty() {
            return Err("helm cannot set an empty key; use a values file");
        }
        let path = format!("{prefix}{}", escaped(key, r"\.,=[{ "));
        if let Some(inner) = value.as_table().filter(|inner| !inner.is_empty()) {
            flags.extend(literal_flags(&format!("{path}."), inner)?);
        } else if let Some(integer) = value.as_integer() {
            // From JSON it would be a float, which a template prints as 2.0260105e+07.
            flags.push(format!("--set={path}={integer}"));
        } else if fits_json(value) {
            flags.push(format!("--set-json={path}={}", serde_json::json!(value)));
        } else {
            return Err("helm has no dates, `inf` or `nan`; put such a value in quotes");
        }
    }
    Ok(flags)
}

fn fits_json(value: &Value) -> bool {
    match value {
        Value::String(_) | Value::Integer(_) | Value::Boolean(_) => true,
        Value::Float(float) => float.is_finite(),
        Value::Datetime(_) => false,
        Value::Array(items) => items.iter().all(fits_json),
        Value::Table(table) => table.values().all(fits_json),
    }
}

fn escaped(text: &str, special: &str) -> String {
    text.chars().flat_map(|c| special.contains(c).then_some('\\').into_iter().chain([c])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_helm_cannot_take_is_refused() {
        for table in ["a = 2026-01-05", "a.b = [{ c = nan }]", "a.'' = 1"] {
            assert!(literal_flags("", &table.parse().unwrap()).is_err(), "{table}");
        }
    }
}
