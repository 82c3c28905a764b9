//! Turns an iteration's recorded history into object lifetimes and diffs, within what a page can hold.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use serde_json::Value;
use similar::TextDiff;
use soakloop_reports::model::text::{count, shortened};
use soakloop_reports::model::{Edit, Finding, Id, Record, Writer};
use soakloop_reports::timeline::{Change, Lifetime, Timeline};

use crate::cluster::lock;
use crate::judge::{changed_fields, is_heartbeat, with_readable_marks};
use crate::record::playback::{self, States};

/// The most objects that no finding is about, and the most that one is.
const OBJECTS_WITHOUT_FINDING: usize = 60;
const OBJECTS_WITH_FINDING: usize = 40;

/// An object with more changes than twice this keeps its first and its latest.
const CHANGES_AT_EACH_END: usize = 8;

const DIFF_LINES: usize = 40;
const LINE_CHARACTERS: usize = 200;

/// Beyond this, reading would delay the reports that a signal asks for.
const RECORDS_READ: usize = 100_000;

/// One incarnation. Diffs are made only for the changes that stay.
#[derive(Default)]
struct Draft {
    life: Lifetime,
    changes: Vec<(Change, Option<Value>, Option<Value>)>,
    left_out: usize,
}

pub fn read(run: &Path, iteration: u64, findings: &[&Finding]) -> Timeline {
    let Some(path) = playback::of_iteration(run, iteration) else { return Timeline::default() };
    let with_finding = findings.iter().flat_map(|finding| finding.ids()).collect();
    let mut reader = Reader { with_finding, ..Reader::default() };
    let played = playback::open(&path).and_then(|mut records| {
        for record in records.by_ref().take(RECORDS_READ) {
            reader.see(record?);
        }
        Ok(records.next().is_some())
    });
    match played {
        Ok(false) => {}
        Ok(true) => reader.gaps.push("only the start of this long history is shown".into()),
        Err(error) => reader.gaps.push(format!("the history cannot be read whole: {error}")),
    }
    reader.finish()
}

#[derive(Default)]
struct Reader {
    with_finding: HashSet<Id>,
    states: States,
    drafts: Vec<Draft>,
    /// The position of each incarnation's draft; `None` for one that has no room.
    positions: HashMap<(Id, Option<String>), Option<usize>>,
    gaps: Vec<String>,
}

impl Reader {
    fn see(&mut self, record: Record) {
        let before = self.states.play(&record);
        if let Record::Gap { reason, .. } = &record
            && self.gaps.len() < 5
        {
            self.gaps.push(format!("changes may be missing: {reason}"));
        }
        let Record::Change { at, phase, id, uid, writer, edit } = record else { return };
        if is_noise(&id) && !self.with_finding.contains(&id) {
            return;
        }
        let after = self.states.get(&id).cloned();
        if let (Some(before), Some(after), false) =
            (&before, &after, self.with_finding.contains(&id))
            && changed_fields(before, after).iter().all(|change| is_heartbeat(&id, change))
        {
            return;
        }
        let Some(draft) = self.draft(id, uid) else { return };
        let verb = match edit {
            Edit::Create(_) => "created",
            Edit::Update(_) => "updated",
            Edit::Delete => "removed",
        };
        draft.life.created = draft.life.created.or(matches!(edit, Edit::Create(_)).then_some(at));
        draft.life.gone = (edit == Edit::Delete).then_some(at);
        let words = format!("{verb} in {phase} by {}", Writer::name_of(writer.as_ref()));
        if draft.changes.len() == 2 * CHANGES_AT_EACH_END {
            draft.changes.remove(CHANGES_AT_EACH_END);
            draft.left_out += 1;
        }
        draft.changes.push((Change { at, words, diff: vec![] }, before, after));
    }

    fn draft(&mut self, id: Id, uid: Option<String>) -> Option<&mut Draft> {
        let (drafts, has_finding) = (&mut self.drafts, self.with_finding.contains(&id));
        let position = self.positions.entry((id, uid)).or_insert_with_key(|(id, _)| {
            let alike = drafts.iter().filter(|draft| draft.life.has_finding == has_finding).count();
            if alike >= if has_finding { OBJECTS_WITH_FINDING } else { OBJECTS_WITHOUT_FINDING } {
                return None;
            }
            let name = match &*id.source {
                "main" => id.to_string(),
                source => format!("{id} in {source}"),
            };
            let life = Lifetime { name, has_finding, ..Lifetime::default() };
            drafts.push(Draft { life, ..Draft::default() });
            Some(drafts.len() - 1)
        });
        drafts.get_mut((*position)?)
    }

    fn finish(mut self) -> Timeline {
        let hidden = self.positions.len() - self.drafts.len();
        let changes: usize = self.drafts.iter().map(|draft| draft.left_out).sum();
        if hidden + changes > 0 {
            let (objects, changes) = (count(hidden, "object"), count(changes, "change"));
            self.gaps
                .push(format!("{objects} and {changes} are left out; `soakloop history` has them"));
        }
        self.drafts.sort_by_key(|draft| (!draft.life.has_finding, draft.life.created));
        let life = |Draft { life, changes, .. }| {
            let complete = |(change, before, after)| Change { diff: diff(before, after), ..change };
            Lifetime { changes: changes.into_iter().map(complete).collect(), ..life }
        };
        Timeline { lives: self.drafts.into_iter().map(life).collect(), gaps: self.gaps }
    }
}

fn is_noise(id: &Id) -> bool {
    id.is("", "Event") || lock::is_lock(id) || id.namespace.as_deref() == Some("kube-node-lease")
}

fn diff(before: Option<Value>, after: Option<Value>) -> Vec<String> {
    if after.is_none() {
        return Vec::new();
    }
    let [before, after] =
        [before, after].map(|state| state.map(with_readable_marks).map(yaml).unwrap_or_default());
    let limit = std::time::Duration::from_millis(50);
    let text = TextDiff::configure().timeout(limit).diff_lines(&before, &after);
    let text = text.unified_diff().context_radius(2).missing_newline_hint(false).to_string();
    let lines = text.lines().skip(1).map(|line| if line.starts_with("@@") { " …" } else { line });
    let mut lines: Vec<String> =
        lines.map(|line| shortened(line, LINE_CHARACTERS).into()).collect();
    if lines.len() > DIFF_LINES {
        let rest = lines.split_off(DIFF_LINES);
        lines.push(format!(" and {}", count(rest.len(), "more line")));
    }
    lines
}

fn yaml(mut object: Value) -> String {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("resourceVersion");
    }
    serde_saphyr::to_string(&object).unwrap_or_else(|_| format!("{object:#}\n"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use soakloop_reports::model::Phase;

    use super::*;

    #[test]
    fn an_object_that_only_has_heartbeats_gets_no_row() {
        let mut reader = Reader::default();
        for (name, value) in [("beating", "2026-01-05T02:00:09Z"), ("taken", "another holder")] {
            let id = Id::new("main", "coordination.k8s.io", "Lease", Some("ns"), name);
            reader.see(Record::Before {
                id: id.clone(),
                object: json!({"spec": "2026-01-05T02:00:04Z"}),
            });
            let edit = Edit::Update(json!([{"op": "replace", "path": "/spec", "value": value}]));
            reader.see(Record::Change {
                at: Default::default(),
                phase: Phase::Up,
                id,
                uid: None,
                writer: None,
                edit,
            });
        }
        assert_eq!(
            Vec::from_iter(reader.finish().lives.into_iter().map(|it| it.name)),
            ["Lease ns/taken"]
        );
    }
}
