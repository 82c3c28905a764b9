//! Credentials in YAML's block scalars, whose value is the lines below the name.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::fixed_regex;
use super::names::{Sensitivity, sensitivity};

/// `password: |`, or a variable's name with `value: |` below it.
static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    fixed_regex(concat!(
        r#"(?m)^(?:[ -]*name: ["']?(?<variable>[\w.-]+)["']?\r?\n)?"#,
        r"(?<indent>[ -]*)(?<key>\w[\w.-]*): [|>][-+0-9]{0,2}\r?\n"
    ))
});

pub struct Block {
    /// Without the white space around it.
    pub range: Range<usize>,
    pub level: Sensitivity,
    /// Whether more lines could continue it.
    pub is_open: bool,
}

pub fn find(text: &[u8]) -> Vec<Block> {
    let (mut blocks, mut position) = (Vec::new(), 0);
    while let Some(header) = HEADER.captures_at(text, position) {
        let start = header.get_match().end();
        position = start;
        let variable = header.name("variable").filter(|_| header["key"] == *b"value");
        let name = String::from_utf8_lossy(variable.map_or(&header["key"], |it| it.as_bytes()));
        let Some(level) = sensitivity(&name, "X") else { continue };
        let is_inside = |line: &&[u8]| {
            let indent = line.iter().take_while(|byte| **byte == b' ').count();
            indent > header["indent"].len() || line.trim_ascii().is_empty()
        };
        let lines = text[start..].split_inclusive(|byte| *byte == b'\n');
        position += lines.take_while(is_inside).map(<[u8]>::len).sum::<usize>();
        let first = position - text[start..position].trim_ascii_start().len();
        let range = first..first + text[start..position].trim_ascii().len();
        blocks.push(Block { range, level, is_open: position == text.len() });
    }
    blocks
}
