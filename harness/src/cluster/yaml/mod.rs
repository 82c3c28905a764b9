//! YAML and JSON files, read as kubectl reads them.

mod convert;
mod respell;
mod scalar;

use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::Value;
use serde_json::value::RawValue;

use self::convert::{Budget, Problem, convert};
use self::respell::{respell, split_breaks};
use crate::text_file::{decode, read_start};

/// The largest sets of CRDs in use take about a fifth of this.
const LARGEST_MIB: usize = 64;

/// An API server takes requests of up to 3 MiB.
const LARGEST_OBJECT_MIB: usize = 4;

/// A kubeconfig is one object. This holds 2,000 clusters with their certificates.
const LARGEST_VALUE_MIB: usize = 16;

/// The bytes of a file that may be parsed again because of its unusual spellings.
const MOST_REREAD: usize = 64 << 20;

/// One document of a file.
#[derive(Debug)]
pub struct Document {
    pub line: usize,
    pub json: String,
}

/// Reads the documents that are not empty. Errors name the file and quote none of it, because it
/// may hold credentials.
pub fn read(path: &Path) -> anyhow::Result<Vec<Document>> {
    let text = read_text(path, LARGEST_MIB)?;
    documents(&text).map_err(|error| anyhow!("{}: {error}", path.display()))
}

pub fn documents(text: &str) -> anyhow::Result<Vec<Document>> {
    parse(text, LARGEST_OBJECT_MIB)
}

/// Reads the first document of a file; null if there is none.
pub fn read_value(path: &Path) -> anyhow::Result<Value> {
    let text = read_text(path, LARGEST_VALUE_MIB)?;
    first_value(&text).map_err(|error| anyhow!("{}: {error}", path.display()))
}

pub fn first_value(text: &str) -> anyhow::Result<Value> {
    let documents = parse(text, LARGEST_VALUE_MIB)?;
    Ok(serde_json::from_str(documents.first().map_or("null", |first| &first.json))?)
}

/// Refuses one object's JSON if no API server would take it.
pub fn check_size(json: &str) -> anyhow::Result<()> {
    let filled = json.bytes().filter(|byte| !byte.is_ascii_whitespace());
    ensure!(filled.count() <= LARGEST_OBJECT_MIB << 20, too_large(LARGEST_OBJECT_MIB));
    Ok(())
}

fn too_large(mib: usize) -> String {
    format!("this object is larger than {mib} MiB; check that it is the right file, or split it")
}

/// JSON that means the same to a YAML parser, which would refuse these characters or fold them.
pub fn escape_for_yaml(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\x7f'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                escaped += &format!("\\u{:04x}", u32::from(c));
            }
            _ => escaped.push(c),
        }
    }
    escaped
}

fn read_text(path: &Path, largest_mib: usize) -> anyhow::Result<String> {
    let (name, largest) = (path.display(), largest_mib << 20);
    let bytes = read_start(path, largest as u64 + 1);
    let bytes = bytes.with_context(|| format!("cannot read {name}"))?;
    if bytes.len() > largest {
        bail!(
            "{name} is larger than {largest_mib} MiB; check that it is the right file, or split it"
        );
    }
    decode(&bytes).map_err(|error| anyhow!("{name} {error}; save it as UTF-8"))
}

fn parse(text: &str, object_mib: usize) -> anyhow::Result<Vec<Document>> {
    let mut budget = Budget { object_mib, copies: LARGEST_MIB << 20 };
    let (mut documents, mut reread) = (Vec::new(), 0);
    for (lines_before, part) in parts(text) {
        let found = match json_stream(part) {
            Some(found) => found,
            None => Vec::from_iter(
                yaml_document(part, &mut budget, &mut reread)
                    .map_err(|(line, what)| anyhow!("line {}: {what}", lines_before + line))?,
            ),
        };
        let filled = found.into_iter().filter(|(_, json)| json != "null");
        documents.extend(filled.map(|(line, json)| Document { line: lines_before + line, json }));
    }
    Ok(documents)
}

/// kubectl cuts a file at each `---` before it parses anything. Each part comes with the number of
/// lines before it.
fn parts(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let (mut rest, mut lines_before) = (text, 0);
    std::iter::from_fn(move || {
        let is_cut = |line: &str| {
            line.strip_prefix("---")
                .is_some_and(|it| it.chars().next().is_none_or(|c| c == '#' || c.is_whitespace()))
        };
        // A directive such as `%YAML` belongs to the `---` after it.
        let mut awaits_start = false;
        let mut lines = rest.split_inclusive('\n').enumerate();
        let own = lines.by_ref().take_while(|(number, line)| {
            let ends = *number > 0 && is_cut(line) && !awaits_start;
            awaits_start = line.starts_with("%YAML ") || line.starts_with("%TAG ");
            !ends
        });
        let (count, length) = own.fold((0, 0), |sum, (_, line)| (sum.0 + 1, sum.1 + line.len()));
        let (part, first) = (&rest[..length], lines_before);
        (rest, lines_before) = (&rest[length..], lines_before + count);
        let part = part.strip_prefix("---").filter(|it| it.starts_with('#')).unwrap_or(part);
        (count > 0).then_some((first, part))
    })
}

/// The line and the JSON of a part's document, or the line and the text of its error.
fn yaml_document(
    part: &str,
    budget: &mut Budget,
    reread: &mut usize,
) -> Result<Option<(usize, String)>, (usize, String)> {
    // Files that are joined with `---` may each bring a byte order mark.
    let marked = part.split_once('\n').filter(|it| it.0.starts_with("---"));
    let unmarked =
        marked.and_then(|(cut, rest)| Some(format!("{cut}\n{}", rest.strip_prefix('\u{feff}')?)));
    let mut text = split_breaks(unmarked.as_deref().unwrap_or(part));
    let copies = budget.copies;
    loop {
        budget.copies = copies;
        let (error, is_in_brackets) = match convert(&text, budget) {
            Ok(document) => return Ok(document),
            Err(Problem::Meaning(line, what)) => return Err((line, what)),
            Err(Problem::Syntax { error, is_in_brackets }) => (error, is_in_brackets),
        };
        *reread += error.marker().index() + text.len() / 16 + (copies - budget.copies);
        let Some(next) = respell(&text, &error, is_in_brackets).filter(|_| *reread <= MOST_REREAD)
        else {
            let (line, column) = (error.marker().line(), error.marker().col() + 1);
            return Err((
                line,
                format!("this is not valid YAML at column {column}: {}", error.info()),
            ));
        };
        text = next.into();
    }
}

/// kubectl takes JSON objects one after another, which YAML does not.
fn json_stream(text: &str) -> Option<Vec<(usize, String)>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let mut documents = Vec::new();
    let (mut line, mut counted) = (1, 0);
    loop {
        let rest = text.get(stream.byte_offset()..)?.trim_start();
        if !rest.starts_with('{') {
            return rest.is_empty().then_some(documents);
        }
        let start = text.len() - rest.len();
        line += text.get(counted..start)?.matches('\n').count();
        counted = start;
        documents.push((line, stream.next()?.ok()?.get().to_owned()));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(text: &str) -> anyhow::Result<Vec<Document>> {
        super::parse(text, 1)
    }

    #[test]
    fn scalars_are_read_as_kubectl_reads_them() {
        let text = "mode: 0644\na: yes\nb: off\nc: 'no'\nd: '0644'\ne: 2026-01-05\nf: 1.2.3\n80: x";
        assert_eq!(
            first_value(text).unwrap(),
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
        let samples = [
            "a: &x [1, 0o7, {b: \"c\"}]\n---\nd: |\n  e\nf: *x\n",
            "{\"a\": 1}\n{\"b\": [2]}",
            "%YAML 1.1\n---#\n<<: [{on: \"é\\'\"#c\n}]\n!!binary YQ==: [-]\n1e9: |\n  a\n #\n",
        ];
        crate::fuzz::fuzz(&samples, |text| drop(parse(text)));
    }

    #[test]
    fn what_is_past_the_limits_is_refused() {
        let doubling = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
        for text in ["[".repeat(100_000), format!("a0: &a0 x\n{}", String::from_iter(doubling))] {
            assert!(parse(&text).is_err());
        }
        let (half, many) = ("x".repeat(600 << 10), "- 'a'#c\n".repeat(100_000));
        assert!(parse(&format!("items: [{half}, {half}]")).is_ok());
        let error = parse(&format!("items:\n- [{half}, {half}]")).unwrap_err().to_string();
        assert!(error.starts_with("line 2: this object is larger than 1 MiB"), "{error}");
        assert!(parse(&format!("#{half}\n{many}")).unwrap_err().to_string().contains("separated"));
        let error = read(Path::new("/dev/zero")).unwrap_err();
        assert!(error.to_string().contains("larger than 64 MiB"));
    }
}
