//! YAML and JSON files, read as kubectl reads them.

use std::path::Path;

use anyhow::{Context, anyhow, bail};
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Spanned};

use crate::text_file::{decode, read_start};

/// The largest sets of CRDs in use take about a fifth of this.
const LARGEST_MIB: u64 = 64;

/// One document of a file.
#[derive(Debug)]
pub struct Document {
    pub line: u64,
    pub value: Value,
}

/// Reads the documents that are not empty. Errors name the file and quote none of it, because it
/// may hold credentials.
pub fn read(path: &Path) -> anyhow::Result<Vec<Document>> {
    let (name, largest) = (path.display(), LARGEST_MIB << 20);
    let bytes = read_start(path, largest + 1).with_context(|| format!("cannot read {name}"))?;
    if bytes.len() as u64 > largest {
        bail!(
            "{name} is larger than {LARGEST_MIB} MiB; check that it is the right file, or split it"
        );
    }
    let text = decode(&bytes).map_err(|error| anyhow!("{name} {error}; save it as UTF-8"))?;
    parse(&text).map_err(|error| anyhow!("{name}: {error}"))
}

fn parse(text: &str) -> anyhow::Result<Vec<Document>> {
    if let Some(documents) = json_stream(text) {
        return Ok(documents);
    }
    // Generated CRDs are deeper and larger than the parser's default budget allows.
    let mut budget = serde_saphyr::Budget::default();
    budget.max_depth = 128;
    budget.max_documents = usize::MAX;
    budget.max_events = usize::MAX;
    budget.max_nodes = usize::MAX;
    budget.enforce_alias_anchor_ratio = false;
    let mut options = serde_saphyr::Options::default();
    options.budget = Some(budget);
    options.legacy_octal_numbers = true;
    options.duplicate_keys = DuplicateKeyPolicy::LastWins;
    options.emit_comments = false;
    options.with_snippet = false;
    let documents = serde_saphyr::from_multiple_with_options::<Spanned<Value>>(text, options)
        .map_err(|error| anyhow!("this is not valid YAML: {error}"))?;
    let filled = documents.into_iter().filter(|document| !document.value.is_null());
    Ok(filled.map(|it| Document { line: it.referenced.line(), value: it.value }).collect())
}

/// kubectl takes JSON objects one after another, which YAML does not.
fn json_stream(text: &str) -> Option<Vec<Document>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let mut documents = Vec::new();
    let (mut line, mut counted) = (1, 0);
    loop {
        let rest = text.get(stream.byte_offset()..)?.trim_start();
        if rest.is_empty() {
            return Some(documents);
        }
        let start = text.len() - rest.len();
        line += text.get(counted..start)?.matches('\n').count() as u64;
        counted = start;
        documents.push(Document { line, value: stream.next()?.ok().filter(Value::is_object)? });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn scalars_are_read_as_kubectl_reads_them() {
        let text = "mode: 0644\na: yes\nb: off\nc: 'no'\nd: '0644'\ne: 2026-01-05\nf: 1.2.3\n80: x";
        assert_eq!(
            parse(text).unwrap()[0].value,
            json!({"mode": 420, "a": true, "b": false, "c": "no", "d": "0644",
                "e": "2026-01-05", "f": "1.2.3", "80": "x"})
        );
    }

    #[test]
    fn documents_know_their_lines() {
        let lines = |text| parse(text).unwrap().iter().map(|d| d.line).collect::<Vec<_>>();
        assert_eq!(lines("---\r\na: 1\r\n---\r\n# nothing\r\n---\r\nb: 2\r\n"), [2, 6]);
        assert_eq!(lines("{\"a\":\n1}\n\n{\"b\": 2}\n"), [1, 4]);
    }

    #[test]
    fn byte_order_marks_choose_the_encoding() {
        let units = || "\u{feff}é: 1".encode_utf16();
        let little: Vec<u8> = units().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = units().flat_map(u16::to_be_bytes).collect();
        for bytes in [&little, &big, "\u{feff}é: 1".as_bytes()] {
            assert_eq!(decode(bytes).unwrap(), "é: 1");
        }
        assert!(decode(b"\xff\x00").is_err());
    }

    #[test]
    fn an_error_names_the_line_and_quotes_nothing() {
        let error = parse("token: hunter2\nlist: a: b\n").unwrap_err().to_string();
        assert!(error.contains("line 2") && !error.contains("hunter2"), "{error}");
    }

    #[test]
    fn damaged_input_is_survived() {
        let samples =
            ["a: &x [1, 0o7, {b: \"c\"}]\n---\nd: |\n  e\nf: *x\n", "{\"a\": 1}\n{\"b\": [2]}"];
        crate::fuzz::fuzz(&samples, |text| drop(parse(text)));
    }

    #[test]
    fn what_is_past_the_limits_is_refused() {
        let doubling = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
        for text in ["[".repeat(100_000), format!("a0: &a0 x\n{}", String::from_iter(doubling))] {
            assert!(parse(&text).is_err());
        }
        let error = read(Path::new("/dev/zero")).unwrap_err();
        assert!(error.to_string().contains("larger than 64 MiB"));
    }
}
