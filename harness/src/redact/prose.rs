//! Redaction of soakloop's own sentences, in which the names of things stay.
//!
//! A Secret often holds a name, such as `default` or `postgres`. What a sentence quotes from
//! elsewhere is redacted like any text.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::{Redactor, fixed_regex, is_example};

/// Where a quotation begins: a line of a log or a diff, a string, a probe's line, what a command
/// printed before it failed, or the summary of something on the host.
static QUOTATION: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(concat!(
        r#"^\s*[|+-] |"|\bLine |is still there; (?:[^i]|i[^t]|it[^ s])|"#,
        r"(?:status \d+|ended by signal|finish in [^:;]+|printed|says|last saw|than \d+ MiB): "
    ))
});

/// A line's label and its first clause. A later clause may pass on another program's message.
static FIRST_CLAUSE: LazyLock<Regex> =
    LazyLock::new(|| fixed_regex(r"^\s*(?:(?:\S+ +)?\S+: )?(?-u:.)*?(?:[:;] |$)"));

/// A line of an allow rule or a provocation that names something.
static SETTING: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(concat!(
        r"^\s*(?:type|source|group|kind|namespace|name|field|phase|service|resource)",
        r#" = "[\w.:/*-]*"$"#
    ))
});

/// Words that a name follows, beside the kinds of a cluster's objects.
const LABELS: [&str; 4] = ["step", "writer:", "Service", "Gauge"];

/// These also occur in other programs' messages, or come before a name that may hold a secret.
const WEAK_LABELS: [&str; 10] = [
    "by",
    "service",
    "namespace",
    "Container",
    "Image",
    "Network",
    "Process",
    "Unit",
    "Volume",
    "probe",
];

/// No name is longer in Kubernetes, with its namespace.
const LONGEST_NAME: usize = 320;

impl Redactor {
    /// The result is borrowed if nothing was replaced.
    pub fn prose<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        self.redact(text, |text| {
            let mut spans = self.known_spans(text);
            if !spans.is_empty() {
                let (own, known) = (own_words(text), self.0.known.read());
                spans.retain(|span| {
                    let part =
                        &own[own.partition_point(|it| it.range.start <= span.range.start) - 1];
                    !is_name(text, part, &span.range, &known.kinds)
                });
            }
            spans
        })
    }
}

/// The part of a line before any quotation.
struct OwnWords {
    range: Range<usize>,
    first_clause_end: usize,
    /// Whether the line is a [`SETTING`].
    is_setting: bool,
}

fn own_words(text: &[u8]) -> Vec<OwnWords> {
    let mut next = 0;
    let part = |line: &[u8]| {
        let (start, is_setting) = (next, SETTING.is_match(line));
        let quotation = QUOTATION.find(line).filter(|_| !is_setting);
        next += line.len() + 1;
        OwnWords {
            range: start..start + quotation.map_or(line.len(), |it| it.start()),
            first_clause_end: start + FIRST_CLAUSE.find(line).map_or(0, |it| it.end()),
            is_setting,
        }
    };
    text.split(|byte| *byte == b'\n').map(part).collect()
}

/// Whether a known value is a name, or a part of one, where it stands.
fn is_name(
    text: &[u8],
    OwnWords { range: own, first_clause_end, is_setting }: &OwnWords,
    value: &Range<usize>,
    kinds: &HashSet<String>,
) -> bool {
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.:/*".contains(byte);
    if value.end > own.end || !text[value.clone()].iter().all(is_in_name) {
        return false;
    }
    let before = &text[own.start.max(value.start.saturating_sub(2 * LONGEST_NAME))..value.start];
    let mut words = before.rsplit(|byte| !is_in_name(byte));
    let start = words.next().unwrap_or_default();
    let follows_label = before[..before.len() - start.len()].ends_with(b" ");
    let label = String::from_utf8_lossy(words.next().filter(|_| follows_label).unwrap_or_default());
    let is_joined = matches!(start, [.., b'-' | b'/' | b'.'])
        || matches!(text[value.end..], [b'-' | b'/', ..] | [b'.', b'a'..=b'z', ..]);
    let is_lowercase = !text[value.clone()].iter().any(u8::is_ascii_uppercase);
    *is_setting
        || (LABELS.contains(&&*label) || kinds.contains(&*label))
            && (is_lowercase || value.end <= *first_clause_end)
        || value.end <= *first_clause_end
            && is_example(&text[value.clone()])
            && (is_joined || WEAK_LABELS.contains(&&*label))
}
