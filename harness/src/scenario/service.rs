//! The `start` and `stop` steps.

use std::time::Duration;

use regex::bytes::Regex;
use serde::Deserialize;
use toml::Spanned;

use super::build::{self, Context};
use super::error::Problem;
use super::raw::Key;
use super::shapes::{Command, Table, Time};
use super::{commands, log};

/// As for Kubernetes labels. It leaves room in the name of the service's log file.
const LONGEST_NAME: usize = 63;

/// A command that runs in the background.
#[derive(Clone, Debug)]
pub struct Service {
    /// Safe in a file name.
    pub name: String,
    pub argv: Vec<String>,
    pub ready: Option<Ready>,
    /// If absent, only the phase's timeout applies.
    pub timeout: Option<Duration>,
}

/// How to tell that a service is ready.
#[derive(Clone, Debug)]
pub enum Ready {
    Port(u16),
    Log(Regex),
    Run(Vec<String>),
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RawStart {
    name: Spanned<String>,
    run: Spanned<Command>,
    ready: Key<Table<RawReady>>,
    timeout: Key<Time>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct RawReady {
    port: Key<i64>,
    log: Key<String>,
    run: Key<Command>,
}

/// The services that the steps checked so far start and stop.
#[derive(Default)]
pub struct Names {
    pub started: Vec<String>,
    stopped: Vec<Spanned<String>>,
}

pub fn start(cx: &mut Context, table: &RawStart) -> Result<Service, Problem> {
    if let (None, Some(timeout)) = (&table.ready, &table.timeout) {
        return Err(Problem::at(timeout.span(), "without `ready` there is nothing to wait for")
            .help("add a check such as ready = { port = 8080 }, or remove `timeout`"));
    }
    let service = Service {
        name: name(&table.name)?,
        argv: commands::build(cx, &table.run)?,
        ready: table.ready.as_ref().map(|table| ready(cx, table)).transpose()?,
        timeout: build::limit(&table.timeout)?,
    };
    if !cx.services.started.contains(&service.name) {
        cx.services.started.push(service.name.clone());
    }
    Ok(service)
}

pub fn stop(cx: &mut Context, name: &Spanned<String>) -> String {
    cx.services.stopped.push(name.clone());
    name.get_ref().clone()
}

/// Runs after all phases, because a `stop` may stand before its `start`.
pub fn check_stops(cx: &Context) -> Result<(), Problem> {
    let known: Vec<&str> = cx.services.started.iter().map(String::as_str).collect();
    let stray = cx.services.stopped.iter().find(|name| !known.contains(&name.get_ref().as_str()));
    let Some(name) = stray else { return Ok(()) };
    let problem = Problem::unknown(name.span(), "service", name.get_ref(), &known);
    Err(if known.is_empty() { problem.help("add a `start` step with this name") } else { problem })
}

fn name(key: &Spanned<String>) -> Result<String, Problem> {
    let name = key.get_ref();
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if (1..=LONGEST_NAME).contains(&name.len()) && name.chars().all(allowed) {
        return Ok(name.clone());
    }
    Err(Problem::at(key.span(), format!("`{name}` cannot name a service"))
        .help(format!("use up to {LONGEST_NAME} letters, digits, `-`, `_` and `.`")))
}

fn ready(cx: &mut Context, table: &Spanned<Table<RawReady>>) -> Result<Ready, Problem> {
    match &table.get_ref().0 {
        RawReady { port: Some(port), log: None, run: None } => {
            let number = u16::try_from(*port.get_ref()).ok().filter(|number| *number > 0);
            number.map(Ready::Port).ok_or_else(|| {
                Problem::at(port.span(), "this is not a port").help("use a number from 1 to 65535")
            })
        }
        RawReady { port: None, log: Some(text), run: None } => log::pattern(text).map(Ready::Log),
        RawReady { port: None, log: None, run: Some(run) } => {
            commands::build(cx, run).map(Ready::Run)
        }
        _ => Err(Problem::at(table.span(), "`ready` takes exactly one check")
            .help("use one of: port, log, run")),
    }
}
