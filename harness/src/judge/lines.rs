//! Judges probes' lines by counting them. Only a line that departs becomes a resource.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;
use soakloop_reports::model::{FindingType, Id, Lines, Resource, Snapshot};

use super::allow::Subject;

const KIND: &str = "Line";

/// The most bytes of a line that name it in a finding. A signature holds the name, so a lower limit
/// would change those of lines such as a whole JSON object.
const LONGEST_NAME: usize = 16_000;

/// One copy of a line that is new, or missing.
pub struct Departure<'a> {
    pub probe: &'a str,
    pub type_: FindingType,
    line: &'a str,
    copy: usize,
}

impl Departure<'_> {
    /// What an allow rule may name: the whole line, and its beginning as a finding shows it.
    pub fn names(&self) -> impl Iterator<Item = Cow<'_, str>> {
        let beginning = self.beginning().map(|beginning| self.numbered(beginning.into()));
        beginning.into_iter().chain([self.numbered(self.line.into())])
    }

    pub fn subject<'a>(&'a self, name: &'a str) -> Subject<'a> {
        Subject {
            source: Some(self.probe),
            group: Some(""),
            kind: Some(KIND),
            name: Some(name),
            ..Subject::of_type(self.type_)
        }
    }

    pub fn resource(&self) -> Arc<Resource> {
        let id = Id::new(self.probe, "", KIND, None, &self.names().next().unwrap_or_default());
        let summary = format!("the probe {} lists it", self.probe);
        Arc::new(Resource::plain(id, &json!({"summary": summary})))
    }

    /// It ends between words where it can, because a secret that was cut in two would not be redacted.
    fn beginning(&self) -> Option<String> {
        let head = &self.line[..self.line.floor_char_boundary(LONGEST_NAME)];
        let words = || head.rfind([' ', '\t', ',', '"']).map_or(head, |end| &head[..=end]);
        (head.len() < self.line.len()).then(|| format!("{}…", words()))
    }

    /// Signatures leave the number out.
    fn numbered<'a>(&self, name: Cow<'a, str>) -> Cow<'a, str> {
        if self.copy == 1 { name } else { format!("{name} (copy {})", self.copy).into() }
    }
}

/// Takes the probes' lines out of a saved baseline's resources, where earlier releases kept them.
pub fn take_from(
    mut resources: Vec<Arc<Resource>>,
) -> (Vec<Arc<Resource>>, BTreeMap<String, Lines>) {
    let mut texts = BTreeMap::<String, String>::new();
    for line in resources.extract_if(.., |it| it.id.is("", KIND)) {
        let name = &*line.id.name;
        let copy = name.strip_suffix(')').and_then(|it| it.rsplit_once(" (copy "));
        let text =
            copy.filter(|(_, number)| number.parse::<usize>().is_ok()).map_or(name, |it| it.0);
        texts.entry(line.id.source.to_string()).or_default().extend([text, "\n"]);
    }
    (resources, texts.into_iter().map(|(probe, text)| (probe, Lines::of(&text))).collect())
}

/// Each probe's lines at its last verdict. What is among them is not reported again.
#[derive(Default)]
pub struct JudgedLines {
    judged: BTreeMap<String, Lines>,
    saved: BTreeMap<String, Lines>,
}

/// How a probe's judged lines have changed, in a form that can be saved.
#[derive(Serialize, Deserialize)]
pub struct SavedLines {
    probe: String,
    added: Lines,
    removed: Lines,
}

impl JudgedLines {
    /// What differs both from the `original` baseline and from the last verdict.
    pub fn departures<'a>(
        &'a self,
        original: &'a Snapshot,
        now: &'a Snapshot,
    ) -> impl Iterator<Item = Departure<'a>> {
        let differing = now.lines.iter().filter_map(|(probe, is)| {
            let was = original.lines.get(probe)?;
            let judged = self.judged.get(probe).unwrap_or(was);
            (is != was && is != judged).then_some((probe, [was, judged, is]))
        });
        differing.flat_map(|(probe, states)| {
            Lines::counted(states).flat_map(move |(line, [was, judged, is])| {
                let new = (was.max(judged)..is).map(|before| (FindingType::Leftover, before));
                let missing = (is..was.min(judged)).map(|before| (FindingType::Lost, before));
                let departure =
                    move |(type_, before)| Departure { probe, type_, line, copy: before + 1 };
                new.chain(missing).map(departure)
            })
        })
    }

    pub fn accept(&mut self, now: &Snapshot) {
        self.judged.extend(now.lines.clone());
    }

    /// Moves each count back towards the baseline, as far as it has gone by `now`.
    pub fn forget_repaired(&mut self, original: &Snapshot, now: &Snapshot) {
        for (probe, judged) in &mut self.judged {
            if let Some((was, is)) = original.lines.get(probe).zip(now.lines.get(probe))
                && is != judged
            {
                let between =
                    |[was, judged, is]: [usize; 3]| is.clamp(was.min(judged), was.max(judged));
                *judged = Lines::combined([was, judged, is], between);
            }
        }
    }

    /// What has changed since the last call.
    pub fn take_unsaved(&mut self, original: &Snapshot) -> Vec<SavedLines> {
        let saved = std::mem::replace(&mut self.saved, self.judged.clone());
        let change = |(probe, judged): (&String, &Lines)| {
            let saved =
                saved.get(probe).or(original.lines.get(probe)).filter(|it| *it != judged)?;
            let beyond = |a, b| Lines::combined([a, b], |[a, b]| a.saturating_sub(b));
            let (added, removed) = (beyond(judged, saved), beyond(saved, judged));
            Some(SavedLines { probe: probe.clone(), added, removed })
        };
        self.judged.iter().filter_map(change).collect()
    }

    pub fn restored(original: &Snapshot, changes: &[SavedLines]) -> Self {
        let restore = |(probe, was): (&String, &Lines)| {
            let all = |part: fn(&SavedLines) -> &Lines| {
                let own = changes.iter().filter(|change| change.probe == *probe);
                Lines::of(&own.flat_map(|change| [part(change).text(), "\n"]).collect::<String>())
            };
            let parts = [was, &all(|change| &change.added), &all(|change| &change.removed)];
            let count = |[was, added, removed]: [usize; 3]| (was + added).saturating_sub(removed);
            (probe.clone(), Lines::combined(parts, count))
        };
        let judged: BTreeMap<_, _> = original.lines.iter().map(restore).collect();
        Self { saved: judged.clone(), judged }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_were_saved_as_resources_are_lines_again() {
        let saved =
            [("p", KIND, "b"), ("p", KIND, "b (copy 2)"), ("host", "File", "a"), ("q", KIND, "a")];
        let resource = |(source, kind, name)| {
            Resource::plain(Id::new(source, "", kind, None, name), &json!({}))
        };
        let (others, lines) = take_from(saved.map(resource).map(Arc::new).into());
        assert_eq!(Vec::from_iter(others.iter().map(|it| &*it.id.kind)), ["File"]);
        assert_eq!(lines, [("p".into(), Lines::of("b\nb")), ("q".into(), Lines::of("a"))].into());
    }
}
