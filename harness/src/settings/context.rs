//! What the checks of one scenario share.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use super::error::closest;
use super::shapes::Scalar;
use super::{Checked, Key, Problem, Source, Span, Spanned, Time, values};

/// What the tables checked so far mean for the next.
pub struct Context<'a> {
    pub source: &'a Source,
    /// The names of the clusters, once those are checked.
    pub clusters: Vec<String>,
    /// Whether a command runs before the step being checked, and so might create its files.
    pub after_command: bool,
    /// Whether a command was warned of calling kubectl or helm with no cluster. Once is enough.
    pub warned_of_no_cluster: bool,
    pub warnings: Vec<Problem>,
    /// The value of `--timeout`.
    pub timeout: Option<Duration>,
    /// The services that the steps checked so far start, and those that they stop.
    pub started: Vec<String>,
    pub stopped: Vec<Spanned<String>>,
}

impl<'a> Context<'a> {
    pub fn new(source: &'a Source) -> Self {
        Self {
            source,
            clusters: Vec::new(),
            after_command: false,
            warned_of_no_cluster: false,
            warnings: Vec::new(),
            timeout: None,
            started: Vec::new(),
            stopped: Vec::new(),
        }
    }

    /// The absolute form of a path in the scenario.
    pub fn resolve(&self, path: &str) -> PathBuf {
        let in_home = path.strip_prefix("~/").zip(std::env::home_dir());
        let path = in_home.map_or_else(|| self.source.folder.join(path), |(p, home)| home.join(p));
        path.components().collect()
    }

    /// Resolves a path that a step needs, and fails if nothing is there.
    pub fn input(&mut self, what: &str, path: &str, span: Span) -> Checked<PathBuf> {
        if path.trim().is_empty() {
            return Err(Problem::at(span, format!("the path of the {what} is empty")));
        }
        let resolved = self.resolve(path);
        if !resolved.exists() {
            self.unless_a_command_fixes_it(self.missing(what, path, span))?;
        }
        Ok(resolved)
    }

    /// The problem of a path at which there is nothing.
    pub fn missing(&self, what: &str, path: &str, span: Span) -> Problem {
        let resolved = self.resolve(path);
        let beside = resolved.parent().and_then(|parent| parent.read_dir().ok());
        let beside = beside.into_iter().flatten().flatten();
        let names: Vec<String> = beside.filter_map(|e| e.file_name().into_string().ok()).collect();
        let name = resolved.file_name().unwrap_or_default().to_string_lossy();
        let help = match closest(&name, &names).filter(|&meant| meant != name) {
            _ if path.contains(['*', '$']) => "paths take no wildcards or variables".into(),
            Some(meant) => format!("did you mean `{meant}`?"),
            None => format!("relative paths start from {}", self.source.folder.display()),
        };
        Problem::at(span, format!("the {what} `{path}` does not exist")).help(help)
    }

    /// A fault in a file is an error, but only a warning if an earlier command may fix it.
    pub fn unless_a_command_fixes_it(&mut self, problem: Problem) -> Checked {
        if !self.after_command {
            return Err(problem);
        }
        self.warnings.push(problem);
        Ok(())
    }
}

/// A name that reports can show on one line.
pub fn plain_name(name: &Spanned<String>) -> Checked<String> {
    let text = name.trim();
    if text.is_empty() || text.contains(char::is_control) {
        return Err(name.problem("a name must be one line of text, and not empty"));
    }
    Ok(text.into())
}

/// Checks an `[env]` table.
pub fn variables(table: &BTreeMap<Spanned<String>, Scalar>) -> Checked<BTreeMap<String, String>> {
    let variable = |(name, Scalar(value)): (&Spanned<String>, &Scalar)| {
        values::check_variable(name, value).map_err(|message| name.problem(message))?;
        Ok((name.to_string(), value.clone()))
    };
    table.iter().map(variable).collect()
}

/// A time limit, which cannot be zero.
pub fn limit(time: &Key<Time>) -> Checked<Option<Duration>> {
    match time {
        Some(time) if time.get_ref().0.is_zero() => Err(zero_limit(time.span())),
        _ => Ok(time.as_deref().map(|time| time.0)),
    }
}

pub fn zero_limit(span: Span) -> Problem {
    Problem::at(span, "this limit must be longer than zero").help("raise it, or remove the key")
}
