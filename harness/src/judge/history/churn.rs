//! Objects that are rewritten without end, and fields that two writers fight over.

use std::collections::{BTreeSet, HashMap, VecDeque};

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::Value;
use soakloop_reports::model::{Finding, FindingType, Resource, Writer};

use super::super::fields::FieldChange;
use super::super::{noise, ownership};
use super::{Attribution, finding};

/// Three rounds of undoing each other. An upgrade and its rollback make two flips.
const FLIPS: u32 = 6;

/// Two writes a second for this long is a loop. A rollout or a heartbeat is far slower.
const REWRITES: usize = 40;
const WINDOW: TimeDelta = TimeDelta::seconds(20);

/// One object's recent writes.
#[derive(Default)]
pub struct Detector {
    writes: VecDeque<DateTime<Utc>>,
    fields: HashMap<String, Flips>,
    reported: bool,
}

/// How often a field has gone straight back to the value that it had before.
#[derive(Default)]
struct Flips {
    undone: Option<Option<Value>>,
    count: u32,
    writers: BTreeSet<Option<String>>,
}

/// One write to an object that was there before and is there after it.
pub struct Update<'a> {
    pub before: &'a Resource,
    pub after: &'a Resource,
    pub changes: &'a [FieldChange],
    pub made: &'a Attribution,
}

impl Detector {
    pub fn see(&mut self, update: &Update) -> Option<Finding> {
        if self.reported {
            return None;
        }
        let fights = update.changes.iter().filter_map(|change| self.fight(update, change));
        // Every field's flips are counted, and the last fight is the one reported.
        let found = fights.fold(None, |_, fight| Some(fight)).or_else(|| self.rewrites(update));
        self.reported = found.is_some();
        found
    }

    fn fight(&mut self, update: &Update, change: &FieldChange) -> Option<Finding> {
        let Update { after, made, .. } = update;
        let flips = self.fields.entry(change.field.clone()).or_default();
        if flips.undone.as_ref() != Some(&change.after) {
            *flips = Flips::default();
        }
        flips.undone = Some(change.before.clone());
        flips.count += 1;
        flips.writers.insert(made.writer.as_ref().map(|writer| writer.name.clone()));
        if flips.count < FLIPS || flips.writers.len() < 2 {
            return None;
        }
        let unknown = Writer::name_of(None);
        let names: Vec<_> =
            flips.writers.iter().map(|it| it.as_deref().unwrap_or(unknown)).collect();
        let message = format!(
            "{} is fought over by {}: it flipped {} times; last, {change}",
            change.field,
            names.join(" and "),
            flips.count
        );
        let mut fight =
            finding(FindingType::Churn, after, Some(change.field.clone()), made, message);
        fight.writer = Some(names.join(", "));
        Some(fight)
    }

    fn rewrites(&mut self, Update { before, after, changes, made }: &Update) -> Option<Finding> {
        // A large workload's status changes with every pod, but a custom resource's has no such reason.
        let is_rewrite = || {
            ownership::is_custom(&after.id.group)
                || !changes.is_empty()
                || noise::compared_part(before) != noise::compared_part(after)
        };
        if made.is_built_in() || !is_rewrite() {
            return None;
        }
        self.writes.push_back(made.at);
        self.writes.retain(|at| made.at - *at <= WINDOW);
        (self.writes.len() >= REWRITES).then(|| {
            let last =
                changes.first().map(|change| format!("; last, {change}")).unwrap_or_default();
            let message = format!(
                "was rewritten {REWRITES} times within {} s, last by {}{last}",
                WINDOW.num_seconds(),
                Writer::name_of(made.writer.as_ref())
            );
            finding(FindingType::Churn, after, None, made, message)
        })
    }
}
