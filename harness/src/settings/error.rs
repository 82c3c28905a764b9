//! What is wrong with a scenario, where, and how to fix it.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use soakloop_reports::model::text::{printable, shortened};

use super::source::{Source, Span};

/// Messages quote the user's text, which may be as long as the file.
const MESSAGE_LIMIT: usize = 600;

/// A scenario that cannot run. It displays as a whole message that starts with `error:`.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct ScenarioError(String);

impl From<Problem> for ScenarioError {
    fn from(problem: Problem) -> Self {
        problem.render(None)
    }
}

/// The result of a check.
pub type Checked<T = ()> = Result<T, Problem>;

/// An error or a warning, before it is rendered with the line that it is about.
#[derive(Debug)]
pub struct Problem {
    message: String,
    span: Option<Span>,
    help: Option<String>,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), span: None, help: None }
    }

    pub fn at(span: Span, message: impl Into<String>) -> Self {
        Self { span: Some(span), ..Self::new(message) }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// The same problem in the value of a flag, which has no place in the file.
    pub fn of_flag(self, flag: &str) -> Self {
        Self { message: format!("{flag}: {}", self.message), span: None, ..self }
    }

    /// Replaces the help if `applies`.
    pub fn help_if(self, applies: bool, help: &str) -> Self {
        if applies { self.help(help) } else { self }
    }

    /// A word that is none of the `known` ones.
    pub fn unknown(span: Span, what: &str, word: &str, known: &[impl AsRef<str>]) -> Self {
        let known = Vec::from_iter(known.iter().map(AsRef::as_ref));
        let help = match closest(word, &known) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => format!("use one of: {}", known.join(", ")),
        };
        Self::at(span, format!("unknown {what} `{word}`")).help(help)
    }

    /// Rewords the parser's and serde's errors for someone who knows TOML but not Rust.
    pub fn from_toml(error: &toml::de::Error, text: &str) -> Self {
        let (message, span) = (error.message(), error.span().unwrap_or(0..0));
        let unknown = message.strip_prefix("unknown field `");
        if let Some((key, known)) = unknown.and_then(|rest| rest.rsplit_once("`, expected")) {
            let known: Vec<&str> = known.split('`').skip(1).step_by(2).collect();
            let problem = Self::unknown(span, "key", key, &known);
            return match key {
                "iterations" | "duration" | "sudo" if !known.contains(&key) => {
                    problem.help(format!("move `{key}` above the first [table]"))
                }
                "timeout" | "slow" if known.contains(&"run") => {
                    problem.help(format!("`{key}` belongs to the phase: move it under, say, [up]"))
                }
                _ => problem,
            };
        }
        let message = message
            .replace("missing field", "missing key")
            .replace("invalid type: map", "found a table")
            .replace("invalid type: sequence", "found a list")
            .replace("invalid type:", "found")
            .replace("expected a sequence", "expected a list")
            .replace("expected a map", "expected a table")
            .replace("expected i64", "expected a whole number");
        let help = syntax_help(&message, line_around(text, span.start));
        Self { message, span: Some(span), help: help.map(String::from) }
    }

    /// As an error, with the line it is about.
    pub fn render(&self, source: Option<&Source>) -> ScenarioError {
        let title = Level::ERROR.primary_title(shortened(&self.message, MESSAGE_LIMIT));
        let mut group = Group::with_title(title);
        if let Some(Source { label: Some(label), text, .. }) = source {
            group = match &self.span {
                Some(span) => {
                    let mark = AnnotationKind::Primary.span(first_line_of(text, span));
                    group.element(Snippet::source(text).path(label).annotation(mark))
                }
                None => group.element(annotate_snippets::Origin::path(label)),
            };
        }
        if let Some(help) = &self.help {
            group = group.element(Level::HELP.message(shortened(help, MESSAGE_LIMIT)));
        }
        ScenarioError(printable(&Renderer::plain().render(&[group])).into_owned())
    }

    /// As a warning of one line.
    pub fn line(&self, source: &Source) -> String {
        let place = match (&source.label, &self.span) {
            (Some(label), Some(span)) => format!("{label}:{}: ", source.line(span)),
            _ => String::new(),
        };
        let help = self.help.as_ref().map(|help| format!("; {help}")).unwrap_or_default();
        printable(&format!("{place}{}{help}", self.message)).into_owned()
    }
}

/// The known word that `word` is most likely a misspelling of.
pub fn closest<'a>(word: &str, known: &'a [impl AsRef<str>]) -> Option<&'a str> {
    let word = shortened(word, 100).to_lowercase();
    let distance = |known: &str| strsim::osa_distance(&word, &known.to_lowercase());
    let distances = known.iter().map(|k| (distance(k.as_ref()), k.as_ref()));
    // One edit in three letters is the limit that rustc uses for its suggestions.
    distances.filter(|&(edits, _)| edits <= word.chars().count().max(3) / 3).min().map(|(_, k)| k)
}

fn line_around(text: &str, offset: usize) -> &str {
    let before = text.get(..offset).unwrap_or_default();
    let start = before.rfind('\n').map_or(0, |end| end + 1);
    text.get(start..).and_then(|rest| rest.lines().next()).unwrap_or_default()
}

/// The renderer panics on a span that leaves the text or splits a character.
fn first_line_of(text: &str, span: &Span) -> Span {
    let start = text.floor_char_boundary(span.start);
    let line_end = text[start..].find('\n').map_or(text.len(), |length| start + length);
    start..text.floor_char_boundary(span.end.clamp(start, line_end))
}

fn syntax_help(message: &str, line: &str) -> Option<&'static str> {
    let line = line.trim_start();
    let (key, value) = line.split_once('=').unwrap_or((line, ""));
    let value = value.trim();
    if message.starts_with("found ") || message.starts_with("missing key") {
        shape_help(message, line)
    } else if line.contains(['“', '”', '‘', '’']) {
        Some("replace the typographic quotes with straight ones")
    } else if line.contains(['\u{a0}', '\u{200b}', '\u{202f}', '\u{feff}']) {
        Some("this line holds a no-break or invisible space; type it again")
    } else if message.contains("escape") {
        Some("backslashes stay as they are in 'single quotes' and '''triple single quotes'''")
    } else if line.starts_with("```") {
        Some("remove the Markdown fences around the scenario")
    } else if key.contains(':') || line.starts_with("---") {
        Some("a scenario is TOML, not YAML or JSON: write key = \"value\"")
    } else if message.starts_with("unexpected key or value") && value.matches('"').count() > 2 {
        Some("put a value that holds \"double quotes\" in 'single quotes'")
    } else if message.starts_with("invalid") && value.starts_with(['.', '/', '-']) {
        Some("put the value in quotes")
    } else {
        None
    }
}

fn shape_help(message: &str, line: &str) -> Option<&'static str> {
    if line.starts_with('[') && message.ends_with("expected a list") {
        Some("write this header with double brackets, as [[name]]")
    } else if message.starts_with("found string") && message.ends_with("a whole number") {
        Some("write the number without quotes")
    } else if message.starts_with("found string") && message.ends_with("a boolean") {
        Some("write true or false without quotes")
    } else {
        None
    }
}
