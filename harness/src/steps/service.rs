//! The `start` and `stop` steps.

use std::path::Path;
use std::time::Instant;

use schemars::JsonSchema;
use serde::Deserialize;

use super::kind::{Kind, Site};
use super::run::first_line;
use crate::settings::{Checked, Command, Context, Key, Ready, Service, Spanned, Table, Time};
use crate::settings::{commands, limit, log};

/// As for Kubernetes labels. It leaves room in the name of the service's log file.
const LONGEST_NAME: usize = 63;

#[derive(Clone, Debug)]
pub struct Start(pub Service);

/// The name of a service.
#[derive(Clone, Debug)]
pub struct Stop(String);

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RawStart {
    /// Names the service.
    name: Spanned<String>,
    /// Its command.
    run: Spanned<Command>,
    /// How to tell that it is ready.
    ready: Key<Table<RawReady>>,
    /// How long it may take to be ready.
    timeout: Key<Time>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RawReady {
    /// A loopback port that opens.
    #[schemars(range(min = 1))]
    port: Key<i64>,
    /// A pattern for a line that it prints.
    log: Key<String>,
    /// A command that succeeds.
    run: Key<Command>,
}

impl Kind for Start {
    type Raw = Table<RawStart>;
    const IS_LOCAL: bool = true;

    fn parse(cx: &mut Context, table: &Spanned<Self::Raw>, _: &Key<String>) -> Checked<Self> {
        if let (None, Some(timeout)) = (&table.ready, &table.timeout) {
            return Err(timeout
                .problem("without `ready` there is nothing to wait for")
                .help("add a check such as ready = { port = 8080 }, or remove `timeout`"));
        }
        let service = Service {
            name: name(&table.name)?,
            argv: commands::build(cx, &table.run)?,
            ready: table.ready.as_ref().map(|table| ready(cx, table)).transpose()?,
            timeout: limit(&table.timeout)?,
        };
        if !cx.started.contains(&service.name) {
            cx.started.push(service.name.clone());
        }
        Ok(Self(service))
    }

    fn describe(&self, _: &Path) -> String {
        format!("start {}: {}", self.0.name, first_line(&self.0.argv))
    }

    async fn act(&self, site: &Site<'_>) -> anyhow::Result<Instant> {
        let _turn = site.job.services.start_stop_lock.lock().await;
        site.job.status.lock().services.push(self.0.name.clone());
        site.job.start(&self.0, site.cluster, site.progress).await.map(|()| Instant::now())
    }
}

impl Kind for Stop {
    type Raw = String;
    const IS_LOCAL: bool = true;

    fn parse(cx: &mut Context, name: &Spanned<String>, _: &Key<String>) -> Checked<Self> {
        cx.stopped.push(name.clone());
        Ok(Self(name.to_string()))
    }

    fn describe(&self, _: &Path) -> String {
        format!("stop {}", self.0)
    }

    async fn act(&self, site: &Site<'_>) -> anyhow::Result<Instant> {
        let _turn = site.job.services.start_stop_lock.lock().await;
        site.job.services.stop(&self.0, site.progress).await.map(|()| Instant::now())
    }
}

/// Runs after all phases, because a `stop` may stand before its `start`.
pub fn check_stops(cx: &Context) -> Checked {
    let found =
        cx.stopped.iter().try_for_each(|name| name.position("service", &cx.started).map(drop));
    found.map_err(|it| it.help_if(cx.started.is_empty(), "add a `start` step with this name"))
}

fn name(key: &Spanned<String>) -> Checked<String> {
    let name = key.get_ref();
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if (1..=LONGEST_NAME).contains(&name.len()) && name.chars().all(allowed) {
        return Ok(name.clone());
    }
    let problem = key.problem(format!("`{name}` cannot name a service"));
    Err(problem.help(format!("use up to {LONGEST_NAME} letters, digits, `-`, `_` and `.`")))
}

fn ready(cx: &mut Context, table: &Spanned<Table<RawReady>>) -> Checked<Ready> {
    match &table.get_ref().0 {
        RawReady { port: Some(port), log: None, run: None } => {
            let number = u16::try_from(*port.get_ref()).ok().filter(|number| *number > 0);
            number.map(Ready::Port).ok_or_else(|| {
                port.problem("this is not a port").help("use a number from 1 to 65535")
            })
        }
        RawReady { port: None, log: Some(text), run: None } => log::pattern(text).map(Ready::Log),
        RawReady { port: None, log: None, run: Some(run) } => {
            commands::build(cx, run).map(Ready::Run)
        }
        _ => {
            Err(table.problem("`ready` takes exactly one check").help("use one of: port, log, run"))
        }
    }
}
