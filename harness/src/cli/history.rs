//! `history`: one object's life across incarnations, with its events.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use anyhow::{Context, bail};
use chrono::{DateTime, Utc};
use serde_json::Value;
use soakloop_reports::model::text::count;
use soakloop_reports::model::text::one_line;
use soakloop_reports::model::{Edit, Finding, Id, Phase, Record, json};
use soakloop_reports::tally::Tally;

use super::{bad_input, print};
use crate::judge::{FieldChange, changed_fields};
use crate::record::playback::{self, States};
use crate::replay::Bundle;
use crate::runner::Refusal;

/// The most fields that one change lists.
const FIELDS_SHOWN: usize = 12;

/// `KIND/[NAMESPACE/]NAME`. With no namespace it matches in all.
struct Wanted<'a> {
    kind: &'a str,
    namespace: Option<&'a str>,
    name: &'a str,
}

pub fn history(run: &Path, object: &str) -> anyhow::Result<()> {
    let wanted = Wanted::parse(object).ok_or_else(|| Refusal(format!(
        "`{object}` does not name one object; write KIND/NAME or KIND/NAMESPACE/NAME, such as ds/kube-system/agent"
    )))?;
    // A run may also be named by the id that `status` shows, which is no path.
    let is_bundle = run.is_file()
        || ["manifest.json", "cluster-resources"].iter().any(|name| run.join(name).exists());
    if is_bundle {
        let bundle = Bundle::open(run).map_err(bad_input)?;
        let kept = bundle.histories();
        let read = |bytes: &&[u8], label: &str| life(label, playback::records(*bytes), &wanted);
        let findings = bundle.findings().map_err(bad_input)?;
        return print_lives(object, &kept, &findings, read).map_err(bad_input);
    }
    let tally = Tally::load(run).map_err(bad_input)?;
    print_lives(object, &playback::kept(run), &tally.findings, |path, label| {
        life(label, playback::open(path)?, &wanted)
    })
}

/// Prints what `read` finds in each iteration's history.
fn print_lives<History>(
    object: &str,
    kept: &BTreeMap<u64, History>,
    findings: &[Finding],
    read: impl Fn(&History, &str) -> std::io::Result<String>,
) -> anyhow::Result<()> {
    let mut found = false;
    for (number, history) in kept {
        let own = findings.iter().filter(|finding| finding.iteration == Some(*number));
        let types: BTreeSet<&str> = own.map(|finding| finding.type_.name()).collect();
        let label = match Vec::from_iter(types).join(", ") {
            none if none.is_empty() => format!("iteration {number}"),
            types => format!("iteration {number} ({types})"),
        };
        let text = read(history, &label)
            .with_context(|| format!("cannot read the history of iteration {number}"))?;
        found |= !text.is_empty();
        print(&text);
    }
    if !found {
        let numbers: Vec<String> = kept.keys().map(u64::to_string).collect();
        let place = if kept.is_empty() {
            "this run recorded no cluster".to_owned()
        } else {
            format!("the kept histories are of iterations {}", numbers.join(", "))
        };
        bail!(Refusal(format!("no change to {object} is on record; {place}")));
    }
    Ok(())
}

/// What one iteration's history says of the object. Empty if it says nothing.
fn life(
    label: &str,
    records: impl Iterator<Item = std::io::Result<Record>>,
    wanted: &Wanted<'_>,
) -> std::io::Result<String> {
    let (mut kinds, mut states) = (HashSet::new(), States::default());
    let mut lines: BTreeMap<Id, Vec<(DateTime<Utc>, String)>> = BTreeMap::new();
    let (mut events, mut gaps) = (Vec::new(), Vec::new());
    for record in records {
        let record = record?;
        let id = match &record {
            Record::Kind { source, group, kind, names } if wanted.is_kind(group, kind, names) => {
                kinds.insert((source.clone(), group.clone(), kind.clone()));
                continue;
            }
            Record::Gap { at, source, kind, reason } => {
                let line = row(*at, None, &format!("gap: {reason}"));
                gaps.push((source.clone(), kind.clone(), (*at, line)));
                continue;
            }
            Record::Before { id, .. } | Record::Change { id, .. } => id,
            Record::Kind { .. } | Record::Phase { .. } => continue,
        };
        let is_it = *id.name == *wanted.name
            && wanted.namespace.is_none_or(|namespace| id.namespace.as_deref() == Some(namespace))
            && kinds.contains(&(id.source.to_string(), id.group.to_string(), id.kind.to_string()));
        if !is_it && !id.is("", "Event") {
            continue;
        }
        let before = states.play(&record);
        let Record::Change { at, phase, uid, writer, edit, .. } = &record else { continue };
        if is_it {
            let by = writer.as_ref().map_or("by an unknown writer".to_owned(), |writer| {
                format!("by {} ({})", writer.name, writer.evidence)
            });
            let line = change(*at, *phase, &by, uid.as_deref(), edit, before.zip(states.get(id)));
            lines.entry(id.clone()).or_default().push((*at, line));
        } else if let Some(event) =
            states.get(id).filter(|event| event["involvedObject"]["name"] == wanted.name)
        {
            let [type_, reason, message] =
                ["type", "reason", "message"].map(|key| json::text(&event[key]));
            let line = row(*at, Some(*phase), &format!("event {type_} {reason}: {message}"));
            events.push((id.source.clone(), event["involvedObject"].clone(), (*at, line)));
        }
    }
    let mut text = String::new();
    for (id, own) in lines {
        let is_about_it = |about: &Value| {
            about["kind"] == *id.kind
                && (id.namespace.is_none()
                    || about["namespace"].as_str() == id.namespace.as_deref())
        };
        let events = events
            .iter()
            .filter(|(source, about, _)| *source == id.source && is_about_it(about))
            .map(|(.., line)| line);
        let covers =
            |part: &Option<String>, ours: &str| part.as_deref().is_none_or(|part| part == ours);
        let gaps = gaps
            .iter()
            .filter(|(source, kind, _)| covers(source, &id.source) && covers(kind, &id.kind))
            .map(|(.., line)| line);
        let mut others: Vec<_> = events.chain(gaps).collect();
        others.sort_by_key(|(at, _)| std::cmp::Reverse(*at));
        text += &format!("{label}: {} in {}\n", one_line(&id.to_string()), one_line(&id.source));
        // Its own changes stay in commit order, which can differ from the order of their times.
        for (at, line) in &own {
            while let Some((_, earlier)) = others.pop_if(|(other, _)| other < at) {
                text += earlier;
            }
            text += line;
        }
        text.extend(others.into_iter().rev().map(|(_, line)| line.as_str()));
        text.push('\n');
    }
    Ok(text)
}

fn change(
    at: DateTime<Utc>,
    phase: Phase,
    by: &str,
    uid: Option<&str>,
    edit: &Edit,
    states: Option<(Value, &Value)>,
) -> String {
    let mut fields: Vec<FieldChange> =
        states.iter().flat_map(|(before, after)| changed_fields(before, after)).collect();
    let begins_deletion = fields
        .iter()
        .any(|change| change.field == "metadata.deletionTimestamp" && change.before.is_none());
    let head = match edit {
        Edit::Create(_) => format!("created {by}, uid {}", uid.unwrap_or("unknown")),
        Edit::Update(_) if begins_deletion => format!("deletion requested {by}"),
        Edit::Update(_) => format!("updated {by}"),
        Edit::Delete => format!("removed {by}"),
    };
    if let Edit::Create(object) = edit {
        let ties = serde_json::json!({"metadata": {"ownerReferences": object["metadata"]["ownerReferences"], "finalizers": object["metadata"]["finalizers"]}});
        fields = changed_fields(&serde_json::json!({}), &ties);
    }
    let left_out = fields.len().saturating_sub(FIELDS_SHOWN);
    let more = (left_out > 0).then(|| format!("and {}", count(left_out, "more field")));
    let details = fields.iter().take(FIELDS_SHOWN).map(ToString::to_string).chain(more);
    row(at, Some(phase), &head)
        + &details.map(|line| format!("{:26}{}\n", "", one_line(&line))).collect::<String>()
}

fn row(at: DateTime<Utc>, phase: Option<Phase>, text: &str) -> String {
    format!("  {}  {:<8}{}\n", at.format("%T%.3f"), phase.map_or("", Phase::name), one_line(text))
}

impl<'a> Wanted<'a> {
    fn parse(object: &'a str) -> Option<Self> {
        let (kind, rest) = object.split_once('/')?;
        let (namespace, name) = rest.split_once('/').unzip();
        let name = name.unwrap_or(rest);
        let is_valid = !kind.is_empty() && !name.is_empty() && !name.contains('/');
        is_valid.then_some(Self { kind, namespace, name })
    }

    fn is_kind(&self, group: &str, kind: &str, names: &[String]) -> bool {
        let (name, wanted_group) = self.kind.split_once('.').unwrap_or((self.kind, group));
        let mut known = names.iter().map(String::as_str).chain([kind]);
        wanted_group == group && known.any(|known| known.eq_ignore_ascii_case(name))
    }
}
