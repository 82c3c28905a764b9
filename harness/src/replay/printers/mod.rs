//! Computes rows as Kubernetes 1.34 does, in pkg/printers/internalversion.

mod basics;
mod custom;
mod pod;
mod workloads;

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::{Value, json};
use soakloop_reports::model::json::{fields, items, text, time};

use crate::cluster::Kind;

type Now = DateTime<Utc>;

/// Gives a JSON array with one cell for each column.
type FillRow = fn(&Value, Now) -> Value;

pub enum Printer<'a> {
    /// The columns' names, separated by commas. Those that only `-o wide` shows start with `+`.
    BuiltIn(&'static str, FillRow),
    /// A CustomResourceDefinition's `additionalPrinterColumns`.
    Custom(&'a [Value]),
    NameAndAge,
}

impl<'a> Printer<'a> {
    pub fn of(kind: &Kind, definition: Option<&'a Value>) -> Self {
        if let Some(definition) = definition {
            return Self::Custom(custom::declared(definition, &kind.version));
        }
        let built_in = match (&*kind.group, &*kind.kind) {
            ("", "Pod") => Some((pod::COLUMNS, pod::cells as FillRow)),
            other => basics::printer(other).or(workloads::printer(other)),
        };
        built_in.map_or(Self::NameAndAge, |(columns, cells)| Self::BuiltIn(columns, cells))
    }

    /// Whether it gives the columns that an API server would.
    pub fn is_exact(&self) -> bool {
        !matches!(self, Self::NameAndAge)
    }

    pub fn columns(&self) -> Vec<Value> {
        match self {
            Self::BuiltIn(names, _) => names.split(',').map(column).collect(),
            Self::Custom([]) | Self::NameAndAge => vec![column("Name"), column("Age")],
            Self::Custom(declared) => {
                [column("Name")].into_iter().chain(declared.iter().map(custom::column)).collect()
            }
        }
    }

    pub fn cells(&self, object: &Value, now: Now) -> Vec<Value> {
        match self {
            Self::BuiltIn(_, cells) => items(&cells(object, now)).to_vec(),
            Self::Custom([]) | Self::NameAndAge => vec![name(object).into(), age(object, now)],
            Self::Custom(declared) => {
                let cells = declared.iter().map(|column| custom::cell(column, object, now));
                [name(object).into()].into_iter().chain(cells).collect()
            }
        }
    }
}

fn column(name: &str) -> Value {
    let (name, priority) = name.strip_prefix('+').map_or((name, 0), |name| (name, 1));
    let format = if name == "Name" { "name" } else { "" };
    json!({"name": name, "type": "string", "format": format, "description": "", "priority": priority})
}

fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn age(object: &Value, now: Now) -> Value {
    since(&object["metadata"]["creationTimestamp"], now).into()
}

fn since(timestamp: &Value, now: Now) -> String {
    time(timestamp).map_or("<unknown>".into(), |then| duration(now - then))
}

/// The steps are those of `HumanDuration` in k8s.io/apimachinery.
fn duration(length: TimeDelta) -> String {
    let two = |large: i64, unit: char, small: i64, small_unit: char| match small {
        0 => format!("{large}{unit}"),
        _ => format!("{large}{unit}{small}{small_unit}"),
    };
    let (seconds, minutes) = (length.num_seconds(), length.num_minutes());
    let (hours, days) = (length.num_hours(), length.num_days());
    match seconds {
        ..-1 => "<invalid>".into(),
        -1..120 => format!("{}s", seconds.max(0)),
        _ if minutes < 10 => two(minutes, 'm', seconds % 60, 's'),
        _ if hours < 3 => format!("{minutes}m"),
        _ if hours < 8 => two(hours, 'h', minutes % 60, 'm'),
        _ if hours < 48 => format!("{hours}h"),
        _ if days < 8 => two(days, 'd', hours % 24, 'h'),
        _ if days < 2 * 365 => format!("{days}d"),
        _ if days < 8 * 365 => two(days / 365, 'y', days % 365, 'd'),
        _ => format!("{}y", days / 365),
    }
}

/// A string field, or what stands for it when it is empty.
fn or<'a>(value: &'a Value, absent: &'a str) -> &'a str {
    value.as_str().filter(|text| !text.is_empty()).unwrap_or(absent)
}

fn joined(parts: Vec<String>, absent: &str) -> String {
    if parts.is_empty() { absent.to_owned() } else { parts.join(",") }
}

fn pairs(labels: &Value) -> Vec<String> {
    fields(labels).map(|(key, value)| format!("{key}={}", text(value))).collect()
}

/// Whether the object has this condition with the status `True`.
fn has_condition(object: &Value, type_: &str) -> bool {
    let mut conditions = items(&object["status"]["conditions"]).iter();
    conditions.any(|condition| condition["type"] == type_ && condition["status"] == "True")
}

fn is_deleted(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_in_kubectl() {
        let seconds = [-5, 119, 120, 599, 600, 10_860, 28_800, 176_400, 691_200, 63_158_400];
        let shown = seconds.map(|seconds| duration(TimeDelta::seconds(seconds))).join(" ");
        assert_eq!(shown, "<invalid> 119s 2m 9m59s 10m 3h1m 8h 2d1h 8d 2y1d");
    }
}
