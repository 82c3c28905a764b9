//! Spellings that go-yaml takes and YAML 1.2 forbids. Only the parser can tell where one is, so each
//! is rewritten when the parser stops at it.

use serde_saphyr::granit_parser::{ErrorKind, ScanError};

/// The text with that one place rewritten to the same meaning, if kubectl would take it.
pub fn respell(text: &str, error: &ScanError) -> Option<String> {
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
