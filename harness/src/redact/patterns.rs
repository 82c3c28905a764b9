//! Credentials that can be told by their shape, or by the name written before them.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use regex::bytes::{Captures, Regex};

use super::names::{Sensitivity, may_name_credential, sensitivity};
use super::{any_word, blocks, fixed_regex, line_start, pem};

/// Where a credential stands, and how surely it is one.
pub type Found = (Range<usize>, Sensitivity);

/// Text with none of these, in upper or lower case, matches none of the `SHAPES`.
const SHAPE_WORDS: [&str; 22] = [
    "eyJ",
    "://",
    "bearer",
    "basic",
    "auth",
    "ghp_",
    "gho_",
    "ghu_",
    "ghs_",
    "ghr_",
    "github_pat_",
    "glpat-",
    "AKIA",
    "ASIA",
    "xox",
    "AIza",
    "_live_",
    "hvs.",
    "npm_",
    "H4sIA",
    "SDRzSU",
    "sk-",
];

/// How `-----BEGIN`, `apiVersion:` and `{"auths"` start in base64.
const ENCODED_STARTS: [&str; 3] = ["LS0tLS1CRUdJTi", "YXBpVmVyc2lvbj", "eyJhdXRocyI"];

/// In each, the group that captures is the secret.
const SHAPES: [&str; 11] = [
    r"(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,})",
    r#"://[^\s/:@"\[]*:([^\s/"\\$][^\s/"\\]*)@"#,
    r#"(?i:authorization)\\?"?[:=] ?[\["'\\]*(?i:bearer|basic|token) ([\w.~+/=-]+)"#,
    r"\b[Bb]earer ([\w.~+/=-]{16,})",
    r#""auth\\?": ?\\?"([A-Za-z0-9+/]{8,}=*)\\?""#,
    r"(gh[pousr]_\w{36,}|github_pat_\w{22,}|glpat-[\w-]{20,}|npm_[A-Za-z0-9]{36,})",
    r"\b((?:AKIA|ASIA)[0-9A-Z]{16})\b",
    r"\b(xox[abeprs]-[\w-]{10,}|AIza[\w-]{35}|hvs\.[\w-]{24,})",
    r"\b([sr]k_live_\w{16,})",
    r"\b(sk-(?:[a-z]+-[\w-]{40,}|[A-Za-z0-9]{32,}))",
    // A Helm release is gzip in base64, and in a Secret it is encoded once more.
    r"\b((?:H4sIA|SDRzSU)[A-Za-z0-9+/]{100,}=*)",
];

static SHAPE: LazyLock<Regex> = LazyLock::new(|| fixed_regex(&SHAPES.join("|")));

static ENCODED: LazyLock<Regex> =
    LazyLock::new(|| fixed_regex(&format!("((?:{})[A-Za-z0-9+/]+)=*", ENCODED_STARTS.join("|"))));

/// What may be a credential's name.
const WORD: &str =
    r"[\w.-]*(?i:pass(?:word|wd|phrase)?|pwd|token|secret|key(?:-data)?|credentials?)";

/// A name and what parts it from its value: `a=`, `"a": `, `--a `, or `a","value":` in JSON.
static NAME: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(&format!(r#"{WORD}(\\*", ?\\*"value\\*": ?|\\*["']?[ \t]*[:=][ \t]*| +)"#))
});

/// A quote, if there is one, which may be escaped.
const QUOTE: &str = r#"(?:\\*["'])?"#;

/// The first half of a variable as YAML, JSON, XML, Go and Python print it.
fn variable_name() -> String {
    format!(r"(?i:name|key){QUOTE}[:=] *{QUOTE}({WORD}){QUOTE},?[ \t\r]*")
}

/// A variable up to its value, which may be on the next line, after a log's prefix.
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    let gap = r"(?:\n(?:[^\n]{0,100}?[ \t])?[ \t]*|\\+n *)?";
    fixed_regex(&format!(r"{}{gap}{QUOTE}[Vv]alue{QUOTE}[:=] *", variable_name()))
});

static LAST_LINE_NAMES: LazyLock<Regex> =
    LazyLock::new(|| fixed_regex(&format!(r"{}\n\z", variable_name())));

static ELEMENT: LazyLock<Regex> = LazyLock::new(|| fixed_regex(&format!(r"<({WORD})>([^<\n]+)</")));

static SHAPE_HINT: LazyLock<AhoCorasick> =
    LazyLock::new(|| any_word(&[&SHAPE_WORDS[..], &ENCODED_STARTS].concat()));

/// A quick test that spares most text the search.
pub fn may_hold_credential(text: &[u8]) -> bool {
    may_name_credential(text) || SHAPE_HINT.is_match(text)
}

/// The credentials in `text`. They may overlap.
pub fn find(text: &[u8], own: &[Regex]) -> Vec<Found> {
    let mut sure = Vec::new();
    if SHAPE_HINT.is_match(text) {
        sure.extend(SHAPE.captures_iter(text).flat_map(|found| secrets(&found)));
        let encoded = ENCODED.captures_iter(text).filter(|found| hides_credential(&found[1]));
        sure.extend(encoded.map(|found| found.get_match().range()));
    }
    if !own.is_empty() {
        // Line by line, so that `^` and `$` mean the same however the text arrives.
        let mut start = 0;
        for line in text.split(|byte| *byte == b'\n') {
            let matches = own.iter().flat_map(|pattern| pattern.captures_iter(line));
            let ranges = matches.flat_map(|found| secrets(&found));
            sure.extend(ranges.map(|range| start + range.start..start + range.end));
            start += line.len() + 1;
        }
    }
    let mut found = Vec::new();
    if may_name_credential(text) {
        sure.extend(pem::keys(text).into_iter().flat_map(|key| key.pieces));
        found = named(text);
        found.extend(VARIABLE.captures_iter(text).filter_map(|parts| variable(text, &parts)));
        found.extend(ELEMENT.captures_iter(text).filter_map(|parts| {
            let [name, value] = [1, 2].map(|part| String::from_utf8_lossy(&parts[part]));
            Some((parts.get(2)?.range(), sensitivity(&name, &value)?))
        }));
        found.extend(blocks::find(text).into_iter().map(|block| (block.range, block.level)));
    }
    found.extend(sure.into_iter().map(|range| (range, Sensitivity::Credential)));
    found.retain(|(range, _)| !range.is_empty());
    found
}

/// Whether a credential may begin in these lines and go on in the next.
pub fn is_open(lines: &[u8]) -> bool {
    may_name_credential(lines)
        && (LAST_LINE_NAMES.is_match(&lines[line_start(lines, lines.len() - 1)..])
            || pem::keys(lines).last().is_some_and(|key| key.is_open)
            || blocks::find(lines).last().is_some_and(|block| block.is_open))
}

fn variable(text: &[u8], parts: &Captures) -> Option<Found> {
    let (name, start) = (std::str::from_utf8(&parts[1]).ok()?, parts.get_match().end());
    sensitivity(name, "X")?;
    let rest = &text[start..];
    let follows_key = parts[0].trim_ascii_end().ends_with(b"\":");
    let range = quoted(rest, follows_key).unwrap_or_else(|| {
        let is_own_line = parts[0].contains(&b'\n') || parts[0].contains(&b'\\');
        let ends: &[u8] = if is_own_line { b"\r\n\"\\" } else { b" \t\r\n\"'\\,}" };
        0..rest[..until(rest, ends)].trim_ascii_end().len()
    });
    // In JSON, what has no quotes is a number or a structure.
    let is_bare = range.start == 0 && follows_key;
    let value = String::from_utf8_lossy(&rest[range.clone()]);
    let level = sensitivity(name, &value).filter(|_| !is_bare && !is_block_header(&value))?;
    Some((start + range.start..start + range.end, level))
}

fn is_block_header(value: &str) -> bool {
    value.len() <= 3 && value.starts_with(['|', '>'])
}

fn secrets(found: &Captures) -> Vec<Range<usize>> {
    let groups: Vec<_> = found.iter().skip(1).flatten().map(|group| group.range()).collect();
    if groups.is_empty() { vec![found.get_match().range()] } else { groups }
}

fn hides_credential(digits: &[u8]) -> bool {
    let decoded =
        BASE64_STANDARD_NO_PAD.decode(&digits[..digits.len() / 4 * 4]).unwrap_or_default();
    !pem::keys(&decoded).is_empty() || !find(&decoded, &[]).is_empty()
}

fn named(text: &[u8]) -> Vec<Found> {
    let (mut found, mut position) = (Vec::new(), 0);
    while let Some(parts) = NAME.captures_at(text, position) {
        let value = named_value(text, &parts);
        position = value.as_ref().map_or(parts.get_match().end(), |(range, _)| range.end);
        found.extend(value);
    }
    found
}

fn named_value(text: &[u8], parts: &Captures) -> Option<Found> {
    let (whole, separator) = (parts.get_match(), parts.get(1)?);
    let name = std::str::from_utf8(&text[whole.start()..separator.start()]).ok()?;
    let (separator, rest) = (separator.as_bytes(), &text[whole.end()..]);
    let is_flag = separator.trim_ascii().is_empty();
    if is_flag && (!name.starts_with("--") || rest.starts_with(b"-")) || rest.starts_with(b"=") {
        return None;
    }
    // Nothing is scanned for a name that cannot be a credential's, which keeps long lines linear.
    sensitivity(name, "X")?;
    let is_colon = separator.contains(&b':');
    let (range, is_prose) = match quoted(rest, separator.starts_with(b"\"")) {
        Some(range) => (range, false),
        // Either `secret:name` is one word, or this is a number or a structure in JSON.
        None if is_colon && (separator.ends_with(b":") || separator.contains(&b'"')) => {
            return None;
        }
        None if separator.ends_with(b" ") && !is_flag && starts_line(&text[..whole.start()]) => {
            (0..rest[..until(rest, b"\r\n\"\\")].trim_ascii_end().len(), false)
        }
        None => (0..until(rest, b" \t\r\n\"'\\&;,)}"), is_colon || is_flag),
    };
    let value = String::from_utf8_lossy(&rest[range.clone()]);
    let level = sensitivity(name, &value)?;
    // `cannot get token: connection refused` is a sentence.
    let is_word = value.trim_end_matches(['.', ':']).bytes().all(|b| b.is_ascii_alphabetic());
    let ends_line = matches!(rest.get(range.end), None | Some(b'\r' | b'\n'));
    if is_prose && is_word && !(level == Sensitivity::Password && (ends_line || is_flag)) {
        return None;
    }
    Some((whole.end() + range.start..whole.end() + range.end, level))
}

/// Whether only indentation, or the sign of a list or a diff, is on the last line of `before`.
fn starts_line(before: &[u8]) -> bool {
    matches!(before.iter().rev().find(|byte| !b" \t-+|".contains(byte)), None | Some(b'\n'))
}

fn until(text: &[u8], ends: &[u8]) -> usize {
    text.iter().position(|byte| ends.contains(byte)).unwrap_or(text.len())
}

/// The inside of the quotes that `text` starts with, which may themselves be escaped.
fn quoted(text: &[u8], follows_key: bool) -> Option<Range<usize>> {
    let escapes = text.iter().take_while(|byte| **byte == b'\\').count();
    let quote = *text.get(escapes).filter(|byte| matches!(byte, b'"' | b'\''))?;
    let (start, mut backslashes) = (escapes + 1, 0);
    // In `"token=", "next"` the quote closes a string, and after `\\` it does too.
    let closes = !follows_key && matches!(text.get(start), Some(b',' | b':' | b'}' | b']' | b' '));
    if quote == b'"' && (closes || escapes > 0 && escapes % 2 == 0) {
        return None;
    }
    for (position, byte) in text.iter().enumerate().skip(start) {
        if *byte == quote && backslashes % (2 * escapes + 2) == escapes {
            return Some(start..position - escapes);
        } else if *byte == b'\n' || *byte == b'"' && escapes > 0 && backslashes % 2 == 0 {
            break;
        }
        backslashes = if *byte == b'\\' { backslashes + 1 } else { 0 };
    }
    // A quote that is never closed must not take the end of a JSON string around it along.
    Some(start..start + until(&text[start..], b"\n\"\\"))
}
