//! The parts of a finding that say which fault it is: its name, its signature and its rule.
//!
//! They stay as they are, unless the name is free text that holds a secret. The signature then gets
//! a form that is the same in every run.

use serde_json::{Map, Value};
use soakloop_reports::model::Finding;

use super::{Document, Redactor, is_example, mark_ranges, merged};
use crate::judge::stable;

impl Redactor {
    /// The finding with the signature and the cause that the journal will give it, to compare with earlier runs'.
    pub fn finding(&self, mut finding: Finding) -> Finding {
        let mut value = serde_json::to_value(&finding).unwrap_or_default();
        self.json(Document::Finding, &mut value);
        // A mark is different in each run.
        finding.cause = value["cause"].as_str().map(|cause| with_stars_for_marks(cause.into()));
        value["cause"] = finding.cause.clone().into();
        if value["signature"] == finding.signature {
            return finding;
        }
        serde_json::from_value(value).unwrap_or(finding)
    }

    /// Says whether anything changed.
    pub(super) fn subject(&self, fields: &mut Map<String, Value>) -> bool {
        let [type_, source, kind, name, uid, signature, allow] =
            ["type", "source", "kind", "name", "uid", "signature", "allow"]
                .map(|key| fields.get(key).and_then(Value::as_str).unwrap_or_default().to_owned());
        if type_ == "log" {
            let Some(starred) = self.without_secrets_in_pattern(&signature) else { return false };
            fields.insert("signature".into(), starred.into());
            return true;
        }
        let is_object = !uid.is_empty() && kind != "Process";
        if is_object || matches!(source.as_str(), "gauges" | "services") {
            return false;
        }
        // A file or a volume may well be called `postgres`, while a probe may print a weak password.
        let redacted = self.redact(name.as_bytes(), |text| {
            let mut spans = self.known_spans(text);
            spans.retain(|span| kind == "Line" || !is_example(&text[span.range.clone()]));
            spans
        });
        let new_name = String::from_utf8_lossy(&redacted).into_owned();
        if new_name == name {
            return false;
        }
        fields.insert("name".into(), new_name.as_str().into());
        if signature.is_empty() {
            return true;
        }
        // The signature and the rule hold the name with stars for its random parts, in which no
        // search would find the secret. Learning them also takes them out of summaries.
        let lines = allow.lines().filter(|line| line.starts_with("name = "));
        lines.chain([&*signature]).for_each(|line| self.learn(line.as_bytes()));
        let new_name = with_stars_for_marks(new_name);
        let signature = format!("{type_}:{source}/{kind}/{} (redacted)", stable(&new_name));
        fields.insert("signature".into(), signature.into());
        fields.insert("allow".into(), Value::Null);
        true
    }

    /// A log rule may search for a secret, and its pattern is the last part of the signature.
    fn without_secrets_in_pattern(&self, signature: &str) -> Option<String> {
        let pattern = signature.splitn(3, ':').nth(2)?;
        let mut starred = pattern.as_bytes().to_vec();
        let mut spans = self.known_spans(&starred);
        spans.retain(|span| !is_example(&starred[span.range.clone()]));
        for span in merged(spans).into_iter().rev() {
            starred.splice(span.range, *b"*");
        }
        let place = &signature[..signature.len() - pattern.len()];
        (starred != pattern.as_bytes())
            .then(|| place.to_owned() + &String::from_utf8_lossy(&starred))
    }
}

fn with_stars_for_marks(mut text: String) -> String {
    for mark in mark_ranges(text.as_bytes()).into_iter().rev() {
        text.replace_range(mark, "*");
    }
    text
}
