//! Spellings that go-yaml takes, and that YAML 1.2 forbids or reads otherwise.

use std::borrow::Cow;

use serde_saphyr::granit_parser::{ErrorKind, ScanError};

/// Stands before a line feed that is there only for the parser. Unicode never assigns it.
const ADDED: char = '\u{fdd0}';

/// YAML 1.1 has three more characters that end a line. U+0085 reads as a line feed. The other two
/// stay in the text, without the indentation that follows them.
pub fn split_breaks(text: &str) -> Cow<'_, str> {
    if !text.contains(['\u{85}', '\u{2028}', '\u{2029}']) {
        return text.into();
    }
    let split = |text: String, c| text.replace(&format!("{c} "), &format!("{c}{ADDED}\n "));
    ['\u{2028}', '\u{2029}'].into_iter().fold(text.replace('\u{85}', "\n"), split).into()
}

/// Takes out of a scalar what [`split_breaks`] added, which the parser may have folded to a space.
pub fn join_breaks(scalar: &str) -> Cow<'_, str> {
    if !scalar.contains(ADDED) {
        return scalar.into();
    }
    scalar.replace(&format!("{ADDED}\n"), "").replace(&format!("{ADDED} "), "").into()
}

/// In `[echo, done:]` go-yaml sees a word where YAML 1.2 sees a mapping. `rest` begins at that mapping.
pub fn word_with_colon(rest: &str) -> Option<&str> {
    let (word, after) = rest.split_at(rest.find([',', '[', ']', '{', '\n'])?);
    let is_plain = !word.starts_with(['"', '\'', '?', '*', '&', '!']) && !word.contains(": ");
    (is_plain && word.ends_with(':') && after.starts_with([',', ']'])).then_some(word)
}

/// The text with the place at which the parser stopped rewritten to the same meaning, if kubectl
/// would take it. Only the parser can tell where these spellings are.
pub fn respell(text: &str, error: &ScanError, is_in_brackets: bool) -> Option<String> {
    let (before, rest) = text.split_at_checked(error.marker().byte_offset()?)?;
    let kind = error.kind();
    if *kind == ErrorKind::CommentNotSeparated && rest.starts_with('#') {
        // "a"#comment
        Some(format!("{before} {rest}"))
    } else if *kind == ErrorKind::PlainScalarStartsWithDashFlowIndicator {
        // [cat, -]
        Some(format!("{before}'-'{}", rest.strip_prefix('-')?))
    } else if *kind == ErrorKind::InvalidBlockScalarIndent && rest.starts_with('#') {
        // A comment after a block scalar, indented further than the scalar's key.
        let line = before.trim_end_matches(' ');
        (line.len() < before.len()).then(|| format!("{line}{rest}"))
    } else if *kind == ErrorKind::UnknownQuotedScalarEscape {
        // "it\'s"
        let slash = escaped_apostrophe(rest.strip_prefix('"')?)? + 1;
        Some(format!("{before}{}{}", &rest[..slash], &rest[slash + 1..]))
    } else if *kind == ErrorKind::TabInBlockIndentation && is_in_brackets {
        // JSON that is indented with tabs, as a value.
        let (above, line) = before.rsplit_once('\n')?;
        line.contains('\t').then(|| format!("{above}\n{}{rest}", line.replace('\t', " ")))
    } else {
        None
    }
}

/// Where the first `\'` is, before the quote that ends the string.
fn escaped_apostrophe(string: &str) -> Option<usize> {
    let mut bytes = string.bytes().enumerate();
    loop {
        match bytes.next()? {
            (_, b'"') => return None,
            (at, b'\\') if bytes.next()?.1 == b'\'' => return Some(at),
            _ => {}
        }
    }
}
