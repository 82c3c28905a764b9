//! Takes escapes, quoting and line wrapping out of a text, so that one search finds a value however
//! it was spelt, and maps what is found back.
//!
//! A value may itself hold what looks like an escape. It is therefore also learned in its
//! [`unescaped`] form, which is the same as that of each of its spellings.

use std::ops::Range;

use super::{Span, is_base64_digit};

/// How many layers of escapes are taken off, as in a URL in a JSON string in a line of a journal.
const LAYERS: usize = 6;

/// A line that ends in this many base64 digits may go on in the next. Tools wrap at 60, 64 or 76.
const WRAPPED: usize = 60;

/// HTML's names for the characters from U+00A0 to U+00FF.
const LATIN_1: &str = "nbsp iexcl cent pound curren yen brvbar sect uml copy ordf laquo not shy reg \
    macr deg plusmn sup2 sup3 acute micro para middot cedil sup1 ordm raquo frac14 frac12 frac34 \
    iquest Agrave Aacute Acirc Atilde Auml Aring AElig Ccedil Egrave Eacute Ecirc Euml Igrave Iacute \
    Icirc Iuml ETH Ntilde Ograve Oacute Ocirc Otilde Ouml times Oslash Ugrave Uacute Ucirc Uuml \
    Yacute THORN szlig agrave aacute acirc atilde auml aring aelig ccedil egrave eacute ecirc euml \
    igrave iacute icirc iuml eth ntilde ograve oacute ocirc otilde ouml divide oslash ugrave uacute \
    ucirc uuml yacute thorn yuml";

/// What a stretch of text stands for.
#[derive(Clone, Copy)]
enum Meaning {
    Nothing,
    Byte(u8),
    Char(char),
}

impl Meaning {
    fn write(self, to: &mut Vec<u8>) {
        match self {
            Self::Nothing => {}
            Self::Byte(byte) => to.push(byte),
            Self::Char(c) => to.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
}

/// The next stretch that stands for something else, from a position on.
type Rule = fn(&[u8], usize) -> Option<(Range<usize>, Meaning)>;

/// A text, and what some rules made of it in turn.
struct View<'a> {
    source: &'a [u8],
    steps: Vec<(Rule, Vec<u8>)>,
}

impl<'a> View<'a> {
    fn unescaped(source: &'a [u8]) -> Self {
        let mut view = Self { source, steps: Vec::new() };
        while view.steps.len() < LAYERS && view.apply(escape) {}
        view.apply(quotes);
        view
    }

    fn after(&self, steps: usize) -> &[u8] {
        self.steps[..steps].last().map_or(self.source, |(_, text)| text)
    }

    fn text(&self) -> &[u8] {
        self.after(self.steps.len())
    }

    /// Says whether the rule changed anything.
    fn apply(&mut self, rule: Rule) -> bool {
        let Some(text) = rewrite(self.text(), rule, |_, _| {}) else { return false };
        self.steps.push((rule, text));
        true
    }

    /// What `find` finds in the view, by its places in the source.
    fn search(&self, find: impl Fn(&[u8]) -> Vec<Span>) -> Vec<Span> {
        let mut spans = if self.steps.is_empty() { Vec::new() } else { find(self.text()) };
        if spans.is_empty() {
            return spans;
        }
        for (step, (rule, _)) in self.steps.iter().enumerate().rev() {
            let mut changes = Vec::new();
            rewrite(self.after(step), *rule, |old, new| changes.push((old, new)));
            // The stretch of the older text that one byte of the newer came from.
            let origin = |at: usize| match changes
                [..changes.partition_point(|(_, new)| new.start <= at)]
                .last()
            {
                Some((old, new)) if at < new.end => old.clone(),
                Some((old, new)) => old.end + at - new.end..old.end + at - new.end + 1,
                None => at..at + 1,
            };
            for Span { range, .. } in &mut spans {
                *range = origin(range.start).start..origin(range.end - 1).end;
            }
        }
        spans
    }
}

/// Absent if nothing changes. `note` gets the old and the new place of each change.
fn rewrite(
    text: &[u8],
    rule: Rule,
    mut note: impl FnMut(Range<usize>, Range<usize>),
) -> Option<Vec<u8>> {
    let (mut result, mut copied) = (Vec::new(), 0);
    while let Some((old, meaning)) = rule(text, copied) {
        result.extend_from_slice(&text[copied..old.start]);
        copied = old.end;
        let start = result.len();
        meaning.write(&mut result);
        note(old, start..result.len());
    }
    (copied > 0).then(|| {
        result.extend_from_slice(&text[copied..]);
        result
    })
}

/// What `find` finds in `text` as it is, and in each view of it. The spans may overlap.
pub fn search(text: &[u8], find: impl Fn(&[u8]) -> Vec<Span>) -> Vec<Span> {
    let with_lines_joined = |source: &[u8]| {
        let mut joined = View { source, steps: Vec::new() };
        joined.apply(wrap);
        let mut spans = find(source);
        spans.extend(joined.search(&find));
        spans
    };
    let (mut spans, mut start) = (with_lines_joined(text), 0);
    for line in text.split(|byte| *byte == b'\n') {
        let found = View::unescaped(line).search(with_lines_joined);
        spans.extend(
            found.into_iter().map(|span| Span {
                range: start + span.range.start..start + span.range.end,
                ..span
            }),
        );
        start += line.len() + 1;
    }
    spans
}

/// Absent if it is the same as `value`.
pub fn unescaped(value: &[u8]) -> Option<Vec<u8>> {
    View::unescaped(value).steps.pop().map(|(_, text)| text)
}

/// Whether the last of these lines is base64 that may go on in the next.
pub fn is_open(lines: &[u8]) -> bool {
    let line = lines.strip_suffix(b"\n").unwrap_or(lines);
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    line.last_chunk::<WRAPPED>().is_some_and(|end| end.iter().all(|byte| is_base64_digit(*byte)))
}

/// A line break in base64, with the indentation after it.
fn wrap(text: &[u8], from: usize) -> Option<(Range<usize>, Meaning)> {
    let mut end = from;
    loop {
        end += text[end..].iter().position(|byte| *byte == b'\n')? + 1;
        if is_open(&text[..end]) {
            let indent = text[end..].iter().take_while(|byte| b" \t".contains(byte)).count();
            if text.get(end + indent).is_some_and(|byte| is_base64_digit(*byte) || *byte == b'=') {
                return Some((text[..end].trim_ascii_end().len()..end + indent, Meaning::Nothing));
            }
        }
    }
}

/// Several quotes in a row, as shells, YAML, SQL and CSV write one.
fn quotes(text: &[u8], from: usize) -> Option<(Range<usize>, Meaning)> {
    let is_quote = |byte: &u8| matches!(byte, b'"' | b'\'');
    let mut start = from;
    loop {
        start += text[start..].iter().position(is_quote)?;
        let run = &text[start..start + text[start..].iter().take_while(|b| is_quote(b)).count()];
        if run.len() > 1 {
            let quote = if run.contains(&b'\'') { b'\'' } else { b'"' };
            return Some((start..start + run.len(), Meaning::Byte(quote)));
        }
        start += 1;
    }
}

/// An escape of JSON, C, Go, Python, a shell, a URL, XML or HTML, or a terminal's change of colour.
fn escape(text: &[u8], from: usize) -> Option<(Range<usize>, Meaning)> {
    let mut start = from;
    while start < text.len() {
        let found = match text[start] {
            b'\\' => after_backslash(&text[start + 1..]),
            b'%' => number(&text[start + 1..], 2, 16).map(|byte| (2, Meaning::Byte(byte as u8))),
            b'&' => entity(&text[start + 1..]),
            0x1b => colour(&text[start + 1..]),
            _ => None,
        };
        if let Some((length, meaning)) = found {
            return Some((start..start + 1 + length, meaning));
        }
        start += 1;
    }
    None
}

fn after_backslash(rest: &[u8]) -> Option<(usize, Meaning)> {
    let character = |length, code| Some((length, Meaning::Char(char::from_u32(code)?)));
    match rest {
        [b'u', b'{', digits @ ..] => {
            let length = digits.iter().take(7).position(|byte| *byte == b'}')?;
            character(length + 3, number(digits, length, 16)?)
        }
        [b'u', digits @ ..] => character(5, number(digits, 4, 16)?).or_else(|| {
            let low = number(digits[4..].strip_prefix(b"\\u")?, 4, 16)?;
            let pair = [number(digits, 4, 16)?, low].map(|unit| unit as u16);
            character(11, char::decode_utf16(pair).next()?.ok()?.into())
        }),
        [b'U', digits @ ..] => character(9, number(digits, 8, 16)?),
        [b'x', digits @ ..] => Some((3, Meaning::Byte(number(digits, 2, 16)? as u8))),
        [b'0'..=b'3', ..] => Some((3, Meaning::Byte(number(rest, 3, 8)? as u8))),
        // Nothing escapes `%` in this way, and it may begin an escape of its own.
        [byte, ..] if *byte == b' ' || byte.is_ascii_punctuation() && *byte != b'%' => {
            Some((1, Meaning::Byte(*byte)))
        }
        [letter, ..] => {
            let position = b"abtnvfreE".iter().position(|it| it == letter)?;
            Some((1, Meaning::Byte(b"\x07\x08\t\n\x0b\x0c\r\x1b\x1b"[position])))
        }
        [] => None,
    }
}

fn entity(rest: &[u8]) -> Option<(usize, Meaning)> {
    let length = rest.iter().take(10).position(|byte| *byte == b';')?;
    let code = match &rest[..length] {
        b"amp" => '&'.into(),
        b"lt" => '<'.into(),
        b"gt" => '>'.into(),
        b"quot" => '"'.into(),
        b"apos" => '\''.into(),
        b"euro" => '€'.into(),
        [b'#', b'x' | b'X', digits @ ..] => number(digits, digits.len(), 16)?,
        [b'#', digits @ ..] => number(digits, digits.len(), 10)?,
        name => 0xa0 + LATIN_1.split(' ').position(|it| it.as_bytes() == name)? as u32,
    };
    Some((length + 1, Meaning::Char(char::from_u32(code)?)))
}

/// `grep --color` puts these in the middle of a value.
fn colour(rest: &[u8]) -> Option<(usize, Meaning)> {
    let rest = rest.strip_prefix(b"[")?;
    let length = rest.iter().position(|byte| !matches!(byte, b'0'..=b'9' | b';'))?;
    matches!(rest[length], b'm' | b'K').then_some((length + 2, Meaning::Nothing))
}

/// The number in the first `length` bytes, of which there are at most eight.
fn number(text: &[u8], length: usize, radix: u32) -> Option<u32> {
    let mut digits = text.get(..length).filter(|digits| !digits.is_empty())?.iter();
    digits.try_fold(0, |all, digit| Some(all * radix + char::from(*digit).to_digit(radix)?))
}
