//! How each file in a bundle is redacted, and the scrub of a finished one.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::files::Scrub;
use super::rewrite::replace_if_changed;
use super::{Document, Redactor};

#[derive(Deserialize)]
struct List<'a> {
    #[serde(borrow)]
    items: Vec<&'a RawValue>,
}

impl Redactor {
    /// Redacts a text that goes into a bundle under `path`.
    pub fn bundle_text<'a>(&self, path: &str, text: &'a [u8]) -> Cow<'a, [u8]> {
        match path {
            "summary.txt" | "difference.txt" => self.prose(text),
            _ => self.bytes(text),
        }
    }

    fn bundle_entry<'a>(&self, path: &str, text: &'a [u8], since: usize) -> Cow<'a, [u8]> {
        let Some(document) = document_at(path) else { return self.bundle_text(path, text) };
        if path.ends_with(".jsonl") {
            let lines = text.split(|byte| *byte == b'\n');
            return spliced(text, lines, |line| self.json_line(line, document, since));
        }
        // Parsed whole, a list would take ten times its size.
        if let (Document::Object, Ok(List { items })) = (document, serde_json::from_slice(text)) {
            return spliced(text, items.iter().map(|item| item.get().as_bytes()), |item| {
                let pretty = || self.json_text(document, item, |value| format!("{value:#}"));
                self.holds_newer(item, since).then(|| pretty().into_owned())
            });
        }
        self.json_text(document, text, |value| format!("{value:#}\n"))
    }
}

impl Scrub<'_> {
    /// Takes the values that were learned after generation `since` out of a bundle, and says
    /// whether it had any.
    pub fn bundle(&mut self, path: &Path, since: usize) -> io::Result<bool> {
        let open = || File::open(path).map(|file| tar::Archive::new(GzDecoder::new(file)));
        let mut suspects = BTreeSet::new();
        for (position, entry) in open()?.entries()?.enumerate() {
            if self.finds_newer(entry?, since)? {
                suspects.insert(position);
            }
        }
        if suspects.is_empty() {
            return Ok(false);
        }
        replace_if_changed(path, |file| {
            let mut clean = tar::Builder::new(GzEncoder::new(file, Compression::fast()));
            let mut changed = false;
            for (position, entry) in open()?.entries()?.enumerate() {
                let mut entry = entry?;
                let (name, mut header) = (entry.path()?.into_owned(), entry.header().clone());
                if !suspects.contains(&position) {
                    clean.append_data(&mut header, name, entry)?;
                    continue;
                }
                let mut content = Vec::new();
                entry.read_to_end(&mut content)?;
                let inside =
                    name.to_str().and_then(|name| name.split_once('/')).unwrap_or_default();
                let redacted = self.redactor.bundle_entry(inside.1, &content, since);
                changed |= *redacted != *content;
                header.set_size(redacted.len() as u64);
                clean.append_data(&mut header, &name, &*redacted)?;
            }
            clean.into_inner()?.finish()?;
            Ok(changed)
        })
    }
}

/// What the JSON that soakloop wrote under a name is. Other files are text, whatever they hold.
fn document_at(path: &str) -> Option<Document> {
    let parts: Vec<_> = path.split('/').collect();
    let in_cluster = if let ["clusters", _, rest @ ..] = &parts[..] { rest } else { &parts };
    match in_cluster {
        _ if !path.ends_with(".json") && !path.ends_with(".jsonl") => None,
        ["findings.json"] => Some(Document::Finding),
        ["manifest.json"] => Some(Document::Manifest),
        ["history", file] if file.starts_with("audit-") => Some(Document::AuditLine),
        ["history", _] => Some(Document::HistoryLine),
        ["cluster-resources", ..] => Some(Document::Object),
        ["tables", _] => Some(Document::Table),
        _ => None,
    }
}

/// `text` with what `redact` gives in the place of each of `parts`, which are slices of it in order.
fn spliced<'a>(
    text: &'a [u8],
    parts: impl Iterator<Item = &'a [u8]>,
    redact: impl Fn(&[u8]) -> Option<Vec<u8>>,
) -> Cow<'a, [u8]> {
    let (mut result, mut copied) = (Vec::new(), 0);
    for (part, redacted) in parts.filter_map(|part| Some((part, redact(part)?))) {
        let start = part.as_ptr().addr() - text.as_ptr().addr();
        result.extend_from_slice(&text[copied..start]);
        result.extend(redacted);
        copied = start + part.len();
    }
    result.extend_from_slice(&text[copied..]);
    result.into()
}
