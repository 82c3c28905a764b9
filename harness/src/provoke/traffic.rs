//! The record of what passed the proxies, and of what was done to it.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use soakloop_reports::model::Phase;

use super::call::Call;
use crate::judge::stable;

/// The most messages that are kept of one iteration, beside those about provocations.
pub const MESSAGES_KEPT: usize = 20_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub at: DateTime<Utc>,
    pub phase: Phase,
    /// The position of its cluster in the scenario.
    pub cluster: usize,
    pub call: Call,
    pub what: What,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum What {
    /// The server answered the call. Only a write's object is looked at.
    Answer { status: u16, object: Meta },
    /// The watch that the call opened delivered this.
    Event(Change),
    /// The provocation at this position in the plan acted.
    Provoked { position: usize, words: String },
}

/// An event of a watch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// `ADDED`, `MODIFIED` or `DELETED`.
    pub type_: String,
    pub object: Meta,
}

/// What is kept of an object. Its content never is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Meta {
    pub name: String,
    /// Its `generateName`.
    pub prefix: String,
    pub version: Option<u64>,
}

impl Message {
    /// The object that it wrote, if it is a write that succeeded.
    pub fn written(&self) -> Option<&Meta> {
        let What::Answer { status: 200..300, object } = &self.what else { return None };
        self.call.is_write().then_some(object)
    }

    pub fn change(&self) -> Option<&Change> {
        let What::Event(change) = &self.what else { return None };
        Some(change)
    }

    /// The position of the provocation that it is about.
    pub fn provocation(&self) -> Option<usize> {
        let What::Provoked { position, .. } = self.what else { return None };
        Some(position)
    }
}

/// Turns the names of one iteration into patterns that fit any.
pub struct Names<'a> {
    prefixes: HashMap<&'a str, &'a str>,
}

impl<'a> Names<'a> {
    pub fn new(traffic: &'a [Message]) -> Self {
        let objects =
            traffic.iter().filter_map(|it| it.written().or_else(|| Some(&it.change()?.object)));
        let generated =
            objects.filter(|it| !it.prefix.is_empty() && it.name.starts_with(&it.prefix));
        Self { prefixes: generated.map(|it| (&*it.name, &*it.prefix)).collect() }
    }

    /// A last digit stays, since it may matter which replica is meant.
    pub fn pattern(&self, name: &str) -> String {
        if let Some(prefix) = self.prefixes.get(name).copied().or(name.strip_suffix('*')) {
            return format!("{}*", stable(prefix)).replace("*-*", "*");
        }
        match name.rsplit_once('-') {
            Some((stem, last)) if last.len() == 1 && last.parse::<u8>().is_ok() => {
                format!("{}-{last}", stable(stem))
            }
            _ => stable(name),
        }
    }
}

/// Traffic from lines such as `up op create links main-* 201 7` and `up op event links main ADDED 7`.
/// The last word is the version.
#[cfg(test)]
pub fn script(lines: &str) -> Vec<Message> {
    let message = |line: &str| {
        let words = Vec::from_iter(line.split_whitespace());
        let [phase, client, verb, resource, name, outcome, version] = words[..] else {
            panic!("{line}")
        };
        let (name, version) = (name.trim_matches('-').to_owned(), version.parse().ok());
        let prefix = name.strip_suffix('*').unwrap_or_default().to_owned();
        let object = Meta { name: name.replace('*', "table"), prefix, version };
        let (verb, name, what) = match verb {
            "event" => {
                ("watch", String::new(), What::Event(Change { type_: outcome.into(), object }))
            }
            "provoked" => ("", name, What::Provoked { position: 0, words: outcome.into() }),
            _ => (verb, name, What::Answer { status: outcome.parse().unwrap(), object }),
        };
        let is_command = ["kubectl", "script"].contains(&client);
        let sender = (!is_command).then(|| super::call::Sender::Service(client.into()));
        let [client, verb, resource] = [client, verb, resource].map(String::from);
        let call = Call { client, sender, verb, resource, name, version, ..Call::default() };
        let phase = serde_json::from_value(phase.into()).unwrap();
        Message { at: Default::default(), phase, cluster: 0, call, what }
    };
    lines.trim().lines().map(message).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_generated_name_is_known_however_much_it_looks_like_a_word() {
        let traffic = script("up op create links main-* 201 7");
        let names = Names::new(&traffic);
        let patterns = ["main-table", "main-*", "other-table", "db-1"].map(|it| names.pattern(it));
        assert_eq!(patterns, ["main-*", "main-*", "other-table", "db-1"]);
    }
}
