//! One YAML document to JSON text. No tree is built, which could take a hundred times the memory.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;
use serde_json::value::RawValue;
use serde_saphyr::granit_parser::{
    Event, Options, Parser, ScalarStyle, ScanError, Span, StrInput, StructureStyle,
};

use super::{respell, scalar};

/// Generated CRDs reach about 40.
const DEEPEST: usize = 250;

/// Why a document cannot be read.
pub enum Problem {
    Syntax {
        error: ScanError,
        is_in_brackets: bool,
    },
    /// With its line, from 1.
    Meaning(usize, String),
}

/// What a file may cost.
pub struct Budget {
    /// The size of one object: a document, or an entry of its `items`.
    pub object_mib: usize,
    /// The bytes that anchors and aliases may still copy.
    pub copies: usize,
}

/// The line on which the content of the first document begins, and its JSON.
pub fn convert(text: &str, budget: &mut Budget) -> Result<Option<(usize, String)>, Problem> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    options.bom_inside_document_as_content = true;
    let parser = Parser::new_from_str_with_options(text, options);
    let mut converter = Converter {
        parser,
        budget,
        anchors: HashMap::new(),
        size: 0,
        line: 1,
        text,
        offset: 0,
        is_in_brackets: false,
    };
    loop {
        let event = converter.next()?;
        if event.is_node() {
            let line = converter.line;
            let json = converter.node(event, 0, false)?;
            // The parser finds what wrongly follows the content only when it is asked for more.
            return converter.next().map(|_| Some((line, json)));
        }
        if event == Event::StreamEnd {
            return Ok(None);
        }
    }
}

struct Converter<'a> {
    parser: Parser<'a, StrInput<'a>>,
    budget: &'a mut Budget,
    anchors: HashMap<usize, String>,
    /// About the bytes of the object under way.
    size: usize,
    text: &'a str,
    /// Where the latest event begins.
    line: usize,
    offset: usize,
    is_in_brackets: bool,
}

type Fields = BTreeMap<String, String>;

impl<'a> Converter<'a> {
    fn next(&mut self) -> Result<Event<'a>, Problem> {
        let next = self.parser.next().transpose();
        let next =
            next.map_err(|error| Problem::Syntax { error, is_in_brackets: self.is_in_brackets })?;
        let (event, Span { start, .. }) = next.ok_or_else(|| self.problem("it ends too soon"))?;
        (self.line, self.offset) = (start.line(), start.byte_offset().unwrap_or_default());
        Ok(event)
    }

    fn problem(&self, what: impl ToString) -> Problem {
        Problem::Meaning(self.line, what.to_string())
    }

    /// `holds_objects` is for the `items` of a List.
    fn node(&mut self, event: Event, depth: usize, holds_objects: bool) -> Result<String, Problem> {
        if depth > DEEPEST {
            return Err(self.problem(format!("this is nested more than {DEEPEST} deep")));
        }
        let was_in_brackets = self.is_in_brackets;
        let json = if let Event::MappingStart(style, ..) = event {
            let rest = self.text.get(self.offset..).filter(|_| was_in_brackets);
            let word = rest.and_then(respell::word_with_colon);
            self.is_in_brackets |= style == StructureStyle::Flow;
            let mapping = self.mapping(depth)?;
            word.map_or(mapping, |word| Value::from(word).to_string())
        } else if let Event::SequenceStart(style, ..) = event {
            self.is_in_brackets |= style == StructureStyle::Flow;
            self.sequence(depth, holds_objects)?
        } else if let Some(anchor) = event.alias_id() {
            let json = self.anchors.get(&anchor).cloned();
            let json = json.ok_or_else(|| self.problem("this alias is inside its own anchor"))?;
            self.count_copy(&json)?;
            self.count(json.len())?;
            json
        } else {
            let json = scalar::to_json(&self.scalar(&event)?);
            self.count(json.len())?;
            json
        };
        self.is_in_brackets = was_in_brackets;
        self.count(1)?;
        if let Some(anchor) = event.anchor_id() {
            self.count_copy(&json)?;
            self.anchors.insert(anchor, json.clone());
        }
        Ok(json)
    }

    fn scalar(&self, event: &Event) -> Result<Value, Problem> {
        let (text, style) = event.scalar().ok_or_else(|| self.problem("a value is missing"))?;
        scalar::resolve(&respell::join_breaks(text), style, event.tag())
            .map_err(|what| self.problem(what))
    }

    fn sequence(&mut self, depth: usize, holds_objects: bool) -> Result<String, Problem> {
        let (mut json, size) = (String::from("["), self.size);
        loop {
            let event = self.next()?;
            if event == Event::SequenceEnd {
                return Ok(json + "]");
            }
            json += if json.len() > 1 { "," } else { "" };
            json += &self.node(event, depth + 1, false)?;
            if holds_objects {
                self.size = size;
            }
        }
    }

    /// The last of two equal keys wins, also where it comes from a merge.
    fn mapping(&mut self, depth: usize) -> Result<String, Problem> {
        let mut fields = Fields::new();
        loop {
            let event = self.next()?;
            if event == Event::MappingEnd {
                break;
            }
            let key = self.key(event, depth)?;
            let value = self.next()?;
            let holds_objects = depth == 0 && key.as_deref() == Some("items");
            let value = self.node(value, depth + 1, holds_objects)?;
            match key {
                Some(key) => drop(fields.insert(key, value)),
                None => merge(&mut fields, &value)
                    .map_err(|_| self.problem("`<<` takes a mapping, or a list of them"))?,
            }
        }
        let mut json = String::from("{");
        for (key, value) in fields {
            let comma = if json.len() > 1 { "," } else { "" };
            json.extend([comma, &Value::from(key).to_string(), ":", &value]);
        }
        Ok(json + "}")
    }

    /// Nothing for the merge key.
    fn key(&mut self, event: Event, depth: usize) -> Result<Option<String>, Problem> {
        let is_merge = match (event.scalar(), event.tag()) {
            (Some(("<<", _)), Some(tag)) => tag.suffix() == "merge",
            (scalar, _) => scalar == Some(("<<", ScalarStyle::Plain)),
        };
        let direct = event.scalar().map(|_| self.scalar(&event)).transpose()?;
        let json = self.node(event, depth + 1, false)?;
        let value = direct.or_else(|| serde_json::from_str(&json).ok()).unwrap_or_default();
        let key = scalar::to_key(value).map_err(|what| self.problem(what))?;
        Ok((!is_merge).then_some(key))
    }

    fn count(&mut self, bytes: usize) -> Result<(), Problem> {
        self.size += bytes;
        if self.size > self.budget.object_mib << 20 {
            return Err(self.problem(super::too_large(self.budget.object_mib)));
        }
        Ok(())
    }

    fn count_copy(&mut self, json: &str) -> Result<(), Problem> {
        let left = self.budget.copies.checked_sub(json.len());
        self.budget.copies = left.ok_or_else(|| self.problem("its aliases repeat too much"))?;
        Ok(())
    }
}

/// In a list of mappings, the first wins.
fn merge(fields: &mut Fields, json: &str) -> serde_json::Result<()> {
    let sources: Vec<&RawValue> = match json.starts_with('[') {
        true => serde_json::from_str(json)?,
        false => vec![serde_json::from_str(json)?],
    };
    for source in sources.into_iter().rev() {
        let source: BTreeMap<String, &RawValue> = serde_json::from_str(source.get())?;
        fields.extend(source.into_iter().map(|(key, value)| (key, value.get().to_owned())));
    }
    Ok(())
}
